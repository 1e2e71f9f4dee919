#include "binding/elements.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"

gm_kind gm_lua_dtype(lua_State *L, int index, const gm_dtype *fallback, const gm_dtype **out,
                     gm_error *error) {
    if (lua_isnoneornil(L, index)) {
        *out = fallback ? fallback : gm_dtype_named(GM_TEXT("f32"));
        return GM_OK;
    }
    if (lua_type(L, index) != LUA_TSTRING) {
        luaL_error(L, "dtype must be a string, not a %s", luaL_typename(L, index));
    }
    gm_text name = gm_lua_text(L, index);
    *out = gm_dtype_named(name);
    return *out ? GM_OK
                : gm_fail(
                      error, GM_INVALID_ARGUMENT,
                      "no dtype is named '%.*s'; use f16, bf16, f32, f64, i8 to i64 or u8 to u64",
                      GM_TEXT_ARGS(name));
}

static gm_kind read_extent(lua_State *L, int index, uint64_t *extent, gm_error *error) {
    if (lua_type(L, index) != LUA_TNUMBER) {
        luaL_error(L, "a shape must be a count or a list of counts, and has a %s",
                   luaL_typename(L, index));
    }
    int is_whole = false;
    lua_Integer value = lua_tointegerx(L, index, &is_whole);
    *extent = (uint64_t)value;
    return is_whole && value >= 0
               ? GM_OK
               : gm_fail(error, GM_INVALID_ARGUMENT, "a shape cannot have an extent of %.14g",
                         lua_tonumber(L, index));
}

gm_kind gm_lua_shape(lua_State *L, int index, const gm_dtype *dtype, gm_tensor *tensor,
                     gm_error *error) {
    uint64_t shape[GM_MOST_RANK] = {0};
    if (!lua_istable(L, index)) {
        GM_TRY(read_extent(L, index, shape, error));
        return gm_tensor_describe(tensor, dtype, 1, shape, error);
    }
    size_t rank = gm_lua_list_length(L, index, "a shape");
    for (size_t i = 0; i < gm_min(rank, GM_MOST_RANK); i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        GM_TRY(read_extent(L, -1, &shape[i], error));
        lua_pop(L, 1);
    }
    return gm_tensor_describe(tensor, dtype, rank, shape, error);
}

static int push_option(lua_State *L, int options, const char *key) {
    if (!gm_lua_option(L, options, key)) {
        lua_pushnil(L);
    }
    return lua_gettop(L);
}

gm_kind gm_lua_layout(lua_State *L, int options, const gm_dtype *fallback, int list, uint64_t bytes,
                      gm_tensor *tensor, gm_error *error) {
    const gm_dtype *dtype = NULL;
    GM_TRY(gm_lua_dtype(L, push_option(L, options, "dtype"), fallback, &dtype, error));
    int shape = push_option(L, options, "shape");
    if (!lua_isnil(L, shape)) {
        return gm_lua_shape(L, shape, dtype, tensor, error);
    }
    if (list == 0 && bytes % dtype->bytes != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%" PRIu64 " bytes are not a whole number of %s elements", bytes,
                       dtype->name);
    }
    uint64_t count = list ? lua_rawlen(L, list) : bytes / dtype->bytes;
    return gm_tensor_describe(tensor, dtype, 1, &count, error);
}

void gm_lua_push_shape(lua_State *L, const gm_tensor *tensor) {
    lua_createtable(L, tensor->rank, 0);
    for (int i = 0; i < tensor->rank; i++) {
        lua_pushinteger(L, (lua_Integer)tensor->shape[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

void gm_lua_check_data(lua_State *L, int index) {
    luaL_argexpected(L, lua_istable(L, index) || lua_type(L, index) == LUA_TSTRING, index,
                     "list of numbers or string of bytes");
}

static const char *encode_number(lua_State *L, int index, const gm_dtype *dtype, uint64_t *bits) {
    return lua_isinteger(L, index) ? gm_dtype_encode_integer(dtype, lua_tointeger(L, index), bits)
                                   : gm_dtype_encode_real(dtype, lua_tonumber(L, index), bits);
}

gm_kind gm_lua_encode_element(lua_State *L, int index, const gm_dtype *dtype, uint64_t *bits,
                              gm_error *error) {
    luaL_checktype(L, index, LUA_TNUMBER);
    const char *why = encode_number(L, index, dtype, bits);
    return why == NULL ? GM_OK
                       : gm_fail(error, GM_INVALID_ARGUMENT, "%s cannot hold %.14g: %s",
                                 dtype->name, lua_tonumber(L, index), why);
}

static gm_kind encode_list(lua_State *L, int index, const gm_tensor *tensor, char *to,
                           gm_error *error) {
    const gm_dtype *dtype = tensor->dtype;
    for (uint64_t i = 1; i <= tensor->count; i++, to += dtype->bytes) {
        if (lua_rawgeti(L, index, (lua_Integer)i) != LUA_TNUMBER) {
            luaL_error(L, "data must be a flat list of numbers, but element %I is a %s",
                       (lua_Integer)i, luaL_typename(L, -1));
        }
        uint64_t bits = 0;
        const char *why = encode_number(L, -1, dtype, &bits);
        if (why) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "%s cannot hold element %" PRIu64 ", %.14g: %s", dtype->name, i,
                           lua_tonumber(L, -1), why);
        }
        memcpy(to, &bits, dtype->bytes);
        lua_pop(L, 1);
    }
    return GM_OK;
}

gm_kind gm_lua_encode(lua_State *L, int index, const gm_tensor *tensor, const void **data,
                      gm_error *error) {
    bool is_list = lua_istable(L, index);
    uint64_t given = is_list ? gm_lua_list_length(L, index, "data") : lua_rawlen(L, index);
    uint64_t wanted = is_list ? tensor->count : tensor->bytes;
    if (given != wanted) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%s %s takes %" PRIu64 " %s, not %" PRIu64,
                       tensor->dtype->name, GM_SHAPE(tensor), wanted, is_list ? "numbers" : "bytes",
                       given);
    }
    if (!is_list) {
        *data = lua_tostring(L, index);
        return GM_OK;
    }
    char *room = lua_newuserdatauv(L, tensor->bytes, 0);
    *data = room;
    return encode_list(L, index, tensor, room, error);
}

void gm_lua_push_elements(lua_State *L, const gm_dtype *dtype, const char *data, uint64_t count) {
    lua_createtable(L, (int)gm_min(count, INT32_MAX), 0);
    for (uint64_t i = 1; i <= count; i++, data += dtype->bytes) {
        uint64_t bits = 0;
        memcpy(&bits, data, dtype->bytes);
        if (dtype->type_class == GM_DTYPE_FLOAT) {
            lua_pushnumber(L, gm_dtype_decode_real(dtype, bits));
        } else {
            lua_pushinteger(L, gm_dtype_decode_integer(dtype, bits));
        }
        lua_rawseti(L, -2, (lua_Integer)i);
    }
}
