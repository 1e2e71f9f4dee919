#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "binding/block.h"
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
    gm_kind kind = gm_device_check_same(event->device, stream->device, &error, GM_STREAM_MISUSE,
                                        "the event belongs to another device");
    kind = kind == GM_OK ? gm_stream_wait(stream, &event->event, &error) : kind;
    return gm_lua_result(L, kind, &error);
}

/* The range of a block that work on `stream` is about to name. */
static gm_kind operand(lua_State *L, int index, gm_stream *stream, gm_range *range,
                       gm_error *error) {
    GM_TRY(gm_lua_range(L, index, stream, range, error));
    gm_lua_note_origin(L, stream->device);
    return gm_block_name(range->block, stream, error);
}

static int fill(lua_State *L) {
    gm_stream *stream = self(L);
    uint8_t byte = (uint8_t)gm_lua_integer(L, 3, "the byte", 0, UINT8_MAX);
    gm_error error;
    gm_range range;
    gm_kind kind = operand(L, 2, stream, &range, &error);
    kind = kind == GM_OK ? gm_stream_fill(stream, range.ptr, byte, range.bytes, &error) : kind;
    return gm_lua_result(L, kind, &error);
}

static gm_kind queue_write(lua_State *L, gm_error *error) {
    gm_stream *stream = self(L);
    gm_text data = gm_lua_text(L, 3);
    gm_range range;
    GM_TRY(operand(L, 2, stream, &range, error));
    GM_TRY(gm_range_check(range, 0, data.length, error));
    return gm_stream_write(stream, range.ptr, data.data, data.length, error);
}

static int write_string(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, queue_write(L, &error), &error);
}

static gm_kind queue_copy(lua_State *L, gm_error *error) {
    gm_stream *stream = self(L);
    gm_lua_handle(L, 3, GM_LUA_BLOCK);
    gm_range to;
    gm_range from;
    GM_TRY(operand(L, 2, stream, &to, error));
    GM_TRY(operand(L, 3, stream, &from, error));
    GM_TRY(gm_range_check(to, 0, from.bytes, error));
    if (to.ptr < from.ptr + from.bytes && from.ptr < to.ptr + from.bytes) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a copy's source and target overlap in '%.*s'",
                       GM_TEXT_ARGS(to.block->tag));
    }
    return gm_stream_copy(stream, to.ptr, from.ptr, from.bytes, error);
}

static int copy(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, queue_copy(L, &error), &error);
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
    if (strcmp(key, "id") != 0) {
        return false;
    }
    lua_pushinteger(L, (lua_Integer)self(L)->id);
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
        {"synchronize", synchronize, 1},
        {"query", query, 1},
        {"record", record, 2},
        {"wait", wait_for_event, 2},
        {"fill", fill, 3},
        {"write", write_string, 3},
        {"copy", copy, 3},
        {"delay", delay, 2},
        {0},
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
