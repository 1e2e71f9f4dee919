/* gpumem.executor. Its operations are added from their own files. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "binding/block.h"
#include "binding/device.h"
#include "binding/elements.h"
#include "binding/event.h"
#include "binding/executor.h"
#include "ops/fault/fault.h"

gm_executor *gm_lua_executor(lua_State *L, int index) {
    gm_executor *executor = gm_lua_object(L, index, GM_LUA_EXECUTOR);
    gm_lua_note_origin(L, gm_executor_device(executor));
    return executor;
}

void gm_lua_push_executors(lua_State *L) {
    if (!luaL_getsubtable(L, LUA_REGISTRYINDEX, "gpumem.executors")) {
        lua_newtable(L);
        gm_lua_set_string(L, "__mode", "k");
        lua_setmetatable(L, -2);
    }
}

/* It pushes nil if the option is not set. */
static bool push_handle_option(lua_State *L, const char *key, gm_lua_type_id id) {
    if (!gm_lua_option(L, 2, key)) {
        lua_pushnil(L);
        return false;
    }
    if (gm_lua_test(L, -1, id) == NULL) {
        luaL_error(L, "%s must be a gpumem.%s, not a %s", key, key, luaL_typename(L, -1));
    }
    return true;
}

static int new_executor(lua_State *L) {
    static const char *const keys[] = {"resource", "stream", NULL};
    gm_lua_device(L, 1);
    lua_settop(L, 2);
    gm_lua_check_options(L, 2, keys);
    bool has_resource = push_handle_option(L, "resource", GM_LUA_RESOURCE);
    bool has_stream = push_handle_option(L, "stream", GM_LUA_STREAM);
    /* Each that was dropped still holds a stream, and perhaps the pages of its own pool. */
    if (gm_executors_want_collection(gm_lua_device(L, 1)) && gm_lua_may_collect(L)) {
        lua_gc(L, LUA_GCCOLLECT);
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_EXECUTOR, sizeof *handle, 0);
    gm_lua_push_executors(L);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    gm_lua_state *state = gm_lua_state_of(L);
    if (has_resource && state->audit) {
        gm_lua_audit_resource(L, state, 3);
    }
    gm_resource *resource = has_resource ? gm_lua_object(L, 3, GM_LUA_RESOURCE) : NULL;
    gm_stream *stream = has_stream ? gm_lua_object(L, 4, GM_LUA_STREAM) : NULL;
    gm_executor *executor = NULL;
    gm_error error;
    gm_kind kind = gm_executor_create(gm_lua_device(L, 1), resource, stream, &executor, &error);
    if (kind == GM_OK) {
        gm_executor_count_storage(executor, &state->garbage.live_bytes);
    }
    handle->object = executor;
    return gm_lua_top_or_failure(L, kind, &error);
}

static gm_kind attempt(lua_State *L, int index, gm_tensor *tensor, const void *data, gm_text tag,
                       gm_error *error) {
    gm_executor *executor = gm_lua_executor(L, index);
    GM_TRY(data ? gm_executor_upload(executor, tensor, data, tag, error)
                : gm_executor_allocate(executor, tensor, tag, error));
    gm_lua_open_tensor(tensor);
    if (tensor->bytes > 0) {
        gm_lua_audit_block(L, gm_lua_state_of(L), gm_storage_block(tensor->storage));
    }
    return GM_OK;
}

gm_kind gm_lua_make_storage(lua_State *L, int index, const gm_tensor *description, const void *data,
                            gm_text tag, gm_error *error) {
    gm_tensor *tensor = gm_lua_new_storage(L, description);
    gm_lua_garbage *garbage = &gm_lua_state_of(L)->garbage;
    if (gm_lua_count_request(garbage)) {
        gm_lua_collect_if_due(L, garbage,
                              gm_executor_device(gm_lua_executor(L, index))->total_bytes);
    }
    gm_kind kind = attempt(L, index, tensor, data, tag, error);
    if (kind != GM_OUT_OF_MEMORY && kind != GM_OUT_OF_BUDGET) {
        return kind;
    }
    bool collected = gm_lua_collecting_helped(L, gm_executor_resource(gm_lua_executor(L, index)),
                                              tensor->bytes, error);
    bool shed = false;
    gm_error failure;
    if (gm_executor_flush_to_free(gm_lua_executor(L, index), &shed, &failure) != GM_OK) {
        *error = failure;
        return error->kind;
    }
    if (shed) {
        gm_lua_note_collection_helped(L); /* the queue still held the collected storage */
    }
    return collected || shed ? attempt(L, index, tensor, data, tag, error) : kind;
}

