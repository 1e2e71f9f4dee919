/* The card's capacity, and plain allocations. */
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
    case GM_REGION_FOREIGN:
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
    *free_bytes = gpu->options.memory - gpu->card->used_bytes;
    *total_bytes = gpu->options.memory;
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
    if (!gpu->options.annotated) {
        gm_sim_note note = {region->node.key, region->asked_bytes, GM_TEXT("untagged"),
                            .is_filled = !gm_region_is_on_host(region)};
        gm_check_allocation(gpu, &note, stream);
    }
}

void gm_sim_imply_free(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream) {
    if (!gpu->options.annotated) {
        gm_check_free(gpu, region->node.key, stream, false);
    }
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
        return GM_CU_INVALID_VALUE;
    }
    return gm_sim_free_now(gpu, region, "cuMemFree");
}

gm_cu_result gm_sim_free_now(gm_sim *gpu, gm_region *region, const char *call) {
    /* Hardware may not wait here, so the work runs but the checks do not count it as awaited. */
    gm_sim_drain(gpu);
    if (gpu->card->poison != GM_CU_SUCCESS) {
        return gpu->card->poison;
    }
    gm_sim_imply_free(gpu, region, NULL);
    gm_shadow_release(gpu, (gm_extent){region->node.key, region->node.key + region->bytes}, call);
    gm_sim_free_region(gpu, region);
    return GM_CU_SUCCESS;
}
