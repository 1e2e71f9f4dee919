/* Decides when to collect garbage to free device memory. Lua sees only a block's small userdata, so
 * at its own pace unreachable blocks could fill the card or the host. */
#pragma once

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

/* Call this when an allocation of `bytes` has failed. It collects if that might help, and returns
 * true if that released memory which the allocation could use. */
bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, uint64_t bytes,
                              const gm_error *failure);

/* Records that the last such collection helped after all. */
void gm_lua_note_collection_helped(lua_State *L);
