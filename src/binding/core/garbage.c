/* A collection takes time in step with Lua's heap, so each rule here limits how often one that
 * finds nothing can be repeated. They count requests and never read a clock, so that a run repeats.
 */
#include "binding/core/garbage.h"
#include "base/hash.h"

enum {
    CARD_SHARE = 8,  /* garbage may take this part of the card, */
    HEAP_FACTOR = 4, /* and need not be collected before it is this many times Lua's heap */
    FREE_FUTILE_COLLECTIONS = 8,
    FRAMES_IN_A_PLACE = 3
};

#define HEAP_FOR_A_REQUEST (64 * GM_KIB) /* what a request may cost in futile collecting */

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
    /* A script that frees what it allocates climbs the same slope again and again. */
    if (!was_futile || !is_new_peak) {
        garbage->patience = was_futile ? 2 * waited : 0;
    }
    garbage->settled_level = was_futile ? gm_max(garbage->settled_level, left) : left;
    garbage->lowest_level = left;
    garbage->last_collection = garbage->requests;
}

static gm_lua_refusals *refusals_here(lua_State *L, gm_lua_garbage *garbage) {
    uint64_t place = 0;
    lua_Debug frame;
    for (int level = 1; level <= FRAMES_IN_A_PLACE && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        place = gm_hash(gm_text_of(frame.short_src), place + (uint64_t)frame.currentline);
    }
    gm_lua_refusals *stalest = garbage->refusals;
    for (size_t i = 0; i < GM_COUNT(garbage->refusals); i++) {
        gm_lua_refusals *known = &garbage->refusals[i];
        if (known->place == place) {
            return known;
        }
        stalest = known->next_request < stalest->next_request ? known : stalest;
    }
    *stalest = (gm_lua_refusals){.place = place};
    return stalest;
}

void gm_lua_count_cure(lua_State *L) {
    refusals_here(L, &gm_lua_state_of(L)->garbage)->futile_collections = 0;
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
    gm_lua_refusals *here = refusals_here(L, garbage);
    if (here->futile_collections >= FREE_FUTILE_COLLECTIONS &&
        garbage->requests < here->next_request) {
        return false;
    }
    /* A finalizer may close the caller's handle. A collection does not raise. */
    gm_resource_retain(resource);
    uint64_t before = collections(resource, failure);
    collect(L, garbage);
    bool helped = collections(resource, failure) != before;
    gm_resource_release(resource);
    here->futile_collections = helped ? 0 : here->futile_collections + 1;
    here->next_request = garbage->requests + garbage->heap_bytes / HEAP_FOR_A_REQUEST;
    return helped;
}
