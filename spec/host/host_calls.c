/* A Lua module that acts as a host program would, so that specs can drive gpumem.h on any device.
 * On a GPU it calls the driver itself, and waits only where it says so. */
#include <dlfcn.h>
#include <gpumem.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"
#include "exec/dlpack.h"

#define CUDA(L, name, ...) check((L), #name, cuda.name(__VA_ARGS__))

static gm_driver cuda;
static gm_cu_stream own_stream; /* NULL without a GPU */
static int loans;               /* that have not been released */

static void check(lua_State *L, const char *call, gm_cu_result code) {
    if (code != GM_CU_SUCCESS) {
        luaL_error(L, "%s gave %d", call, (int)code);
    }
}

static int open_gpu(lua_State *L) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    luaL_argcheck(L, library != NULL, 1, "no driver");
#define LOAD(name, symbol, ...) *(void **)&cuda.name = dlsym(library, #symbol);
    GM_DRIVER_CALLS(LOAD)
    gm_cu_device device;
    gm_cu_context context;
    CUDA(L, cuInit, 0);
    CUDA(L, cuDeviceGet, &device, 0);
    CUDA(L, cuDevicePrimaryCtxRetain, &context, device);
    CUDA(L, cuCtxSetCurrent, context);
    CUDA(L, cuStreamCreate, &own_stream, GM_CU_STREAM_NON_BLOCKING);
    return 0;
}

static int close_gpu(lua_State *L) {
    gm_cu_device device;
    CUDA(L, cuStreamDestroy, own_stream);
    own_stream = NULL;
    CUDA(L, cuCtxSetCurrent, NULL);
    CUDA(L, cuDeviceGet, &device, 0);
    CUDA(L, cuDevicePrimaryCtxRelease, device);
    return 0;
}

/* What has become of one piece of lent memory. */
typedef struct {
    int releases;
    size_t bytes;
    char contents[]; /* at the release */
} receipt;

static void release(void *data, void *owner) {
    receipt *kept = owner;
    kept->releases++;
    loans--;
    if (own_stream) {
        cuda.cuMemcpyDtoHAsync(kept->contents, (uintptr_t)data, kept->bytes, own_stream);
        cuda.cuStreamSynchronize(own_stream);
        cuda.cuMemFree((uintptr_t)data);
    } else {
        memcpy(kept->contents, data, kept->bytes);
        free(data);
    }
}

/* lend(device, contents, [tag]): a block, and a receipt that lasts as long as the state. */
static int lend(lua_State *L) {
    size_t bytes;
    const char *contents = luaL_checklstring(L, 2, &bytes);
    const char *tag = luaL_optstring(L, 3, NULL);
    receipt *kept = lua_newuserdatauv(L, sizeof *kept + bytes, 0);
    *kept = (receipt){.bytes = bytes};
    lua_pushvalue(L, -1);
    luaL_ref(L, LUA_REGISTRYINDEX);
    void *data;
    if (own_stream) {
        gm_cu_ptr ptr;
        CUDA(L, cuMemAlloc, &ptr, bytes);
        CUDA(L, cuMemcpyHtoDAsync, ptr, contents, bytes, own_stream);
        CUDA(L, cuStreamSynchronize, own_stream);
        data = (void *)(uintptr_t)ptr;
    } else {
        data = memcpy(malloc(bytes), contents, bytes);
    }
    gpumem_place place = own_stream ? GPUMEM_ON_GPU : GPUMEM_ON_HOST;
    loans++;
    if (!gpumem_wrap(L, 1, place, data, bytes, tag, release, kept)) {
        return 3;
    }
    lua_insert(L, -2);
    return 2;
}

/* releases(receipt): how many there were, and what the memory held then. */
static int releases(lua_State *L) {
    const receipt *kept = lua_touserdata(L, 1);
    lua_pushinteger(L, kept->releases);
    lua_pushlstring(L, kept->contents, kept->releases > 0 ? kept->bytes : 0);
    return 2;
}

static int count_loans(lua_State *L) {
    lua_pushinteger(L, loans);
    return 1;
}

/* wrap(device, place, address, bytes), with nothing to release. */
static int wrap(lua_State *L) {
    return gpumem_wrap(L, 1, (gpumem_place)luaL_checkinteger(L, 2),
                       (void *)(uintptr_t)luaL_checkinteger(L, 3), (size_t)luaL_checkinteger(L, 4),
                       NULL, NULL, NULL)
               ? 1
               : 3;
}

/* True is the host's own stream, and a number one of CUDA's default streams. */
static void *stream_for(lua_State *L, int index) {
    if (lua_isinteger(L, index)) {
        return (void *)(uintptr_t)lua_tointeger(L, index);
    }
    return lua_toboolean(L, index) ? own_stream : NULL;
}

/* read(memory, on_own_stream) */
static int read_memory(lua_State *L) {
    const gpumem_use *use = gpumem_begin_use(L, 1, GPUMEM_READ, stream_for(L, 2));
    if (use == NULL) {
        return 3;
    }
    luaL_Buffer buffer;
    char *to = luaL_buffinitsize(L, &buffer, use->bytes);
    if (use->bytes > 0 && use->place == GPUMEM_ON_GPU) {
        CUDA(L, cuMemcpyDtoHAsync, to, (uintptr_t)use->data, use->bytes, use->stream);
        CUDA(L, cuStreamSynchronize, use->stream);
    } else if (use->bytes > 0) {
        memcpy(to, use->data, use->bytes);
    }
    luaL_pushresultsize(&buffer, use->bytes);
    return 1;
}

