/* Small things under gpumem._internal that the Lua modules need and Lua lacks. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/simd.h"
#include "base/size.h"
#include "binding/binding.h"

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

static int mark_order_counter(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_record_mark_order());
    return 1;
}

/* Whether the first resource is the second, or is stacked on it. */
static int stands_on(lua_State *L) {
    const gm_resource *layer = gm_lua_object(L, 1, GM_LUA_RESOURCE);
    const gm_resource *base = gm_lua_object(L, 2, GM_LUA_RESOURCE);
    while (layer && layer != base) {
        layer = gm_resource_inner(layer);
    }
    lua_pushboolean(L, layer != NULL);
    return 1;
}

static int stderr_is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty(STDERR_FILENO));
    return 1;
}

/* Sends standard output to standard error, for every thread and child, and gives a descriptor of
 * what it was. */
static int divert_stdout(lua_State *L) {
    fflush(stdout);
    int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (saved < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        return luaL_fileresult(L, false, NULL);
    }
    lua_pushinteger(L, saved);
    return 1;
}

/* Writes to that descriptor. */
static int write_descriptor(lua_State *L) {
    int descriptor = (int)gm_lua_integer(L, 1, "the descriptor", 0, INT32_MAX);
    return luaL_fileresult(L, dprintf(descriptor, "%s", luaL_checkstring(L, 2)) >= 0, NULL);
}

/* For specs: caps the vector instructions of native code, or lifts the cap, and names those now in
 * use, which are lesser ones if the processor lacks what was asked for. */
static int limit_simd(lua_State *L) {
    static const char *const names[] = {"portable", "avx2", "avx512", NULL};
    gm_simd_limit((gm_simd)luaL_checkoption(L, 1, names[GM_SIMD_COUNT - 1], names));
    lua_pushstring(L, names[gm_simd_level()]);
    return 1;
}

void gm_lua_open_utilities(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"parse_size", parse_size, GM_LUA_ANY},
        {"format_size", format_size, GM_LUA_ANY},
        {"limit_simd", limit_simd, GM_LUA_ANY},
        {"clock", read_clock, GM_LUA_ANY},
        {"mark_order_counter", mark_order_counter, GM_LUA_ANY},
        {"stands_on", stands_on, GM_LUA_ANY},
        {"stderr_is_terminal", stderr_is_terminal, GM_LUA_ANY},
        {"divert_stdout", divert_stdout, GM_LUA_ANY},
        {"write_descriptor", write_descriptor, GM_LUA_ANY},
        {0},
    };
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
