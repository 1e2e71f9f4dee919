#include "binding/block.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "binding/custom/custom.h"
#include "binding/device.h"

gm_lua_block *gm_lua_new_block(lua_State *L, gm_lua_block_kind kind, int user_values) {
    gm_lua_block *handle = gm_lua_new(L, GM_LUA_BLOCK, sizeof *handle, user_values);
    handle->kind = kind & 3;
    if (kind != GM_LUA_SLICE) {
        gm_lua_assign_keeper(L, &gm_lua_state_of(L)->keepers);
    }
    return handle;
}

void gm_lua_adopt_block(gm_lua_block *handle, gm_block *block) {
    handle->handle.object = block;
    handle->ptr = block->ptr;
    handle->bytes = block->bytes;
    handle->generation = block->generation;
    handle->stream_id = block->stream->id & ((UINT64_C(1) << 45) - 1);
    handle->memory = gm_block_memory(block) & 3;
    handle->device_ordinal = (uint8_t)block->stream->device->ordinal;
}

/* The handle at `index` keeps the text alive. */
static gm_text tag_of(lua_State *L, int index) {
    gm_text tag = gm_default_tag;
    if (lua_getiuservalue(L, index, GM_LUA_BLOCK_TAG) == LUA_TSTRING) {
        tag.data = lua_tolstring(L, -1, &tag.length);
    }
    lua_pop(L, 1);
    return tag;
}

static gm_handle *parent_of(lua_State *L, int index) {
    lua_getiuservalue(L, index, GM_LUA_BLOCK_PARENT);
    gm_handle *parent = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return parent;
}

/* NULL once it is freed. */
static gm_block *block_of(lua_State *L, int index, const gm_lua_block *handle) {
    if (handle->kind == GM_LUA_SLICE && handle->handle.object) {
        return parent_of(L, index)->object;
    }
    return handle->handle.object;
}

static gm_kind refuse(lua_State *L, int index, const char *why, gm_error *error) {
    const gm_lua_block *handle = lua_touserdata(L, index);
    gm_text tag = tag_of(L, index);
    return gm_fail(error, GM_USE_AFTER_FREE, "block '%.*s' (%s at 0x%" PRIx64 ") %s",
                   GM_TEXT_ARGS(tag), GM_SIZE(handle->bytes), handle->ptr, why);
}

gm_kind gm_lua_range_regardless(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                                gm_error *error) {
    const gm_lua_block *handle = gm_lua_handle(L, index, GM_LUA_BLOCK);
    *range = (gm_range){block_of(L, index, handle), handle->ptr, handle->bytes};
    if (range->block == NULL) {
        return refuse(L, index, "has been freed", error);
    }
    if (stream == NULL) {
        return GM_OK;
    }
    return gm_device_check_peer(
        stream->device, range->block->stream->device, error, GM_STREAM_MISUSE,
        "block '%.*s' and the stream are on different devices", GM_TEXT_ARGS(range->block->tag));
}

gm_kind gm_lua_range_to_copy(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                             gm_error *error) {
    GM_TRY(gm_lua_range_regardless(L, index, stream, range, error));
    return gm_device_check_deferred(range->block->stream->device, error);
}

gm_kind gm_lua_range(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                     gm_error *error) {
    GM_TRY(gm_lua_range_to_copy(L, index, stream, range, error));
    const gm_device *home = range->block->stream->device;
    if (stream && stream->device != home && gm_block_memory(range->block) == GM_MEMORY_DEVICE) {
        return gm_fail(error, GM_STREAM_MISUSE,
                       "block '%.*s' is on GPU %d and the stream on GPU %d; only stream:copy "
                       "crosses between them",
                       GM_TEXT_ARGS(range->block->tag), home->ordinal, stream->device->ordinal);
    }
    return GM_OK;
}

