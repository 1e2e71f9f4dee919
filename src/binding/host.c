/* The functions of gpumem.h. Each does its work in a closure of its own, since the host's has no
 * gm_lua_state among its upvalues. */
#include <stdio.h>

#include "api/api.h"
#include "base/size.h"
#include "binding/block.h"
#include "binding/device.h"
#include "binding/dlpack.h"
#include "binding/storage.h"
#include "exec/host_use.h"
#include "memory/adaptor/custom.h"

enum {
    ROOM = 8, /* on the host's stack, for any of these */
    REQUEST = 1,
    SUBJECT = 2
};

typedef struct {
    gm_handle handle; /* its object is `inner` while the use is open */
    gpumem_use shown;
    gm_host_use inner;
} use_handle;

typedef struct {
    gpumem_access access;
    void *stream;
} use_request;

typedef struct {
    gm_lender lender;
    gpumem_place place;
    const char *tag;
    bool is_taken; /* by a block, which will release the memory */
} wrap_request;

/* Pushes `function`, with the module loaded and the request as its first argument. */
static void push_call(lua_State *L, lua_CFunction function, void *request) {
    luaL_checkstack(L, ROOM, NULL);
    lua_pushcfunction(L, luaopen_gpumem);
    lua_call(L, 0, 0);
    gm_lua_close_overdue(L);
    gm_lua_push_function(L, function);
    lua_pushlightuserdata(L, request);
}

/* Calls `function` with the request and the value at `index`, and gives the number of its results.
 * It gives none for a value of the wrong type, which only the host's frame can blame. */
static int try_call(lua_State *L, lua_CFunction function, void *request, int index) {
    int top = lua_gettop(L);
    if (lua_type(L, index) == LUA_TUSERDATA) {
        push_call(L, function, request);
        lua_pushvalue(L, index);
        lua_call(L, 2, LUA_MULTRET);
    }
    return lua_gettop(L) - top;
}

static int call(lua_State *L, lua_CFunction function, void *request, int index,
                const char *expected) {
    index = lua_absindex(L, index);
    int results = try_call(L, function, request, index);
    return results > 0 ? results : luaL_typeerror(L, index, expected);
}

static gm_kind find_memory(lua_State *L, gm_host_use *use, gm_error *error) {
    if (gm_lua_test(L, SUBJECT, GM_LUA_STORAGE)) {
        use->tensor = *gm_lua_tensor(L, SUBJECT);
        use->ptr = gm_tensor_ptr(&use->tensor);
        use->bytes = use->tensor.bytes;
        gm_lua_note_origin(L, gm_storage_device(use->tensor.storage));
        return GM_OK;
    }
    gm_range range;
    GM_TRY(gm_lua_range_regardless(L, SUBJECT, NULL, &range, error));
    use->block = range.block;
    use->ptr = range.ptr;
    use->bytes = range.bytes;
    gm_lua_note_origin(L, range.block->stream->device);
    return GM_OK;
}

static gpumem_use describe_use(const gm_host_use *use) {
    const gm_device *device = use->stream->device;
    gpumem_use shown = {use->data, use->bytes, GPUMEM_ON_HOST, device->ordinal, NULL, NULL};
    if (device->is_gpu) {
        shown.place = GPUMEM_ON_GPU;
        shown.stream = use->host_stream ? use->host_stream : use->stream->handle;
        shown.context = device->context;
    }
    return shown;
}

