#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "binding/event.h"

#define LONGEST_DELAY_MS 3600000.0

static gm_stream *self(lua_State *L) {
    return gm_lua_object(L, 1, GM_LUA_STREAM);
}

static int synchronize(lua_State *L) {
    gm_stream *stream = self(L);
    gm_error error;
    gm_kind kind = gm_stream_synchronize(stream, &error);
    kind = kind == GM_OK ? gm_device_check_deferred(stream->device, &error) : kind;
    return gm_lua_result(L, kind, &error);
}

static int query(lua_State *L) {
    gm_stream *stream = self(L);
    gm_error error;
    bool idle = false;
    gm_kind kind = gm_device_check_deferred(stream->device, &error);
    kind = kind == GM_OK ? gm_stream_query(stream, &idle, &error) : kind;
    lua_pushboolean(L, idle);
    return gm_lua_top_or_failure(L, kind, &error);
}

static int record(lua_State *L) {
    static const char *const keys[] = {"timing", NULL};
    self(L);
    gm_lua_check_options(L, 2, keys);
    bool timing = gm_lua_boolean_option(L, 2, "timing", false);
    gm_handle *handle = gm_lua_new(L, GM_LUA_EVENT, sizeof *handle, 0);
    gm_error error;
    return gm_lua_top_or_failure(L, gm_lua_record_event(handle, self(L), timing, &error), &error);
}

static int wait_for_event(lua_State *L) {
    gm_stream *stream = self(L);
    const gm_lua_event *event = gm_lua_object(L, 2, GM_LUA_EVENT);
    gm_error error;
    gm_kind kind = gm_device_check_peer(event->device, stream->device, &error, GM_STREAM_MISUSE,
                                        "the event belongs to another device");
    kind = kind == GM_OK ? gm_stream_wait(stream, &event->event, &error) : kind;
    return gm_lua_result(L, kind, &error);
}

static int delay(lua_State *L) {
    gm_stream *stream = self(L);
    lua_Number milliseconds = gm_lua_number(L, 2, "the delay in ms", 0, LONGEST_DELAY_MS);
    gm_error error;
    return gm_lua_result(L, gm_stream_delay(stream, (uint64_t)(milliseconds * 1e6), &error),
                         &error);
}

static bool push_field(lua_State *L, gm_handle *handle, const char *key) {
    (void)handle;
    if (strcmp(key, "id") == 0) {
        lua_pushinteger(L, (lua_Integer)self(L)->id);
    } else if (strcmp(key, "priority") == 0) {
        lua_pushinteger(L, self(L)->priority);
    } else if (strcmp(key, "handle") == 0) {
        lua_pushlightuserdata(L, self(L)->handle);
    } else {
        return false;
    }
    return true;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_stream *stream = handle->object;
    snprintf(text, size, "%" PRIu64 " on %s:%d", stream->id,
             gm_backend_name(stream->device->backend), stream->device->ordinal);
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_stream)

void gm_lua_open_stream(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"synchronize", synchronize, 1}, {"query", query, 1}, {"record", record, 2},
        {"wait", wait_for_event, 2},     {"delay", delay, 2}, {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_STREAM,
                                     .name = "gpumem.stream",
                                     .methods = methods,
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe,
                                     .field = push_field};
    gm_lua_define(L, &type);
}
