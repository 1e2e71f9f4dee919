/* Events. One is the moment of its latest record, so recording and waiting queue no work, except
 * to read the time. */
#include <stdlib.h>

#include "base/clock.h"
#include "sim/gpu.h"

typedef struct {
    gm_moment moment;
    uint64_t records;
    uint64_t nanos;
    bool timing;
} sim_event;

typedef struct {
    gm_work work;
    uint64_t event;
    uint64_t record;
} stamp_work;

static gm_map *table_of(gm_sim *gpu, gm_cu_event handle) {
    return &gm_sim_maker_of(gpu, (uintptr_t)handle)->events;
}

static sim_event *event_of(gm_sim *gpu, gm_cu_event handle) {
    return gm_sim_object(gpu, table_of(gpu, handle), (uintptr_t)handle, "an event");
}

gm_cu_result gm_sim_cuEventCreate(gm_sim *gpu, gm_cu_event *event, unsigned flags) {
    unsigned known = GM_CU_EVENT_BLOCKING_SYNC | GM_CU_EVENT_DISABLE_TIMING;
    known |= flags & GM_CU_EVENT_DISABLE_TIMING ? GM_CU_EVENT_INTERPROCESS : 0;
    if (event == NULL || (flags & ~known) != 0) {
        return GM_CU_INVALID_VALUE;
    }
    uint64_t handle;
    sim_event *made = gm_sim_new_object(gpu, &gpu->card->events, sizeof *made, &handle);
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
    gm_moment_clear(&found->moment);
    gm_map_remove(table_of(gpu, event), (uintptr_t)event);
    free(found);
    return GM_CU_SUCCESS;
}

void gm_sim_end_events(gm_sim *gpu) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&gpu->card->events, entry));) {
        gm_moment_clear(&((sim_event *)entry->pointer)->moment);
    }
    gm_sim_free_objects(&gpu->card->events);
}

/* The event may have been destroyed or recorded again since. */
static void run_stamp(gm_sim *gpu, gm_work *work) {
    const stamp_work *self = (stamp_work *)work;
    sim_event *event = gm_map_pointer(&gpu->card->events, self->event);
    if (event && event->records <= self->record) {
        event->nanos = gpu->options.simulated ? gpu->schedule.nanos : gm_clock_steady();
    }
}

static gm_cu_result submit_stamp(gm_sim *gpu, gm_sim_stream *stream, gm_cu_event event,
                                 uint64_t record) {
    stamp_work *self = gm_work_new(sizeof *self, "event", run_stamp);
    if (self) {
        self->event = (uintptr_t)event;
        self->record = record;
    }
    return gm_sim_submit(gpu, stream, (gm_work *)self);
}

gm_cu_result gm_sim_cuEventRecord(gm_sim *gpu, gm_cu_event event, gm_cu_stream stream) {
    sim_event *marker = event_of(gpu, event);
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (marker == NULL || found == NULL || table_of(gpu, event) != &found->card->events) {
        return GM_CU_INVALID_HANDLE;
    }
    if (!gm_sim_catch_up(gpu, found) ||
        (marker->timing && submit_stamp(gpu, found, event, marker->records + 1) != GM_CU_SUCCESS)) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_moment_clear(&marker->moment);
    marker->moment = gm_moment_copy(found->now);
    marker->records++;
    return GM_CU_SUCCESS;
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
    return gm_sim_follow(gpu, waiter, &awaited->moment, gm_sim_is_hidden()) ? GM_CU_SUCCESS
                                                                            : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result gm_sim_cuEventQuery(gm_sim *gpu, gm_cu_event event) {
    const sim_event *found = event_of(gpu, event);
    return found ? gm_sim_poll(gpu, found->moment) : GM_CU_INVALID_HANDLE;
}

bool gm_sim_has_awaited_event(gm_sim *gpu, gm_cu_event event) {
    pthread_mutex_lock(&gpu->lock);
    const sim_event *found = gm_map_pointer(table_of(gpu, event), (uintptr_t)event);
    bool awaited = found ? gm_sim_has_awaited(gpu, &found->moment) : event == NULL;
    pthread_mutex_unlock(&gpu->lock);
    return awaited;
}

gm_cu_result gm_sim_cuEventSynchronize(gm_sim *gpu, gm_cu_event event) {
    const sim_event *found = event_of(gpu, event);
    gm_sim_shrink_pools(gpu, false);
    return found ? gm_sim_await(gpu, found->moment) : GM_CU_INVALID_HANDLE;
}

gm_cu_result gm_sim_cuEventElapsedTime(gm_sim *gpu, float *milliseconds, gm_cu_event start,
                                       gm_cu_event end) {
    const sim_event *events[] = {event_of(gpu, start), event_of(gpu, end)};
    for (size_t i = 0; i < GM_COUNT(events); i++) {
        if (events[i] == NULL || !events[i]->timing || events[i]->records == 0 ||
            table_of(gpu, start) != table_of(gpu, end)) {
            return GM_CU_INVALID_HANDLE;
        }
    }
    for (size_t i = 0; i < GM_COUNT(events); i++) {
        gm_cu_result result = gm_sim_poll(gpu, events[i]->moment);
        if (result != GM_CU_SUCCESS) {
            return result;
        }
    }
    return gm_sim_answer(milliseconds,
                         (float)((double)(int64_t)(events[1]->nanos - events[0]->nanos) / 1e6));
}
