/* Pinned and managed memory. Both are the host's own memory at the host's own address, as under
 * CUDA's unified addressing, and take nothing of a card. */
#include <stdlib.h>

#include "base/pages.h"
#include "base/quota.h"
#include "sim/gpu.h"

gm_extent gm_sim_host_hull(const gm_sim *gpu) {
    const gm_region *first = gm_tree_ceiling(&gpu->regions, 0);
    const gm_region *last = gm_tree_floor(&gpu->regions, GM_SIM_FIRST_ADDRESS - 1);
    /* A pointer just past the end is a pointer too. */
    return last ? (gm_extent){first->node.key, last->node.key + last->bytes + 1} : (gm_extent){0};
}

gm_region *gm_sim_allocate_on_host(gm_sim *gpu, gm_region_kind kind, uint64_t bytes) {
    uint64_t room = gm_quota_host_memory();
    room -= gm_min(room, gpu->host_bytes);
    gm_region *region = bytes <= room ? gm_region_create(gpu, kind, bytes, 512) : NULL;
    gpu->host_bytes += region ? region->bytes : 0;
    return region;
}

static gm_cu_result allocate(gm_sim *gpu, gm_region_kind kind, uint64_t bytes, unsigned flags,
                             gm_cu_ptr *ptr) {
    gm_region *region = gm_sim_allocate_on_host(gpu, kind, bytes);
    if (region == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    region->host_flags = flags;
    if (region->is_foreign) {
        gm_check_paint_tail(region);
    }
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
    gm_cu_result result = allocate(gpu, GM_REGION_PINNED, gm_max(bytes, 1), flags, &ptr);
    *host = (void *)(uintptr_t)ptr;
    return result;
}

gm_cu_result gm_sim_cuMemFreeHost(gm_sim *gpu, void *host) {
    gm_region *region = gm_region_holding(gpu, (uintptr_t)host, 0);
    if (region == NULL || region->node.key != (uintptr_t)host || region->kind != GM_REGION_PINNED) {
        return gm_sim_refuse_free(gpu, (uintptr_t)host);
    }
    return gm_sim_free_now(gpu, region, "cuMemFreeHost");
}

gm_cu_result gm_sim_do_cuMemHostRegister(gm_sim *gpu, void *host, size_t bytes, unsigned flags) {
    uint64_t ptr = (uintptr_t)host;
    if (bytes == 0 || ptr >= GM_SIM_FIRST_ADDRESS || !gm_is_mapped(host, bytes)) {
        return GM_CU_INVALID_VALUE;
    }
    const gm_region *last = gm_tree_floor(&gpu->regions, ptr + bytes - 1);
    if (last && last->node.key + last->bytes > ptr) {
        return GM_CU_HOST_MEMORY_ALREADY_REGISTERED;
    }
    gm_region *region = malloc(sizeof *region);
    if (region == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    *region = (gm_region){.node.key = ptr,
                          .bytes = bytes,
                          .asked_bytes = bytes,
                          .kind = GM_REGION_REGISTERED,
                          .card = gpu->card,
                          .reachers = UINT32_MAX,
                          .is_foreign = true,
                          .host_flags =
                              flags, /* which change nothing: all of it is mapped and portable */
                          .backing = {.bytes = bytes, .plain = host, .borrowed = true}};
    gm_tree_insert(&gpu->regions, &region->node);
    gm_sim_imply_block(gpu, region, NULL);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_cuMemHostUnregister(gm_sim *gpu, void *host) {
    gm_region *region = gm_region_holding(gpu, (uintptr_t)host, 0);
    if (region == NULL || region->node.key != (uintptr_t)host ||
        region->kind != GM_REGION_REGISTERED) {
        return GM_CU_HOST_MEMORY_NOT_REGISTERED;
    }
    return gm_sim_free_now(gpu, region, "cuMemHostUnregister");
}

gm_cu_result gm_sim_cuMemAllocManaged(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes, unsigned flags) {
    if (ptr == NULL || bytes == 0 ||
        (flags != GM_CU_MEM_ATTACH_GLOBAL && flags != GM_CU_MEM_ATTACH_HOST)) {
        return GM_CU_INVALID_VALUE;
    }
    return allocate(gpu, GM_REGION_MANAGED, bytes, 0, ptr);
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
