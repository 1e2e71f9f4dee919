/* The userdata of a block.
 *
 * The handle's object is the gm_block while it is live. The fields that a script may read after the
 * free are copies, so that a freed block keeps no C object alive. The user values are the
 * resource's handle (in a slice, the whole block's), the keeper and the tag. */
#pragma once

#include "binding/core/core.h"
#include "memory/transfer.h"

typedef enum {
    GM_LUA_ALLOCATED,
    GM_LUA_WRAPPED,
    GM_LUA_SLICE /* its object is only a mark that it is open */
} gm_lua_block_kind;

typedef struct {
    gm_handle handle;
    uint64_t ptr;
    uint64_t bytes;
    uint64_t generation;
    /* Packed so that an untagged block is 120 bytes, the most for malloc's fast bins. */
    uint64_t stream_id : 45;
    gm_memory memory : 2;
    bool is_counted : 1; /* among its Lua state's live bytes */
    unsigned device_ordinal : 8;
    gm_lua_block_kind kind : 2;
} gm_lua_block;

enum {
    GM_LUA_BLOCK_PARENT = 1,
    GM_LUA_BLOCK_KEEPER = 2,
    GM_LUA_BLOCK_TAG = 3
};

/* Pushes a handle with no block yet, and with the user values up to `user_values`. */
gm_lua_block *gm_lua_new_block(lua_State *L, gm_lua_block_kind kind, int user_values);
void gm_lua_adopt_block(gm_lua_block *handle, gm_block *block);

/* The range of the block or slice at `index`, good until the next Lua call that can allocate.
 * Raises on another type; UseAfterFree if it is freed; StreamMisuse if `stream` is not NULL and its
 * kernels cannot reach the block. Allocates nothing. */
gm_kind gm_lua_range(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                     gm_error *error);

/* The same for a copy, which can also reach another GPU's memory. */
gm_kind gm_lua_range_to_copy(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                             gm_error *error);

/* The same again, but it leaves the device's deferred failure for a later call. Use it for a step
 * that must not be skipped. */
gm_kind gm_lua_range_regardless(lua_State *L, int index, const gm_stream *stream, gm_range *range,
                                gm_error *error);

/* OutOfBounds unless the range has `bytes` at `offset`. */
gm_kind gm_range_check(gm_range range, uint64_t offset, uint64_t bytes, gm_error *error);

/* Frees the block at `index` through `resource`, or through its own if that is NULL. */
gm_kind gm_lua_free_block(lua_State *L, int index, gm_resource *resource, gm_error *error);

/* What a finalizer does to the block at `index`. */
void gm_lua_collect_block(lua_State *L, int index);

/* The stream at `index`, or NULL for nil. */
static inline gm_stream *gm_lua_optional_stream(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? NULL : gm_lua_object(L, index, GM_LUA_STREAM);
}

/* keeper.c */

/* Assign a keeper to the new block on top of the stack, and dismiss that of the block at the
 * absolute `index` when it closes. Dismissing allocates nothing. */
void gm_lua_assign_keeper(lua_State *L, gm_lua_keepers *keepers);
void gm_lua_dismiss_keeper(lua_State *L, gm_lua_keepers *keepers, int index);

void gm_lua_open_keepers(lua_State *L);
