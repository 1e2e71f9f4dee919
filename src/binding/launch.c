/* stream:launch and exec:launch. All that can raise comes first, so that nothing raises while C
 * memory is held. */
#include <math.h>
#include <stdlib.h>

#include "binding/block.h"
#include "binding/elements.h"
#include "binding/executor.h"
#include "exec/operation.h"

enum {
    SELF = 1,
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

/* Storage on a stream would go without its ordering, and a block on an executor could be freed or
 * written while the launch is only recorded. So each takes its own kind, and says how to convert.
 */
static const char *advice_for(lua_State *L, int index, gm_lua_type_id buffer) {
    if (buffer == GM_LUA_BLOCK && gm_lua_test(L, index, GM_LUA_STORAGE)) {
        return "; call exec:launch, or pass storage:block()";
    }
    if (buffer == GM_LUA_STORAGE && gm_lua_test(L, index, GM_LUA_BLOCK)) {
        return "; call stream:launch, or pass exec:adopt(block)";
    }
    return "";
}

static void check_type(lua_State *L, const gm_kernel *kernel, int position, gm_lua_type_id buffer) {
    int index = FIRST_ARGUMENT + position;
    const gm_parameter *parameter = &kernel->parameters[position];
    const char *wanted = NULL;
    const char *advice = "";
    if (parameter->kind == GM_PARAMETER_NUMBER ||
        (parameter->dtype && lua_type(L, index) == LUA_TNUMBER)) {
        wanted = lua_type(L, index) == LUA_TNUMBER ? NULL : "a number";
    } else if (parameter->kind == GM_PARAMETER_STRUCT) {
        wanted = lua_type(L, index) == LUA_TSTRING ? NULL : "a string of bytes";
    } else if (!lua_isnil(L, index) && gm_lua_test(L, index, buffer) == NULL) {
        wanted = buffer == GM_LUA_BLOCK ? "a block or nil" : "storage or nil";
        advice = advice_for(L, index, buffer);
    } else if (!lua_isnil(L, index) && buffer == GM_LUA_STORAGE) {
        gm_lua_tensor(L, index);
    }
    const char *why = parameter->dtype ? gm_lua_why_changed(L, index, parameter->dtype) : NULL;
    if (why) {
        luaL_error(L, "argument %d of kernel '%s': %s", position + 1, kernel->declaration->name,
                   why);
    }
    if (wanted) {
        const gm_lua_type *ours = gm_lua_type_at(L, index);
        luaL_error(L, "argument %d of kernel '%s' (%s) must be %s, not a %s%s", position + 1,
                   kernel->declaration->name, parameter->name, wanted,
                   ours ? ours->name : luaL_typename(L, index), advice);
    }
}

/* All of the call that can raise. The handles are open when it returns. */
static gm_kind check_call(lua_State *L, gm_lua_type_id self, gm_lua_type_id buffer,
                          gm_launch_shape *shape, gm_error *error) {
    gm_lua_object(L, SELF, self);
    gm_lua_object(L, KERNEL, GM_LUA_KERNEL);
    GM_TRY(read_shape(L, shape, error));
    for (int index = FIRST_ARGUMENT; index <= lua_gettop(L); index++) {
        gm_text bytes;
        if (gm_lua_to_buffer(L, index, false, &bytes)) {
            lua_pushlstring(L, bytes.data, bytes.length);
            lua_replace(L, index);
        }
    }
    /* Again, since a metamethod or a finalizer could have closed either. */
    gm_lua_object(L, SELF, self);
    const gm_kernel *kernel = gm_lua_object(L, KERNEL, GM_LUA_KERNEL);
    int count = lua_gettop(L) - SHAPE;
    GM_TRY(gm_launch_check_count(kernel, (size_t)count, error));
    for (int position = 0; position < count; position++) {
        check_type(L, kernel, position, buffer);
    }
    return GM_OK;
}

/* A buffer comes out as a null pointer. */
static gm_argument plain_argument(lua_State *L, int index) {
    if (lua_isinteger(L, index)) {
        return (gm_argument){GM_ARGUMENT_INTEGER, .integer = lua_tointeger(L, index)};
    }
    if (lua_type(L, index) == LUA_TNUMBER) {
        return (gm_argument){GM_ARGUMENT_REAL, .real = lua_tonumber(L, index)};
    }
    if (lua_type(L, index) == LUA_TSTRING) {
        return (gm_argument){GM_ARGUMENT_STRUCT, .bytes = gm_lua_text(L, index)};
    }
    return (gm_argument){GM_ARGUMENT_BUFFER, .ptr = 0};
}

static gm_kind launch_on_blocks(lua_State *L, const gm_launch_shape *shape, gm_argument *arguments,
                                size_t count, gm_error *error) {
    gm_stream *stream = gm_lua_object(L, SELF, GM_LUA_STREAM);
    GM_TRY(gm_device_check_deferred(stream->device, error));
    for (size_t i = 0; i < count; i++) {
        int index = FIRST_ARGUMENT + (int)i;
        if (lua_isuserdata(L, index)) {
            gm_range range;
            GM_TRY(gm_lua_range(L, index, stream, &range, error));
            GM_TRY(gm_block_name(range.block, stream, error));
            arguments[i].ptr = range.ptr;
            arguments[i].is_empty = range.bytes == 0;
            arguments[i].buffer_bytes = range.bytes;
        }
    }
    gm_lua_note_origin(L, stream->device);
    return gm_launch_once(gm_lua_object(L, KERNEL, GM_LUA_KERNEL), shape, arguments, count, stream,
                          error);
}

/* A source cannot say that a pointer is only written. But storage with no contents can only be an
 * output, and as one it must be written whole, and before it is read. */
static gm_access access_of(const gm_parameter *parameter, const gm_tensor *tensor) {
    if (!parameter->writes) {
        return GM_ACCESS_READ;
    }
    bool is_output =
        !parameter->reads ||
        (parameter->is_inferred && gm_storage_peek(tensor->storage) == GM_STORAGE_UNINITIALIZED);
    return is_output ? GM_ACCESS_WRITE : GM_ACCESS_READ_WRITE;
}

static gm_kind take_storage(const gm_kernel *kernel, size_t position, const gm_tensor *tensor,
                            gm_operand *operand, gm_argument *argument, gm_error *error) {
    const gm_parameter *parameter = &kernel->parameters[position];
    if (parameter->element && parameter->element != tensor->dtype) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "argument %zu of kernel '%.200s' points to %s, and the storage is %s; "
                       "convert it with exec:cast, or reinterpret its bytes with storage:view",
                       position + 1, kernel->declaration->name, parameter->element->name,
                       tensor->dtype->name);
    }
    *operand = (gm_operand){.tensor = tensor, .access = access_of(parameter, tensor)};
    argument->ptr = gm_tensor_ptr(tensor);
    argument->is_empty = tensor->bytes == 0;
    argument->buffer_bytes = tensor->bytes;
    argument->must_be_filled = operand->access == GM_ACCESS_WRITE;
    return GM_OK;
}

