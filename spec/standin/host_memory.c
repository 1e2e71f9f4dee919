/* Page-locked host memory. It is ordinary memory, listed so that copies and frees can tell it. */
#include <stdlib.h>

#include "base/tree.h"
#include "standin.h"

enum {
    ALIGNMENT = 4096,
    KNOWN_FLAGS = STANDIN_MEMHOSTALLOC_PORTABLE | STANDIN_MEMHOSTALLOC_DEVICEMAP |
                  STANDIN_MEMHOSTALLOC_WRITECOMBINED
};

/* Its address is node.key. */
typedef struct {
    gm_tree_node node;
    size_t bytes;
} allocation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gm_tree allocations;

bool standin_is_pinned(const void *host) {
    pthread_mutex_lock(&lock);
    const allocation *below = gm_tree_floor(&allocations, (uintptr_t)host);
    bool pinned = below != NULL && (uintptr_t)host - below->node.key < below->bytes;
    pthread_mutex_unlock(&lock);
    return pinned;
}

gm_cu_result standin_cuMemHostAlloc(void **host, size_t bytes, unsigned flags) {
    STANDIN_TRY(standin_context_health());
    if (host == NULL || (flags & ~(unsigned)KNOWN_FLAGS) != 0) {
        return GM_CU_INVALID_VALUE;
    }
    /* No kernel may reach the host's memory. */
    if (flags & STANDIN_MEMHOSTALLOC_DEVICEMAP) {
        return GM_CU_NOT_SUPPORTED;
    }
    allocation *made = malloc(sizeof *made);
    if (made == NULL || posix_memalign(host, ALIGNMENT, bytes ? bytes : 1) != 0) {
        free(made);
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (allocation){.node.key = (uintptr_t)*host, .bytes = bytes};
    pthread_mutex_lock(&lock);
    gm_tree_insert(&allocations, &made->node);
    pthread_mutex_unlock(&lock);
    return GM_CU_SUCCESS;
}

gm_cu_result standin_cuMemAllocHost_v2(void **host, size_t bytes) {
    return standin_cuMemHostAlloc(host, bytes, 0);
}

/* NULL unless an allocation starts at `host`. */
static allocation *take(const void *host) {
    pthread_mutex_lock(&lock);
    allocation *found = gm_tree_floor(&allocations, (uintptr_t)host);
    if (found != NULL && found->node.key == (uintptr_t)host) {
        gm_tree_remove(&allocations, &found->node);
    } else {
        found = NULL;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* No queued copy can still use the memory: the software driver is done with the host's side of a
 * copy when the call returns. */
gm_cu_result standin_cuMemFreeHost(void *host) {
    STANDIN_TRY(standin_context_health());
    allocation *found = take(host);
    if (found == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    free(found);
    free(host);
    return GM_CU_SUCCESS;
}
