/* Streams, and the work that only takes time. */
#include <stdlib.h>

#include "base/clock.h"
#include "sim/gpu.h"

enum {
    /* Past this many closed streams that the host never waited for, the oldest one's slot is taken
     * anyway. Its work then counts as part of the new stream's, and the findings say that a race
     * may have been missed. */
    MOST_UNSETTLED = 8192,
    LAST_DEFAULT_HANDLE = 2 /* NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD */
};

static void push_slot(gm_schedule *schedule, uint32_t *list, uint32_t index) {
    schedule->slots.items[index].next = *list;
    *list = index;
}

/* Moves closed slots to the spare list. It runs again after as many closes as slots remain. */
static void sift_closed_slots(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    bool has_forgotten = false;
    size_t kept = 0;
    for (uint32_t *link = &schedule->closed_slots; *link;) {
        uint32_t index = *link;
        gm_slot *slot = &schedule->slots.items[index];
        bool is_unsettled = !gm_moment_knows(&schedule->host, index, slot->last_work, GM_VISIBLE);
        if (kept < MOST_UNSETTLED && is_unsettled) {
            kept++;
            link = &slot->next;
        } else {
            has_forgotten |= is_unsettled;
            *link = slot->next;
            push_slot(schedule, &schedule->spare_slots, index);
        }
    }
    schedule->closes_until_sift = kept;
    if (has_forgotten && gpu->checks.active) {
        gm_findings_omit(gpu->findings);
    }
}

/* Ensures that there is a spare slot. False if the host is out of memory. */
static bool stock_slot(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    if (schedule->spare_slots == 0 && schedule->closes_until_sift == 0) {
        sift_closed_slots(gpu);
    }
    /* The first to be made is the host's. */
    while (schedule->spare_slots == 0) {
        if (!GM_ARRAY_PUSH(&schedule->slots, (gm_slot){0})) {
            return false;
        }
        schedule->spare_slots = (uint32_t)schedule->slots.count - 1;
    }
    return true;
}

gm_cu_result gm_sim_cuStreamCreate(gm_sim *gpu, gm_cu_stream *stream, unsigned flags) {
    if (flags > GM_CU_STREAM_NON_BLOCKING) {
        return GM_CU_INVALID_VALUE;
    }
    gm_schedule *schedule = &gpu->schedule;
    uint64_t handle;
    gm_sim_stream *made =
        stock_slot(gpu) ? gm_sim_new_object(gpu, &gpu->streams, sizeof *made, &handle) : NULL;
    if (made == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_slot *slot = &schedule->slots.items[schedule->spare_slots];
    slot->opened_at = ++schedule->serial;
    made->now = (gm_moment){
        .slot = schedule->spare_slots, .tick = slot->opened_at, .step = slot->last_work};
    schedule->spare_slots = slot->next;
    made->id = gpu->streams_made++;
    made->blocking = flags != GM_CU_STREAM_NON_BLOCKING;
    *stream = (gm_cu_stream)handle;
    return GM_CU_SUCCESS;
}

gm_sim_stream *gm_sim_stream_of(gm_sim *gpu, gm_cu_stream handle) {
    if ((uintptr_t)handle > LAST_DEFAULT_HANDLE) {
        return gm_sim_object(gpu, &gpu->streams, (uintptr_t)handle, "a stream");
    }
    gm_cu_stream made;
    if (gpu->schedule.default_stream == 0 &&
        gm_sim_cuStreamCreate(gpu, &made, 0) == GM_CU_SUCCESS) {
        gpu->schedule.default_stream = (uintptr_t)made;
    }
    return gm_map_pointer(&gpu->streams, gpu->schedule.default_stream);
}

/* No handle is used twice, so it serves as the id. */
gm_cu_result gm_sim_cuStreamGetId(gm_sim *gpu, gm_cu_stream stream, unsigned long long *id) {
    if (gm_sim_stream_of(gpu, stream) == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    *id =
        (uintptr_t)stream > LAST_DEFAULT_HANDLE ? (uintptr_t)stream : gpu->schedule.default_stream;
    return GM_CU_SUCCESS;
}

void gm_sim_name_stream(gm_sim *gpu, gm_cu_stream stream, uint64_t id) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_stream *found = gm_map_pointer(&gpu->streams, (uintptr_t)stream);
    if (found) {
        found->id = id;
    }
    pthread_mutex_unlock(&gpu->lock);
}

bool gm_sim_has_awaited_stream(gm_sim *gpu, gm_cu_stream stream) {
    pthread_mutex_lock(&gpu->lock);
    const gm_sim_stream *found = gm_map_pointer(&gpu->streams, (uintptr_t)stream);
    bool awaited = found && gm_sim_has_awaited(gpu, &found->now);
    pthread_mutex_unlock(&gpu->lock);
    return awaited;
}

/* The default stream and the blocking streams wait for each other. */
static bool follow_blocking_streams(gm_sim *gpu, gm_sim_stream *stream) {
    const gm_sim_stream *legacy = gm_map_pointer(&gpu->streams, gpu->schedule.default_stream);
    if (stream != legacy) {
        return legacy == NULL || gm_sim_follow(gpu, stream, &legacy->now, false);
    }
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&gpu->streams, entry));) {
        const gm_sim_stream *other = entry->pointer;
        if (other->blocking && !gm_sim_follow(gpu, stream, &other->now, false)) {
            return false;
        }
    }
    return true;
}

