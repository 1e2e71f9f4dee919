#include "binding/elements.h"

#include <inttypes.h>
#include <stdio.h>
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

/* The shape that the list's first entries imply. */
static gm_kind measure_list(lua_State *L, int list, const gm_dtype *dtype, gm_tensor *tensor,
                            gm_error *error) {
    uint64_t shape[GM_MOST_RANK] = {0};
    size_t rank = 0;
    for (lua_pushvalue(L, list); lua_istable(L, -1); lua_remove(L, -2)) {
        if (rank == GM_MOST_RANK) {
            return gm_fail(error, GM_INVALID_ARGUMENT, "lists nest at most %d deep", GM_MOST_RANK);
        }
        shape[rank++] = lua_rawlen(L, -1);
        lua_rawgeti(L, -1, 1);
    }
    lua_pop(L, 1);
    return gm_tensor_describe(tensor, dtype, rank, shape, error);
}

gm_kind gm_lua_layout(lua_State *L, int options, const gm_dtype *fallback, int list, uint64_t bytes,
                      gm_tensor *tensor, gm_error *error) {
    const gm_dtype *dtype = NULL;
    GM_TRY(gm_lua_dtype(L, push_option(L, options, "dtype"), fallback, &dtype, error));
    int shape = push_option(L, options, "shape");
    if (!lua_isnil(L, shape)) {
        return gm_lua_shape(L, shape, dtype, tensor, error);
    }
    if (list) {
        return measure_list(L, list, dtype, tensor, error);
    }
    if (bytes % dtype->bytes != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%" PRIu64 " bytes are not a whole number of %s elements", bytes,
                       dtype->name);
    }
    uint64_t count = bytes / dtype->bytes;
    return gm_tensor_describe(tensor, dtype, 1, &count, error);
}

