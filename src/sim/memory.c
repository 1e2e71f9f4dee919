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
    case GM_REGION_MODULE:
        gpu->used_bytes -= region->bytes;
        break;
    case GM_REGION_FOREIGN:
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

gm_region *gm_sim_allocate(gm_sim *gpu, gm_region_kind kind, uint64_t bytes) {
    if (bytes > gpu->options.memory || !gm_sim_charge(gpu, gm_sim_footprint(bytes))) {
        return NULL;
    }
    gm_region *region = gm_region_create(gpu, kind, bytes, 512);
    if (region == NULL) {
        gpu->used_bytes -= gm_sim_footprint(bytes);
    }
    return region;
}

void gm_sim_imply_block(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream) {
    if (!gpu->options.annotated) {
        gm_sim_note note = {region->node.key, region->asked_bytes, GM_TEXT("untagged"),
                            .is_filled = true};
        gm_check_allocation(gpu, &note, stream);
    }
}

void gm_sim_imply_free(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream) {
    if (!gpu->options.annotated) {
        gm_check_free(gpu, region->node.key, stream, false);
    }
}

gm_cu_result gm_sim_cuMemAlloc(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes) {
    if (bytes == 0) {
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
        (region->kind != GM_REGION_PLAIN && region->kind != GM_REGION_POOLED)) {
        return GM_CU_INVALID_VALUE;
    }
    /* Hardware may not wait here, so the work runs but the checks do not count it as awaited. */
    gm_sim_drain(gpu);
    if (gpu->poison != GM_CU_SUCCESS) {
        return gpu->poison;
    }
    gm_sim_imply_free(gpu, region, NULL);
    gm_shadow_release(gpu, (gm_extent){ptr, ptr + region->bytes}, "cuMemFree");
    gm_sim_free_region(gpu, region);
    return GM_CU_SUCCESS;
}
