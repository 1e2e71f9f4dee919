/* gpumem._internal.json: Lua values to JSON and back, through Jansson, which keeps 64-bit integers
 * exact. Keys come out sorted, and an empty table is a list. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "binding/core/core.h"
#include "format/json.h"

enum {
    DEEPEST = 100
};

/* Encoding makes no Lua call that can raise. NULL means failure, and `*why` says what it was
 * unless the host is out of memory. */
static json_t *from_lua(lua_State *L, int index, int depth, const char **why);

/* Bytes that are not UTF-8 become U+FFFD. */
static json_t *from_text(gm_text text) {
    json_t *string = json_stringn(text.data, text.length);
    if (string) {
        return string;
    }
    gm_buffer clean = {0};
    bool fits = true;
    for (size_t i = 0, length; i < text.length && fits; i += length ? length : 1) {
        length = gm_text_character((gm_text){text.data + i, text.length - i});
        fits = length ? gm_buffer_append(&clean, text.data + i, length)
                      : gm_buffer_append(&clean, "\xEF\xBF\xBD", 3);
    }
    string = fits ? json_stringn(clean.items, clean.count) : NULL;
    free(clean.items);
    return string;
}

static bool add_items(lua_State *L, int index, int depth, json_t *list, const char **why) {
    for (lua_Integer i = 1; lua_rawgeti(L, index, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        if (json_array_append_new(list, from_lua(L, lua_gettop(L), depth, why)) != 0) {
            return false;
        }
    }
    return true;
}

static bool add_fields(lua_State *L, int index, int depth, json_t *object, const char **why) {
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING) {
            *why = "a table is neither a list nor keyed by strings";
            return false;
        }
        json_t *key = from_text(gm_lua_text(L, -2));
        bool added = key && json_object_set_new(object, json_string_value(key),
                                                from_lua(L, lua_gettop(L), depth, why)) == 0;
        json_decref(key);
        if (!added) {
            return false;
        }
    }
    return true;
}

static json_t *from_table(lua_State *L, int index, int depth, const char **why) {
    if (depth > DEEPEST || !lua_checkstack(L, 4)) {
        *why = "tables nest too deeply";
        return NULL;
    }
    int top = lua_gettop(L);
    bool list = gm_lua_is_list(L, index);
    json_t *json = list ? json_array() : json_object();
    bool whole = json && (list ? add_items : add_fields)(L, index, depth + 1, json, why);
    lua_settop(L, top);
    if (!whole) {
        json_decref(json);
        return NULL;
    }
    return json;
}

static json_t *from_lua(lua_State *L, int index, int depth, const char **why) {
    switch (lua_type(L, index)) {
    case LUA_TNIL:
        return json_null();
    case LUA_TBOOLEAN:
        return json_boolean(lua_toboolean(L, index));
    case LUA_TNUMBER:
        if (lua_isinteger(L, index)) {
            return json_integer(lua_tointeger(L, index));
        }
        return isfinite(lua_tonumber(L, index)) ? json_real(lua_tonumber(L, index)) : json_null();
    case LUA_TSTRING:
        return from_text(gm_lua_text(L, index));
    case LUA_TTABLE:
        return from_table(L, index, depth, why);
    default:
        *why = "it holds a value that is not plain data";
        return NULL;
    }
}

/* Fifteen digits read better, so seventeen are used only if some number needs them. */
static bool needs_all_digits(json_t *json) {
    if (json_is_real(json)) {
        char text[32];
        snprintf(text, sizeof text, "%.15g", json_real_value(json));
        return strtod(text, NULL) != json_real_value(json);
    }
    bool needs = false;
    for (size_t i = 0; i < json_array_size(json) && !needs; i++) {
        needs = needs_all_digits(json_array_get(json, i));
    }
    for (void *at = json_object_iter(json); at && !needs; at = json_object_iter_next(json, at)) {
        needs = needs_all_digits(json_object_iter_value(at));
    }
    return needs;
}

