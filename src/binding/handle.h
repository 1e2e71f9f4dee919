/* Handles, the userdata through which a script holds a C object, and the types that they have.
 * An open handle owns one reference to its object. Handles and the gm_lua_state belong to their Lua
 * state's thread, and need no lock. */
#pragma once

#include <lauxlib.h>
#include <limits.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

#include "binding/failure.h"
#include "binding/garbage.h"

typedef enum {
    GM_LUA_DEVICE,
    GM_LUA_STREAM,
    GM_LUA_EVENT,
    GM_LUA_CODE, /* a module of kernels */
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

/* The start of every userdata of ours. */
typedef struct {
    void *object; /* NULL while closed */
    uint32_t epoch;
} gm_handle;

/* A function that scripts can call. A list of them ends with {0}. */
typedef struct {
    const char *name;
    lua_CFunction func;
    int most_arguments; /* counting self. One more raises, unless it is nil. */
} gm_lua_function;

/* For variadic functions, metamethods, and what only our own Lua modules call. */
#define GM_LUA_ANY INT_MAX

typedef struct {
    gm_lua_type_id id;
    const char *name;               /* "gpumem.stream" */
    const gm_lua_function *methods; /* may replace or, with NULL, remove the usual ones */

    /* Drops the reference that a handle held. It must not call Lua. */
    void (*release)(void *object);

    /* Adds a reference for another Lua state; NULL if the type cannot cross threads. */
    void (*retain)(void *object);

    /* Writes what tostring shows after the name, for an open handle. */
    void (*describe)(const gm_handle *handle, char *text, size_t size);

    /* Pushes the field `key` of the handle at index 1 and gives true, if the type has it. */
    bool (*field)(lua_State *L, gm_handle *handle, const char *key);
} gm_lua_type;

enum {
    GM_LUA_KEEPER_SLOTS = 64
};

/* keeper.c explains these. */
typedef struct {
    int reference; /* to the weak table */
    uint8_t turn;  /* the slot to take over when none is idle */
    uint64_t idle;
    const void *blocks[GM_LUA_KEEPER_SLOTS]; /* only compared; they may be gone */
} gm_lua_keepers;

/* One for each Lua state that loaded the module. */
typedef struct gm_lua_state {
    struct {
        const gm_lua_type *type;
        const void *metatable;
        int reference;
    } types[GM_LUA_TYPE_COUNT];
    gm_lua_keepers keepers;
    struct gm_mailbox *mailbox; /* records for callback sinks; NULL until there is one */
    struct gm_thread *threads;  /* those not yet joined */
    struct gm_audit *audit;     /* of the scenario that is running, with a reference; or NULL */
    bool is_judging;            /* the scenario has returned, and the calls are its runner's */
    uint32_t epoch;
    bool delivering;
    bool closed;
    gm_lua_garbage garbage;
    gm_lua_last_failure last_failure;
} gm_lua_state;

static inline gm_lua_state *gm_lua_state_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

/* From Lua 5.4.4 on, the collector refuses every request while a finalizer runs. */
static inline bool gm_lua_is_in_finalizer(lua_State *L) {
    return lua_gc(L, LUA_GCISRUNNING) < 0;
}

void gm_lua_define(lua_State *L, const gm_lua_type *type);

/* Adds methods to a type that is defined. */
void gm_lua_add_methods(lua_State *L, gm_lua_type_id id, const gm_lua_function *methods);

/* Adds functions to the table on top. Callback sinks get their records as each one returns. */
void gm_lua_set_functions(lua_State *L, const gm_lua_function *functions);

/* Adds functions to the table at `index`, or to a new table that becomes its field `name`. */
void gm_lua_export(lua_State *L, int index, const char *name, const gm_lua_function *functions);

/* Pushes a closed, zeroed handle of `size` bytes. */
void *gm_lua_new(lua_State *L, gm_lua_type_id id, size_t size, int user_values);
void *gm_lua_new_in(lua_State *L, const gm_lua_state *state, gm_lua_type_id id, size_t size,
                    int user_values);

/* The handle at `index`, open or closed. On another type, test gives NULL and handle raises. */
void *gm_lua_test(lua_State *L, int index, gm_lua_type_id id);
void *gm_lua_handle(lua_State *L, int index, gm_lua_type_id id);

/* The object behind the handle at `index`. Raises on another type or a closed handle. */
void *gm_lua_object(lua_State *L, int index, gm_lua_type_id id);

/* Pushes a handle whose object, once the caller sets it, goes to free() with the handle. */
gm_handle *gm_lua_own(lua_State *L);

/* Pushes a new handle to the object, which it retains. */
void gm_lua_push_shared(lua_State *L, gm_lua_type_id id, void *object);

/* The type of the handle at `index`, or NULL if it is not ours. */
const gm_lua_type *gm_lua_type_at(lua_State *L, int index);

/* Drops the handle's object, if it is open. */
void gm_lua_close(lua_State *L, gm_handle *handle, gm_lua_type_id id);

/* Whether a finalizer may act on the handle: in a forked child it may not. */
bool gm_lua_is_ours(const gm_handle *handle);
