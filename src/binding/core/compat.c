/* Tells which Lua the host has, by the functions that it supplies. */
#include "binding/core/compat.h"

#define MARK(name) __asm__(name) __attribute__((weak))

int gm_mark_of_luajit(lua_State *L, int index, int mode) MARK("luaJIT_setmode");
size_t gm_mark_of_5_3(lua_State *L, const char *text) MARK("lua_stringtonumber");
void gm_mark_of_5_4(void) MARK("lua_setwarnf");
void gm_mark_of_5_4_3(lua_State *L, int index) MARK("lua_closeslot");
lua_Number gm_version_from_5_4(lua_State *L) MARK("lua_version");

static const char *name_host(lua_State *L) {
    if (gm_mark_of_luajit && (GM_LUA_IS_JIT || !gm_mark_of_5_3)) {
        return "LuaJIT";
    }
    if (gm_mark_of_5_4_3) {
        lua_Number version = gm_version_from_5_4(L);
        return version == 504 ? "Lua 5.4" : version == 505 ? "Lua 5.5" : "a later Lua";
    }
    return gm_mark_of_5_4 ? "a Lua before 5.4.3" : gm_mark_of_5_3 ? "Lua 5.3" : "Lua 5.1 or 5.2";
}

/* It calls only what is the same in every Lua. */
void gm_lua_check_host(lua_State *L) {
    const char *host = name_host(L);
    if (!gm_text_equals(gm_text_of(host), GM_LUA_NAME)) {
        (lua_pushfstring)(L,
                          "this gpumem.so was built for " GM_LUA_NAME
                          ", and the host is %s. Install "
                          "gpumem for the host's Lua, and check package.cpath",
                          host);
        lua_error(L);
    }
}