static gm_kind launch_on_storage(lua_State *L, const gm_launch_shape *shape, gm_argument *arguments,
                                 size_t count, gm_error *error) {
    gm_kernel *kernel = gm_lua_object(L, KERNEL, GM_LUA_KERNEL);
    gm_operand *operands = calloc(count + 1, sizeof *operands);
    if (operands == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = GM_OK;
    for (size_t i = 0; i < count && kind == GM_OK; i++) {
        int index = FIRST_ARGUMENT + (int)i;
        if (lua_isuserdata(L, index)) {
            kind = take_storage(kernel, i, gm_lua_tensor(L, index), &operands[i], &arguments[i],
                                error);
        }
    }
    if (kind == GM_OK) {
        kind = gm_executor_launch(gm_lua_executor(L, SELF), kernel, shape, arguments, operands,
                                  count, error);
    }
    free(operands);
    return kind;
}

static gm_kind launch(lua_State *L, gm_lua_type_id self, gm_error *error) {
    bool on_blocks = self == GM_LUA_STREAM;
    gm_launch_shape shape;
    GM_TRY(check_call(L, self, on_blocks ? GM_LUA_BLOCK : GM_LUA_STORAGE, &shape, error));
    size_t count = (size_t)(lua_gettop(L) - SHAPE);
    gm_argument *arguments = malloc((count + 1) * sizeof *arguments);
    if (arguments == NULL) {
        return gm_fail_host_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        arguments[i] = plain_argument(L, FIRST_ARGUMENT + (int)i);
    }
    gm_kind kind =
        (on_blocks ? launch_on_blocks : launch_on_storage)(L, &shape, arguments, count, error);
    free(arguments);
    return kind;
}

static int stream_launch(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, launch(L, GM_LUA_STREAM, &error), &error);
}

static int executor_launch(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, launch(L, GM_LUA_EXECUTOR, &error), &error);
}

void gm_lua_open_launch(lua_State *L) {
    static const gm_lua_function stream_methods[] = {{"launch", stream_launch, GM_LUA_ANY}, {0}};
    static const gm_lua_function executor_methods[] = {{"launch", executor_launch, GM_LUA_ANY},
                                                       {0}};
    gm_lua_add_methods(L, GM_LUA_STREAM, stream_methods);
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, executor_methods);
}
