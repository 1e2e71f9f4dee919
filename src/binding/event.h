/* The object behind an event's handle. It is recorded once, and keeps its device alive. */
#pragma once

#include "binding/core/core.h"
#include "exec/batch.h"

typedef struct {
    gm_device *device;
    gm_event event;
    uint64_t stream_id;
    gm_batch *batch; /* owns the event, if it is an executor's */
} gm_lua_event;

/* Opens a new event handle at the present end of the stream. */
gm_kind gm_lua_record_event(gm_handle *handle, gm_stream *stream, bool timing, gm_error *error);

/* Opens a new event handle at the end of a batch that the stream has just been given. It takes the
 * caller's reference, whatever the result. */
gm_kind gm_lua_batch_event(gm_handle *handle, const gm_stream *stream, gm_batch *batch,
                           gm_error *error);
