/* dlpack_test DEVICE: DLPack through gpumem.h, with deleters on other threads. On the stand-in
 * driver, a missing wait is a finding. */
#include <dlfcn.h>
#include <gpumem.h>
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <string.h>

#include "check.h"
#include "exec/dlpack.h"

enum {
    THREADS = 4,
    TENSORS = 25 /* for each thread */
};

#define CUDA(name, ...) CHECK(cuda.name(__VA_ARGS__) == GM_CU_SUCCESS)

static const char *device_name;
static gm_driver cuda;
static gm_cu_stream own_stream; /* NULL without a GPU */
static atomic_int deletions;

static void open_gpu(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(library);
#define LOAD(name, symbol, ...) *(void **)&cuda.name = dlsym(library, #symbol);
    GM_DRIVER_CALLS(LOAD)
    gm_cu_context context;
    CUDA(cuInit, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuStreamCreate, &own_stream, GM_CU_STREAM_NON_BLOCKING);
}

static void run(lua_State *L, const char *source) {
    if (luaL_dostring(L, source)) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        abort();
    }
}

/* The executor is at index 1. */
static lua_State *new_state(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "gpumem", luaopen_gpumem, 1);
    lua_pushstring(L, device_name);
    lua_setglobal(L, "name");
    lua_settop(L, 0);
    run(L, "device = assert(gpumem.device(name)); exec = assert(gpumem.executor(device)); "
           "return exec");
    return L;
}

static gm_dl_tensor *export_of(lua_State *L, const char *source, void *stream) {
    run(L, source);
    gm_dl_tensor *tensor = (void *)gpumem_to_dlpack(L, -1, stream);
    CHECK(tensor);
    lua_setglobal(L, "exported");
    run(L, "exported:close()");
    return tensor;
}

static int32_t last_of(const gm_dl_tensor *tensor) {
    int32_t values[2];
    if (own_stream) {
        CUDA(cuMemcpyDtoHAsync, values, (uintptr_t)tensor->data, sizeof values, own_stream);
        CUDA(cuStreamSynchronize, own_stream);
    } else {
        memcpy(values, tensor->data, sizeof values);
    }
    return values[1];
}

static void *delete_all(void *tensors) {
    for (int i = 0; i < TENSORS; i++) {
        gm_dl_tensor *tensor = ((gm_dl_tensor **)tensors)[i];
        tensor->deleter(tensor);
    }
    return NULL;
}

/* The deleters run while the state works, while it closes, or after that. */
static void delete_on_other_threads(int moment) {
    lua_State *L = new_state();
    run(L, "shared = assert(exec:upload({1, 2}, {dtype = 'i32'})); return exec.resource");
    gpumem_resource *pool = gpumem_take_resource(L, -1);
    gm_dl_tensor *tensors[THREADS][TENSORS];
    for (int i = 0; i < THREADS * TENSORS; i++) {
        const char *source = i % 2 ? "return shared:view()" : "return exec:cast(shared, 'u32')";
        gm_dl_tensor *tensor = export_of(L, source, i % 3 ? own_stream : NULL);
        CHECK(last_of(tensor) == 2);
        tensors[i % THREADS][i / THREADS] = tensor;
    }
    if (moment == 2) {
        lua_close(L);
        CHECK(last_of(tensors[0][0]) == 2);
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, delete_all, (void *)tensors[i]) == 0);
    }
    if (moment == 0) {
        run(L,
            "repeat assert(exec:cast(shared, 'u8'):get(2) == 2) until shared:owner_count() == 1");
    }
    if (moment < 2) {
        lua_close(L);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    gpumem_stats stats;
    CHECK(gpumem_get_stats(pool, &stats) == GPUMEM_OK && stats.live_bytes == 0);
    CHECK(gpumem_resource_close(pool) == GPUMEM_OK);
}

static void count_deletion(gm_dl_tensor *tensor) {
    (void)tensor;
    deletions++;
}

/* An i32 [2, 2] that starts 4 bytes into its memory. On a GPU its contents are still on their way.
 */
static gm_dl_tensor foreign_tensor(void) {
    static _Alignas(16) int32_t memory[5];
    static int64_t shape[] = {2, 2};
    memcpy(memory, (int32_t[]){0, 1, 2, 3, 4}, sizeof memory);
    gm_dl_tensor tensor = {.major = 1,
                           .minor = 9,
                           .deleter = count_deletion,
                           .data = memory,
                           .device_type = GM_DL_CPU,
                           .rank = 2,
                           .type_code = GM_DL_INT,
                           .type_bits = 32,
                           .lanes = 1,
                           .shape = shape,
                           .byte_offset = 4};
    if (own_stream) {
        gm_cu_ptr ptr;
        CUDA(cuMemAlloc, &ptr, sizeof memory);
        CUDA(cuMemcpyHtoDAsync, ptr, memory, sizeof memory, own_stream);
        tensor.data = (void *)(uintptr_t)ptr;
        tensor.device_type = GM_DL_CUDA;
    }
    deletions = 0;
    return tensor;
}

