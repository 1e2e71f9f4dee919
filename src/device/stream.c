#include "device/stream.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "device/call.h"

enum {
    MOST_SPARE_EVENTS = 256
};

static gm_kind create_handle(gm_device *device, int priority, gm_cu_stream *handle, uint64_t *id,
                             gm_error *error) {
    gm_cu_stream made = NULL;
    unsigned flags = GM_CU_STREAM_NON_BLOCKING;
    GM_TRY(priority == 0
               ? GM_CALL(device, error, cuStreamCreate, &made, flags)
               : GM_CALL(device, error, cuStreamCreateWithPriority, &made, flags, priority));
    *handle = made;
    *id = atomic_fetch_add(&device->machine->streams_made, 1) + 1;
    gm_observer_name_stream(device, made, *id);
    return GM_OK;
}

gm_kind gm_stream_create_handle(gm_device *device, gm_cu_stream *handle, uint64_t *id,
                                gm_error *error) {
    return create_handle(device, 0, handle, id, error);
}

void gm_stream_init(gm_stream *stream, gm_device *device, gm_cu_stream handle, uint64_t id) {
    *stream = (gm_stream){.device = device, .handle = handle, .id = id};
    gm_refcount_init(&stream->refs);
    gm_device_retain(device);
}

gm_kind gm_stream_create(gm_device *device, gm_stream **out, gm_error *error) {
    return gm_stream_create_with_priority(device, 0, out, error);
}

