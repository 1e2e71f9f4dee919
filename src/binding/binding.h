/* What the files of the Lua binding share.
 *
 * Rules at this boundary:
 * - Any Lua call that allocates may run finalizers, and those may close any handle. So make the
 *   result's userdata first (it starts closed), then fetch the parents' objects, then acquire.
 * - Any Lua call may raise. So hold no lock across one, and give C memory to gm_lua_own first.
 * - Each function registered here has the state's gm_lua_state as its first upvalue. */
#pragma once

#include <gpumem.h>
#include <lauxlib.h>
#include <lua.h>

#include "base/status.h"
#include "base/text.h"
#include "memory/resource.h"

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
    GM_LUA_SCRATCH,
    GM_LUA_TYPE_COUNT
} gm_lua_type_id;

/* The start of every userdata of ours. */
typedef struct {
    void *object; /* NULL while closed */
    uint32_t epoch;
} gm_handle;

typedef struct {
    gm_lua_type_id id;
    const char *name;        /* "gpumem.stream" */
    const luaL_Reg *methods; /* may replace or, with NULL, remove the usual ones */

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
typedef struct {
    struct {
        const gm_lua_type *type;
        const void *metatable;
        int reference;
    } types[GM_LUA_TYPE_COUNT];
    gm_lua_keepers keepers;
    struct gm_mailbox *mailbox; /* records for callback sinks; NULL until there is one */
    struct gm_thread *threads;  /* those not yet joined */
    uint32_t epoch;
    bool delivering;
    bool closed;
} gm_lua_state;

static inline gm_lua_state *gm_lua_state_of(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(1));
}

/* handle.c */

void gm_lua_define(lua_State *L, const gm_lua_type *type);

/* Adds methods to a type that is defined. */
void gm_lua_add_methods(lua_State *L, gm_lua_type_id id, const luaL_Reg *methods);

/* Adds functions to the table on top. Callback sinks get their records as each one returns. */
void gm_lua_set_functions(lua_State *L, const luaL_Reg *functions);

/* Pushes a closed, zeroed handle of `size` bytes. */
void *gm_lua_new(lua_State *L, gm_lua_type_id id, size_t size, int user_values);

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

/* module.c */

/* Pushes a function that has the state as its upvalue. The module must be loaded. */
void gm_lua_push_function(lua_State *L, lua_CFunction function);

/* device.c */

/* The device at `index` as it is now, after any recovery. Raises as gm_lua_object does. */
gm_device *gm_lua_device(lua_State *L, int index);

/* resource.c */

/* Collects garbage if the failure is a shortage, and says whether that released memory which could
 * cure it. */
bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, const gm_error *failure);

/* simulator.c */

/* Tells a simulator which line of Lua the calls that follow come from. Allocates nothing. */
void gm_lua_note_origin(lua_State *L, const gm_device *device);

int gm_lua_inject(lua_State *L);
int gm_lua_calls(lua_State *L);

/* stream.c */

/* The stream at `index`, or NULL for nil. */
gm_stream *gm_lua_optional_stream(lua_State *L, int index);

/* code.c, kernel.c, launch.c */

int gm_lua_load_ptx(lua_State *L);
int gm_lua_compile(lua_State *L);
int gm_lua_new_kernel(lua_State *L);
int gm_lua_stream_launch(lua_State *L);
int gm_lua_executor_launch(lua_State *L);

/* callback.c */

int gm_lua_new_callback_sink(lua_State *L);

/* Hands the waiting records to their callbacks, if this is a moment for it. Does not raise. */
void gm_lua_deliver(lua_State *L, gm_lua_state *state);

/* sink.c */

void gm_lua_push_record(lua_State *L, const gm_record *record);

/* thread.c */

/* Interrupts the threads that the state started, and gives them a moment to end. */
void gm_lua_stop_threads(gm_lua_state *state);

/* values.c */

/* Pushes nil, the message and the kind. */
int gm_lua_failure(lua_State *L, const gm_error *error);

/* Pushes true, or the failure. */
int gm_lua_result(lua_State *L, gm_kind kind, const gm_error *error);

