/* The object behind an event's handle. It is recorded once, and keeps its device alive. */
#pragma once

#include "binding/binding.h"

typedef struct {
    gm_device *device;
    gm_event event;
    uint64_t stream_id;
} gm_lua_event;

/* Opens a new event handle at the present end of the stream. */
gm_kind gm_lua_record_event(gm_handle *handle, gm_stream *stream, bool timing, gm_error *error);
