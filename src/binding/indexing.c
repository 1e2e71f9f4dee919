/* The methods that treat storage as nested lists: #x, get, rows, to_table and printing. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/size.h"
#include "binding/elements.h"
#include "binding/storage.h"

enum {
    WIDEST_EDGE = 3, /* how many entries are printed at each end of a dimension */
    MANY_VALUES = 100
};

static int length(lua_State *L) {
    const gm_tensor *tensor = gm_lua_tensor(L, 1);
    if (tensor->rank == 0) {
        return luaL_error(L, "storage with no dimensions has no length");
    }
    lua_pushinteger(L, (lua_Integer)tensor->shape[0]);
    return 1;
}

static lua_Integer index_at(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TNUMBER);
    return luaL_checkinteger(L, index);
}

static gm_kind push_element(lua_State *L, gm_error *error) {
    gm_tensor element = *gm_lua_storage_self(L);
    while (lua_isnil(L, -1)) {
        lua_pop(L, 1);
    }
    if (lua_gettop(L) - 1 != element.rank) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%s takes one index for each dimension, which is %d, not %d",
                       GM_SHAPE(&element), element.rank, lua_gettop(L) - 1);
    }
    uint64_t place = 0;
    for (int i = 0; i < element.rank; i++) {
        lua_Integer index = index_at(L, i + 2);
        if (index < 1 || (uint64_t)index > element.shape[i]) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "dimension %d of %s has no index %lld; indices count from 1", i + 1,
                           GM_SHAPE(&element), (long long)index);
        }
        place = place * element.shape[i] + (uint64_t)index - 1;
    }
    element.offset += place * element.dtype->bytes;
    uint64_t bits = 0;
    GM_TRY(gm_tensor_read(&element, &bits, element.dtype->bytes, error));
    gm_lua_push_element(L, element.dtype, bits);
    return GM_OK;
}

static int get(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_element(L, &error), &error);
}

static gm_kind push_rows(lua_State *L, gm_error *error) {
    gm_tensor whole = *gm_lua_tensor(L, 1);
    lua_Integer first = index_at(L, 2);
    lua_Integer last = index_at(L, 3);
    if (whole.rank == 0 || first < 1 || last < first - 1 || (uint64_t)last > whole.shape[0]) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%s has no rows %lld to %lld; rows count from 1",
                       GM_SHAPE(&whole), (long long)first, (long long)last);
    }
    uint64_t offset = whole.bytes / gm_max(whole.shape[0], 1) * (uint64_t)(first - 1);
    whole.shape[0] = (uint64_t)(last - first + 1);
    gm_tensor description;
    GM_TRY(gm_tensor_describe(&description, whole.dtype, (size_t)whole.rank, whole.shape, error));
    gm_tensor *view = gm_lua_new_storage(L, &description);
    GM_TRY(gm_tensor_view(gm_lua_tensor(L, 1), offset, view, error));
    gm_lua_open_tensor(view);
    return GM_OK;
}

static int rows(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_rows(L, &error), &error);
}

static gm_kind push_table(lua_State *L, gm_error *error) {
    gm_tensor tensor = *gm_lua_tensor(L, 1);
    /* Empty storage may have any other extents, at no cost until now. */
    uint64_t entries = 1;
    for (int i = 0; i < tensor.rank; i++) {
        entries *= tensor.shape[i];
        if (entries > INT32_MAX) {
            return gm_fail(error, GM_INVALID_ARGUMENT, "%s is too large for Lua's tables",
                           GM_SHAPE(&tensor));
        }
    }
    char *data = lua_newuserdatauv(L, tensor.bytes, 0);
    GM_TRY(gm_tensor_read(gm_lua_storage_self(L), data, tensor.bytes, error));
    gm_lua_push_elements(L, tensor.dtype, tensor.rank, tensor.shape, data);
    return GM_OK;
}

static int to_table(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_table(L, &error), &error);
}

static uint64_t choose_edge(const gm_tensor *tensor) {
    for (uint64_t edge = WIDEST_EDGE; edge > 1; edge--) {
        uint64_t shown = 1;
        for (int i = 0; i < tensor->rank; i++) {
            shown *= gm_min(tensor->shape[i], 2 * edge);
        }
        if (shown <= MANY_VALUES) {
            return edge;
        }
    }
    return 1;
}

static bool add_value(luaL_Buffer *text, const gm_handle *handle, const gm_tensor *tensor,
                      uint64_t place) {
    const gm_dtype *dtype = tensor->dtype;
    uint64_t bits = 0;
    /* Growing the text may have run a finalizer that closed the handle. */
    if (handle->object == NULL || !gm_tensor_peek(tensor, place, &bits)) {
        return false;
    }
    char number[32];
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        double value = gm_dtype_decode_real(dtype, bits);
        snprintf(number, sizeof number, "%.6g", isnan(value) ? NAN : value);
    } else if (dtype->type_class == GM_DTYPE_SIGNED) {
        snprintf(number, sizeof number, "%" PRId64, gm_dtype_decode_integer(dtype, bits));
    } else {
        snprintf(number, sizeof number, "%" PRIu64, bits);
    }
    luaL_addstring(text, number);
    return true;
}

/* `place` is the number of this list among those of its depth. */
static bool add_corners(luaL_Buffer *text, const gm_handle *handle, const gm_tensor *tensor,
                        int depth, uint64_t place) {
    if (depth == tensor->rank) {
        return add_value(text, handle, tensor, place);
    }
    uint64_t extent = tensor->shape[depth];
    uint64_t edge = choose_edge(tensor);
    for (uint64_t i = 0; i < extent; i++) {
        luaL_addstring(text, i == 0 ? "{" : ", ");
        if (i == edge && extent > 2 * edge) {
            luaL_addstring(text, "..., ");
            i = extent - edge;
        }
        if (!add_corners(text, handle, tensor, depth + 1, place * extent + i)) {
            return false;
        }
    }
    luaL_addchar(text, '}');
    return true;
}

static int to_string(lua_State *L) {
    const gm_handle *handle = gm_lua_handle(L, 1, GM_LUA_STORAGE);
    if (handle->object == NULL) {
        lua_pushliteral(L, "gpumem.storage: closed");
        return 1;
    }
    const gm_tensor *tensor = gm_lua_tensor(L, 1);
    lua_pushfstring(L, "gpumem.storage: %s %s, %s, %s", tensor->dtype->name, GM_SHAPE(tensor),
                    GM_SIZE(tensor->bytes),
                    gm_storage_state_name(gm_storage_peek(tensor->storage)));
    luaL_Buffer values;
    luaL_buffinit(L, &values);
    luaL_addstring(&values, ": ");
    if (tensor->count == 0 || !gm_lua_is_ours(handle) ||
        !add_corners(&values, handle, tensor, 0, 0)) {
        luaL_buffsub(&values, luaL_bufflen(&values));
    }
    luaL_pushresult(&values);
    lua_concat(L, 2);
    return 1;
}

void gm_lua_open_indexing(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"get", get, GM_LUA_ANY},
        {"rows", rows, 3},
        {"to_table", to_table, 1},
        {"__len", length, GM_LUA_ANY},
        {"__tostring", to_string, GM_LUA_ANY},
        {0},
    };
    gm_lua_add_methods(L, GM_LUA_STORAGE, methods);
}
