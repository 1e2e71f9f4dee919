/* Small things under gpumem._internal that the Lua modules need and Lua lacks. */
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "binding/core/core.h"

static int parse_size(lua_State *L) {
    uint64_t bytes = 0;
    const char *why = gm_lua_to_size(L, 1, &bytes);
    if (why == NULL) {
        lua_pushinteger(L, (lua_Integer)bytes);
        return 1;
    }
    const char *given = luaL_tolstring(L, 1, NULL);
    lua_pushnil(L);
    lua_pushfstring(L, "'%s' is not a size: %s", given, why);
    return 2;
}

static int format_size(lua_State *L) {
    lua_pushstring(L, GM_SIZE(gm_lua_size(L, 1, "bytes")));
    return 1;
}

/* Seconds on a steady clock; os.clock stands still while a worker does the work. */
static int read_clock(lua_State *L) {
    lua_pushnumber(L, (lua_Number)gm_clock_steady() / (lua_Number)GM_SECOND);
    return 1;
}

/* (resource, sink) */
static int logs_to(lua_State *L) {
    lua_pushboolean(L, gm_resource_logs_to(gm_lua_object(L, 1, GM_LUA_RESOURCE),
                                           gm_lua_object(L, 2, GM_LUA_SINK)));
    return 1;
}

static int stderr_is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(STDERR_FILENO));
    return 1;
}

static int is_utf8(lua_State *L) {
    gm_text rest = gm_lua_text(L, 1);
    for (size_t length; rest.length > 0 && (length = gm_text_character(rest)) > 0;) {
        rest = (gm_text){rest.data + length, rest.length - length};
    }
    lua_pushboolean(L, rest.length == 0);
    return 1;
}

void gm_lua_open_utilities(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"parse_size", parse_size, GM_LUA_ANY},
        {"format_size", format_size, GM_LUA_ANY},
        {"clock", read_clock, GM_LUA_ANY},
        {"logs_to", logs_to, GM_LUA_ANY},
        {"stderr_is_terminal", stderr_is_terminal, GM_LUA_ANY},
        {"is_utf8", is_utf8, GM_LUA_ANY},
        {0},
    };
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