void gm_lua_push_shape(lua_State *L, const gm_tensor *tensor) {
    lua_createtable(L, tensor->rank, 0);
    for (int i = 0; i < tensor->rank; i++) {
        lua_pushinteger(L, (lua_Integer)tensor->shape[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

bool gm_lua_data_is_bytes(lua_State *L, int index, gm_text *bytes) {
    if (gm_lua_to_buffer(L, index, false, bytes)) {
        return true;
    }
    luaL_argexpected(L, lua_istable(L, index) || lua_type(L, index) == LUA_TSTRING, index,
                     "list of numbers or string of bytes");
    *bytes = lua_istable(L, index) ? (gm_text){0} : gm_lua_text(L, index);
    return !lua_istable(L, index);
}

const char *gm_lua_why_changed(lua_State *L, int index, const gm_dtype *dtype) {
    bool is_wide = dtype->bytes == sizeof(uint64_t) && dtype->type_class != GM_DTYPE_FLOAT;
    if (gm_lua_is_above_signed(L, index) && !(is_wide && dtype->type_class != GM_DTYPE_SIGNED)) {
        return "only u64 takes a uint64_t from 2^63 on";
    }
    return is_wide ? gm_lua_why_inexact(L, index) : NULL;
}

static const char *encode_number(lua_State *L, int index, const gm_dtype *dtype, uint64_t *bits) {
    const char *why = gm_lua_why_changed(L, index, dtype);
    if (why) {
        return why;
    }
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

typedef struct {
    gm_tensor layout; /* of the lists */
    uint64_t path[GM_MOST_RANK];
    char *to;
} encoder;

/* Names the entry at that depth, as "2" or "[2, 1]". */
static const char *name_entry(const encoder *self, int depth, char text[GM_SHAPE_TEXT_SIZE]) {
    if (depth == 1) {
        snprintf(text, GM_SHAPE_TEXT_SIZE, "%" PRIu64, self->path[0]);
        return text;
    }
    gm_tensor place = {.rank = depth};
    memcpy(place.shape, self->path, sizeof place.shape);
    return gm_tensor_format_shape(&place, text);
}

/* Encodes the value on top of the stack. */
static gm_kind encode_entry(lua_State *L, encoder *self, int depth, gm_error *error) {
    const gm_tensor *layout = &self->layout;
    char name[GM_SHAPE_TEXT_SIZE];
    int top = lua_gettop(L);
    int type = lua_type(L, top);
    if (type == LUA_TNUMBER && depth == layout->rank) {
        uint64_t bits = 0;
        const char *why = encode_number(L, top, layout->dtype, &bits);
        memcpy(self->to, &bits, layout->dtype->bytes);
        self->to += layout->dtype->bytes;
        return why == NULL ? GM_OK
                           : gm_fail(error, GM_INVALID_ARGUMENT,
                                     "%s cannot hold element %s, %.14g: %s", layout->dtype->name,
                                     name_entry(self, depth, name), lua_tonumber(L, top), why);
    }
    if (type != LUA_TNUMBER && type != LUA_TTABLE) {
        luaL_error(L, "data must be lists of numbers, but element %s is a %s",
                   name_entry(self, depth, name), luaL_typename(L, top));
    }
    if (type == LUA_TNUMBER || depth == layout->rank ||
        (depth > 0 && gm_lua_list_length(L, top, "data") != layout->shape[depth])) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "the lists are ragged: element %s does not fit the shape %s of the first",
                       name_entry(self, depth, name), GM_SHAPE(layout));
    }
    for (uint64_t i = 1; i <= layout->shape[depth]; i++, lua_pop(L, 1)) {
        self->path[depth] = i;
        lua_rawgeti(L, top, (lua_Integer)i);
        GM_TRY(encode_entry(L, self, depth + 1, error));
    }
    return GM_OK;
}

static gm_kind check_length(const gm_tensor *tensor, uint64_t wanted, uint64_t given,
                            const char *unit, gm_error *error) {
    return given == wanted
               ? GM_OK
               : gm_fail(error, GM_INVALID_ARGUMENT, "%s %s takes %" PRIu64 " %s, not %" PRIu64,
                         tensor->dtype->name, GM_SHAPE(tensor), wanted, unit, given);
}

gm_kind gm_lua_encode(lua_State *L, int index, const gm_tensor *tensor, const void **data,
                      gm_error *error) {
    gm_text bytes;
    if (gm_lua_data_is_bytes(L, index, &bytes)) {
        *data = bytes.data;
        return check_length(tensor, tensor->bytes, bytes.length, "bytes", error);
    }
    luaL_checkstack(L, GM_MOST_RANK + LUA_MINSTACK, NULL);
    gm_lua_list_length(L, index, "data");
    encoder self = {0};
    GM_TRY(measure_list(L, index, tensor->dtype, &self.layout, error));
    if (self.layout.rank > 1 && !gm_tensor_same_shape(&self.layout, tensor)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%s %s cannot take lists of the shape %s",
                       tensor->dtype->name, GM_SHAPE(tensor), GM_SHAPE(&self.layout));
    }
    GM_TRY(check_length(tensor, tensor->count, self.layout.count, "numbers", error));
    *data = self.to = lua_newuserdatauv(L, tensor->bytes, 0);
    lua_pushvalue(L, index);
    return encode_entry(L, &self, 0, error);
}

void gm_lua_push_element(lua_State *L, const gm_dtype *dtype, uint64_t bits) {
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        lua_pushnumber(L, gm_dtype_decode_real(dtype, bits));
    } else if (dtype->type_class != GM_DTYPE_SIGNED && bits > INT64_MAX) {
        gm_lua_push_box(L, GM_LUA_UNSIGNED_BOX, (lua_Integer)bits);
    } else {
        lua_pushinteger(L, gm_dtype_decode_integer(dtype, bits));
    }
}

const char *gm_lua_push_elements(lua_State *L, const gm_dtype *dtype, int rank,
                                 const uint64_t *shape, const char *data) {
    if (rank == 0) {
        uint64_t bits = 0;
        memcpy(&bits, data, dtype->bytes);
        gm_lua_push_element(L, dtype, bits);
        return data + dtype->bytes;
    }
    lua_createtable(L, (int)gm_min(shape[0], INT32_MAX), 0);
    for (uint64_t i = 1; i <= shape[0]; i++) {
        data = gm_lua_push_elements(L, dtype, rank - 1, shape + 1, data);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    return data;
}
