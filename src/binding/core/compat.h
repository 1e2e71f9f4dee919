/* The binding is written for Lua 5.4, and includes Lua only through this header. For Lua 5.3 and
 * LuaJIT it supplies the rest of 5.4's interface, from compat_older.c and compat_luajit.c.
 * Lua 5.5 needs nothing. */
#pragma once

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "binding/core/compat_weak.h"

/* Raises unless the host's Lua is the one that the module was built for. */
void gm_lua_check_host(lua_State *L);

#define GM_LUA_IS_JIT (LUA_VERSION_NUM == 501)

/* Without to-be-closed values, most modules written in Lua cannot run, and a host's use ends not
 * when its function does but at the next call to gpumem. */
#define GM_LUA_IS_OLDER (LUA_VERSION_NUM < 504)

#if GM_LUA_IS_JIT
#define GM_LUA_NAME "LuaJIT"
#define GM_LUA_INTERPRETERS "luajit"
#else
#define GM_LUA_NAME LUA_VERSION
#define GM_LUA_INTERPRETERS                                                                        \
    "lua" LUA_VERSION_MAJOR "." LUA_VERSION_MINOR, "lua" LUA_VERSION_MAJOR LUA_VERSION_MINOR,      \
        "lua-" LUA_VERSION_MAJOR "." LUA_VERSION_MINOR, "lua"
#endif

/* The FFI's int64_t and uint64_t. */
typedef enum {
    GM_LUA_NO_BOX,
    GM_LUA_SIGNED_BOX,
    GM_LUA_UNSIGNED_BOX
} gm_lua_box;

/* What LuaJIT has in addition, or in another form. */
#if GM_LUA_IS_JIT

/* Finds the FFI, once for each state. */
void gm_lua_open_ffi(lua_State *L);

/* Whether the value is an FFI array or struct, or { ptr = POINTER, bytes = SIZE }, and if so its
 * bytes. Raises on any other FFI value but an integer. It may run finalizers. */
bool gm_lua_to_buffer(lua_State *L, int index, bool is_written, gm_text *bytes);

gm_lua_box gm_lua_box_at(lua_State *L, int index);
void gm_lua_push_box(lua_State *L, gm_lua_box box, lua_Integer value);

/* Call it after running code in another thread, and before raising. LuaJIT may otherwise go
 * on to run compiled code in that other thread. It may run finalizers. */
void gm_lua_return_to(lua_State *L);

/* Why the number would reach an integer of 64 bits with another value than was meant, or NULL. */
const char *gm_lua_why_inexact(lua_State *L, int index);

/* Whether it is a uint64_t from 2^63 on. lua_tointeger gives its bits, and so a negative number. */
bool gm_lua_is_above_signed(lua_State *L, int index);

/* There is one hook for the whole state. So any thread serves, and none can have its own. */
#define gm_lua_main_thread(L) (L)
#define gm_lua_set_thread_hook(L, hook, mask, count) ((void)(L), (void)(hook), (void)(count))
#define gm_lua_is_variadic(frame) false

#else

#define gm_lua_open_ffi(L) ((void)(L))
#define gm_lua_box_at(L, index) GM_LUA_NO_BOX
#define gm_lua_push_box(L, box, value) ((void)(box), lua_pushinteger(L, value))
#define gm_lua_return_to(L) ((void)(L))
#define gm_lua_to_buffer(L, index, is_written, bytes)                                              \
    ((void)(L), (void)(index), (void)(bytes), false)
#define gm_lua_why_inexact(L, index) ((void)(L), (void)(index), (const char *)NULL)
#define gm_lua_is_above_signed(L, index) false
#define gm_lua_set_thread_hook lua_sethook
#define gm_lua_is_variadic(frame) ((frame)->isvararg)

static inline lua_State *gm_lua_main_thread(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *thread = lua_tothread(L, -1);
    lua_pop(L, 1);
    return thread;
}

#endif

/* From LuaJIT to 5.3. */
#if GM_LUA_IS_JIT

#include <compat-5.3.h>

