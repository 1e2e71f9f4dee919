/* A collection's cost grows with Lua's heap, so each rule here limits how often a useless one can
 * recur. The rules count requests and never read a clock, which keeps runs reproducible. */
#include "binding/core/garbage.h"
#include "base/hash.h"

enum {
    CARD_SHARE = 8,  /* garbage may take this part of the card, */
    HEAP_FACTOR = 4, /* and need not be collected before it is this many times Lua's heap */
    FREE_FUTILE_COLLECTIONS = 8,
    FRAMES_IN_A_PLACE = 3
};

/* The budget for useless collections in bytes of Lua's heap, and what each request adds to it. */
#define FUTILE_ALLOWANCE (256 * GM_MIB)
#define FUTILE_FOR_A_REQUEST GM_KIB

/* The heap is rounded down to a power of two, which a few bytes more or less do not change. */
static void collect(lua_State *L, gm_lua_garbage *garbage) {
    lua_gc(L, LUA_GCCOLLECT);
    int kibibytes = lua_gc(L, LUA_GCCOUNT);
    garbage->heap_bytes = kibibytes > 0 ? GM_KIB << (31 - __builtin_clz((unsigned)kibibytes)) : 0;
    garbage->simulator_bytes = 0;
}

bool gm_lua_may_collect(lua_State *L) {
    int is_running = lua_gc(L, LUA_GCISRUNNING);
    return is_running > 0 || (is_running == 0 && gm_lua_state_of(L)->pacer);
}

void gm_lua_collect_if_due(lua_State *L, gm_lua_garbage *garbage, uint64_t card_bytes) {
    uint64_t level = gm_lua_garbage_level(garbage);
    uint64_t affordable = gm_max(garbage->lowest_level / 2, HEAP_FACTOR * garbage->heap_bytes);
    uint64_t allowance = gm_max(GM_LUA_LEAST_GARBAGE, gm_min(card_bytes / CARD_SHARE, affordable));
    bool is_new_peak = level > garbage->settled_level + allowance;
    uint64_t waited = garbage->requests - garbage->last_collection;
    if (level <= garbage->lowest_level + allowance ||
        (!is_new_peak && waited < garbage->patience) || !gm_lua_may_collect(L)) {
        return;
    }
    collect(L, garbage);
    uint64_t left = gm_lua_garbage_level(garbage);
    bool was_futile = left + allowance / 4 > level;
    /* A script that frees what it allocates reaches the same level again and again. */
    if (!was_futile || !is_new_peak) {
        garbage->patience = was_futile ? 2 * waited : 0;
    }
    garbage->settled_level = was_futile ? gm_max(garbage->settled_level, left) : left;
    garbage->lowest_level = left;
    garbage->last_collection = garbage->requests;
}

/* Places that share a counter only use up their free collections sooner. */
static uint8_t *futile_collections_here(lua_State *L, gm_lua_garbage *garbage) {
    uint64_t place = 0;
    lua_Debug frame;
    for (int level = 1; level <= FRAMES_IN_A_PLACE && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        place = gm_hash(gm_text_of(frame.short_src), place + (uint64_t)frame.currentline);
    }
    return &garbage->futile_collections[place % GM_COUNT(garbage->futile_collections)];
}

void gm_lua_note_collection_helped(lua_State *L) {
    *futile_collections_here(L, &gm_lua_state_of(L)->garbage) = 0;
}

/* A count that moves when a collector releases memory that could cure this failure: any on the
 * device if the card is full, else only this stack's. */
static uint64_t collections(gm_resource *resource, const gm_error *failure) {
    if (failure->driver_code == GM_CU_OUT_OF_MEMORY) {
        return atomic_load(&gm_resource_device(resource)->collections);
    }
    return gm_resource_stack_collections(resource);
}

bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, uint64_t bytes,
                              const gm_error *failure) {
    if ((failure->kind != GM_OUT_OF_MEMORY && failure->kind != GM_OUT_OF_BUDGET) ||
        failure->driver_code == GM_ON_PURPOSE || bytes > gm_resource_capacity(resource)) {
        return false;
    }
    gm_lua_garbage *garbage = &gm_lua_state_of(L)->garbage;
    uint8_t *futile = futile_collections_here(L, garbage);
    uint64_t earned = garbage->requests * FUTILE_FOR_A_REQUEST;
    bool is_free = *futile < FREE_FUTILE_COLLECTIONS;
    if (!is_free && garbage->futile_bytes > earned + FUTILE_ALLOWANCE) {
        return false;
    }
    /* A finalizer may close the caller's handle. A collection does not raise. */
    gm_resource_retain(resource);
    uint64_t before = collections(resource, failure);
    collect(L, garbage);
    bool helped = collections(resource, failure) != before;
    gm_resource_release(resource);
    *futile = helped ? 0 : (uint8_t)(*futile + is_free);
    if (!helped && !is_free) {
        garbage->futile_bytes = gm_max(garbage->futile_bytes, earned) + garbage->heap_bytes;
    }
    return helped;
}
