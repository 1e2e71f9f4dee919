/* Calls an allocator's functions, and turns whatever they do into a piece or a failure. */
#include <string.h>

#include "binding/block.h"
#include "binding/custom/custom.h"

const char *const gm_custom_names[] = {
    [GM_CUSTOM_ALLOCATE] = "allocate", [GM_CUSTOM_FREE] = "free", [GM_CUSTOM_TRIM] = "trim", NULL};

/* Their addresses are keys in the registry. */
static const char thread_key = 0;
static const char caller_key = 0;
static const char streams_key = 0;

/* Enough that an ordinary function ends before an interruption can leave it half done. */
enum {
    INSTRUCTIONS_BETWEEN_CHECKS = 100000
};

typedef struct {
    int function;
    gm_custom_job *job;
    const gm_request *request;
    gm_kind kind;
    gm_error *error;
} call;

/* A stream has one handle for as long as a function keeps it, so that it can be a table's key. */
static void push_stream(lua_State *L, gm_stream *stream) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &streams_key);
    if (lua_rawgetp(L, -1, stream) == LUA_TNIL ||
        ((gm_handle *)lua_touserdata(L, -1))->object != stream) {
        lua_pop(L, 1);
        gm_lua_push_shared(L, GM_LUA_STREAM, stream);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -3, stream);
    }
    lua_remove(L, -2);
}

/* The three values on top are a failure: nil, a message and a kind. */
static gm_kind pass_failure_on(lua_State *L, const char *function, gm_error *error) {
    const char *message = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "no message";
    const char *name = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
    for (gm_kind kind = GM_OK + 1; kind < GM_KIND_COUNT; kind++) {
        if (strcmp(name, gm_kind_name(kind)) == 0) {
            size_t length = strlen(name);
            bool has_kind = strncmp(message, name, length) == 0 && message[length] == ':';
            message += has_kind ? length + 1 + (message[length + 1] == ' ') : 0;
            return gm_fail(error, kind, "%s", message);
        }
    }
    return gm_fail(error, GM_SCRIPT,
                   "the allocator's %s gave nil (%s) without a kind, such as \"OutOfMemory\"",
                   function, message);
}

/* Takes the three results of `allocate`. */
static gm_kind take_piece(lua_State *L, gm_custom_job *made, gm_error *error) {
    int index = lua_gettop(L) - 2;
    if (lua_isnil(L, index) && !lua_isnil(L, -2)) {
        return pass_failure_on(L, "allocate", error);
    }
    if (gm_lua_test(L, index, GM_LUA_BLOCK) == NULL) {
        return gm_fail(error, GM_SCRIPT,
                       "the allocator's allocate gave %s, not a block, a slice or a failure",
                       luaL_typename(L, index));
    }
    lua_pushvalue(L, index);
    made->value = luaL_ref(L, LUA_REGISTRYINDEX);
    gm_range range;
    if (gm_lua_range_regardless(L, index, NULL, &range, error) != GM_OK) {
        return gm_fail(error, GM_SCRIPT, "the allocator gave a block that has been freed");
    }
    made->piece = (gm_piece){.node.key = range.ptr, .bytes = range.bytes, .whole = range.block};
    return GM_OK;
}

static int call_protected(lua_State *L) {
    call *self = lua_touserdata(L, 1);
    lua_rawgeti(L, LUA_REGISTRYINDEX, self->job->owner->end.value);
    if (lua_rawgeti(L, 2, self->function) == LUA_TNIL) {
        return 0;
    }
    lua_rawgeti(L, 2, GM_CUSTOM_UPSTREAM);
    if (self->function == GM_CUSTOM_ALLOCATE) {
        lua_pushinteger(L, (lua_Integer)self->request->bytes);
        push_stream(L, self->request->stream);
        lua_pushlstring(L, self->request->tag.data, self->request->tag.length);
    } else if (self->function == GM_CUSTOM_FREE) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, self->job->value);
        push_stream(L, self->job->piece.stream);
    }
    lua_call(L, lua_gettop(L) - 3, 3);
    if (self->function == GM_CUSTOM_ALLOCATE) {
        self->kind = take_piece(L, self->job, self->error);
    } else if (lua_isnil(L, -3) && !lua_isnil(L, -2)) {
        self->kind = pass_failure_on(L, gm_custom_names[self->function], self->error);
    }
    return 0;
}

static int describe_error(lua_State *L) {
    luaL_tolstring(L, 1, NULL);
    return 1;
}

static gm_kind run(lua_State *L, call *self) {
    if (!lua_checkstack(L, 3)) {
        return gm_fail_host_memory(self->error);
    }
    int top = lua_gettop(L);
    lua_pushcfunction(L, describe_error);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &caller_key);
    lua_pushlightuserdata(L, self);
    int status = lua_pcall(L, 1, 0, top + 1);
    if (status == LUA_ERRMEM) {
        self->kind = gm_fail_host_memory(self->error);
    } else if (status != LUA_OK) {
        self->kind = gm_fail(self->error, GM_SCRIPT, "the allocator's %s raised: %s",
                             gm_custom_names[self->function], lua_tostring(L, -1));
    }
    lua_settop(L, top);
    return self->kind;
}

/* A Ctrl-C, a worker's timeout and a thread's interruption are count hooks on the main thread,
 * which cannot fire while a function loops here. The mask and the count tell them from the hooks of
 * failure.c and pacer.c, which are for their own thread only. */
static void on_count(lua_State *L, lua_Debug *where) {
    lua_State *main_thread = gm_lua_main_thread(L);
    int mask = lua_gethookmask(main_thread);
    if ((mask & LUA_MASKCOUNT) && ((mask & LUA_MASKRET) || lua_gethookcount(main_thread) > 1)) {
        lua_gethook(main_thread)(L, where);
    }
}

/* What the state knows of the script's last failure is put aside meanwhile; see failure.c. */
gm_kind gm_custom_call(int function, gm_custom_job *job, const gm_request *request,
                       gm_error *error) {
    gm_custom *owner = job->owner;
    gm_customs *all = owner->all;
    gm_lua_state *state = all->state;
    gm_lua_last_failure last_failure = state->last_failure;
    gm_lua_injected injected = state->injected;
    lua_Hook hook = lua_gethook(all->L);
    int hook_count = lua_gethookcount(all->L);
    bool was_delivering = state->delivering;
    bool was_in_allocator = state->is_in_allocator;
    int lowest_busy = all->lowest_busy;

    if (hook != on_count) {
        gm_lua_set_thread_hook(all->L, on_count, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
    }
    all->lowest_busy = owner->height < lowest_busy ? owner->height : lowest_busy;
    owner->is_busy = state->delivering = state->is_in_allocator = true;
    gm_kind kind = run(all->L, &(call){function, job, request, GM_OK, error});
    owner->is_busy = false;

    all->lowest_busy = lowest_busy;
    state->is_in_allocator = was_in_allocator;
    state->delivering = was_delivering;
    if (lua_gethook(all->L) != hook) {
        gm_lua_set_thread_hook(all->L, hook, LUA_MASKCOUNT, hook_count);
    }
    state->injected = injected;
    state->last_failure = last_failure;
    return kind;
}

lua_State *gm_custom_make_thread(lua_State *L) {
    lua_newtable(L);
    lua_newtable(L);
    gm_lua_set_string(L, "__mode", "v");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &streams_key);
    gm_lua_push_function(L, call_protected);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &caller_key);
    lua_State *thread = lua_newthread(L);
    gm_lua_set_thread_hook(thread, NULL, 0, 0);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &thread_key);
    return thread;
}
