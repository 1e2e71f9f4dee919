/* When to collect garbage for the device's sake. To Lua a block is a hundred bytes, whatever it
 * holds, so its own pace would let dropped blocks fill a card or the host. */
#pragma once

#include <lua.h>

#include "base/size.h"
#include "binding/core/state.h"
#include "memory/resource.h"

#define GM_LUA_LEAST_GARBAGE (64 * GM_MIB)

static inline uint64_t gm_lua_garbage_level(const gm_lua_garbage *garbage) {
    return garbage->live_bytes + garbage->simulator_bytes + gm_reserved_in_process();
}

/* Counts a request for memory. If it gives true, call gm_lua_collect_if_due. */
static inline bool gm_lua_count_request(gm_lua_garbage *garbage) {
    uint64_t level = gm_lua_garbage_level(garbage);
    garbage->requests++;
    garbage->lowest_level = gm_min(garbage->lowest_level, level);
    return level - garbage->lowest_level > GM_LUA_LEAST_GARBAGE;
}

/* False in a finalizer, and if the script has stopped the collector. */
bool gm_lua_may_collect(lua_State *L);

/* Collects if so much memory may be garbage that it is worth the cost. */
void gm_lua_collect_if_due(lua_State *L, gm_lua_garbage *garbage, uint64_t card_bytes);

/* After `bytes` were refused: collects if that might cure the failure, and says whether it released
 * memory which could. */
bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, uint64_t bytes,
                              const gm_error *failure);

/* Says that the last such collection helped after all. */
void gm_lua_note_collection_helped(lua_State *L);