gm_kind gm_range_check(gm_range range, uint64_t offset, uint64_t bytes, gm_error *error) {
    if (offset <= range.bytes && bytes <= range.bytes - offset) {
        return GM_OK;
    }
    return gm_fail(
        error, GM_OUT_OF_BOUNDS,
        "%" PRIu64 " bytes at offset %" PRIu64 " do not fit in the %" PRIu64 " of %s'%.*s'", bytes,
        offset, range.bytes, range.bytes < range.block->bytes ? "a slice of " : "block ",
        GM_TEXT_ARGS(range.block->tag));
}

static void let_go(lua_State *L, gm_lua_state *state, int index, const gm_lua_block *handle) {
    gm_lua_dismiss_keeper(L, &state->keepers, index);
    state->garbage.live_bytes -= handle->is_counted ? handle->bytes : 0;
}

static gm_kind free_owned(lua_State *L, gm_lua_state *state, int index, gm_lua_block *handle,
                          gm_error *error) {
    gm_block *block = handle->handle.object;
    handle->handle.object = NULL;
    let_go(L, state, index, handle);
    gm_lua_note_origin(L, block->stream->device);
    return gm_customs_end_free(state, gm_block_free(block, error), error);
}

gm_kind gm_lua_free_block(lua_State *L, int index, gm_resource *resource, gm_error *error) {
    gm_lua_block *handle = gm_lua_handle(L, index, GM_LUA_BLOCK);
    gm_block *block = block_of(L, index, handle);
    if (block && handle->kind == GM_LUA_SLICE) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a slice owns nothing; free the whole block");
    }
    if (block && handle->kind == GM_LUA_WRAPPED && resource == NULL) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "wrapped memory is the host program's to free");
    }
    if (block && (resource == NULL || resource == block->owner)) {
        return free_owned(L, gm_lua_state_of(L), index, handle, error);
    }
    refuse(L, index, block ? "belongs to another resource" : "has been freed already", error);
    if (resource == NULL && handle->kind == GM_LUA_ALLOCATED) {
        const gm_handle *parent = parent_of(L, index);
        resource = parent ? parent->object : NULL;
    }
    if (resource) {
        gm_block_info info = {handle->ptr, handle->bytes, handle->generation, handle->stream_id,
                              tag_of(L, index)};
        gm_resource_note_refused_free(resource, &info, error);
    }
    return GM_USE_AFTER_FREE;
}

static int free_block(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    gm_lua_block *handle = gm_lua_handle(L, 1, GM_LUA_BLOCK);
    gm_error error;
    gm_kind kind = handle->handle.object && handle->kind == GM_LUA_ALLOCATED
                       ? free_owned(L, state, 1, handle, &error)
                       : gm_lua_free_block(L, 1, NULL, &error);
    return gm_lua_result(L, kind, &error);
}

/* Closes the handle, and gives the block if that is ours to free. */
static gm_block *detach(lua_State *L, int index) {
    gm_lua_block *handle = gm_lua_handle(L, index, GM_LUA_BLOCK);
    gm_block *block = handle->handle.object;
    if (block && handle->kind != GM_LUA_SLICE) {
        let_go(L, gm_lua_state_of(L), index, handle);
    }
    if (block && handle->kind == GM_LUA_ALLOCATED) {
        gm_lua_note_origin(L, block->stream->device);
    }
    handle->handle.object = NULL;
    if (block && handle->kind == GM_LUA_WRAPPED) {
        gm_block_unwrap(block);
    }
    return handle->kind == GM_LUA_ALLOCATED ? block : NULL;
}

static int close_block(lua_State *L) {
    gm_block *block = detach(L, 1);
    gm_error error;
    gm_kind kind = block ? gm_block_free(block, &error) : GM_OK;
    return gm_lua_result(L, gm_customs_end_free(gm_lua_state_of(L), kind, &error), &error);
}