bool gm_sim_catch_up(gm_sim *gpu, gm_sim_stream *stream) {
    return gm_sim_follow(gpu, stream, &gpu->schedule.host, false) &&
           (!stream->blocking || follow_blocking_streams(gpu, stream));
}

static void end_stream(gm_sim *gpu, gm_sim_stream *stream) {
    gm_schedule *schedule = &gpu->schedule;
    push_slot(schedule, &schedule->closed_slots, stream->now.slot);
    schedule->closes_until_sift -= schedule->closes_until_sift > 0;
    gm_moment_clear(&stream->now);
}

gm_cu_result gm_sim_cuStreamDestroy(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_object(gpu, &gpu->streams, (uintptr_t)stream, "a stream");
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    end_stream(gpu, found);
    gm_map_remove(&gpu->streams, (uintptr_t)stream);
    free(found);
    return GM_CU_SUCCESS;
}

void gm_sim_end_streams(gm_sim *gpu) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&gpu->streams, entry));) {
        end_stream(gpu, entry->pointer);
    }
    gm_sim_free_objects(&gpu->streams);
    gpu->schedule.default_stream = 0;
}

gm_cu_result gm_sim_cuCtxSynchronize(gm_sim *gpu) {
    gm_cu_result result = gm_sim_await_all(gpu);
    gm_sim_shrink_pools(gpu, false);
    return result;
}

gm_cu_result gm_sim_cuStreamQuery(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    return gm_sim_catch_up(gpu, found) ? gm_sim_poll(gpu, found->now) : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result gm_sim_cuStreamSynchronize(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    gm_sim_shrink_pools(gpu, false);
    return gm_sim_catch_up(gpu, found) ? gm_sim_await(gpu, found->now) : GM_CU_OUT_OF_MEMORY;
}

/* A host function, or without one a delay. */
typedef struct {
    gm_work work;
    gm_cu_host_function function;
    void *argument;
    uint64_t nanos;
} pause_work;

static void run_pause(gm_sim *gpu, gm_work *work) {
    pause_work *self = (pause_work *)work;
    if (self->function) {
        uint64_t start = gm_clock_steady();
        self->function(self->argument);
        self->nanos = gm_clock_steady() - start;
    }
    gpu->schedule.nanos += self->nanos;
}

static gm_cu_result submit_pause(gm_sim *gpu, gm_cu_stream stream, gm_cu_host_function function,
                                 void *argument, uint64_t nanos) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    pause_work *self = gm_work_new(sizeof *self, "delay", run_pause);
    if (self) {
        self->function = function;
        self->argument = argument;
        self->nanos = nanos;
    }
    return gm_sim_submit(gpu, found, (gm_work *)self);
}

gm_cu_result gm_sim_cuLaunchHostFunc(gm_sim *gpu, gm_cu_stream stream, gm_cu_host_function function,
                                     void *data) {
    if (function == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    if (gpu->options.simulated) {
        return submit_pause(gpu, stream, function, data, 0);
    }
    if (gm_sim_stream_of(gpu, stream) == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    /* One thread's delay must not hold up the others. */
    pthread_mutex_unlock(&gpu->lock);
    function(data);
    pthread_mutex_lock(&gpu->lock);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_delay(gm_sim *gpu, gm_cu_stream stream, uint64_t nanos) {
    pthread_mutex_lock(&gpu->lock);
    gm_cu_result result = gm_sim_admit(gpu, GM_CALL_cuLaunchHostFunc);
    result = gpu->poison != GM_CU_SUCCESS ? gpu->poison : result;
    result = result == GM_CU_SUCCESS ? submit_pause(gpu, stream, NULL, NULL, nanos) : result;
    pthread_mutex_unlock(&gpu->lock);
    return result;
}
