/* Fills and copies. */
#include "sim/gpu.h"

/* Simulated time for moving bytes: a microsecond, and a terabyte a second. */
static gm_cu_result spend(gm_sim_stream *stream, uint64_t bytes, bool moved) {
    stream->clock += 1000 + bytes / 1000;
    return moved ? GM_CU_SUCCESS : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result gm_sim_cuMemsetD8Async(gm_sim *gpu, gm_cu_ptr ptr, unsigned char byte, size_t bytes,
                                    gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    gm_region *region = gm_region_accessible(gpu, ptr, bytes);
    if (queue == NULL || region == NULL) {
        return queue ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    return spend(queue, bytes,
                 gm_backing_fill(&region->backing, ptr - region->node.key, byte, bytes));
}

gm_cu_result gm_sim_cuMemcpyHtoDAsync(gm_sim *gpu, gm_cu_ptr to, const void *from, size_t bytes,
                                      gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    gm_region *region = gm_region_accessible(gpu, to, bytes);
    if (queue == NULL || region == NULL) {
        return queue ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    return spend(queue, bytes,
                 gm_backing_write(&region->backing, to - region->node.key, from, bytes));
}

gm_cu_result gm_sim_cuMemcpyDtoHAsync(gm_sim *gpu, void *to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    const gm_region *region = gm_region_accessible(gpu, from, bytes);
    if (queue == NULL || region == NULL) {
        return queue ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    gm_backing_read(&region->backing, from - region->node.key, to, bytes);
    return spend(queue, bytes, true);
}

gm_cu_result gm_sim_cuMemcpyDtoDAsync(gm_sim *gpu, gm_cu_ptr to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    gm_region *target = gm_region_accessible(gpu, to, bytes);
    const gm_region *source = gm_region_accessible(gpu, from, bytes);
    if (queue == NULL || target == NULL || source == NULL) {
        return queue ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    return spend(queue, bytes,
                 gm_backing_copy(&target->backing, to - target->node.key, &source->backing,
                                 from - source->node.key, bytes));
}