static int leave_scope(lua_State *L) {
    gm_block *block = detach(L, 1);
    if (block && lua_toboolean(L, 2)) {
        gm_lua_note_allocation_line(block); /* the error has unwound the scope's frame already */
    }
    if (block) {
        gm_block_free_deferring_errors(block);
    }
    return 0;
}

void gm_lua_collect_block(lua_State *L, int index) {
    const gm_handle *handle = lua_touserdata(L, index);
    gm_block *block = handle->object && gm_lua_is_ours(handle) ? detach(L, index) : NULL;
    if (block) {
        gm_block_collect(block);
    }
}

static uint64_t optional_size(lua_State *L, int index, const char *what, uint64_t fallback) {
    return lua_isnoneornil(L, index) ? fallback : gm_lua_size(L, index, what);
}

/* The part of the block at index 1 that an access covers. */
static gm_kind part_of(lua_State *L, uint64_t offset, uint64_t bytes, gm_range *range,
                       gm_error *error) {
    GM_TRY(gm_lua_range(L, 1, NULL, range, error));
    GM_TRY(gm_range_check(*range, offset, bytes, error));
    gm_lua_note_origin(L, range->block->stream->device);
    range->ptr += offset;
    range->bytes = bytes;
    return GM_OK;
}

static gm_kind write_now(lua_State *L, uint64_t offset, gm_text data, gm_error *error) {
    gm_range part;
    GM_TRY(part_of(L, offset, data.length, &part, error));
    return gm_range_write(part, data.data, error);
}

static int write_block(lua_State *L) {
    gm_lua_handle(L, 1, GM_LUA_BLOCK);
    gm_text data = gm_lua_bytes(L, 2);
    gm_error error;
    return gm_lua_result(L, write_now(L, optional_size(L, 3, "offset", 0), data, &error), &error);
}

static gm_kind read_now(lua_State *L, uint64_t offset, uint64_t length, char *to, gm_error *error) {
    gm_range part;
    GM_TRY(part_of(L, offset, length, &part, error));
    return gm_range_read(part, to, error);
}

