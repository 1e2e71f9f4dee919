/* Page-locked host memory. It is ordinary memory, listed so that a copy from it can take its bytes
 * as late as hardware does. */
#include <stdlib.h>

#include "sim/gpu.h"

enum {
    ALIGNMENT = 4096,
    KNOWN_FLAGS = 7,
    DEVICE_MAP = 2
};

/* Its address is node.key. */
typedef struct {
    gm_tree_node node;
    size_t bytes;
} allocation;

bool gm_sim_is_page_locked(const gm_sim *gpu, const void *host, uint64_t bytes) {
    const allocation *below = gm_tree_floor(&gpu->host_memory, (uintptr_t)host);
    return below != NULL && (uintptr_t)host - below->node.key + bytes <= below->bytes;
}

bool gm_sim_has_locked(gm_sim *gpu, const void *host) {
    pthread_mutex_lock(&gpu->lock);
    bool is_locked = gm_sim_is_page_locked(gpu, host, 1);
    pthread_mutex_unlock(&gpu->lock);
    return is_locked;
}

gm_cu_result gm_sim_cuMemHostAlloc(gm_sim *gpu, void **host, size_t bytes, unsigned flags) {
    if (host == NULL || (flags & ~(unsigned)KNOWN_FLAGS) != 0) {
        return GM_CU_INVALID_VALUE;
    }
    /* No kernel may reach the host's memory. */
    if (flags & DEVICE_MAP) {
        return GM_CU_NOT_SUPPORTED;
    }
    allocation *made = malloc(sizeof *made);
    if (made == NULL || posix_memalign(host, ALIGNMENT, bytes ? bytes : 1) != 0) {
        free(made);
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (allocation){.node.key = (uintptr_t)*host, .bytes = bytes};
    gm_tree_insert(&gpu->host_memory, &made->node);
    return GM_CU_SUCCESS;
}

static void release(gm_sim *gpu, allocation *locked) {
    gm_tree_remove(&gpu->host_memory, &locked->node);
    free((void *)(uintptr_t)locked->node.key);
    free(locked);
}

gm_cu_result gm_sim_cuMemFreeHost(gm_sim *gpu, void *host) {
    allocation *found = gm_tree_floor(&gpu->host_memory, (uintptr_t)host);
    if (found == NULL || found->node.key != (uintptr_t)host) {
        return GM_CU_INVALID_VALUE;
    }
    gm_sim_drain(gpu);
    release(gpu, found);
    return GM_CU_SUCCESS;
}

void gm_sim_end_host_memory(gm_sim *gpu) {
    while (gpu->host_memory.root) {
        release(gpu, (allocation *)gpu->host_memory.root);
    }
}
