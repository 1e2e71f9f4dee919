/* Streams and events: CUDA's, with reference counts. Any thread may use a stream. Each keeps its
 * device alive. Nothing here adds ordering beyond what the call says. */
#pragma once

#include "device/observer.h"

gm_kind gm_stream_create(gm_device *device, gm_stream **out, gm_error *error);

/* A lower number is more urgent. The driver moves it into the range that the device has. */
gm_kind gm_stream_create_with_priority(gm_device *device, int priority, gm_stream **out,
                                       gm_error *error);
void gm_stream_destroy(gm_stream *stream);

/* The two halves of gm_stream_create: a driver's stream with its id, and an object for one. */
gm_kind gm_stream_create_handle(gm_device *device, gm_cu_stream *handle, uint64_t *id,
                                gm_error *error);
void gm_stream_init(gm_stream *stream, gm_device *device, gm_cu_stream handle, uint64_t id);

/* The device's own stream is embedded in the device, and shares its reference count. */
static inline void gm_stream_retain(gm_stream *stream) {
    gm_refcount_retain(stream->id == 0 ? &stream->device->machine->refs : &stream->refs);
}

static inline void gm_stream_release(gm_stream *stream) {
    if (stream->id == 0) {
        gm_device_release(stream->device);
    } else if (gm_refcount_release(&stream->refs)) {
        gm_stream_destroy(stream);
    }
}

/* Records that the work up to `tick` has finished, so that a later fault is not blamed on it. */
void gm_stream_note_finished(gm_stream *stream, uint64_t tick);
bool gm_stream_has_finished(const gm_stream *stream, uint64_t tick);

gm_kind gm_stream_synchronize(gm_stream *stream, gm_error *error);
gm_kind gm_stream_query(gm_stream *stream, bool *idle, gm_error *error);

gm_kind gm_stream_fill(gm_stream *stream, uint64_t ptr, uint8_t byte, uint64_t bytes,
                       gm_error *error);
gm_kind gm_stream_copy(gm_stream *stream, uint64_t to, uint64_t from, uint64_t bytes,
                       gm_error *error);

/* The caller may reuse `data` on return. */
gm_kind gm_stream_write(gm_stream *stream, uint64_t ptr, const void *data, uint64_t bytes,
                        gm_error *error);

/* Waits for the stream. */
gm_kind gm_stream_read(gm_stream *stream, void *data, uint64_t ptr, uint64_t bytes,
                       gm_error *error);

gm_kind gm_stream_delay(gm_stream *stream, uint64_t nanos, gm_error *error);

/* A point in a stream's work. All zeros is an event that was never recorded. Its holder keeps the
 * device alive and guards it against other threads. */
typedef struct {
    gm_cu_event handle;
    bool timing; /* set before the first record, for gm_event_elapsed */
} gm_event;

/* Moves the event to the present end of the stream. Waits already queued are not affected. */
gm_kind gm_event_record(gm_event *event, gm_stream *stream, gm_error *error);
gm_kind gm_stream_wait(gm_stream *stream, const gm_event *event, gm_error *error);
gm_kind gm_event_query(gm_device *device, const gm_event *event, bool *done, gm_error *error);
gm_kind gm_event_synchronize(gm_device *device, const gm_event *event, gm_error *error);
gm_kind gm_event_elapsed(gm_device *device, const gm_event *start, const gm_event *end,
                         float *milliseconds, gm_error *error);

/* Hands the event back to the device for reuse, and leaves it unrecorded. */
void gm_event_clear(gm_device *device, gm_event *event);

/* Makes new work on `later` wait for the work now on `earlier`. Either may be a host's stream. */
gm_kind gm_device_order(gm_device *device, gm_cu_stream earlier, gm_cu_stream later,
                        gm_error *error);