static void import_as_x(lua_State *L, gm_dl_tensor *tensor, void *stream) {
    CHECK(gpumem_from_dlpack(L, 1, (void *)tensor, stream));
    lua_setglobal(L, "x");
}

static void borrow(void *stream) {
    lua_State *L = new_state();
    gm_dl_tensor tensor = foreign_tensor();
    import_as_x(L, &tensor, stream);
    run(L, "assert(x:get(2, 1) == 3 and exec:copy(x:rows(1, 1), x:rows(2, 2))); x:close()");
    CHECK(deletions == 0);
    run(L, "collectgarbage(); assert(exec:flush()); assert(#device:findings() == 0)");
    CHECK(deletions == 1 && last_of(&tensor) == 3);
    lua_close(L);
    CHECK(deletions == 1);
}

static void keep_read_only(void) {
    lua_State *L = new_state();
    gm_dl_tensor tensor = foreign_tensor();
    tensor.flags = GM_DL_READ_ONLY;
    import_as_x(L, &tensor, own_stream);
    run(L, "local function refused(ok, why) assert(not ok and why:find 'read%-only', why) end "
           "refused(x:fill(0)); refused(x:rows(1, 1):write {0, 0}); refused(x:reuse()) "
           "refused(x:reuse {0, 0, 0, 0}); refused(x:block()) "
           "refused(exec:copy(x, exec:permute(x, {2, 1}))); assert(x:get(1, 2) == 2)");
    gm_dl_tensor *passed_on = export_of(L, "return x", NULL);
    CHECK(passed_on->flags & GM_DL_READ_ONLY);
    lua_close(L);
    CHECK(deletions == 0);
    passed_on->deleter(passed_on);
    CHECK(deletions == 1);
}

static void check_refused(lua_State *L, gm_dl_tensor tensor, const char *text) {
    CHECK(!gpumem_from_dlpack(L, 1, (void *)&tensor, NULL));
    CHECK(strstr(lua_tostring(L, -2), text));
    lua_settop(L, 1);
}

#define REFUSED(field, value, text)                                                                \
    do {                                                                                           \
        gm_dl_tensor changed = good;                                                               \
        changed.field = (value);                                                                   \
        check_refused(L, changed, text);                                                           \
    } while (0)

static void refuse(void) {
    lua_State *L = new_state();
    gm_dl_tensor good = foreign_tensor();
    REFUSED(major, 2, "DLPack 2.9");
    REFUSED(strides, ((int64_t[]){1, 2}), "strided");
    REFUSED(strides, ((int64_t[]){0, 1}), "strided");
    REFUSED(device_type, own_stream ? GM_DL_CPU : GM_DL_CUDA, "another device's");
    REFUSED(type_code, 5, "no dtype");
    REFUSED(type_bits, 4, "no dtype");
    REFUSED(lanes, 2, "no dtype");
    REFUSED(shape, ((int64_t[]){2, -2}), "extent of -2");
    REFUSED(shape, ((int64_t[]){INT64_MAX, 2}), "overflows");
    REFUSED(rank, -1, "no shape");
    REFUSED(byte_offset, 2, "not aligned");
    REFUSED(data, NULL, "NULL");
    if (own_stream) {
        REFUSED(device_id, 1, "another device's");
    }
    lua_close(L);
    CHECK(deletions == 0);
}

/* The consumer deletes the tensor with its work still queued, and the memory is used again. */
static void outlast_queued_work(void) {
    lua_State *L = new_state();
    gm_dl_tensor *tensor = export_of(L, "return exec:upload {1, 2}", own_stream);
    CUDA(cuMemsetD8Async, (uintptr_t)tensor->data, 0, 8, own_stream);
    tensor->deleter(tensor);
    run(L, "assert(exec:upload {3, 4}:get(2) == 4)");
    lua_close(L);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    device_name = arguments[1];
    if (strcmp(device_name, "cuda") == 0) {
        open_gpu();
        outlast_queued_work();
    }
    for (int moment = 0; moment < 3; moment++) {
        delete_on_other_threads(moment);
    }
    borrow(NULL);
    borrow(own_stream);
    keep_read_only();
    refuse();
    return 0;
}