static bool dump(json_t *json, gm_buffer *text) {
    size_t digits = needs_all_digits(json) ? 17 : 15;
    return gm_json_write(json, JSON_SORT_KEYS | JSON_INDENT(2) | JSON_REAL_PRECISION(digits), text);
}

/* Jansson does not escape DEL or the controls U+0080 to U+009F, which terminals obey. */
static void push_with_controls_escaped(lua_State *L, gm_text json) {
    const unsigned char *bytes = (const unsigned char *)json.data;
    luaL_Buffer escaped;
    luaL_buffinitsize(L, &escaped, json.length);
    for (size_t at = 0; at < json.length; at++) {
        if (bytes[at] == 0x7F || (bytes[at] == 0xC2 && bytes[at + 1] < 0xA0)) {
            char code[8];
            at += bytes[at] == 0xC2;
            snprintf(code, sizeof code, "\\u%04X", bytes[at]);
            luaL_addstring(&escaped, code);
        } else {
            luaL_addchar(&escaped, json.data[at]);
        }
    }
    luaL_pushresult(&escaped);
}

static int encode(lua_State *L) {
    lua_settop(L, 1);
    gm_handle *owner = gm_lua_own(L);
    const char *why = "not enough memory";
    json_t *json = from_lua(L, 1, 0, &why);
    gm_buffer text = {0};
    bool written = json && dump(json, &text);
    owner->object = text.items;
    json_decref(json);
    if (!written) {
        return luaL_error(L, "cannot write JSON: %s", why);
    }
    push_with_controls_escaped(L, (gm_text){text.items, text.count});
    gm_lua_close(L, owner, GM_LUA_SCRATCH);
    return 1;
}

/* Jansson limits the depth. A null becomes nil. */
static void to_lua(lua_State *L, json_t *json) {
    luaL_checkstack(L, 3, "JSON nests too deeply");
    if (json_is_object(json)) {
        lua_newtable(L);
        for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
            to_lua(L, json_object_iter_value(at));
            lua_setfield(L, -2, json_object_iter_key(at));
        }
    } else if (json_is_array(json)) {
        lua_newtable(L);
        for (size_t i = 0; i < json_array_size(json); i++) {
            to_lua(L, json_array_get(json, i));
            lua_rawseti(L, -2, (lua_Integer)i + 1);
        }
    } else if (json_is_string(json)) {
        lua_pushlstring(L, json_string_value(json), json_string_length(json));
    } else if (json_is_integer(json)) {
        lua_pushinteger(L, json_integer_value(json));
    } else if (json_is_real(json)) {
        lua_pushnumber(L, json_real_value(json));
    } else if (json_is_boolean(json)) {
        lua_pushboolean(L, json_is_true(json));
    } else {
        lua_pushnil(L);
    }
}

static int decode(lua_State *L) {
    gm_text text = gm_lua_text(L, 1);
    gm_handle *tree = gm_lua_new(L, GM_LUA_JSON, sizeof *tree, 0);
    json_error_t where;
    json_t *json;
    if (gm_json_read(text, &json, &where) == GM_OUT_OF_MEMORY) {
        gm_lua_raise_no_memory(L);
    }
    tree->object = json;
    if (json == NULL) {
        gm_error error;
        gm_error_set(&error, GM_CORRUPT, "line %d: %s", where.line, where.text);
        return gm_lua_failure(L, &error);
    }
    to_lua(L, tree->object);
    gm_lua_close(L, tree, GM_LUA_JSON);
    return 1;
}

static void release(void *json) {
    json_decref(json);
}

void gm_lua_open_json(lua_State *L) {
    static const gm_lua_type type = {.id = GM_LUA_JSON, .name = "gpumem.json", .release = release};
    static const gm_lua_function functions[] = {
        {"encode", encode, GM_LUA_ANY}, {"decode", decode, GM_LUA_ANY}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, "json", functions);
}
