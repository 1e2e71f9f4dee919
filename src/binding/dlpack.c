#include "binding/dlpack.h"

#include "base/pages.h"
#include "binding/executor.h"

/* Catches a number that is no address at all. Nothing can tell a stale one. */
static bool may_be_tensor(const gm_dl_tensor *given) {
    return (uintptr_t)given % _Alignof(gm_dl_tensor) == 0 && gm_is_mapped(given, sizeof *given);
}

gm_kind gm_lua_export_tensor(lua_State *L, int index, void *stream, gm_dl_tensor **out,
                             gm_error *error) {
    gm_lua_state *state = gm_lua_state_of(L);
    if (state->closed) {
        return gm_fail(error, GM_FAILED_PRECONDITION, "the Lua state is closing");
    }
    if (state->exports) {
        gm_exports_release_deleted(state->exports);
    }
    const gm_tensor *tensor = gm_lua_tensor(L, index);
    gm_lua_note_origin(L, gm_storage_device(tensor->storage));
    return gm_dl_export(&state->exports, tensor, stream, out, error);
}

gm_kind gm_lua_import_tensor(lua_State *L, int index, gm_dl_tensor *given, void *stream,
                             gm_error *error) {
    gm_lua_executor(L, index);
    if (!may_be_tensor(given)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "0x%" PRIxPTR " is not the address of a tensor",
                       (uintptr_t)given);
    }
    gm_tensor *tensor = gm_lua_new_storage(L, &(gm_tensor){0});
    GM_TRY(gm_dl_import(gm_lua_state_of(L)->exports, gm_lua_executor(L, index), given, stream,
                        tensor, error));
    gm_lua_open_tensor(tensor);
    return GM_OK;
}

/* Not every host can make light userdata, so an address may be an integer. */
static void *pointer_at(lua_State *L, int index) {
    if (lua_islightuserdata(L, index)) {
        return lua_touserdata(L, index);
    }
    luaL_argexpected(L, lua_isinteger(L, index) && lua_tointeger(L, index) >= 0, index,
                     "light userdata or address");
    return (void *)(uintptr_t)lua_tointeger(L, index);
}

static void *stream_at(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? NULL : pointer_at(L, index);
}

static int dlpack(lua_State *L) {
    gm_dl_tensor *tensor = NULL;
    gm_error error;
    gm_kind kind = gm_lua_export_tensor(L, 1, stream_at(L, 2), &tensor, &error);
    lua_pushlightuserdata(L, tensor);
    return gm_lua_top_or_failure(L, kind, &error);
}

static int from_dlpack(lua_State *L) {
    gm_dl_tensor *given = pointer_at(L, 2);
    gm_error error;
    gm_kind kind = gm_lua_import_tensor(L, 1, given, stream_at(L, 3), &error);
    return gm_lua_top_or_failure(L, kind, &error);
}

void gm_lua_open_dlpack(lua_State *L) {
    static const gm_lua_function storage_methods[] = {{"dlpack", dlpack, 2}, {0}};
    static const gm_lua_function executor_methods[] = {{"from_dlpack", from_dlpack, 3}, {0}};
    gm_lua_add_methods(L, GM_LUA_STORAGE, storage_methods);
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, executor_methods);
}
