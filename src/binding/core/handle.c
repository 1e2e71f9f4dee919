/* Userdata types: their metatables, and what every handle can do. */
#include <stdlib.h>
#include <string.h>

#include "base/process.h"
#include "binding/core/failure.h"
#include "binding/core/handle.h"
#include "binding/core/parts.h"
#include "binding/core/values.h"
#include "exec/dlpack.h"
#include "log/mailbox.h"

/* The upvalues of a registered function. */
enum {
    STATE = 1,
    ENTRY,
    TYPE,
    METHODS = ENTRY /* in __index, which is not called through an entry */
};

static const gm_lua_type *own_type(lua_State *L) {
    return lua_touserdata(L, lua_upvalueindex(TYPE));
}

/* In f(g()), a failure of g arrives as nil, a message and a kind, and the message says most. */
static bool is_failure_at(lua_State *L, int index) {
    if (index < 1 || !lua_isnil(L, index) || lua_type(L, index + 1) != LUA_TSTRING ||
        lua_type(L, index + 2) != LUA_TSTRING) {
        return false;
    }
    const char *kind = lua_tostring(L, index + 2);
    return strncmp(lua_tostring(L, index + 1), kind, strlen(kind)) == 0;
}

void gm_lua_limit_arguments(lua_State *L, int most) {
    int last = lua_gettop(L);
    if (last > most && is_failure_at(L, last - 2)) {
        luaL_argerror(L, last - 2, lua_tostring(L, last - 1));
    }
    for (int index = most + 1; index <= last; index++) {
        luaL_argcheck(L, lua_isnil(L, index), index, "too many arguments");
    }
    lua_settop(L, most);
}

static int call_entry(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    const gm_lua_function *entry = lua_touserdata(L, lua_upvalueindex(ENTRY));
    if (lua_gettop(L) > entry->most_arguments) {
        gm_lua_limit_arguments(L, entry->most_arguments);
    }
    gm_lua_close_overdue(L);
    if (state->injected.receiver) {
        gm_lua_forget_injected(state, entry->name);
    }
    if (state->exports) {
        gm_exports_release_deleted(state->exports);
    }
    if (state->customs) {
        state->tend_customs(state);
        gm_lua_return_to(L);
    }
    int results = entry->func(L);
    if (state->customs) {
        state->tend_customs(state);
    }
    if (state->mailbox && gm_mailbox_waiting(state->mailbox) > 0) {
        state->deliver(L);
    }
    return results;
}

static void set_entry(lua_State *L, int table, const gm_lua_function *entry,
                      const gm_lua_type *type) {
    if (entry->func == NULL) {
        lua_pushnil(L);
        lua_setfield(L, table, entry->name);
        return;
    }
    lua_pushvalue(L, lua_upvalueindex(STATE));
    lua_pushlightuserdata(L, (void *)entry);
    lua_pushlightuserdata(L, (void *)type);
    lua_pushcclosure(L, strcmp(entry->name, "__gc") == 0 ? entry->func : call_entry, 3);
    lua_setfield(L, table, entry->name);
}

void gm_lua_set_functions(lua_State *L, const gm_lua_function *functions) {
    for (; functions->name; functions++) {
        set_entry(L, lua_gettop(L), functions, NULL);
    }
}

void gm_lua_export(lua_State *L, int index, const char *name, const gm_lua_function *functions) {
    if (name) {
        luaL_getsubtable(L, index, name);
    } else {
        lua_pushvalue(L, index);
    }
    gm_lua_set_functions(L, functions);
    lua_pop(L, 1);
}

void *gm_lua_new(lua_State *L, gm_lua_type_id id, size_t size, int user_values) {
    gm_handle *handle = lua_newuserdatauv(L, size, user_values);
    memset(handle, 0, size);
    handle->epoch = gm_process_epoch();
    lua_rawgeti(L, LUA_REGISTRYINDEX, gm_lua_state_of(L)->types[id].reference);
    lua_setmetatable(L, -2);
    return handle;
}

static const void *metatable_at(lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) {
        return NULL;
    }
    const void *metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    return metatable;
}

void *gm_lua_test(lua_State *L, int index, gm_lua_type_id id) {
    void *handle = lua_touserdata(L, index);
    bool matches = handle && metatable_at(L, index) == gm_lua_state_of(L)->types[id].metatable;
    return matches ? handle : NULL;
}

const gm_lua_type *gm_lua_type_at(lua_State *L, int index) {
    const gm_lua_state *state = gm_lua_state_of(L);
    const void *metatable = lua_isuserdata(L, index) ? metatable_at(L, index) : NULL;
    for (size_t id = 0; metatable && id < GM_LUA_TYPE_COUNT; id++) {
        if (state->types[id].metatable == metatable) {
            return state->types[id].type;
        }
    }
    return NULL;
}

void *gm_lua_handle(lua_State *L, int index, gm_lua_type_id id) {
    void *handle = gm_lua_test(L, index, id);
    if (handle == NULL) {
        luaL_typeerror(L, index, gm_lua_state_of(L)->types[id].type->name);
        __builtin_unreachable();
    }
    return handle;
}

void *gm_lua_object(lua_State *L, int index, gm_lua_type_id id) {
    const gm_handle *handle = gm_lua_handle(L, index, id);
    if (handle->object == NULL) {
        luaL_error(L, "attempt to use a closed %s", gm_lua_state_of(L)->types[id].type->name);
        __builtin_unreachable();
    }
    return handle->object;
}

void gm_lua_push_shared(lua_State *L, gm_lua_type_id id, void *object) {
    gm_handle *handle = gm_lua_new(L, id, sizeof *handle, 0);
    gm_lua_state_of(L)->types[id].type->retain(object);
    handle->object = object;
}

