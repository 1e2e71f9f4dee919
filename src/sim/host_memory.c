/* Pinned and managed memory. Both are the host's own memory at the host's own address, as under
 * CUDA's unified addressing, and take nothing of a card. */
#include "base/quota.h"
#include "sim/gpu.h"

gm_extent gm_sim_host_hull(const gm_sim *gpu) {
    const gm_region *first = gm_tree_ceiling(&gpu->regions, 0);
    const gm_region *last = gm_tree_floor(&gpu->regions, GM_SIM_FIRST_ADDRESS - 1);
    /* A pointer just past the end is a pointer too. */
    return last ? (gm_extent){first->node.key, last->node.key + last->bytes + 1} : (gm_extent){0};
}

bool gm_sim_has_locked(gm_sim *gpu, const void *host) {
    pthread_mutex_lock(&gpu->lock);
    const gm_region *region = gm_region_holding(gpu, (uintptr_t)host, 1);
    bool is_locked = region && region->kind == GM_REGION_PINNED;
    pthread_mutex_unlock(&gpu->lock);
    return is_locked;
}

static gm_cu_result allocate(gm_sim *gpu, gm_region_kind kind, uint64_t bytes, gm_cu_ptr *ptr) {
    uint64_t room = gm_quota_host_memory();
    room -= gm_min(room, gpu->host_bytes);
    const gm_region *region = bytes <= room ? gm_region_create(gpu, kind, bytes, 512) : NULL;
    if (region == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gpu->host_bytes += region->bytes;
    gm_sim_imply_block(gpu, region, NULL);
    *ptr = region->node.key;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemHostAlloc(gm_sim *gpu, void **host, size_t bytes, unsigned flags) {
    unsigned known = GM_CU_MEMHOSTALLOC_PORTABLE | GM_CU_MEMHOSTALLOC_DEVICEMAP |
                     GM_CU_MEMHOSTALLOC_WRITECOMBINED;
    if (host == NULL || (flags & ~known) != 0) {
        return GM_CU_INVALID_VALUE;
    }
    gm_cu_ptr ptr = 0;
    gm_cu_result result = allocate(gpu, GM_REGION_PINNED, gm_max(bytes, 1), &ptr);
    *host = (void *)(uintptr_t)ptr;
    return result;
}

gm_cu_result gm_sim_cuMemFreeHost(gm_sim *gpu, void *host) {
    gm_region *region = gm_region_holding(gpu, (uintptr_t)host, 0);
    if (region == NULL || region->node.key != (uintptr_t)host || region->kind != GM_REGION_PINNED) {
        return GM_CU_INVALID_VALUE;
    }
    return gm_sim_free_now(gpu, region, "cuMemFreeHost");
}

gm_cu_result gm_sim_cuMemAllocManaged(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes, unsigned flags) {
    if (ptr == NULL || bytes == 0 ||
        (flags != GM_CU_MEM_ATTACH_GLOBAL && flags != GM_CU_MEM_ATTACH_HOST)) {
        return GM_CU_INVALID_VALUE;
    }
    return allocate(gpu, GM_REGION_MANAGED, bytes, ptr);
}

/* Where pages lie changes no result, so there is nothing to queue. */
gm_cu_result gm_sim_cuMemPrefetchAsync(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes,
                                       gm_cu_device device, gm_cu_stream stream) {
    const gm_region *region = gm_region_holding(gpu, ptr, bytes);
    if (gm_sim_stream_of(gpu, stream) == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    if (region == NULL || region->kind != GM_REGION_MANAGED || bytes == 0) {
        return GM_CU_INVALID_VALUE;
    }
    return device == GM_CU_DEVICE_CPU || gm_sim_card(gpu, device) ? GM_CU_SUCCESS
                                                                  : GM_CU_INVALID_DEVICE;
}
