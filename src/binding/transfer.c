/* The methods of a stream that fill and move the bytes of blocks. */
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "binding/block.h"
#include "binding/device.h"

static gm_stream *self(lua_State *L) {
    return gm_lua_object(L, 1, GM_LUA_STREAM);
}

/* Call it when work on the stream is about to name the block. */
static gm_kind name(lua_State *L, gm_range range, gm_error *error) {
    gm_lua_note_origin(L, self(L)->device);
    return gm_block_name(range.block, self(L), error);
}

static gm_kind queue_fill(lua_State *L, gm_error *error) {
    gm_stream *stream = self(L);
    uint8_t byte = (uint8_t)gm_lua_integer(L, 3, "the byte", 0, UINT8_MAX);
    gm_range range;
    GM_TRY(gm_lua_range(L, 2, stream, &range, error));
    GM_TRY(name(L, range, error));
    return gm_stream_fill(stream, range.ptr, byte, range.bytes, error);
}

static gm_kind queue_write(lua_State *L, gm_error *error) {
    gm_lua_handle(L, 1, GM_LUA_STREAM);
    gm_text data = gm_lua_bytes(L, 3);
    gm_stream *stream = self(L);
    gm_range range;
    GM_TRY(gm_lua_range(L, 2, stream, &range, error));
    GM_TRY(gm_range_check(range, 0, data.length, error));
    GM_TRY(name(L, range, error));
    GM_TRY(gm_stream_write(stream, range.ptr, data.data, data.length, error));
    /* As for any copy within the host. */
    return gm_block_memory(range.block) == GM_MEMORY_PINNED ? gm_stream_synchronize(stream, error)
                                                            : GM_OK;
}

static gm_kind both_ends(lua_State *L, gm_range *to, gm_range *from, gm_error *error) {
    gm_lua_handle(L, 3, GM_LUA_BLOCK);
    GM_TRY(gm_lua_range_to_copy(L, 2, self(L), to, error));
    return gm_lua_range_to_copy(L, 3, self(L), from, error);
}

/* Both fit in their ranges, so nothing overflows. */
static bool rows_overlap(uint64_t to, uint64_t from, gm_rows rows) {
    for (uint64_t i = 0, j = 0; i < rows.height && j < rows.height && rows.width > 0;) {
        uint64_t target = to + i * rows.to_pitch;
        uint64_t source = from + j * rows.from_pitch;
        if (target + rows.width <= source) {
            i += gm_divide_up(source - target - rows.width + 1, rows.to_pitch);
        } else if (source + rows.width <= target) {
            j += gm_divide_up(target - source - rows.width + 1, rows.from_pitch);
        } else {
            return true;
        }
    }
    return false;
}

static gm_kind queue_rows(lua_State *L, gm_range to, gm_range from, gm_rows rows, gm_error *error) {
    if (rows_overlap(to.ptr, from.ptr, rows)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a copy's source and target overlap in '%.*s'",
                       GM_TEXT_ARGS(to.block->tag));
    }
    GM_TRY(name(L, to, error));
    GM_TRY(name(L, from, error));
    return gm_range_copy(self(L), to, from, rows, error);
}

static gm_kind queue_copy(lua_State *L, gm_error *error) {
    self(L);
    gm_range to;
    gm_range from;
    GM_TRY(both_ends(L, &to, &from, error));
    GM_TRY(gm_range_check(to, 0, from.bytes, error));
    return queue_rows(L, to, from, (gm_rows){from.bytes, 1, from.bytes, from.bytes}, error);
}

static gm_rows rows_at(lua_State *L, int index) {
    static const char *const keys[] = {"width", "height", "to_pitch", "from_pitch", NULL};
    luaL_checktype(L, index, LUA_TTABLE);
    gm_lua_check_options(L, index, keys);
    if (!gm_lua_option(L, index, "width") || !gm_lua_option(L, index, "height")) {
        luaL_error(L, "copy_2d needs a width, in bytes, and a height, in rows");
    }
    gm_rows rows = {.width = gm_lua_size_option(L, index, "width", 0),
                    .height = (uint64_t)gm_lua_integer_option(L, index, "height", 0, 0)};
    rows.to_pitch = gm_lua_size_option(L, index, "to_pitch", rows.width);
    rows.from_pitch = gm_lua_size_option(L, index, "from_pitch", rows.width);
    return rows;
}

static gm_kind check_rows(gm_range range, gm_rows rows, const char *key, uint64_t pitch,
                          gm_error *error) {
    if (pitch < rows.width || pitch > GM_LARGEST_PITCH) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%s must be from the width, %" PRIu64 " bytes, to %" PRIu64 ", not %" PRIu64,
                       key, rows.width, GM_LARGEST_PITCH, pitch);
    }
    if (rows.width > 0 && rows.height > 0 &&
        (rows.width > range.bytes || rows.height - 1 > (range.bytes - rows.width) / pitch)) {
        return gm_fail(error, GM_OUT_OF_BOUNDS,
                       "%" PRIu64 " rows of %" PRIu64 " bytes, with a %s of %" PRIu64
                       ", do not fit in the %" PRIu64 " bytes of '%.*s'",
                       rows.height, rows.width, key, pitch, range.bytes,
                       GM_TEXT_ARGS(range.block->tag));
    }
    return GM_OK;
}

static gm_kind queue_copy_2d(lua_State *L, gm_error *error) {
    self(L);
    gm_rows rows = rows_at(L, 4);
    gm_range to;
    gm_range from;
    GM_TRY(both_ends(L, &to, &from, error));
    GM_TRY(check_rows(to, rows, "to_pitch", rows.to_pitch, error));
    GM_TRY(check_rows(from, rows, "from_pitch", rows.from_pitch, error));
    return queue_rows(L, to, from, rows, error);
}

static gm_kind queue_prefetch(lua_State *L, gm_error *error) {
    self(L);
    gm_device *device = NULL;
    if (lua_type(L, 3) == LUA_TSTRING) {
        luaL_argexpected(L, strcmp(lua_tostring(L, 3), "host") == 0, 3, "a device or \"host\"");
    } else {
        device = lua_isnoneornil(L, 3) ? self(L)->device : gm_lua_device(L, 3);
        GM_TRY(gm_device_check_peer(device, self(L)->device, error, GM_STREAM_MISUSE,
                                    "that device and the stream are not of one machine"));
    }
    gm_range range;
    GM_TRY(gm_lua_range_to_copy(L, 2, self(L), &range, error));
    GM_TRY(name(L, range, error));
    return gm_range_prefetch(self(L), range, device, error);
}

#define METHOD(name)                                                                               \
    static int call_##name(lua_State *L) {                                                         \
        gm_error error;                                                                            \
        return gm_lua_result(L, queue_##name(L, &error), &error);                                  \
    }
METHOD(fill)
METHOD(write)
METHOD(copy)
METHOD(copy_2d)
METHOD(prefetch)

void gm_lua_open_transfer(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"fill", call_fill, 3},       {"write", call_write, 3},       {"copy", call_copy, 3},
        {"copy_2d", call_copy_2d, 4}, {"prefetch", call_prefetch, 3}, {0}};
    gm_lua_add_methods(L, GM_LUA_STREAM, methods);
}
