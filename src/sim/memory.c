/* The card's capacity, and plain allocations. */
#include "sim/gpu.h"

bool gm_sim_charge(gm_sim *gpu, uint64_t bytes) {
    if (bytes > gpu->options.memory - gpu->used_bytes) {
        gm_sim_shrink_pools(gpu, true);
    }
    if (bytes > gpu->options.memory - gpu->used_bytes) {
        return false;
    }
    gpu->used_bytes += bytes;
    return true;
}

void gm_sim_free_region(gm_sim *gpu, gm_region *region) {
    switch (region->kind) {
    case GM_REGION_PLAIN:
        gpu->used_bytes -= gm_sim_footprint(region->bytes);
        break;
    case GM_REGION_POOLED:
        gm_sim_return_to_pool(gpu, region);
        break;
    case GM_REGION_RESERVED:
        gm_sim_unmap_all(gpu, region);
        break;
    }
    gm_region_destroy(gpu, region);
}

gm_cu_result gm_sim_cuMemGetInfo(gm_sim *gpu, size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = gpu->options.memory - gpu->used_bytes;
    *total_bytes = gpu->options.memory;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemAlloc(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes) {
    if (bytes == 0) {
        return GM_CU_INVALID_VALUE;
    }
    if (bytes > gpu->options.memory || !gm_sim_charge(gpu, gm_sim_footprint(bytes))) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_region *region = gm_region_create(gpu, GM_REGION_PLAIN, bytes, 512);
    if (region == NULL) {
        gpu->used_bytes -= gm_sim_footprint(bytes);
        return GM_CU_OUT_OF_MEMORY;
    }
    *ptr = region->node.key;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemFree(gm_sim *gpu, gm_cu_ptr ptr) {
    if (ptr == 0) {
        return GM_CU_SUCCESS;
    }
    gm_region *region = gm_region_holding(gpu, ptr, 0);
    if (region == NULL || region->node.key != ptr || region->kind == GM_REGION_RESERVED) {
        return GM_CU_INVALID_VALUE;
    }
    gm_sim_free_region(gpu, region);
    return GM_CU_SUCCESS;
}
