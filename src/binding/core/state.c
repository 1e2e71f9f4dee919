#include "binding/core/state.h"

#include "base/process.h"

/* Its address is a key in the registry. */
static const char state_key = 0;

void gm_lua_ensure_state(lua_State *L, lua_CFunction finalizer) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key) == LUA_TNIL) {
        gm_lua_state *state = lua_newuserdatauv(L, sizeof *state, 0);
        *state = (gm_lua_state){.epoch = gm_process_epoch()};
        lua_createtable(L, 0, 1);
        lua_pushcfunction(L, finalizer);
        lua_setfield(L, -2, "__gc");
        lua_setmetatable(L, -2);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &state_key);
    }
    lua_pop(L, 1);
}

gm_lua_state *gm_lua_find_state(lua_State *L) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
    gm_lua_state *state = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return state;
}

void gm_lua_push_function(lua_State *L, lua_CFunction function) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
    lua_pushcclosure(L, function, 1);
}
