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
    SIGNED = GM_LUA_SIGNED_BOX,
    UNSIGNED = GM_LUA_UNSIGNED_BOX,
    IS_TYPE,
    SCRATCH,
    MEASURE
};
static const char ffi_key = 0;

/* Only a type's name tells an array from a pointer, or shows that it is const. */
static const char ffi_script[] =
    "local found, ffi = pcall(require, 'ffi')\n"
    "if not found then return {} end\n"
    "local tostring, find, type = tostring, string.find, type\n"
    "local function measure(value, bytes)\n"
    "  if type(value) ~= 'cdata' or find(tostring(value), '^ctype<') then return end\n"
    "  local name = tostring(ffi.typeof(value))\n"
    "  local is_whole = find(name, '%]>$') and not find(name, '%([^&]')\n"
    "    or find(name, 'struct [%w_ &]*>$') or find(name, 'union [%w_ &]*>$')\n"
    "  local is_sized, size = pcall(ffi.sizeof, value)\n"
    "  size = is_whole and is_sized and size\n"
    "  if bytes and (is_whole or find(name, '%*')) and value ~= nil and bytes <= (size or bytes)\n"
    "    or not bytes and size then\n"
    "    local address = ffi.cast('uintptr_t', ffi.cast('const void *', value))\n"
    "    return address, bytes or size, find(name, '%f[%w_]const%f[^%w_]')\n"
    "  end\n"
    "end\n"
    "return { ffi.typeof 'int64_t', ffi.typeof 'uint64_t', ffi.istype, ffi.new 'int64_t[1]',\n"
    "  measure }";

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

/* The FFI converts it, since it may be a reference. */
static int64_t unbox(lua_State *L, int index) {
    index = lua_absindex(L, index);
    push_from_ffi(L, SCRATCH);
    lua_pushnumber(L, 0);
    lua_pushvalue(L, index);
    lua_settable(L, -3);
    int64_t value = *(const int64_t *)lua_topointer(L, -1);
    lua_pop(L, 1);
    return value;
}

/* The FFI takes a type for one of its values, which is then the type's small number. */
static bool is_a_type(lua_State *L, int index) {
    if ((uint64_t)unbox(L, index) > UINT16_MAX) {
        return false;
    }
    bool was_running = (lua_gc)(L, LUA_GCISRUNNING, 0);
    (lua_gc)(L, LUA_GCSTOP, 0);
    luaL_callmeta(L, index, "__tostring");
    (lua_gc)(L, was_running ? LUA_GCRESTART : LUA_GCSTOP, 0);
    bool is_named_ctype = lua_tostring(L, -1)[0] == 'c';
    lua_pop(L, 1);
    return is_named_ctype;
}

/* It runs no finalizer, since callers are in the middle of using handles. */
gm_lua_box gm_lua_box_at(lua_State *L, int index) {
    if ((lua_type)(L, index) != CDATA) {
        return GM_LUA_NO_BOX;
    }
    index = lua_absindex(L, index);
    for (gm_lua_box box = GM_LUA_SIGNED_BOX; box <= GM_LUA_UNSIGNED_BOX; box++) {
        if (push_from_ffi(L, IS_TYPE)) {
            push_from_ffi(L, (int)box);
            lua_pushvalue(L, index);
            lua_call(L, 2, 1);
        }
        bool matches = lua_toboolean(L, -1);
        lua_pop(L, 1);
        if (matches) {
            return is_a_type(L, index) ? GM_LUA_NO_BOX : box;
        }
    }
    return GM_LUA_NO_BOX;
}

int gm_compat_type(lua_State *L, int index) {
    int type = (lua_type)(L, index);
    return type == CDATA && gm_lua_box_at(L, index) ? LUA_TNUMBER : type;
}

lua_Integer gm_compat_tointegerx(lua_State *L, int index, int *is_whole) {
    lua_Number number = (lua_type)(L, index) == LUA_TNUMBER ? (lua_tonumber)(L, index) : NAN;
    bool is_small = fabs(number) < FIRST_INEXACT && number == trunc(number);
    bool is_box = !is_small && gm_lua_box_at(L, index);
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
    return gm_lua_box_at(L, index) == GM_LUA_UNSIGNED_BOX && unbox(L, index) < 0;
}

lua_Number gm_compat_tonumber(lua_State *L, int index) {
    if (gm_lua_is_above_signed(L, index)) {
        return (lua_Number)(uint64_t)unbox(L, index);
    }
    return gm_lua_box_at(L, index) ? (lua_Number)unbox(L, index) : (lua_tonumber)(L, index);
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

void gm_lua_push_box(lua_State *L, gm_lua_box box, lua_Integer value) {
    if (!push_from_ffi(L, (int)box)) {
        luaL_error(L, "%I needs the FFI, which this host's require does not give", value);
    }
    lua_call(L, 0, 1);
    *(int64_t *)lua_topointer(L, -1) = value;
}

void gm_compat_pushinteger(lua_State *L, lua_Integer value) {
    if (fabs((lua_Number)value) < FIRST_INEXACT) {
        lua_pushnumber(L, (lua_Number)value);
    } else {
        gm_lua_push_box(L, GM_LUA_SIGNED_BOX, value);
    }
}

/* Pushes the arguments of `measure`, or gives false. */
static bool push_buffer(lua_State *L, int index) {
    if (lua_type(L, index) == CDATA) {
        lua_pushvalue(L, index);
        lua_pushnil(L);
        return true;
    }
    if (!lua_istable(L, index)) {
        return false;
    }
    lua_pushliteral(L, "ptr");
    if (lua_rawget(L, index) == LUA_TNIL) {
        lua_pop(L, 1);
        return false;
    }
    lua_pushliteral(L, "bytes");
    (void)lua_rawget(L, index);
    luaL_argcheck(L, lua_isinteger(L, -1) && lua_tointeger(L, -1) >= 0, index,
                  "a ptr needs a whole number of bytes");
    return true;
}

bool gm_lua_to_buffer(lua_State *L, int index, bool is_written, gm_text *bytes) {
    index = lua_absindex(L, index);
    if (!push_buffer(L, index)) {
        return false;
    }
    push_from_ffi(L, MEASURE);
    lua_insert(L, -3);
    lua_call(L, 2, 3);
    luaL_argcheck(L, lua_toboolean(L, -3), index,
                  "an FFI array or struct, or { ptr = POINTER, bytes = SIZE }, expected");
    luaL_argcheck(L, !is_written || !lua_toboolean(L, -1), index, "the buffer is const");
    *bytes = (gm_text){(const char *)(uintptr_t)unbox(L, -3), (size_t)lua_tointeger(L, -2)};
    lua_pop(L, 3);
    return true;
}

static int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

void gm_lua_return_to(lua_State *L) {
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
}

int gm_compat_raise_on_top(lua_State *L) {
    gm_lua_return_to(L);
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
    return lua_error(L);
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
