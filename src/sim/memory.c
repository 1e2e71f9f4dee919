/* The card's capacity, and plain allocations. */
#include <string.h>

#include "sim/gpu.h"

bool gm_sim_charge(gm_card *card, uint64_t bytes) {
    uint64_t total = card->machine->options.memory;
    if (bytes > total - card->used_bytes) {
        gm_sim_shrink_pools(card->machine, true);
    }
    if (bytes > total - card->used_bytes) {
        return false;
    }
    card->used_bytes += bytes;
    return true;
}

void gm_sim_free_region(gm_sim *gpu, gm_region *region) {
    switch (region->kind) {
    case GM_REGION_PLAIN:
    case GM_REGION_MODULE:
        region->card->used_bytes -= region->bytes;
        break;
    case GM_REGION_PINNED:
    case GM_REGION_MANAGED:
        gpu->host_bytes -= region->bytes;
        break;
    case GM_REGION_LENT:
    case GM_REGION_REGISTERED:
        break;
    case GM_REGION_POOLED:
        gm_sim_return_to_pool(region);
        break;
    case GM_REGION_RESERVED:
        gm_sim_unmap_all(region);
        break;
    }
    gm_region_destroy(gpu, region);
}

gm_cu_result gm_sim_cuMemGetInfo(gm_sim *gpu, size_t *free_bytes, size_t *total_bytes) {
    if (free_bytes) {
        *free_bytes = gpu->options.memory - gpu->card->used_bytes;
    }
    if (total_bytes) {
        *total_bytes = gpu->options.memory;
    }
    return GM_CU_SUCCESS;
}

gm_region *gm_sim_allocate(gm_sim *gpu, gm_region_kind kind, uint64_t bytes) {
    if (bytes > gpu->options.memory || !gm_sim_charge(gpu->card, gm_sim_footprint(bytes))) {
        return NULL;
    }
    gm_region *region = gm_region_create(gpu, kind, bytes, 512);
    if (region == NULL) {
        gpu->card->used_bytes -= gm_sim_footprint(bytes);
    }
    return region;
}

void gm_sim_imply_block(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream) {
    if (gpu->options.annotated && !region->is_foreign) {
        return;
    }
    /* A foreign block is known by the innermost place in its origin. */
    gm_sim_origin origin = gm_sim_get_origin();
    gm_text place = {origin.text, strcspn(origin.text, ",")};
    gm_sim_note note = {region->node.key, region->asked_bytes,
                        region->is_foreign && place.length > 0 ? place : GM_TEXT("untagged"),
                        .is_filled = !gm_region_is_on_host(region)};
    gm_check_allocation(gpu, &note, stream);
}

void gm_sim_imply_free(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream) {
    if (!gpu->options.annotated || region->is_foreign) {
        gm_check_free(gpu, region->node.key, stream, false);
    }
}

gm_cu_result gm_sim_refuse_free(gm_sim *gpu, uint64_t ptr) {
    if (gm_sim_foreign_call()) {
        gm_report_refused(gpu, GM_WRITES, ptr, 0);
    }
    return GM_CU_INVALID_VALUE;
}

gm_cu_result gm_sim_cuMemAlloc(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes) {
    if (ptr == NULL || bytes == 0) {
        return GM_CU_INVALID_VALUE;
    }
    const gm_region *region = gm_sim_allocate(gpu, GM_REGION_PLAIN, bytes);
    if (region == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_sim_imply_block(gpu, region, NULL);
    *ptr = region->node.key;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemFree(gm_sim *gpu, gm_cu_ptr ptr) {
    if (ptr == 0) {
        return GM_CU_SUCCESS;
    }
    gm_region *region = gm_region_holding(gpu, ptr, 0);
    if (region == NULL || region->node.key != ptr || region->freed_at != 0 ||
        (region->kind != GM_REGION_PLAIN && region->kind != GM_REGION_POOLED &&
         region->kind != GM_REGION_MANAGED)) {
        return gm_sim_refuse_free(gpu, ptr);
    }
    return gm_sim_free_now(gpu, region, "cuMemFree");
}

/* The current card, the region's own, and any other whose work has used it. */
static uint32_t cards_concerned(const gm_sim *gpu, const gm_region *region) {
    uint32_t cards = gm_card_bit(gpu->card) | gm_card_bit(region->card);
    const gm_sim_block *block = gm_block_now_at(gpu, region->node.key);
    for (const gm_last_use *use = block ? gm_tree_ceiling(&block->last_uses, 0) : NULL; use;
         use = gm_tree_ceiling(&block->last_uses, use->node.key + 1)) {
        cards |= use->work->card ? gm_card_bit(use->work->card) : 0;
    }
    return cards;
}

gm_cu_result gm_sim_free_now(gm_sim *gpu, gm_region *region, const char *call) {
    /* CUDA only says that it may wait here. So gpumem must not count on that: the work runs, but
     * the checks do not take it as awaited. Other programs do count on it. */
    gm_sim_drain(gpu);
    if (gm_sim_foreign_call() && gm_region_is_on_host(region)) {
        gm_sim_await_all(gpu);
    } else if (gm_sim_foreign_call() && region->kind != GM_REGION_POOLED) {
        gm_sim_await_cards(gpu, cards_concerned(gpu, region));
    }
    if (gpu->card->poison != GM_CU_SUCCESS) {
        return gpu->card->poison;
    }
    if (region->is_foreign && gm_region_is_on_host(region)) {
        gm_check_tail(gpu, region);
    }
    gm_sim_imply_free(gpu, region, NULL);
    gm_shadow_release(gpu, (gm_extent){region->node.key, region->node.key + region->bytes}, call);
    gm_sim_free_region(gpu, region);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_describe_address(gm_sim *gpu, uint64_t ptr, gm_sim_address *facts) {
    const gm_region *region = gm_region_holding(gpu, ptr, 1);
    *facts = (gm_sim_address){0};
    if (region && region->freed_at == 0) {
        *facts = (gm_sim_address){region->node.key,
                                  region->asked_bytes,
                                  region->card->number,
                                  gm_region_is_pinned(region),
                                  region->kind == GM_REGION_MANAGED,
                                  region->kind == GM_REGION_POOLED,
                                  region->host_flags};
    }
    /* A module's variables share a region. */
    const gm_sim_block *block = gm_tree_floor(&gpu->checks.blocks, ptr);
    if (block && block->is_variable && gm_extent_contains(gm_block_extent(block), ptr)) {
        facts->base = block->node.key;
        facts->bytes = block->bytes;
    }
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_reach_peer(gm_sim *gpu, int peer, bool reaches) {
    const gm_card *other = gm_sim_card(gpu, peer);
    if (other == NULL || other == gpu->card) {
        return GM_CU_INVALID_DEVICE;
    }
    if (((gpu->card->peers & gm_card_bit(other)) != 0) == reaches) {
        return reaches ? GM_CU_PEER_ACCESS_ALREADY_ENABLED : GM_CU_PEER_ACCESS_NOT_ENABLED;
    }
    gm_sim_drain(gpu); /* queued kernels have the access that there was at their launch */
    gpu->card->peers ^= gm_card_bit(other);
    return GM_CU_SUCCESS;
}