static int begin_use(lua_State *L) {
    static const gm_access accesses[] = {[GPUMEM_READ] = GM_ACCESS_READ,
                                         [GPUMEM_WRITE] = GM_ACCESS_WRITE,
                                         [GPUMEM_READ_WRITE] = GM_ACCESS_READ_WRITE};
    const use_request *request = lua_touserdata(L, REQUEST);
    if (!gm_lua_test(L, SUBJECT, GM_LUA_BLOCK) && !gm_lua_test(L, SUBJECT, GM_LUA_STORAGE)) {
        return 0;
    }
    use_handle *use = gm_lua_new(L, GM_LUA_HOST_USE, sizeof *use, 1);
    /* A free by the collector waits for more work than the free at the end of this use would. */
    lua_pushvalue(L, SUBJECT);
    lua_setiuservalue(L, -2, 1);
    use->inner.access = accesses[request->access];
    use->inner.host_stream = request->stream;
    gm_error error;
    if (find_memory(L, &use->inner, &error) != GM_OK ||
        gm_host_use_begin(&use->inner, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    use->handle.object = &use->inner;
    use->shown = describe_use(&use->inner);
    return 1;
}

const gpumem_use *gpumem_begin_use(lua_State *L, int index, gpumem_access access, void *stream) {
    if (access < GPUMEM_READ || access > GPUMEM_READ_WRITE) {
        luaL_error(L, "gpumem_begin_use: %d is no gpumem_access", (int)access);
    }
    use_request request = {access, stream};
    if (call(L, begin_use, &request, index, "gpumem.block or gpumem.storage") != 1) {
        return NULL;
    }
    lua_toclose(L, -1);
    return &((use_handle *)lua_touserdata(L, -1))->shown;
}

static int end_use(lua_State *L) {
    gm_handle *handle = gm_lua_test(L, SUBJECT, GM_LUA_HOST_USE);
    if (handle == NULL || handle->object == NULL) {
        return 0;
    }
    gm_host_use *use = handle->object;
    handle->object = NULL;
    gm_lua_note_origin(L, use->stream->device);
    gm_error error;
    return gm_lua_result(L, gm_host_use_end(use, true, &error), &error);
}

int gpumem_end_use(lua_State *L) {
    int slot = lua_gettop(L);
    if (slot == 0) {
        luaL_error(L, "gpumem_end_use: the stack is empty");
    }
    bool succeeded = call(L, end_use, NULL, slot, "open use") == 1;
    lua_closeslot(L, slot);
    lua_remove(L, slot);
    lua_pop(L, succeeded ? 1 : 0);
    return succeeded;
}

static int wrap(lua_State *L) {
    wrap_request *request = lua_touserdata(L, REQUEST);
    if (!gm_lua_test(L, SUBJECT, GM_LUA_DEVICE)) {
        return 0;
    }
    gm_lua_block *handle = gm_lua_new_block(L, GM_LUA_WRAPPED, GM_LUA_BLOCK_TAG);
    lua_pushstring(L, request->tag);
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_TAG);
    gm_text tag = request->tag ? gm_text_of(request->tag) : gm_default_tag;
    gm_block *block = NULL;
    gm_error error;
    if (gm_block_wrap_lent(gm_lua_device(L, SUBJECT), &request->lender, tag, &block, &error) !=
        GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_lua_adopt_block(handle, block);
    request->is_taken = true;
    return 1;
}

static int try_wrap(lua_State *L) {
    wrap_request *request = lua_touserdata(L, REQUEST);
    if (request->place != GPUMEM_ON_GPU && request->place != GPUMEM_ON_HOST) {
        return luaL_error(L, "gpumem_wrap: %d is no gpumem_place", (int)request->place);
    }
    return try_call(L, wrap, request, SUBJECT);
}

int gpumem_wrap(lua_State *L, int device, gpumem_place place, void *data, size_t bytes,
                const char *tag, gpumem_release *release, void *owner) {
    wrap_request request = {
        {data, bytes, place == GPUMEM_ON_GPU, release, owner}, place, tag, false};
    int top = lua_gettop(L);
    int status = LUA_OK;
    device = lua_absindex(L, device);
    bool is_given = !lua_isnone(L, device);
    bool has_room = lua_checkstack(L, ROOM);
    if (is_given && has_room) {
        lua_pushcfunction(L, try_wrap);
        lua_pushlightuserdata(L, &request);
        lua_pushvalue(L, device);
        status = lua_pcall(L, 2, LUA_MULTRET, 0);
    }
    if (!request.is_taken && release) {
        release(data, owner);
    }
    if (!has_room) {
        return luaL_error(L, "gpumem_wrap: stack overflow");
    }
    if (status != LUA_OK) {
        return lua_error(L);
    }
    return lua_gettop(L) > top ? request.is_taken : luaL_typeerror(L, device, "gpumem.device");
}

static int push_resource(lua_State *L) {
    gm_lua_push_shared(L, GM_LUA_RESOURCE, lua_touserdata(L, REQUEST));
    return 1;
}

void gpumem_push_resource(lua_State *L, gpumem_resource *resource) {
    if (resource == NULL) {
        luaL_error(L, "gpumem_push_resource: the resource is NULL");
        return;
    }
    push_call(L, push_resource, resource->resource);
    lua_call(L, 1, 1);
}

static int take_resource(lua_State *L) {
    if (!gm_lua_test(L, SUBJECT, GM_LUA_RESOURCE)) {
        return 0;
    }
    gm_resource *resource = gm_lua_object(L, SUBJECT, GM_LUA_RESOURCE);
    gm_error error;
    if (gm_resource_allocator(resource)) {
        gm_error_set(&error, GM_UNSUPPORTED, "a custom resource works only within its Lua state");
        return gm_lua_failure(L, &error);
    }
    return gm_lua_result(L, gm_api_open(resource, lua_touserdata(L, REQUEST), &error), &error);
}

gpumem_resource *gpumem_take_resource(lua_State *L, int index) {
    gpumem_resource *taken = NULL;
    call(L, take_resource, (void *)&taken, index, "gpumem.resource");
    lua_pop(L, taken ? 1 : 0);
    return taken;
}

typedef struct {
    gm_dl_tensor *tensor;
    void *stream;
} dlpack_request;

static int to_dlpack(lua_State *L) {
    dlpack_request *request = lua_touserdata(L, REQUEST);
    if (!gm_lua_test(L, SUBJECT, GM_LUA_STORAGE)) {
        return 0;
    }
    gm_error error;
    gm_kind kind = gm_lua_export_tensor(L, SUBJECT, request->stream, &request->tensor, &error);
    return gm_lua_result(L, kind, &error);
}

struct DLManagedTensorVersioned *gpumem_to_dlpack(lua_State *L, int index, void *stream) {
    dlpack_request request = {NULL, stream};
    call(L, to_dlpack, &request, index, "gpumem.storage");
    lua_pop(L, request.tensor ? 1 : 0);
    return (void *)request.tensor;
}

static int from_dlpack(lua_State *L) {
    const dlpack_request *request = lua_touserdata(L, REQUEST);
    if (!gm_lua_test(L, SUBJECT, GM_LUA_EXECUTOR)) {
        return 0;
    }
    gm_error error;
    gm_kind kind = gm_lua_import_tensor(L, SUBJECT, request->tensor, request->stream, &error);
    return gm_lua_top_or_failure(L, kind, &error);
}

int gpumem_from_dlpack(lua_State *L, int executor, struct DLManagedTensorVersioned *tensor,
                       void *stream) {
    dlpack_request request = {(void *)tensor, stream};
    return call(L, from_dlpack, &request, executor, "gpumem.executor") == 1;
}

static void abandon(void *object) {
    gm_host_use *use = object;
    gm_device *device = use->stream->device;
    gm_error error;
    gm_device_retain(device);
    if (GM_LUA_IS_OLDER && device->is_gpu && use->host_stream) {
        /* The host's function ended some time ago, and its stream may be gone. */
        use->host_stream = NULL;
        if (gm_device_synchronize(device, &error) != GM_OK) {
            gm_device_defer(device, &error);
        }
    }
    if (gm_host_use_end(use, false, &error) != GM_OK) {
        gm_device_defer(device, &error);
    }
    gm_device_release(device);
}

/* Only a coroutine that died, or was dropped, leaves a use to the collector. */
static int collect_use(lua_State *L) {
    gm_handle *handle = gm_lua_test(L, 1, GM_LUA_HOST_USE);
    if (handle && handle->object && gm_lua_is_ours(handle)) {
        gm_host_use *use = handle->object;
        handle->object = NULL;
        gm_host_use_drop(use);
    }
    return 0;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    snprintf(text, size, "%s", GM_SIZE(((const use_handle *)handle)->inner.bytes));
}

void gm_lua_open_host(lua_State *L) {
    static const gm_lua_function methods[] = {{"__gc", collect_use, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_HOST_USE,
                                     .name = "gpumem.use",
                                     .methods = methods,
                                     .release = abandon,
                                     .describe = describe};
    gm_lua_define(L, &type);
}