gm_kind gm_stream_create_with_priority(gm_device *device, int priority, gm_stream **out,
                                       gm_error *error) {
    gm_stream *stream = malloc(sizeof *stream);
    if (stream == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_cu_stream handle = NULL;
    uint64_t id = 0;
    gm_kind kind = create_handle(device, priority, &handle, &id, error);
    if (kind != GM_OK) {
        free(stream);
        return kind;
    }
    gm_stream_init(stream, device, handle, id);
    kind = priority == 0 ? GM_OK
                         : GM_CALL(device, error, cuStreamGetPriority, handle, &stream->priority);
    if (kind != GM_OK) {
        gm_stream_destroy(stream);
        return kind;
    }
    *out = stream;
    return GM_OK;
}

void gm_stream_destroy(gm_stream *stream) {
    if (!stream->is_borrowed) {
        GM_DESTROY(stream->device, cuStreamDestroy, stream->handle);
    }
    gm_device_release(stream->device);
    free(stream);
}

/* For a query, "not ready" is an answer and no failure. */
static gm_kind answer(gm_kind kind, const gm_error *error, bool *done) {
    *done = kind == GM_OK;
    return kind != GM_OK && error->driver_code == GM_CU_NOT_READY ? GM_OK : kind;
}

void gm_stream_note_finished(gm_stream *stream, uint64_t tick) {
    if (gm_stream_has_finished(stream, tick)) {
        return;
    }
    pthread_mutex_lock(&stream->device->lock);
    atomic_store(&stream->finished, gm_max(tick, atomic_load(&stream->finished)));
    gm_suspects_clear(&stream->device->suspects, stream->id, tick);
    pthread_mutex_unlock(&stream->device->lock);
}

bool gm_stream_has_finished(const gm_stream *stream, uint64_t tick) {
    return tick <= atomic_load(&stream->finished) || tick <= atomic_load(&stream->device->finished);
}

gm_kind gm_stream_synchronize(gm_stream *stream, gm_error *error) {
    uint64_t tick = atomic_load(&stream->device->ticks);
    GM_TRY(GM_CALL(stream->device, error, cuStreamSynchronize, stream->handle));
    gm_stream_note_finished(stream, tick);
    return GM_OK;
}

gm_kind gm_stream_query(gm_stream *stream, bool *idle, gm_error *error) {
    return answer(GM_CALL(stream->device, error, cuStreamQuery, stream->handle), error, idle);
}

gm_kind gm_stream_fill(gm_stream *stream, uint64_t ptr, uint8_t byte, uint64_t bytes,
                       gm_error *error) {
    if (bytes == 0) {
        return GM_OK;
    }
    return GM_CALL(stream->device, error, cuMemsetD8Async, ptr, byte, bytes, stream->handle);
}

gm_kind gm_stream_copy(gm_stream *stream, uint64_t to, uint64_t from, uint64_t bytes,
                       gm_error *error) {
    if (bytes == 0) {
        return GM_OK;
    }
    return GM_CALL(stream->device, error, cuMemcpyDtoDAsync, to, from, bytes, stream->handle);
}

gm_kind gm_stream_write(gm_stream *stream, uint64_t ptr, const void *data, uint64_t bytes,
                        gm_error *error) {
    if (bytes == 0) {
        return GM_OK;
    }
    return GM_CALL(stream->device, error, cuMemcpyHtoDAsync, ptr, data, bytes, stream->handle);
}

gm_kind gm_stream_read(gm_stream *stream, void *data, uint64_t ptr, uint64_t bytes,
                       gm_error *error) {
    if (bytes > 0) {
        GM_TRY(GM_CALL(stream->device, error, cuMemcpyDtoHAsync, data, ptr, bytes, stream->handle));
    }
    return gm_stream_synchronize(stream, error);
}

/* The duration is stored in the pointer itself: an allocation would leak if this never ran. */
static void sleep_on_stream(void *nanos) {
    gm_clock_sleep((uintptr_t)nanos);
}

gm_kind gm_stream_delay(gm_stream *stream, uint64_t nanos, gm_error *error) {
    gm_device *device = stream->device;
    if (gm_observer_is_checking(device)) {
        gm_cu_result code = gm_observer_delay(stream, nanos);
        return gm_device_outcome(device, GM_CALL_cuLaunchHostFunc, code, error);
    }
    return GM_CALL(device, error, cuLaunchHostFunc, stream->handle, sleep_on_stream,
                   (void *)(uintptr_t)nanos);
}

static gm_kind obtain(gm_device *device, bool timing, gm_cu_event *handle, gm_error *error) {
    *handle = NULL;
    pthread_mutex_lock(&device->lock);
    if (!timing && device->spare_events.count > 0) {
        *handle = device->spare_events.items[--device->spare_events.count];
    }
    pthread_mutex_unlock(&device->lock);
    if (*handle) {
        return GM_OK;
    }
    return GM_CALL(device, error, cuEventCreate, handle, timing ? 0 : GM_CU_EVENT_DISABLE_TIMING);
}

void gm_event_clear(gm_device *device, gm_event *event) {
    if (event->handle == NULL) {
        return;
    }
    pthread_mutex_lock(&device->lock);
    bool kept = !event->timing && device->spare_events.count < MOST_SPARE_EVENTS &&
                GM_ARRAY_PUSH(&device->spare_events, event->handle);
    pthread_mutex_unlock(&device->lock);
    if (!kept) {
        GM_DESTROY(device, cuEventDestroy, event->handle);
    }
    event->handle = NULL;
}

gm_kind gm_event_record(gm_event *event, gm_stream *stream, gm_error *error) {
    gm_device *device = stream->device;
    gm_event target = *event;
    if (event->handle == NULL) {
        GM_TRY(obtain(device, event->timing, &target.handle, error));
    }
    gm_kind kind = GM_CALL(device, error, cuEventRecord, target.handle, stream->handle);
    if (kind == GM_OK) {
        *event = target;
    } else if (event->handle == NULL) {
        gm_event_clear(device, &target);
    }
    return kind;
}

gm_kind gm_stream_wait(gm_stream *stream, const gm_event *event, gm_error *error) {
    if (event->handle == NULL) {
        return GM_OK;
    }
    return GM_CALL(stream->device, error, cuStreamWaitEvent, stream->handle, event->handle, 0);
}

gm_kind gm_device_order(gm_device *device, gm_cu_stream earlier, gm_cu_stream later,
                        gm_error *error) {
    if (earlier == later) {
        return GM_OK;
    }
    gm_event event = {0};
    GM_TRY(gm_event_record(&event, &(gm_stream){.device = device, .handle = earlier}, error));
    gm_kind kind = gm_stream_wait(&(gm_stream){.device = device, .handle = later}, &event, error);
    gm_event_clear(device, &event);
    return kind;
}

gm_kind gm_event_query(gm_device *device, const gm_event *event, bool *done, gm_error *error) {
    return answer(event->handle ? GM_CALL(device, error, cuEventQuery, event->handle) : GM_OK,
                  error, done);
}

gm_kind gm_event_synchronize(gm_device *device, const gm_event *event, gm_error *error) {
    return event->handle ? GM_CALL(device, error, cuEventSynchronize, event->handle) : GM_OK;
}

gm_kind gm_event_elapsed(gm_device *device, const gm_event *start, const gm_event *end,
                         float *milliseconds, gm_error *error) {
    if (!start->timing || !end->timing) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "both events must be recorded with { timing = true }");
    }
    bool done;
    gm_kind kind =
        GM_CALL(device, error, cuEventElapsedTime, milliseconds, start->handle, end->handle);
    GM_TRY(answer(kind, error, &done));
    return done ? GM_OK : gm_fail(error, GM_NOT_READY, "an event has not happened yet");
}