/* The stack keeps the text alive. */
static gm_text tag_option(lua_State *L, int options, gm_text fallback) {
    if (!gm_lua_option(L, options, "tag")) {
        return fallback;
    }
    if (lua_type(L, -1) != LUA_TSTRING) {
        luaL_error(L, "tag must be a string, not a %s", luaL_typename(L, -1));
    }
    return gm_lua_text(L, -1);
}

static gm_kind push_upload(lua_State *L, gm_error *error) {
    static const char *const keys[] = {"dtype", "shape", "tag", NULL};
    gm_lua_executor(L, 1);
    gm_text bytes;
    int list = gm_lua_data_is_bytes(L, 2, &bytes) ? 0 : 2;
    lua_settop(L, 3);
    gm_lua_check_options(L, 3, keys);
    gm_text tag = tag_option(L, 3, GM_TEXT("upload"));
    gm_tensor description;
    const void *data = NULL;
    GM_TRY(gm_lua_layout(L, 3, NULL, list, bytes.length, &description, error));
    GM_TRY(gm_lua_encode(L, 2, &description, &data, error));
    return gm_lua_make_storage(L, 1, &description, data, tag, error);
}

static gm_kind push_storage(lua_State *L, gm_error *error) {
    gm_lua_executor(L, 1);
    lua_settop(L, 4);
    gm_text tag = lua_isnil(L, 4) ? GM_TEXT("storage") : gm_lua_text(L, 4);
    const gm_dtype *dtype = NULL;
    gm_tensor description;
    GM_TRY(gm_lua_dtype(L, 3, NULL, &dtype, error));
    GM_TRY(gm_lua_shape(L, 2, dtype, &description, error));
    return gm_lua_make_storage(L, 1, &description, NULL, tag, error);
}

static gm_kind push_adopted(lua_State *L, gm_error *error) {
    static const char *const keys[] = {"dtype", "shape", NULL};
    gm_lua_executor(L, 1);
    const gm_lua_block *block = gm_lua_handle(L, 2, GM_LUA_BLOCK);
    lua_settop(L, 3);
    gm_lua_check_options(L, 3, keys);
    gm_tensor description;
    GM_TRY(gm_lua_layout(L, 3, NULL, 0, block->bytes, &description, error));
    gm_tensor *tensor = gm_lua_new_storage(L, &description);
    gm_range range;
    GM_TRY(gm_lua_range(L, 2, NULL, &range, error));
    /* The answer must not depend on whether dropped storage has been collected yet. */
    if (tensor->bytes <= range.bytes &&
        gm_adoption_is_blocked(range.block, range.ptr, tensor->bytes)) {
        lua_gc(L, LUA_GCCOLLECT);
        GM_TRY(gm_lua_range(L, 2, NULL, &range, error));
    }
    GM_TRY(gm_executor_adopt(gm_lua_executor(L, 1), tensor, range.block, range.ptr, range.bytes,
                             error));
    gm_lua_open_tensor(tensor);
    return GM_OK;
}

static gm_kind push_flushed(lua_State *L, gm_error *error) {
    gm_lua_executor(L, 1);
    gm_handle *event = gm_lua_new(L, GM_LUA_EVENT, sizeof *event, 0);
    gm_executor *executor = gm_lua_executor(L, 1);
    gm_batch *batch = NULL;
    GM_TRY(gm_executor_flush(executor, &batch, error));
    return gm_lua_batch_event(event, gm_executor_stream(executor), batch, error);
}

static int push_with(lua_State *L, gm_kind (*push)(lua_State *, gm_error *)) {
    gm_error error;
    return gm_lua_top_or_failure(L, push(L, &error), &error);
}

