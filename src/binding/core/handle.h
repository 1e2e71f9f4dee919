/* A handle is the userdata through which a script holds a C object. An open handle owns one
 * reference to its object. Handles belong to their Lua state's thread, and need no lock. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "binding/core/state.h"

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

typedef struct gm_lua_type {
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

/* Defines `retain` and `release` for a gm_lua_type, from TYPE_retain and TYPE_release. */
#define GM_LUA_DEFINE_RETAIN_AND_RELEASE(type)                                                     \
    static void retain(void *object) {                                                             \
        type##_retain(object);                                                                     \
    }                                                                                              \
    static void release(void *object) {                                                            \
        type##_release(object);                                                                    \
    }

/* Raises if an argument past the first `most` is not nil, and sets the top of the stack there. */
void gm_lua_limit_arguments(lua_State *L, int most);

void gm_lua_define(lua_State *L, const gm_lua_type *type);

/* Adds methods to a type that is defined. */
void gm_lua_add_methods(lua_State *L, gm_lua_type_id id, const gm_lua_function *methods);

/* Adds functions to the table on top. Callback sinks get their records as each one returns. */
void gm_lua_set_functions(lua_State *L, const gm_lua_function *functions);

/* Adds functions to the table at `index`, or to a new table that becomes its field `name`. */
void gm_lua_export(lua_State *L, int index, const char *name, const gm_lua_function *functions);

/* Pushes a closed, zeroed handle of `size` bytes. */
void *gm_lua_new(lua_State *L, gm_lua_type_id id, size_t size, int user_values);

/* The handle at `index`, open or closed. On another type, test gives NULL and handle raises. */
void *gm_lua_test(lua_State *L, int index, gm_lua_type_id id);
void *gm_lua_handle(lua_State *L, int index, gm_lua_type_id id);

/* The object behind the handle at `index`. Raises on another type or a closed handle. */
void *gm_lua_object(lua_State *L, int index, gm_lua_type_id id);

/* Pushes a scratch handle. The caller sets its object, which is freed when the handle closes. */
gm_handle *gm_lua_own(lua_State *L);

/* Pushes a new handle to the object, which it retains. */
void gm_lua_push_shared(lua_State *L, gm_lua_type_id id, void *object);

/* The type of the handle at `index`, or NULL if it is not ours. */
const gm_lua_type *gm_lua_type_at(lua_State *L, int index);

/* Drops the handle's object, if it is open. */
void gm_lua_close(lua_State *L, gm_handle *handle, gm_lua_type_id id);
void gm_lua_release_postponed(gm_lua_state *state);

/* Whether a finalizer may act on the handle: in a forked child it may not. */
bool gm_lua_is_ours(const gm_handle *handle);
