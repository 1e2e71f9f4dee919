/* What gpumem keeps for each Lua state that has loaded it. It belongs to that state's thread, and
 * needs no lock. Every function that scripts can call has it as its first upvalue. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "binding/core/compat.h"

typedef enum {
    GM_LUA_DEVICE,
    GM_LUA_STREAM,
    GM_LUA_EVENT,
    GM_LUA_MODULE,
    GM_LUA_KERNEL,
    GM_LUA_RESOURCE,
    GM_LUA_BLOCK,
    GM_LUA_KEEPER,
    GM_LUA_EXECUTOR,
    GM_LUA_STORAGE,
    GM_LUA_PLAN,
    GM_LUA_SINK,
    GM_LUA_THREAD,
    GM_LUA_WORKER,
    GM_LUA_TRACE,
    GM_LUA_LAYOUT,
    GM_LUA_JSON,
    GM_LUA_CACHE_FILE,
    GM_LUA_CACHE,
    GM_LUA_STAGED_FILE,
    GM_LUA_SAFETENSORS,
    GM_LUA_HOST_USE,
    GM_LUA_AUDIT,
    GM_LUA_SCRATCH,
    GM_LUA_TYPE_COUNT
} gm_lua_type_id;

/* keeper.c explains these. */
typedef struct {
    int reference; /* to the weak table */
    uint32_t slot_count;
    uint32_t idle_count;
    uint32_t *idle; /* a stack with room for every slot, in a userdata that the registry holds */
} gm_lua_keepers;

/* garbage.c keeps this. It starts as zeros. */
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

    /* Collections after refusals that did not cure them. */
    uint64_t futile_bytes;           /* their cost so far, against what requests have earned */
    uint8_t futile_collections[512]; /* in a row, by a hash of the place in the script */
} gm_lua_garbage;

/* A place in a script, as in "test.lua:12". */
typedef struct {
    char text[LUA_IDSIZE + sizeof ":2147483647"];
} gm_lua_origin;

/* A Lua frame that may be the one to receive a failure. The pointers are only compared. */
typedef struct {
    uintptr_t frame; /* lua_Debug's own mark for it, which tells recursive calls apart */
    const void *callee;
    int slot; /* where it has the callee, or 0 if that is not known */
} gm_lua_receiver;

/* From a failed call's return until the script's next instruction. failure.c explains it. */
typedef struct {
    const lua_State *thread; /* NULL if there is none */
    gm_lua_receiver receivers[4];
    size_t receiver_count;
    bool is_in_callback;
    lua_Hook hook; /* the hook that ours replaced */
    int hook_mask;
    int hook_count;
    gm_lua_origin origin;
    gm_error error;
} gm_lua_last_failure;

/* An injected failure, kept until the script's next call to gpumem. */
typedef struct {
    const void *receiver; /* the Lua function that got it, or NULL; only compared */
    char mark[96];
} gm_lua_injected;

/* An allocator's function runs in the middle of a call that is using a resource, a stream and maybe
 * an executor. If their handles are closed meanwhile, the objects are released after that call. */
typedef struct {
    gm_lua_type_id id;
    void *object;
} gm_lua_postponed;

typedef struct gm_lua_state {
    struct {
        const struct gm_lua_type *type;
        const void *metatable;
        int reference;
    } types[GM_LUA_TYPE_COUNT];
    gm_lua_keepers keepers;
    struct gm_mailbox *mailbox;    /* records for callback sinks; NULL until there is one */
    void (*deliver)(lua_State *L); /* runs their callbacks; set with the mailbox */
    struct gm_customs *customs;    /* resources written in Lua; NULL until there is one */
    void (*tend_customs)(struct gm_lua_state *state); /* set with them, and run around each call */
    bool is_in_allocator;                             /* one of their functions is running */
    GM_ARRAY(gm_lua_postponed) postponed;
    struct gm_exports *exports; /* DLPack tensors; NULL until there is one */
    struct gm_pacer *pacer;     /* NULL unless a scenario's runner has taken over the collector */
    struct gm_thread *threads;  /* those not yet joined */
    struct gm_audit *audit;     /* of the scenario that is running, with a reference; or NULL */
    bool is_judging;            /* the scenario has returned, and the calls are its runner's */
    uint32_t epoch;
    bool delivering;
    bool closed;
    gm_lua_garbage garbage;
    gm_lua_last_failure last_failure;
    gm_lua_injected injected;
} gm_lua_state;

static inline gm_lua_state *gm_lua_state_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

/* From Lua 5.4.4 on, the collector refuses every request while a finalizer runs. */
static inline bool gm_lua_is_in_finalizer(lua_State *L) {
    return lua_gc(L, LUA_GCISRUNNING) < 0;
}

/* Makes the state, unless it exists. `finalizer` gets it as an argument, in lua_close. */
void gm_lua_ensure_state(lua_State *L, lua_CFunction finalizer);

/* The state, for code that has no such upvalue. */
gm_lua_state *gm_lua_find_state(lua_State *L);

/* Pushes a function that has the state as its upvalue. */
void gm_lua_push_function(lua_State *L, lua_CFunction function);