/* copy(to, from, on_own_stream, [meanwhile]): queued. It calls `meanwhile` first. */
static int copy(lua_State *L) {
    lua_settop(L, 4);
    const gpumem_use *from = gpumem_begin_use(L, 2, GPUMEM_READ, stream_for(L, 3));
    const gpumem_use *to = from ? gpumem_begin_use(L, 1, GPUMEM_WRITE, from->stream) : NULL;
    if (to == NULL) {
        return 3;
    }
    luaL_argcheck(L, from->bytes <= to->bytes, 1, "too small");
    if (!lua_isnil(L, 4)) {
        lua_pushvalue(L, 4);
        lua_call(L, 0, 0);
    }
    if (to->place == GPUMEM_ON_GPU) {
        CUDA(L, cuMemcpyDtoDAsync, (uintptr_t)to->data, (uintptr_t)from->data, from->bytes,
             to->stream);
    } else {
        memcpy(to->data, from->data, from->bytes);
    }
    while (lua_gettop(L) > 4) {
        if (!gpumem_end_use(L)) {
            return 3;
        }
    }
    lua_pushboolean(L, 1);
    return 1;
}

/* describe(memory, access): the data, bytes, place, ordinal, and whether there are a stream and a
 * context. */
static int describe(lua_State *L) {
    const gpumem_use *use = gpumem_begin_use(L, 1, (gpumem_access)luaL_checkinteger(L, 2), NULL);
    if (use == NULL) {
        return 3;
    }
    lua_pushinteger(L, (lua_Integer)(uintptr_t)use->data);
    lua_pushinteger(L, (lua_Integer)use->bytes);
    lua_pushinteger(L, use->place);
    lua_pushinteger(L, use->ordinal);
    lua_pushboolean(L, use->stream && use->context);
    return 5;
}

static int end_use(lua_State *L) {
    return gpumem_end_use(L) ? 0 : 3;
}

static int push_status(lua_State *L, gpumem_status status) {
    lua_pushinteger(L, status);
    return 1;
}

/* take(resource): the host's handle, as light userdata. */
static int take(lua_State *L) {
    gpumem_resource *taken = gpumem_take_resource(L, 1);
    if (taken == NULL) {
        return 3;
    }
    lua_pushlightuserdata(L, taken);
    return 1;
}

/* give(handle), or give(device name) for a new pool whose handle the host closes at once. */
static int give(lua_State *L) {
    gpumem_device *device = NULL;
    gpumem_resource *made = NULL;
    if (lua_isstring(L, 1)) {
        gpumem_device_open(lua_tostring(L, 1), &device);
        gpumem_pool_create(device, 0, &made);
    }
    gpumem_push_resource(L, made ? made : lua_touserdata(L, 1));
    if (made) {
        gpumem_resource_close(made);
    }
    return 1;
}

/* allocate(handle, bytes, [unused]): the pointer and the status. On a GPU it queues a fill, unless
 * the memory is to be unused. */
static int allocate(lua_State *L) {
    void *pointer;
    size_t bytes = (size_t)luaL_checkinteger(L, 2);
    gpumem_status status = gpumem_allocate(lua_touserdata(L, 1), bytes, own_stream, "C", &pointer);
    if (pointer && own_stream && !lua_toboolean(L, 3)) {
        CUDA(L, cuMemsetD8Async, (uintptr_t)pointer, 1, bytes, own_stream);
    }
    lua_pushlightuserdata(L, pointer);
    return 1 + push_status(L, status);
}

static int free_pointer(lua_State *L) {
    return push_status(L, gpumem_free(lua_touserdata(L, 1), lua_touserdata(L, 2), own_stream));
}

static int close_resource(lua_State *L) {
    return push_status(L, gpumem_resource_close(lua_touserdata(L, 1)));
}

static int delete_tensor(lua_State *L) {
    gm_dl_tensor *tensor = lua_touserdata(L, 1);
    tensor->deleter(tensor);
    return 0;
}

/* disguise(tensor): makes it read-only, after which gpumem takes it for another library's. Gives
 * its device type. */
static int disguise(lua_State *L) {
    gm_dl_tensor *tensor = lua_touserdata(L, 1);
    tensor->flags = GM_DL_READ_ONLY;
    lua_pushinteger(L, tensor->device_type);
    return 1;
}

__attribute__((visibility("default"))) int luaopen_host_calls(lua_State *L);

int luaopen_host_calls(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"open_gpu", open_gpu},
        {"close_gpu", close_gpu},
        {"lend", lend},
        {"releases", releases},
        {"wrap", wrap},
        {"read", read_memory},
        {"copy", copy},
        {"describe", describe},
        {"end_use", end_use},
        {"loans", count_loans},
        {"take", take},
        {"give", give},
        {"allocate", allocate},
        {"free", free_pointer},
        {"close", close_resource},
        {"delete", delete_tensor},
        {"disguise", disguise},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
