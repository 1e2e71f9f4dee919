/* The driver's stream-ordered allocator. A pool is modelled by its totals alone: it keeps what was
 * freed until it is trimmed, and never fragments. */
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

/* In serials. */
enum {
    LONGEST_DEATH = 256
};

typedef struct gm_sim_pool {
    gm_card *card;
    uint32_t reachers;
    uint64_t most_bytes;
    uint64_t used;
    uint64_t peak_used;
    uint64_t reserved;
    uint64_t peak_reserved;
    uint64_t release_threshold;
    int reuse_policies[3]; /* they are only remembered */
    bool destroyed;        /* its handle is gone, and it ends with its last allocation */
} sim_pool;

static sim_pool *pool_of(gm_sim *gpu, gm_cu_pool handle) {
    return gm_sim_object(gpu, &gpu->pools, (uintptr_t)handle, "a memory pool");
}

static void shrink(sim_pool *pool, uint64_t keep) {
    uint64_t reserved = gm_max(pool->used, gm_min(pool->reserved, keep));
    pool->card->used_bytes -= pool->reserved - reserved;
    pool->reserved = reserved;
}

void gm_sim_shrink_pools(gm_sim *gpu, bool under_pressure) {
    if (!under_pressure && gpu->hoarding_pools == gpu->pools.count) {
        return;
    }
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&gpu->pools, entry));) {
        sim_pool *pool = entry->pointer;
        shrink(pool, under_pressure ? 0 : pool->release_threshold);
    }
}

static void wind_down(sim_pool *pool) {
    shrink(pool, 0);
    if (pool->used == 0) {
        free(pool);
    }
}

void gm_sim_return_to_pool(gm_region *region) {
    region->pool->used -= region->bytes;
    if (region->pool->destroyed) {
        wind_down(region->pool);
    }
    region->pool = NULL;
}

