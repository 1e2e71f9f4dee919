/* Streams and events. Work is done by the time its call returns, so all that a stream has to keep
 * is its simulated time. */
#include <stdlib.h>

#include "base/clock.h"
#include "sim/gpu.h"

typedef struct {
    bool timing;
    bool recorded;
    uint64_t clock;
} sim_event;

gm_sim_stream *gm_sim_stream_of(gm_sim *gpu, gm_cu_stream handle) {
    return gm_sim_object(gpu, &gpu->streams, (uintptr_t)handle, "a stream");
}

static sim_event *event_of(gm_sim *gpu, gm_cu_event handle) {
    return gm_sim_object(gpu, &gpu->events, (uintptr_t)handle, "an event");
}

gm_cu_result gm_sim_cuCtxSynchronize(gm_sim *gpu) {
    gm_sim_shrink_pools(gpu, false);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuStreamCreate(gm_sim *gpu, gm_cu_stream *stream, unsigned flags) {
    if (flags > GM_CU_STREAM_NON_BLOCKING) {
        return GM_CU_INVALID_VALUE;
    }
    uint64_t handle;
    if (gm_sim_new_object(gpu, &gpu->streams, sizeof(gm_sim_stream), &handle) == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    *stream = (gm_cu_stream)handle;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuStreamDestroy(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    gm_map_remove(&gpu->streams, (uintptr_t)stream);
    free(found);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuStreamQuery(gm_sim *gpu, gm_cu_stream stream) {
    return gm_sim_stream_of(gpu, stream) ? GM_CU_SUCCESS : GM_CU_INVALID_HANDLE;
}

gm_cu_result gm_sim_cuStreamSynchronize(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_shrink_pools(gpu, false);
    return gm_sim_cuStreamQuery(gpu, stream);
}

gm_cu_result gm_sim_cuStreamWaitEvent(gm_sim *gpu, gm_cu_stream stream, gm_cu_event event,
                                      unsigned flags) {
    gm_sim_stream *waiter = gm_sim_stream_of(gpu, stream);
    const sim_event *awaited = event_of(gpu, event);
    if (waiter == NULL || awaited == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    if (flags != 0) {
        return GM_CU_INVALID_VALUE;
    }
    waiter->clock = gm_max(waiter->clock, awaited->clock);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuLaunchHostFunc(gm_sim *gpu, gm_cu_stream stream, gm_cu_host_function function,
                                     void *data) {
    if (gm_sim_stream_of(gpu, stream) == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    pthread_mutex_unlock(&gpu->lock);
    function(data);
    pthread_mutex_lock(&gpu->lock);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_delay(gm_sim *gpu, gm_cu_stream stream, uint64_t nanos) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found) {
        found->clock += nanos;
    }
    gm_cu_result result = found ? gpu->poison : GM_CU_INVALID_HANDLE;
    pthread_mutex_unlock(&gpu->lock);
    return result;
}

gm_cu_result gm_sim_cuEventCreate(gm_sim *gpu, gm_cu_event *event, unsigned flags) {
    if (flags > (GM_CU_EVENT_BLOCKING_SYNC | GM_CU_EVENT_DISABLE_TIMING)) {
        return GM_CU_INVALID_VALUE;
    }
    uint64_t handle;
    sim_event *made = gm_sim_new_object(gpu, &gpu->events, sizeof *made, &handle);
    if (made == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    made->timing = (flags & GM_CU_EVENT_DISABLE_TIMING) == 0;
    *event = (gm_cu_event)handle;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuEventDestroy(gm_sim *gpu, gm_cu_event event) {
    sim_event *found = event_of(gpu, event);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    gm_map_remove(&gpu->events, (uintptr_t)event);
    free(found);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuEventRecord(gm_sim *gpu, gm_cu_event event, gm_cu_stream stream) {
    sim_event *marker = event_of(gpu, event);
    const gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (marker == NULL || found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    marker->recorded = true;
    marker->clock = gpu->options.simulated ? found->clock : gm_clock_steady();
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuEventQuery(gm_sim *gpu, gm_cu_event event) {
    return event_of(gpu, event) ? GM_CU_SUCCESS : GM_CU_INVALID_HANDLE;
}

gm_cu_result gm_sim_cuEventSynchronize(gm_sim *gpu, gm_cu_event event) {
    gm_sim_shrink_pools(gpu, false);
    return gm_sim_cuEventQuery(gpu, event);
}

gm_cu_result gm_sim_cuEventElapsedTime(gm_sim *gpu, float *milliseconds, gm_cu_event start,
                                       gm_cu_event end) {
    const sim_event *first = event_of(gpu, start);
    const sim_event *last = event_of(gpu, end);
    if (!first || !last || !first->timing || !last->timing || !first->recorded || !last->recorded) {
        return GM_CU_INVALID_HANDLE;
    }
    *milliseconds = (float)((double)(int64_t)(last->clock - first->clock) / 1e6);
    return GM_CU_SUCCESS;
}
