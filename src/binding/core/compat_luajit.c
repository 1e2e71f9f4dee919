/* Integers of 64 bits and FFI buffers on LuaJIT. See compat.h. A name in parentheses is LuaJIT's
 * own function, and not the macro that leads here. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "binding/core/compat.h"

#define FIRST_INEXACT 0x1p53

enum {
    CDATA = 10 /* its lua_type, which lua.h does not name */
};

/* The registry has a list of these, under the address of `ffi_key`. It is empty without the FFI. */
enum {
    IS_TYPE = 1,
    SIGNED,
    UNSIGNED,
    MEASURE
};
static const char ffi_key = 0;

/* Only a type's name tells an array from a pointer. */
static const char ffi_script[] =
    "local found, ffi = pcall(require, 'ffi')\n"
    "if not found then return {} end\n"
    "local tostring, find = tostring, string.find\n"
    "return { ffi.istype, ffi.typeof 'int64_t', ffi.typeof 'uint64_t', function(value)\n"
    "  local name = tostring(ffi.typeof(value))\n"
    "  if find(name, '%]>$') and not find(name, '%([^&]') or find(name, 'struct [%w_ &]*>$') then\n"
    "    return ffi.cast('uintptr_t', ffi.cast('const void *', value)), ffi.sizeof(value)\n"
    "  end\n"
    "end }";

void gm_lua_open_ffi(lua_State *L) {
    if (luaL_loadbuffer(L, ffi_script, sizeof ffi_script - 1, "=gpumem") != LUA_OK) {
        lua_error(L);
    }
    lua_call(L, 0, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &ffi_key);
}

static bool push_from_ffi(lua_State *L, int which) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &ffi_key);
    (lua_rawgeti)(L, -1, which);
    lua_remove(L, -2);
    return lua_toboolean(L, -1);
}

/* It allocates nothing, and so runs no finalizer. */
static bool is_boxed(lua_State *L, int index, int type) {
    if ((lua_type)(L, index) != CDATA) {
        return false;
    }
    index = lua_absindex(L, index);
    if (push_from_ffi(L, IS_TYPE)) {
        push_from_ffi(L, type);
        lua_pushvalue(L, index);
        lua_call(L, 2, 1);
    }
    /* ffi.istype also takes the type itself for one of its values. */
    push_from_ffi(L, type);
    bool matches = lua_toboolean(L, -2) && !lua_rawequal(L, -1, index);
    lua_pop(L, 2);
    return matches;
}

static bool is_any_box(lua_State *L, int index) {
    return is_boxed(L, index, SIGNED) || is_boxed(L, index, UNSIGNED);
}

static int64_t unbox(lua_State *L, int index) {
    return *(const int64_t *)lua_topointer(L, index);
}

int gm_compat_type(lua_State *L, int index) {
    int type = (lua_type)(L, index);
    return type == CDATA && is_any_box(L, index) ? LUA_TNUMBER : type;
}

lua_Integer gm_compat_tointegerx(lua_State *L, int index, int *is_whole) {
    lua_Number number = (lua_type)(L, index) == LUA_TNUMBER ? (lua_tonumber)(L, index) : NAN;
    bool is_small = fabs(number) < FIRST_INEXACT && number == trunc(number);
    bool is_box = !is_small && is_any_box(L, index);
    if (is_whole) {
        *is_whole = is_small || is_box;
    }
    return is_small ? (lua_Integer)number : is_box ? unbox(L, index) : 0;
}

/* A negative zero is no integer, or it would lose its sign. */
int gm_compat_isinteger(lua_State *L, int index) {
    int is_whole = false;
    return gm_compat_tointegerx(L, index, &is_whole) != 0 ||
           (is_whole && !signbit((lua_tonumber)(L, index)));
}

bool gm_lua_is_above_signed(lua_State *L, int index) {
    return is_boxed(L, index, UNSIGNED) && unbox(L, index) < 0;
}

lua_Number gm_compat_tonumber(lua_State *L, int index) {
    if (gm_lua_is_above_signed(L, index)) {
        return (lua_Number)(uint64_t)unbox(L, index);
    }
    return is_any_box(L, index) ? (lua_Number)unbox(L, index) : (lua_tonumber)(L, index);
}

lua_Integer gm_compat_checkinteger(lua_State *L, int index) {
    int is_whole = false;
    lua_Integer value = gm_compat_tointegerx(L, index, &is_whole);
    luaL_argcheck(L, is_whole, index, "number has no integer representation");
    return value;
}

const char *gm_lua_why_inexact(lua_State *L, int index) {
    lua_Number size = fabs((lua_tonumber)(L, index));
    return size >= FIRST_INEXACT && size <= 0x1p64
               ? "LuaJIT rounds numbers from 2^53 on; write it with LL or ULL"
               : NULL;
}

void gm_compat_pushinteger(lua_State *L, lua_Integer value) {
    if (fabs((lua_Number)value) < FIRST_INEXACT) {
        lua_pushnumber(L, (lua_Number)value);
        return;
    }
    if (!push_from_ffi(L, SIGNED)) {
        (void)luaL_error(L, "%I needs the FFI, which this host's require does not give", value);
    }
    lua_call(L, 0, 1);
    *(int64_t *)lua_topointer(L, -1) = value;
}

bool gm_lua_to_buffer(lua_State *L, int index, gm_text *bytes) {
    if (lua_type(L, index) != CDATA) {
        return false;
    }
    index = lua_absindex(L, index);
    push_from_ffi(L, MEASURE);
    lua_pushvalue(L, index);
    lua_call(L, 1, 2);
    luaL_argcheck(L, lua_isinteger(L, -1), index,
                  "an FFI array or struct expected; for n bytes at a pointer p, pass "
                  "ffi.cast(ffi.typeof('char (&)[$]', n), p)");
    *bytes = (gm_text){(const char *)(uintptr_t)unbox(L, -2), (size_t)lua_tointeger(L, -1)};
    lua_pop(L, 2);
    return true;
}

const char *gm_compat_pushfstring(lua_State *L, const char *format, ...) {
    va_list values;
    va_start(values, format);
    lua_pushliteral(L, "");
    for (const char *at = format; *at;) {
        size_t plain = strcspn(at, "%");
        char number[32] = "%";
        const char *piece = number;
        switch (at[plain] ? at[plain + 1] : '\0') {
        case 's':
            piece = va_arg(values, const char *);
            break;
        case 'd':
            snprintf(number, sizeof number, "%d", va_arg(values, int));
            break;
        case 'I':
            snprintf(number, sizeof number, "%td", va_arg(values, lua_Integer));
            break;
        case 'f':
            snprintf(number, sizeof number, LUA_NUMBER_FMT, va_arg(values, lua_Number));
            break;
        case '\0':
            piece = "";
            break;
        default:
            break;
        }
        lua_pushlstring(L, at, plain);
        lua_pushstring(L, piece ? piece : "(null)");
        lua_concat(L, 3);
        at += plain + strnlen(at + plain, 2);
    }
    va_end(values);
    return lua_tostring(L, -1);
}
