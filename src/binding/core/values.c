#include "binding/core/values.h"

#include <math.h>
#include <string.h>

#include "base/size.h"

void gm_lua_raise_no_memory(lua_State *L) {
    luaL_error(L, "not enough memory");
    __builtin_unreachable();
}

/* Pushes and gives the value as a message should show it. */
static const char *show(lua_State *L, int index) {
    switch (lua_type(L, index)) {
    case LUA_TSTRING: {
        gm_text text = gm_lua_text(L, index);
        lua_pushlstring(L, text.data, gm_text_prefix(text, 60));
        return lua_pushfstring(L, "'%s'", lua_tostring(L, -1));
    }
    case LUA_TNUMBER:
    case LUA_TBOOLEAN:
        return luaL_tolstring(L, index, NULL);
    case LUA_TNONE:
    case LUA_TNIL:
        return "nil";
    default:
        return lua_pushfstring(L, "a %s", luaL_typename(L, index));
    }
}

const char *gm_lua_to_size(lua_State *L, int index, uint64_t *bytes) {
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        return gm_size_parse(gm_lua_text(L, index), bytes);
    }
    if (type != LUA_TNUMBER) {
        return "give a number of bytes or a string such as '64MiB'";
    }
    int whole;
    lua_Integer value = lua_tointegerx(L, index, &whole);
    if (whole && value >= 0) {
        *bytes = (uint64_t)value;
        return NULL;
    }
    lua_Number number = lua_tonumber(L, index);
    if (number > 0 && gm_lua_why_inexact(L, index)) {
        return gm_lua_why_inexact(L, index);
    }
    if (isnan(number)) {
        return "it is not a number";
    }
    if (number < 0) {
        return "it is negative";
    }
    return number >= 0x1p63 ? "it is too large" : "it is not a whole number of bytes";
}

uint64_t gm_lua_size(lua_State *L, int index, const char *what) {
    uint64_t bytes = 0;
    const char *why = gm_lua_to_size(L, index, &bytes);
    if (why) {
        luaL_error(L, "%s must be a size, not %s: %s", what, show(L, index), why);
    }
    return bytes;
}

lua_Integer gm_lua_integer(lua_State *L, int index, const char *what, lua_Integer least,
                           lua_Integer most) {
    int whole = false;
    lua_Integer value = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &whole) : 0;
    if (whole && value >= least && value <= most) {
        return value;
    }
    const char *inexact = most == LUA_MAXINTEGER ? gm_lua_why_inexact(L, index) : NULL;
    const char *given = show(L, index);
    if (inexact) {
        return luaL_error(L, "%s cannot be %s: %s", what, given, inexact);
    }
    if (least == LUA_MININTEGER) {
        return luaL_error(L, "%s must be a whole number, not %s", what, given);
    }
    if (most == LUA_MAXINTEGER) {
        return luaL_error(L, "%s must be a whole number of at least %I, not %s", what, least,
                          given);
    }
    return luaL_error(L, "%s must be a whole number from %I to %I, not %s", what, least, most,
                      given);
}

lua_Number gm_lua_number(lua_State *L, int index, const char *what, lua_Number least,
                         lua_Number most) {
    lua_Number value = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : (lua_Number)NAN;
    if (!(value >= least && value <= most)) {
        luaL_error(L, "%s must be a number from %f to %f, not %s", what, least, most,
                   show(L, index));
    }
    return value;
}

gm_text gm_lua_text(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TSTRING);
    gm_text text;
    text.data = lua_tolstring(L, index, &text.length);
    return text;
}

gm_text gm_lua_bytes(lua_State *L, int index) {
    gm_text bytes;
    return gm_lua_to_buffer(L, index, false, &bytes) ? bytes : gm_lua_text(L, index);
}

const char *gm_lua_path(lua_State *L, int index) {
    gm_text text = gm_lua_text(L, index);
    luaL_argcheck(L, strlen(text.data) == text.length, index, "it holds a zero byte");
    return text.data;
}

bool gm_lua_is_list(lua_State *L, int index) {
    size_t length = lua_rawlen(L, index);
    size_t count = 0;
    bool in_range = true;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        in_range &= lua_isinteger(L, -2) && (lua_Unsigned)lua_tointeger(L, -2) - 1 < length;
        count++;
    }
    return in_range && count == length;
}

size_t gm_lua_list_length(lua_State *L, int index, const char *what) {
    if (!gm_lua_is_list(L, index)) {
        luaL_error(L, "%s must be a list, with no gaps and no other keys", what);
    }
    return lua_rawlen(L, index);
}

static bool is_known_key(lua_State *L, int index, const char *const *keys) {
    for (; *keys && lua_type(L, index) == LUA_TSTRING; keys++) {
        if (gm_text_equals(gm_lua_text(L, index), *keys)) {
            return true;
        }
    }
    return false;
}

static int refuse_key(lua_State *L, int index, const char *const *keys) {
    const char *given = show(L, index);
    luaL_Buffer known;
    luaL_buffinit(L, &known);
    for (; *keys; keys++) {
        luaL_addstring(&known, *keys);
        luaL_addstring(&known, keys[1] ? ", " : "");
    }
    luaL_pushresult(&known);
    return luaL_error(L, "unknown option %s; the options are %s", given, lua_tostring(L, -1));
}

void gm_lua_check_options(lua_State *L, int index, const char *const *keys) {
    if (lua_isnoneornil(L, index)) {
        return;
    }
    luaL_checktype(L, index, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (!is_known_key(L, lua_gettop(L) - 1, keys)) {
            refuse_key(L, lua_gettop(L) - 1, keys);
        }
    }
}

bool gm_lua_option(lua_State *L, int index, const char *key) {
    if (!lua_istable(L, index)) {
        return false;
    }
    if (lua_getfield(L, index, key) == LUA_TNIL) {
        lua_pop(L, 1);
        return false;
    }
    return true;
}

uint64_t gm_lua_size_option(lua_State *L, int index, const char *key, uint64_t fallback) {
    if (gm_lua_option(L, index, key)) {
        fallback = gm_lua_size(L, lua_gettop(L), key);
        lua_pop(L, 1);
    }
    return fallback;
}

lua_Integer gm_lua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                  lua_Integer fallback) {
    if (gm_lua_option(L, index, key)) {
        fallback = gm_lua_integer(L, lua_gettop(L), key, least, LUA_MAXINTEGER);
        lua_pop(L, 1);
    }
    return fallback;
}

bool gm_lua_boolean_option(lua_State *L, int index, const char *key, bool fallback) {
    if (gm_lua_option(L, index, key)) {
        if (!lua_isboolean(L, -1)) {
            luaL_error(L, "%s must be true or false, not %s", key, show(L, lua_gettop(L)));
        }
        fallback = lua_toboolean(L, -1);
        lua_pop(L, 1);
    }
    return fallback;
}

void gm_lua_set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

void gm_lua_set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

void gm_lua_set_string(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void gm_lua_set_text(lua_State *L, const char *key, gm_text value) {
    lua_pushlstring(L, value.data, value.length);
    lua_setfield(L, -2, key);
}
