/* When to collect garbage for the device's sake. To Lua a block is a hundred bytes, whatever it
 * holds, so its own pace would let dropped blocks fill a card or the host. */
#pragma once

#include <lua.h>

#include "base/size.h"
#include "memory/resource.h"

#define GM_LUA_LEAST_GARBAGE (64 * GM_MIB)

/* A place in the script where collecting has not cured refusals. */
typedef struct {
    uint64_t place;
    uint64_t futile_collections; /* in a row */
    uint64_t next_request;       /* before this one, a refusal there does not collect */
} gm_lua_refusals;

/* One for each Lua state. It starts as zeros. */
typedef struct {
    uint64_t live_bytes;      /* of its blocks and storage */
    uint64_t simulator_bytes; /* of those made since the last collection */
    uint64_t requests;        /* for any of these */

    /* The level is those bytes and the process's reserved bytes, added up. */
    uint64_t lowest_level;    /* since the last collection */
    uint64_t settled_level;   /* what collections have shown to be in use */
    uint64_t heap_bytes;      /* Lua's own, after the last collection */
    uint64_t last_collection; /* as a count of requests */
    uint64_t patience;        /* requests between collections, below the settled level */
    gm_lua_refusals refusals[16];
} gm_lua_garbage;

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

/* Collects if so much memory may be garbage that it is worth the cost. */
void gm_lua_collect_if_due(lua_State *L, gm_lua_garbage *garbage, uint64_t card_bytes);

/* After `bytes` were refused: collects if that might cure the failure, and says whether it released
 * memory which could. */
bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, uint64_t bytes,
                              const gm_error *failure);

/* Says that the last such collection helped after all. */
void gm_lua_count_cure(lua_State *L);