static int read_block(lua_State *L) {
    const gm_lua_block *handle = gm_lua_handle(L, 1, GM_LUA_BLOCK);
    uint64_t offset = optional_size(L, 3, "offset", 0);
    gm_error error;
    gm_text given;
    if (gm_lua_to_buffer(L, 2, true, &given)) {
        lua_settop(L, 2);
        gm_kind kind = read_now(L, offset, given.length, (char *)given.data, &error);
        return gm_lua_top_or_failure(L, kind, &error);
    }
    uint64_t length = optional_size(L, 2, "length", handle->bytes - gm_min(offset, handle->bytes));
    gm_range part;
    /* Check the range before allocating the buffer, and again since that runs finalizers. */
    if (part_of(L, offset, length, &part, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    luaL_Buffer buffer;
    if (read_now(L, offset, length, luaL_buffinitsize(L, &buffer, length), &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    luaL_pushresultsize(&buffer, length);
    return 1;
}

static int slice_block(lua_State *L) {
    const gm_lua_block *whole = gm_lua_handle(L, 1, GM_LUA_BLOCK);
    uint64_t offset = gm_lua_size(L, 2, "offset");
    uint64_t bytes = optional_size(L, 3, "bytes", whole->bytes - gm_min(offset, whole->bytes));
    gm_lua_block *slice = gm_lua_new_block(L, GM_LUA_SLICE, GM_LUA_BLOCK_TAG);
    gm_error error;
    gm_range part;
    if (part_of(L, offset, bytes, &part, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_lua_adopt_block(slice, part.block);
    slice->handle.object = slice;
    slice->ptr = part.ptr;
    slice->bytes = part.bytes;
    if (whole->kind == GM_LUA_SLICE) {
        lua_getiuservalue(L, 1, GM_LUA_BLOCK_PARENT);
    } else {
        lua_pushvalue(L, 1);
    }
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_PARENT);
    lua_getiuservalue(L, 1, GM_LUA_BLOCK_TAG);
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_TAG);
    return 1;
}

static int wrap(lua_State *L) {
    gm_lua_device(L, 1);
    uint64_t ptr = lua_islightuserdata(L, 2)
                       ? (uintptr_t)lua_touserdata(L, 2)
                       : (uint64_t)gm_lua_integer(L, 2, "ptr", 0, LUA_MAXINTEGER);
    uint64_t bytes = gm_lua_size(L, 3, "bytes");
    gm_lua_block *handle = gm_lua_new_block(L, GM_LUA_WRAPPED, GM_LUA_BLOCK_TAG);
    gm_error error;
    if (ptr == 0 || ptr > GM_SIZE_MAX - bytes) {
        gm_error_set(&error, GM_INVALID_ARGUMENT, "cannot wrap %s at %s", GM_SIZE(bytes),
                     ptr == 0 ? "a null pointer" : "an address so high");
        return gm_lua_failure(L, &error);
    }
    gm_block *block;
    if (gm_block_wrap(gm_lua_device(L, 1), ptr, bytes, &block, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_lua_adopt_block(handle, block);
    return 1;
}

static int describe_block(lua_State *L) {
    const gm_lua_block *handle = gm_lua_handle(L, 1, GM_LUA_BLOCK);
    gm_text tag = tag_of(L, 1);
    char text[512];
    snprintf(text, sizeof text, "gpumem.block: %s'%.*s', %s at 0x%" PRIx64 ", %s",
             handle->kind == GM_LUA_SLICE ? "slice of " : "", GM_TEXT_ARGS(tag),
             GM_SIZE(handle->bytes), handle->ptr, block_of(L, 1, handle) ? "live" : "freed");
    gm_text_disarm(text, strlen(text));
    lua_pushstring(L, text);
    return 1;
}

static bool push_field(lua_State *L, gm_handle *base, const char *key) {
    const gm_lua_block *handle = (gm_lua_block *)base;
    uint64_t lowest_bit = handle->ptr & (0 - handle->ptr);
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"ptr", handle->ptr},
        {"bytes", handle->bytes},
        {"generation", handle->generation},
        {"stream_id", handle->stream_id},
        {"device_ordinal", (uint64_t)handle->device_ordinal},
        {"align", gm_min(lowest_bit, GM_BLOCK_ALIGNMENT)},
    };
    for (size_t i = 0; i < GM_COUNT(numbers); i++) {
        if (strcmp(key, numbers[i].name) == 0) {
            lua_pushinteger(L, (lua_Integer)numbers[i].value);
            return true;
        }
    }
    if (strcmp(key, "tag") == 0) {
        gm_text tag = tag_of(L, 1);
        lua_pushlstring(L, tag.data, tag.length);
        return true;
    }
    if (strcmp(key, "memory") == 0) {
        lua_pushstring(L, gm_memory_names[handle->memory]);
        return true;
    }
    if (strcmp(key, "state") == 0) {
        lua_pushstring(L, block_of(L, 1, handle) ? "live" : "freed");
        return true;
    }
    return false;
}

void gm_lua_open_block(lua_State *L) {
    static const gm_lua_function device_methods[] = {{"wrap", wrap, 3}, {0}};
    static const gm_lua_function methods[] = {
        {"free", free_block, 1},
        {"write", write_block, 3},
        {"read", read_block, 3},
        {"slice", slice_block, 3},
        {"close", close_block, 1},
        {"__close", leave_scope, GM_LUA_ANY},
        {"__gc", NULL, GM_LUA_ANY},
        {"__tostring", describe_block, GM_LUA_ANY},
        {0},
    };
    static const gm_lua_type type = {
        .id = GM_LUA_BLOCK, .name = "gpumem.block", .methods = methods, .field = push_field};
    gm_lua_define(L, &type);
    gm_lua_open_keepers(L);
    gm_lua_add_methods(L, GM_LUA_DEVICE, device_methods);
}