void gm_lua_close(lua_State *L, gm_handle *handle, gm_lua_type_id id) {
    void *object = handle->object;
    gm_lua_state *state = gm_lua_state_of(L);
    bool may_be_in_use = state->is_in_allocator &&
                         (id == GM_LUA_RESOURCE || id == GM_LUA_STREAM || id == GM_LUA_EXECUTOR);
    if (object && !may_be_in_use) {
        handle->object = NULL;
        state->types[id].type->release(object);
    } else if (object && GM_ARRAY_PUSH(&state->postponed, (gm_lua_postponed){id, object})) {
        handle->object = NULL;
    }
}

void gm_lua_release_postponed(gm_lua_state *state) {
    while (state->postponed.count > 0) {
        gm_lua_postponed last = state->postponed.items[--state->postponed.count];
        state->types[last.id].type->release(last.object);
    }
}

bool gm_lua_is_ours(const gm_handle *handle) {
    return handle->epoch == gm_process_epoch();
}

static int close_handle(lua_State *L) {
    gm_lua_type_id id = own_type(L)->id;
    gm_lua_close(L, gm_lua_handle(L, 1, id), id);
    lua_pushboolean(L, true);
    return 1;
}

static int collect_handle(lua_State *L) {
    gm_lua_type_id id = own_type(L)->id;
    gm_handle *handle = gm_lua_test(L, 1, id);
    if (handle && gm_lua_is_ours(handle)) {
        gm_lua_close(L, handle, id);
    }
    return 0;
}

static int same_object(lua_State *L) {
    const gm_handle *left = gm_lua_test(L, 1, own_type(L)->id);
    const gm_handle *right = gm_lua_test(L, 2, own_type(L)->id);
    lua_pushboolean(L, left && right && left->object && left->object == right->object);
    return 1;
}

static int describe_handle(lua_State *L) {
    const gm_lua_type *type = own_type(L);
    const gm_handle *handle = gm_lua_handle(L, 1, type->id);
    char text[512] = "closed";
    if (handle->object && type->describe) {
        type->describe(handle, text, sizeof text);
    }
    gm_text_disarm(text, strlen(text));
    lua_pushfstring(L, "%s: %s", type->name, text);
    return 1;
}

static int index_handle(lua_State *L) {
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(METHODS)) != LUA_TNIL || lua_type(L, 2) != LUA_TSTRING) {
        return 1;
    }
    const gm_lua_type *type = own_type(L);
    if (!type->field(L, gm_lua_handle(L, 1, type->id), lua_tostring(L, 2))) {
        lua_pushnil(L);
    }
    return 1;
}

static const gm_lua_function usual_methods[] = {
    {"close", close_handle, 1},
    {"__close", close_handle, GM_LUA_ANY},
    {"__gc", collect_handle, GM_LUA_ANY},
    {"__eq", same_object, GM_LUA_ANY},
    {"__tostring", describe_handle, GM_LUA_ANY},
    {0},
};

/* The metatable and the table of methods are on top, in that order. */
static void set_methods(lua_State *L, const gm_lua_function *entry, const gm_lua_type *type) {
    int methods = lua_gettop(L);
    for (; entry && entry->name; entry++) {
        set_entry(L, strncmp(entry->name, "__", 2) == 0 ? methods - 1 : methods, entry, type);
    }
}

void gm_lua_define(lua_State *L, const gm_lua_type *type) {
    gm_lua_state *state = gm_lua_state_of(L);
    lua_newtable(L);
    gm_lua_set_string(L, "__name", type->name);
    gm_lua_set_string(L, "__metatable", type->name);
    lua_newtable(L);
    set_methods(L, usual_methods, type);
    set_methods(L, type->methods, type);
    if (type->field) {
        lua_pushvalue(L, lua_upvalueindex(STATE));
        lua_insert(L, -2);
        lua_pushlightuserdata(L, (void *)type);
        lua_pushcclosure(L, index_handle, 3);
    }
    lua_setfield(L, -2, "__index");
    state->types[type->id].type = type;
    state->types[type->id].metatable = lua_topointer(L, -1);
    state->types[type->id].reference = luaL_ref(L, LUA_REGISTRYINDEX);
}

void gm_lua_add_methods(lua_State *L, gm_lua_type_id id, const gm_lua_function *methods) {
    const gm_lua_state *state = gm_lua_state_of(L);
    int top = lua_gettop(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->types[id].reference);
    if (lua_getfield(L, -1, "__index") == LUA_TFUNCTION) {
        lua_getupvalue(L, -1, METHODS);
        lua_remove(L, -2);
    }
    set_methods(L, methods, state->types[id].type);
    lua_settop(L, top);
}

gm_handle *gm_lua_own(lua_State *L) {
    return gm_lua_new(L, GM_LUA_SCRATCH, sizeof(gm_handle), 0);
}

/* A second handle to the same object, which closing the first leaves open. */
static int duplicate(lua_State *L) {
    const gm_lua_type *type = gm_lua_type_at(L, 1);
    if (type == NULL || type->retain == NULL) {
        return luaL_typeerror(L, 1, "device, stream, resource or sink");
    }
    gm_handle *handle = gm_lua_new(L, type->id, sizeof *handle, 0);
    handle->object = gm_lua_object(L, 1, type->id);
    type->retain(handle->object);
    return 1;
}

void gm_lua_open_handles(lua_State *L) {
    static const gm_lua_type scratch = {
        .id = GM_LUA_SCRATCH, .name = "gpumem.scratch", .release = free};
    static const gm_lua_function internal[] = {{"duplicate", duplicate, GM_LUA_ANY}, {0}};
    gm_lua_define(L, &scratch);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