static int upload(lua_State *L) {
    return push_with(L, push_upload);
}

static int storage(lua_State *L) {
    return push_with(L, push_storage);
}

static int adopt(lua_State *L) {
    return push_with(L, push_adopted);
}

static int flush(lua_State *L) {
    return push_with(L, push_flushed);
}

static int synchronize(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, gm_executor_synchronize(gm_lua_executor(L, 1), &error), &error);
}

static int fault(lua_State *L) {
    gm_executor *executor = gm_lua_executor(L, 1);
    gm_text kind = lua_isnoneornil(L, 2) ? GM_TEXT("illegal_address") : gm_lua_text(L, 2);
    gm_error error;
    return gm_lua_result(L, gm_fault(executor, kind, &error), &error);
}

static int close_executor(lua_State *L) {
    gm_handle *handle = gm_lua_handle(L, 1, GM_LUA_EXECUTOR);
    if (gm_lua_state_of(L)->is_in_allocator) {
        gm_lua_close(L, handle, GM_LUA_EXECUTOR);
    }
    gm_executor *executor = handle->object ? gm_lua_executor(L, 1) : NULL;
    handle->object = NULL;
    gm_error error;
    return gm_lua_result(L, executor ? gm_executor_close(executor, &error) : GM_OK, &error);
}

/* For __close and __gc, which cannot return a failure. */
static void release(void *executor) {
    gm_device *device = gm_executor_device(executor);
    gm_device_retain(device);
    gm_error error;
    if (gm_executor_close(executor, &error) != GM_OK) {
        gm_device_defer(device, &error);
    }
    gm_device_release(device);
}

static int collect(lua_State *L) {
    gm_handle *handle = lua_touserdata(L, 1);
    gm_executor *executor = handle->object;
    if (executor && gm_lua_is_ours(handle)) {
        /* The recorded work is the script's, to be checked as usual; the wait for it is not. */
        gm_error error;
        if (gm_executor_drain(executor, &error) != GM_OK) {
            gm_device_defer(gm_executor_device(executor), &error);
        }
        gm_observer_hide();
        gm_lua_close(L, handle, GM_LUA_EXECUTOR);
        gm_observer_unhide();
    }
    return 0;
}

static bool push_field(lua_State *L, gm_handle *self, const char *key) {
    gm_lua_type_id id = strcmp(key, "device") == 0     ? GM_LUA_DEVICE
                        : strcmp(key, "resource") == 0 ? GM_LUA_RESOURCE
                                                       : GM_LUA_STREAM;
    if (id == GM_LUA_STREAM && strcmp(key, "stream") != 0) {
        return false;
    }
    gm_handle *handle = gm_lua_new(L, id, sizeof *handle, 0);
    gm_lua_object(L, 1, GM_LUA_EXECUTOR);
    const gm_executor *executor = self->object;
    void *object = id == GM_LUA_DEVICE     ? (void *)gm_executor_device(executor)
                   : id == GM_LUA_RESOURCE ? (void *)gm_executor_resource(executor)
                                           : gm_executor_stream(executor);
    gm_lua_state_of(L)->types[id].type->retain(object);
    handle->object = object;
    return true;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_executor *executor = handle->object;
    const gm_device *device = gm_executor_device(executor);
    snprintf(text, size, "on %s:%d, stream %" PRIu64 ", %zu recorded%s",
             gm_backend_name(device->backend), device->ordinal, gm_executor_stream(executor)->id,
             gm_executor_recorded(executor), atomic_load(&device->poisoned) ? ", poisoned" : "");
}

void gm_lua_open_executor(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"upload", upload, 3},        {"storage", storage, 4},         {"adopt", adopt, 3},
        {"flush", flush, 1},          {"synchronize", synchronize, 1}, {"fault", fault, 2},
        {"close", close_executor, 1}, {"__gc", collect, GM_LUA_ANY},   {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_EXECUTOR,
                                     .name = "gpumem.executor",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe,
                                     .field = push_field};
    static const gm_lua_function functions[] = {{"executor", new_executor, 2}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
}
