/* stream:launch. All that can raise comes first, so that nothing raises while C memory is held. */
#include <math.h>
#include <stdlib.h>

#include "binding/block.h"
#include "device/launch.h"

enum {
    STREAM = 1,
    KERNEL,
    SHAPE,
    FIRST_ARGUMENT
};

/* Pops the extent on top. One that is not whole goes to `refused`, to be reported once the rest of
 * the call is known to be no misuse. */
static int64_t pop_extent(lua_State *L, const char *key, gm_error *refused) {
    if (lua_type(L, -1) != LUA_TNUMBER) {
        luaL_error(L, "%s must be a count or { x, y, z } of counts, and has a %s", key,
                   luaL_typename(L, -1));
    }
    int whole = false;
    lua_Integer extent = lua_tointegerx(L, -1, &whole);
    if (!whole) {
        lua_Number number = lua_tonumber(L, -1);
        gm_error_set(refused, GM_INVALID_ARGUMENT, "the %s cannot have an extent of %.14g: %s", key,
                     number, number == trunc(number) ? "it is out of range" : "it is not whole");
    }
    lua_pop(L, 1);
    return extent;
}

/* The axis that the key at `index` stands for, 1 or "x" being the first; -1 if none. */
static int axis_at(lua_State *L, int index) {
    if (lua_isinteger(L, index)) {
        lua_Integer position = lua_tointeger(L, index);
        return position >= 1 && position <= 3 ? (int)position - 1 : -1;
    }
    gm_text name = lua_type(L, index) == LUA_TSTRING ? gm_lua_text(L, index) : GM_TEXT("");
    return name.length == 1 && name.data[0] >= 'x' && name.data[0] <= 'z' ? name.data[0] - 'x' : -1;
}

static void read_extents(lua_State *L, const char *key, int64_t extents[3], gm_error *refused) {
    extents[0] = extents[1] = extents[2] = 1;
    if (!gm_lua_option(L, SHAPE, key)) {
        return;
    }
    if (!lua_istable(L, -1)) {
        extents[0] = pop_extent(L, key, refused);
        return;
    }
    bool given[3] = {false};
    for (lua_pushnil(L); lua_next(L, -2);) {
        int axis = axis_at(L, -2);
        if (axis < 0 || given[axis]) {
            luaL_error(L, "%s must be a count or { x, y, z }, with each at most once", key);
            return;
        }
        given[axis] = true;
        extents[axis] = pop_extent(L, key, refused);
    }
    lua_pop(L, 1);
}

static gm_kind read_shape(lua_State *L, gm_launch_shape *shape, gm_error *error) {
    static const char *const keys[] = {"grid", "block", "shared", NULL};
    luaL_checktype(L, SHAPE, LUA_TTABLE);
    gm_lua_check_options(L, SHAPE, keys);
    error->kind = GM_OK;
    read_extents(L, "grid", shape->grid, error);
    read_extents(L, "block", shape->block, error);
    shape->shared_bytes = gm_lua_size_option(L, SHAPE, "shared", 0);
    return error->kind;
}

static void check_type(lua_State *L, const gm_kernel *kernel, int position) {
    int index = FIRST_ARGUMENT + position;
    const gm_parameter *parameter = &kernel->parameters[position];
    const char *wanted = NULL;
    if (parameter->kind == GM_PARAMETER_NUMBER) {
        wanted = lua_type(L, index) == LUA_TNUMBER ? NULL : "a number";
    } else if (parameter->kind == GM_PARAMETER_STRUCT) {
        wanted = lua_type(L, index) == LUA_TSTRING ? NULL : "a string of bytes";
    } else if (!lua_isnil(L, index) && gm_lua_test(L, index, GM_LUA_BLOCK) == NULL) {
        wanted = "a block or nil";
    }
    if (wanted) {
        const gm_lua_type *ours = gm_lua_type_at(L, index);
        luaL_error(L, "argument %d of kernel '%s' (%s) must be %s, not a %s", position + 1,
                   kernel->declaration->name, parameter->name, wanted,
                   ours ? ours->name : luaL_typename(L, index));
    }
}

/* The value's type has been checked. */
static gm_kind read_argument(lua_State *L, int index, gm_stream *stream, gm_argument *argument,
                             gm_error *error) {
    if (lua_isinteger(L, index)) {
        *argument = (gm_argument){GM_ARGUMENT_INTEGER, .integer = lua_tointeger(L, index)};
    } else if (lua_type(L, index) == LUA_TNUMBER) {
        *argument = (gm_argument){GM_ARGUMENT_REAL, .real = lua_tonumber(L, index)};
    } else if (lua_type(L, index) == LUA_TSTRING) {
        *argument = (gm_argument){GM_ARGUMENT_STRUCT, .bytes = gm_lua_text(L, index)};
    } else if (lua_isnil(L, index)) {
        *argument = (gm_argument){GM_ARGUMENT_BUFFER, .ptr = 0};
    } else {
        gm_range range;
        GM_TRY(gm_lua_range(L, index, stream, &range, error));
        GM_TRY(gm_block_name(range.block, stream, error));
        *argument =
            (gm_argument){GM_ARGUMENT_BUFFER, .ptr = range.ptr, .is_empty = range.bytes == 0};
    }
    return GM_OK;
}

static gm_kind prepare(lua_State *L, gm_stream *stream, gm_kernel *kernel,
                       const gm_launch_shape *shape, gm_launch **launch, gm_error *error) {
    size_t count = kernel->declaration->parameter_count;
    gm_argument *arguments = malloc((count + 1) * sizeof *arguments);
    if (arguments == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = GM_OK;
    for (size_t i = 0; i < count && kind == GM_OK; i++) {
        kind = read_argument(L, FIRST_ARGUMENT + (int)i, stream, &arguments[i], error);
    }
    kind = kind == GM_OK ? gm_launch_create(kernel, shape, arguments, count, launch, error) : kind;
    free(arguments);
    return kind;
}

static gm_kind queue_launch(lua_State *L, gm_error *error) {
    gm_lua_object(L, STREAM, GM_LUA_STREAM);
    gm_lua_object(L, KERNEL, GM_LUA_KERNEL);
    gm_launch_shape shape;
    GM_TRY(read_shape(L, &shape, error));
    /* Again, since the shape's metamethods could have closed either. */
    gm_stream *stream = gm_lua_object(L, STREAM, GM_LUA_STREAM);
    gm_kernel *kernel = gm_lua_object(L, KERNEL, GM_LUA_KERNEL);
    int count = lua_gettop(L) - SHAPE;
    GM_TRY(gm_launch_check_count(kernel, (size_t)count, error));
    for (int position = 0; position < count; position++) {
        check_type(L, kernel, position);
    }
    GM_TRY(gm_device_check_deferred(stream->device, error));
    gm_launch *launch = NULL;
    GM_TRY(prepare(L, stream, kernel, &shape, &launch, error));
    gm_lua_note_origin(L, stream->device);
    gm_kind kind = gm_launch_submit(launch, stream, error);
    gm_launch_free(launch);
    return kind;
}

int gm_lua_stream_launch(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, queue_launch(L, &error), &error);
}