gm_cu_result gm_sim_cuMemPoolCreate(gm_sim *gpu, gm_cu_pool *pool,
                                    const gm_cu_pool_properties *properties) {
    gm_card *card = pool && properties ? gm_sim_card_at(gpu, properties->location) : NULL;
    if (card == NULL || properties->type != GM_CU_MEM_ALLOCATION_TYPE_PINNED) {
        return GM_CU_INVALID_VALUE;
    }
    uint64_t handle;
    sim_pool *made = gm_sim_new_object(gpu, &gpu->pools, sizeof *made, &handle);
    if (made == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (sim_pool){card, gm_card_bit(card),
                       properties->most_bytes ? properties->most_bytes : UINT64_MAX,
                       .reuse_policies = {1, 1, 1}};
    *pool = (gm_cu_pool)handle;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemPoolDestroy(gm_sim *gpu, gm_cu_pool pool) {
    sim_pool *found = pool_of(gpu, pool);
    if (found == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    gm_map_remove(&gpu->pools, (uintptr_t)pool);
    gpu->hoarding_pools -= found->release_threshold == UINT64_MAX;
    found->destroyed = true;
    wind_down(found);
    return GM_CU_SUCCESS;
}

/* Where the attribute is kept, or NULL. */
static void *place_of(sim_pool *pool, gm_cu_pool_attribute attribute, size_t *bytes) {
    uint64_t *const totals[] = {&pool->release_threshold, &pool->reserved, &pool->peak_reserved,
                                &pool->used, &pool->peak_used};
    size_t policy = (size_t)attribute - GM_CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES;
    size_t total = (size_t)attribute - GM_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    *bytes = total < GM_COUNT(totals) ? sizeof(uint64_t) : sizeof(int);
    if (total < GM_COUNT(totals)) {
        return totals[total];
    }
    return policy < GM_COUNT(pool->reuse_policies) ? &pool->reuse_policies[policy] : NULL;
}

gm_cu_result gm_sim_cuMemPoolSetAttribute(gm_sim *gpu, gm_cu_pool pool,
                                          gm_cu_pool_attribute attribute, void *value) {
    sim_pool *found = pool_of(gpu, pool);
    size_t bytes;
    void *place = found && value ? place_of(found, attribute, &bytes) : NULL;
    bool is_peak = attribute == GM_CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
                   attribute == GM_CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    if (place == NULL || place == &found->reserved || place == &found->used ||
        (is_peak && memcmp(value, &(uint64_t){0}, bytes) != 0)) {
        return GM_CU_INVALID_VALUE;
    }
    gpu->hoarding_pools -= found->release_threshold == UINT64_MAX;
    memcpy(place, value, bytes);
    gpu->hoarding_pools += found->release_threshold == UINT64_MAX;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemPoolGetAttribute(gm_sim *gpu, gm_cu_pool pool,
                                          gm_cu_pool_attribute attribute, void *value) {
    sim_pool *found = pool_of(gpu, pool);
    size_t bytes;
    const void *place = found && value ? place_of(found, attribute, &bytes) : NULL;
    if (place == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    memcpy(value, place, bytes);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_cuMemPoolSetAccess(gm_sim *gpu, gm_cu_pool pool, const gm_cu_access *access,
                                          size_t count) {
    sim_pool *found = pool_of(gpu, pool);
    if (found == NULL || access == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    uint32_t reachers = found->reachers;
    for (size_t i = 0; i < count; i++) {
        const gm_card *card = gm_sim_card_at(gpu, access[i].location);
        if (card == NULL || (card == found->card && access[i].flags == 0)) {
            return GM_CU_INVALID_DEVICE;
        }
        reachers = access[i].flags ? reachers | gm_card_bit(card) : reachers & ~gm_card_bit(card);
    }
    gm_sim_drain(gpu); /* queued kernels have the access that there was at their launch */
    found->reachers = reachers;
    for (gm_region *region = gm_tree_ceiling(&gpu->regions, 0); region;
         region = gm_tree_ceiling(&gpu->regions, region->node.key + 1)) {
        region->reachers = region->pool == found ? reachers : region->reachers;
    }
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_cuMemPoolGetAccess(gm_sim *gpu, int *flags, gm_cu_pool pool,
                                          gm_cu_location *location) {
    const sim_pool *found = pool_of(gpu, pool);
    const gm_card *card = found && location ? gm_sim_card_at(gpu, *location) : NULL;
    if (card == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    bool reaches = found->reachers & gm_card_bit(card);
    return gm_sim_answer(flags, reaches ? GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE : 0);
}

gm_cu_result gm_sim_cuMemPoolTrimTo(gm_sim *gpu, gm_cu_pool pool, size_t keep) {
    sim_pool *found = pool_of(gpu, pool);
    if (found == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    shrink(found, keep);
    return GM_CU_SUCCESS;
}

static bool take(sim_pool *pool, uint64_t bytes) {
    if (bytes > pool->most_bytes - pool->used) {
        return false;
    }
    if (bytes > pool->reserved - pool->used) {
        shrink(pool, 0);
        if (!gm_sim_charge(pool->card, bytes)) {
            return false;
        }
        pool->reserved += bytes;
        pool->peak_reserved = gm_max(pool->peak_reserved, pool->reserved);
    }
    pool->used += bytes;
    pool->peak_used = gm_max(pool->peak_used, pool->used);
    return true;
}

gm_cu_result gm_sim_cuMemAllocFromPoolAsync(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes,
                                            gm_cu_pool pool, gm_cu_stream stream) {
    sim_pool *found = pool_of(gpu, pool);
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    if (found == NULL || queue == NULL || ptr == NULL || bytes == 0) {
        return GM_CU_INVALID_VALUE;
    }
    if (bytes > gpu->options.memory || !take(found, gm_sim_footprint(bytes))) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_region *region = gm_region_create(gpu, GM_REGION_POOLED, bytes, 512);
    if (region == NULL) {
        found->used -= gm_sim_footprint(bytes);
        return GM_CU_OUT_OF_MEMORY;
    }
    region->pool = found;
    region->card = found->card;
    region->reachers = found->reachers;
    /* The allocation takes effect after the stream's earlier work, and at once if it has none. */
    region->usable_after = (gm_moment){.slot = queue->now.slot, .number = queue->now.number};
    gm_sim_imply_block(gpu, region, queue);
    *ptr = region->node.key;
    return GM_CU_SUCCESS;
}

/* For a graph, whose allocation has the same address at every launch. */
gm_cu_result gm_sim_do_allocate_again(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes, gm_cu_pool pool,
                                      gm_cu_stream stream) {
    const gm_region *last = gm_region_holding(gpu, ptr, 1);
    if (last && last->freed_at == 0) {
        gm_sim_misuse(gpu,
                      "the graph is launched again before this allocation has been freed; free "
                      "it, or use cudaGraphInstantiateFlagAutoFreeOnLaunch");
        return GM_CU_INVALID_VALUE;
    }
    gm_sim_run_before(gpu, last ? last->freed_at + 1 : 0); /* which destroys it */
    uint64_t next = gpu->next_address;
    gm_cu_ptr given = gpu->next_address = ptr;
    gm_cu_result result = gm_sim_cuMemAllocFromPoolAsync(gpu, &given, bytes, pool, stream);
    gpu->next_address = next;
    return given == ptr ? result : GM_CU_OUT_OF_MEMORY;
}

void gm_sim_destroy_freed_regions(gm_sim *gpu) {
    uint64_t oldest = gpu->first_dying ? gm_sim_oldest_queued(gpu) : 0;
    while (gpu->first_dying && gpu->first_dying->freed_at < oldest) {
        gm_region *region = gpu->first_dying;
        gpu->first_dying = region->next_dying;
        gm_region_destroy(gpu, region);
    }
}

gm_cu_result gm_sim_cuMemFreeAsync(gm_sim *gpu, gm_cu_ptr ptr, gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    gm_region *region = gm_region_holding(gpu, ptr, 0);
    if (queue == NULL || region == NULL || region->node.key != ptr || region->pool == NULL) {
        return queue ? gm_sim_refuse_free(gpu, ptr) : GM_CU_INVALID_VALUE;
    }
    gm_sim_imply_free(gpu, region, queue);
    gm_check_follows_noted_free(gpu, ptr, queue);
    gm_sim_return_to_pool(region);
    region->freed_at = ++gpu->schedule.serial;
    *(gpu->first_dying ? &gpu->last_dying->next_dying : &gpu->first_dying) = region;
    gpu->last_dying = region;
    /* Freed memory must not pile up in the host behind work that nobody waits for. */
    gm_sim_run_before(gpu, region->freed_at - gm_min(region->freed_at, LONGEST_DEATH));
    return GM_CU_SUCCESS;
}