/* Gives the value on top, or pushes the failure. */
int gm_lua_top_or_failure(lua_State *L, gm_kind kind, const gm_error *error);

/* These raise, naming `what`, unless the value at `index` is a size, or a whole number in range. */
uint64_t gm_lua_size(lua_State *L, int index, const char *what);
lua_Integer gm_lua_integer(lua_State *L, int index, const char *what, lua_Integer least,
                           lua_Integer most);

/* Raises unless the value at `index` is a number from `least` to `most`. */
lua_Number gm_lua_number(lua_State *L, int index, const char *what, lua_Number least,
                         lua_Number most);

/* Gives NULL, or why the value at `index` is no size. */
const char *gm_lua_to_size(lua_State *L, int index, uint64_t *bytes);

/* A string, and not a number that Lua would convert. A path also has no NUL. */
gm_text gm_lua_text(lua_State *L, int index);
const char *gm_lua_path(lua_State *L, int index);

/* The length of the table at the absolute `index`. Raises if it has gaps or other keys. */
size_t gm_lua_list_length(lua_State *L, int index, const char *what);

/* Raises unless the argument is absent, or a table with no key outside `keys` (NULL ends it). */
void gm_lua_check_options(lua_State *L, int index, const char *const *keys);

/* Pushes the option and gives true if it is set; else pushes nothing. */
bool gm_lua_option(lua_State *L, int index, const char *key);
uint64_t gm_lua_size_option(lua_State *L, int index, const char *key, uint64_t fallback);
lua_Integer gm_lua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                  lua_Integer fallback);
bool gm_lua_boolean_option(lua_State *L, int index, const char *key, bool fallback);

/* Set a field of the table on top. */
void gm_lua_set_integer(lua_State *L, const char *key, uint64_t value);
void gm_lua_set_boolean(lua_State *L, const char *key, bool value);
void gm_lua_set_string(lua_State *L, const char *key, const char *value);
void gm_lua_set_text(lua_State *L, const char *key, gm_text value);

/* Each of these defines its types and adds its functions to the module's table, at
 * GM_LUA_MODULE, or to gpumem._internal, at GM_LUA_INTERNAL. It leaves the stack as it was. */
enum {
    GM_LUA_MODULE = 1,
    GM_LUA_INTERNAL = 2
};

void gm_lua_open_handles(lua_State *L);
void gm_lua_open_device(lua_State *L);
void gm_lua_open_simulator(lua_State *L);
void gm_lua_open_stream(lua_State *L);
void gm_lua_open_event(lua_State *L);
void gm_lua_open_code(lua_State *L);
void gm_lua_open_kernel(lua_State *L);
void gm_lua_open_resource(lua_State *L);
void gm_lua_open_constructors(lua_State *L);
void gm_lua_open_block(lua_State *L);
void gm_lua_open_executor(lua_State *L);
void gm_lua_open_storage(lua_State *L);
void gm_lua_open_plan(lua_State *L);
void gm_lua_open_operations(lua_State *L);
void gm_lua_open_host(lua_State *L);
void gm_lua_open_sink(lua_State *L);
void gm_lua_open_thread(lua_State *L);
void gm_lua_open_worker(lua_State *L);
void gm_lua_open_worker_process(lua_State *L);
void gm_lua_open_pacer(lua_State *L);
void gm_lua_open_prune(lua_State *L);
void gm_lua_open_trace(lua_State *L);
void gm_lua_open_report(lua_State *L);
void gm_lua_open_json(lua_State *L);
void gm_lua_open_cache_file(lua_State *L);
void gm_lua_open_cache(lua_State *L);
void gm_lua_open_safetensors(lua_State *L);
void gm_lua_open_files(lua_State *L);
void gm_lua_open_utilities(lua_State *L);
void gm_lua_open_doctor(lua_State *L);

/* Adds functions to the table at `index`, or to a new table that becomes its field `name`. */
void gm_lua_export(lua_State *L, int index, const char *name, const luaL_Reg *functions);