#define LUA_MAXINTEGER PTRDIFF_MAX
#define LUA_MININTEGER PTRDIFF_MIN
#define LUA_LOADED_TABLE "_LOADED"

/* An integer is a whole number below 2^53 in size, or an int64_t or uint64_t of the FFI. */
int gm_compat_type(lua_State *L, int index);
int gm_compat_isinteger(lua_State *L, int index);
lua_Integer gm_compat_tointegerx(lua_State *L, int index, int *is_whole);
lua_Number gm_compat_tonumber(lua_State *L, int index);
void gm_compat_pushinteger(lua_State *L, lua_Integer value);
lua_Integer gm_compat_checkinteger(lua_State *L, int index);
#undef lua_isinteger
#undef lua_tointegerx
#define lua_type(L, index) gm_compat_type(L, index)
#define lua_isinteger(L, index) gm_compat_isinteger(L, index)
#define lua_tointegerx(L, index, is_whole) gm_compat_tointegerx(L, index, is_whole)
#define lua_tonumber(L, index) gm_compat_tonumber(L, index)
#define lua_pushinteger(L, value) gm_compat_pushinteger(L, value)
#define luaL_checkinteger(L, index) gm_compat_checkinteger(L, index)
#define luaL_checktype(L, index, type)                                                             \
    luaL_argexpected(L, lua_type(L, index) == (type), index, lua_typename(L, type))

/* These know %I. */
const char *gm_compat_pushfstring(lua_State *L, const char *format, ...);
int gm_compat_raise_on_top(lua_State *L);
#define lua_pushfstring gm_compat_pushfstring
#define luaL_error(L, ...) (lua_pushfstring(L, __VA_ARGS__), gm_compat_raise_on_top(L))

#undef lua_rawgeti
#define lua_rawgeti(L, index, n) (lua_rawgeti(L, index, (int)(n)), lua_type(L, -1))
#define lua_rawseti(L, index, n) lua_rawseti(L, index, (int)(n))

/* Compiled code runs no hooks, so a thread that used the compiler could not be interrupted. */
#include <luajit.h>
#define luaL_openlibs(L)                                                                           \
    (luaL_openlibs(L), luaJIT_setmode(L, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF))

#define luaL_buffaddr(buffer) ((buffer)->ptr)
#define luaL_bufflen(buffer) ((buffer)->nelems)

#elif GM_LUA_IS_OLDER

#define luaL_buffaddr(buffer) ((buffer)->b)
#define luaL_bufflen(buffer) ((buffer)->n)

#endif

/* From 5.3 to 5.4. */
#if GM_LUA_IS_OLDER

void *gm_compat_newuserdatauv(lua_State *L, size_t size, int user_values);
int gm_compat_getiuservalue(lua_State *L, int index, int position);
void gm_compat_setiuservalue(lua_State *L, int index, int position);
int gm_compat_typeerror(lua_State *L, int index, const char *expected);
int gm_compat_gc(lua_State *L, int request);
void gm_compat_toclose(lua_State *L, int index);
void gm_compat_closeslot(lua_State *L, int index);
#define lua_newuserdatauv gm_compat_newuserdatauv
#define lua_getiuservalue gm_compat_getiuservalue
#define lua_setiuservalue gm_compat_setiuservalue
#define luaL_typeerror gm_compat_typeerror
#define lua_gc(L, request) gm_compat_gc(L, request)
#define lua_toclose gm_compat_toclose
#define lua_closeslot gm_compat_closeslot
#define luaL_argexpected(L, holds, index, expected)                                                \
    ((void)((holds) || luaL_typeerror(L, index, expected)))
#define luaL_buffsub(buffer, length) (luaL_bufflen(buffer) -= (length))

/* Warnings are off, as they are in 5.4 until a script turns them on. */
#define lua_warning(L, text, is_unfinished) ((void)(L), (void)(text))

/* Closes the values of lua_toclose whose C functions have ended. */
void gm_lua_close_overdue(lua_State *L);

#else

#define gm_lua_close_overdue(L) ((void)(L))

#endif
