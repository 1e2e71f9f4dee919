#include "binding/event.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

gm_kind gm_lua_record_event(gm_handle *handle, gm_stream *stream, bool timing, gm_error *error) {
    GM_TRY(gm_device_check_deferred(stream->device, error));
    gm_lua_event *event = malloc(sizeof *event);
    if (event == NULL) {
        return gm_fail_host_memory(error);
    }
    *event = (gm_lua_event){stream->device, {.timing = timing}, stream->id, NULL};
    gm_kind kind = gm_event_record(&event->event, stream, error);
    if (kind != GM_OK) {
        free(event);
        return kind;
    }
    gm_device_retain(event->device);
    handle->object = event;
    return GM_OK;
}

gm_kind gm_lua_batch_event(gm_handle *handle, const gm_stream *stream, gm_batch *batch,
                           gm_error *error) {
    const gm_event *end = NULL;
    gm_kind kind = gm_batch_event(batch, &end, error);
    gm_lua_event *event = kind == GM_OK ? malloc(sizeof *event) : NULL;
    if (event == NULL) {
        gm_batch_release(batch);
        return kind == GM_OK ? gm_fail_host_memory(error) : kind;
    }
    *event = (gm_lua_event){stream->device, *end, stream->id, batch};
    handle->object = event;
    return GM_OK;
}

static int query(lua_State *L) {
    const gm_lua_event *event = gm_lua_object(L, 1, GM_LUA_EVENT);
    gm_error error;
    bool done = false;
    gm_kind kind = gm_device_check_poison(event->device, &error);
    if (kind == GM_OK) {
        kind = event->batch ? gm_batch_query(event->batch, &done, &error)
                            : gm_event_query(event->device, &event->event, &done, &error);
    }
    lua_pushboolean(L, done);
    return gm_lua_top_or_failure(L, kind, &error);
}

static int synchronize(lua_State *L) {
    const gm_lua_event *event = gm_lua_object(L, 1, GM_LUA_EVENT);
    gm_error error;
    gm_kind kind = gm_device_check_poison(event->device, &error);
    if (kind == GM_OK) {
        kind = event->batch ? gm_batch_wait(event->batch, &error)
                            : gm_event_synchronize(event->device, &event->event, &error);
    }
    return gm_lua_result(L, kind, &error);
}

static int elapsed_since(lua_State *L) {
    const gm_lua_event *end = gm_lua_object(L, 1, GM_LUA_EVENT);
    const gm_lua_event *start = gm_lua_object(L, 2, GM_LUA_EVENT);
    gm_error error;
    float milliseconds = 0;
    gm_kind kind = gm_device_check_same(start->device, end->device, &error, GM_STREAM_MISUSE,
                                        "the events belong to different devices");
    if (kind == GM_OK) {
        kind = gm_event_elapsed(end->device, &start->event, &end->event, &milliseconds, &error);
    }
    lua_pushnumber(L, milliseconds);
    return gm_lua_top_or_failure(L, kind, &error);
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_lua_event *event = handle->object;
    snprintf(text, size, "on stream %" PRIu64 "%s", event->stream_id,
             event->event.timing ? ", timing" : "");
}

static void release(void *object) {
    gm_lua_event *event = object;
    if (event->batch) {
        gm_batch_release(event->batch);
    } else {
        gm_event_clear(event->device, &event->event);
        gm_device_release(event->device);
    }
    free(event);
}

void gm_lua_open_event(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"query", query, 1},
        {"synchronize", synchronize, 1},
        {"elapsed_since", elapsed_since, 2},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_EVENT,
                                     .name = "gpumem.event",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    gm_lua_define(L, &type);
}
