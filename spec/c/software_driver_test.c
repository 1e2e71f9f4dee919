/* The software driver through its table, as any CUDA client would call it. */
#include "base/size.h"
#include "check.h"
#include "device/registry.h"
#include "device/stream.h"

#define PAGE (2 * GM_MIB)

static const gm_driver *const cuda = &gm_sim_driver;
static gm_device *device;

static size_t free_bytes(void) {
    size_t free_now;
    size_t total;
    CHECK(cuda->cuMemGetInfo(&free_now, &total) == GM_CU_SUCCESS);
    return free_now;
}

static gm_cu_result touch(gm_cu_ptr ptr, size_t bytes) {
    return cuda->cuMemsetD8Async(ptr, 1, bytes, device->stream.handle);
}

static void refuses_calls_without_a_context(void) {
    gm_cu_ptr ptr;
    CHECK(cuda->cuMemAlloc(&ptr, 1) == GM_CU_INVALID_CONTEXT);
    CHECK(cuda->cuCtxSynchronize() == GM_CU_INVALID_CONTEXT);
}

static void leaves_the_hosts_context_current(void) {
    gm_sim_options options = gm_simulator_defaults();
    gm_device *other;
    gm_error error;
    gm_cu_context current;
    CHECK(gm_device_open_software(&options, &other, &error) == GM_OK);
    CHECK(gm_device_synchronize(other, &error) == GM_OK);
    gm_device_release(other);
    CHECK(cuda->cuCtxGetCurrent(&current) == GM_CU_SUCCESS && current == device->context);
}

static void keeps_plain_memory_in_bounds(void) {
    gm_cu_ptr ptr;
    CHECK(cuda->cuMemAlloc(&ptr, 0) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemAlloc(&ptr, SIZE_MAX) == GM_CU_OUT_OF_MEMORY);
    CHECK(cuda->cuMemAlloc(&ptr, 1000) == GM_CU_SUCCESS && ptr % 256 == 0);
    CHECK(touch(ptr, 1000) == GM_CU_SUCCESS);
    CHECK(touch(ptr, 1001) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuCtxSynchronize() == GM_CU_SUCCESS);
    CHECK(cuda->cuMemFree(ptr + 256) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemFree(ptr) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemFree(ptr) == GM_CU_INVALID_VALUE);
}

static void maps_whole_pages_only(void) {
    gm_cu_location here = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle};
    gm_cu_physical_properties properties = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = here};
    gm_cu_access access = {here, GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    gm_cu_physical physical;
    gm_cu_ptr ptr;
    size_t before = free_bytes();
    CHECK(cuda->cuMemCreate(&physical, PAGE + 4096, &properties, 0) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemCreate(&physical, 2 * PAGE, &properties, 0) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemAddressReserve(&ptr, 4 * PAGE, 0, 0, 0) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemMap(ptr + 3 * PAGE, 2 * PAGE, 0, physical, 0) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemMap(ptr, 2 * PAGE, 0, physical, 0) == GM_CU_SUCCESS);
    CHECK(touch(ptr, 1) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemSetAccess(ptr, 3 * PAGE, &access, 1) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemSetAccess(ptr, 2 * PAGE, &access, 1) == GM_CU_SUCCESS);
    CHECK(touch(ptr, 2 * PAGE) == GM_CU_SUCCESS);
    CHECK(touch(ptr, 2 * PAGE + 1) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuCtxSynchronize() == GM_CU_SUCCESS);

    CHECK(cuda->cuMemUnmap(ptr, PAGE) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemAddressFree(ptr, 4 * PAGE) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuMemRelease(physical) == GM_CU_SUCCESS && free_bytes() == before - 2 * PAGE);
    CHECK(cuda->cuMemUnmap(ptr, 2 * PAGE) == GM_CU_SUCCESS && free_bytes() == before);
    CHECK(cuda->cuMemAddressFree(ptr, 4 * PAGE) == GM_CU_SUCCESS);
}

static void shrinks_a_pool_at_each_synchronize_by_default(void) {
    gm_cu_pool_properties properties = {
        .type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle}};
    gm_cu_stream stream = device->stream.handle;
    gm_cu_pool pool;
    gm_cu_ptr ptr;
    size_t before = free_bytes();
    CHECK(cuda->cuMemPoolCreate(&pool, &properties) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemAllocFromPoolAsync(&ptr, PAGE, pool, stream) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemFreeAsync(ptr, stream) == GM_CU_SUCCESS && free_bytes() == before - PAGE);
    CHECK(cuda->cuStreamSynchronize(stream) == GM_CU_SUCCESS && free_bytes() == before);
    CHECK(cuda->cuMemPoolDestroy(pool) == GM_CU_SUCCESS);
}

/* Checks that there is one finding, of this kind, and clears it. */
static void check_found(gm_finding_kind kind) {
    gm_sim_settle(device->sim);
    CHECK(device->findings->list.count == 1 && device->findings->list.items[0]->kind == kind);
    gm_findings_clear(device->findings);
}

static void finds_the_use_of_a_destroyed_handle(void) {
    gm_cu_event event;
    CHECK(cuda->cuEventCreate(&event, 0) == GM_CU_SUCCESS);
    CHECK(cuda->cuEventQuery(event) == GM_CU_SUCCESS);
    CHECK(cuda->cuEventDestroy(event) == GM_CU_SUCCESS);
    CHECK(device->findings->list.count == 0);
    CHECK(cuda->cuEventQuery(event) == GM_CU_INVALID_HANDLE);
    check_found(GM_FOUND_DRIVER_MISUSE);
}

static void finds_a_free_that_does_not_wait_and_a_copy_that_overlaps(void) {
    gm_cu_ptr ptr;
    CHECK(cuda->cuMemAlloc(&ptr, 8) == GM_CU_SUCCESS && touch(ptr, 8) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemcpyDtoDAsync(ptr + 1, ptr, 4, device->stream.handle) == GM_CU_SUCCESS);
    check_found(GM_FOUND_DRIVER_MISUSE);
    CHECK(cuda->cuMemFree(ptr) == GM_CU_SUCCESS);
    check_found(GM_FOUND_USE_AFTER_FREE);
}

static void finds_a_free_on_another_stream_than_was_noted(void) {
    gm_cu_pool_properties properties = {
        .type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle}};
    gm_cu_pool pool;
    gm_cu_stream other;
    gm_cu_ptr ptr;
    CHECK(cuda->cuMemPoolCreate(&pool, &properties) == GM_CU_SUCCESS);
    CHECK(cuda->cuStreamCreate(&other, GM_CU_STREAM_NON_BLOCKING) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemAllocFromPoolAsync(&ptr, 8, pool, device->stream.handle) == GM_CU_SUCCESS);
    CHECK(touch(ptr, 8) == GM_CU_SUCCESS);
    gm_sim_note_free(device->sim, ptr, device->stream.handle, false);
    CHECK(cuda->cuMemFreeAsync(ptr, other) == GM_CU_SUCCESS);
    check_found(GM_FOUND_DRIVER_MISUSE);
    CHECK(cuda->cuStreamDestroy(other) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemPoolDestroy(pool) == GM_CU_SUCCESS);
}

static void orders_the_default_stream_with_blocking_streams_only(void) {
    gm_cu_stream blocking;
    gm_cu_ptr ptr;
    CHECK(cuda->cuStreamCreate(&blocking, 0) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemAlloc(&ptr, 1) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemsetD8Async(ptr, 1, 1, blocking) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemsetD8Async(ptr, 2, 1, NULL) == GM_CU_SUCCESS);
    CHECK(cuda->cuMemsetD8Async(ptr, 3, 1, blocking) == GM_CU_SUCCESS);
    uint8_t byte = 0;
    CHECK(cuda->cuMemcpyDtoHAsync(&byte, ptr, 1, NULL) == GM_CU_SUCCESS && byte == 3);
    CHECK(cuda->cuMemsetD8Async(ptr, 4, 1, NULL) == GM_CU_SUCCESS &&
          touch(ptr, 1) == GM_CU_SUCCESS);
    check_found(GM_FOUND_RACE);
}

static gm_cu_result launch(gm_cu_function function, unsigned grid_y, unsigned block_x,
                           unsigned block_z, unsigned shared_bytes) {
    return cuda->cuLaunchKernel(function, 1, grid_y, 1, block_x, 1, block_z, shared_bytes,
                                device->stream.handle, NULL, NULL);
}

static void refuses_launches_over_the_limits(void) {
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".visible .entry idle() { ret; }\n";
    gm_cu_module module;
    gm_cu_function idle;
    CHECK(cuda->cuModuleLoadDataEx(&module, "\177ELF", 0, NULL, NULL) == GM_CU_NO_BINARY_FOR_GPU);
    CHECK(cuda->cuModuleLoadDataEx(&module, "nonsense", 0, NULL, NULL) == GM_CU_INVALID_PTX);
    CHECK(cuda->cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL) == GM_CU_SUCCESS);
    CHECK(cuda->cuModuleGetFunction(&idle, module, "busy") == GM_CU_NOT_FOUND);
    CHECK(cuda->cuModuleGetFunction(&idle, module, "idle") == GM_CU_SUCCESS);
    CHECK(launch(idle, 2, 16, 64, 48 * 1024) == GM_CU_SUCCESS);
    CHECK(launch(idle, 0, 1, 1, 0) == GM_CU_INVALID_VALUE);
    CHECK(launch(idle, 65536, 1, 1, 0) == GM_CU_INVALID_VALUE);
    CHECK(launch(idle, 1, 1, 65, 0) == GM_CU_INVALID_VALUE);
    CHECK(launch(idle, 1, 33, 32, 0) == GM_CU_INVALID_VALUE);
    CHECK(launch(idle, 1, 1, 1, 48 * 1024 + 1) == GM_CU_INVALID_VALUE);
    gm_cu_function_attribute opt_in = GM_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    CHECK(cuda->cuFuncSetAttribute(idle, opt_in, 228 * 1024) == GM_CU_INVALID_VALUE);
    CHECK(cuda->cuFuncSetAttribute(idle, opt_in, 64 * 1024) == GM_CU_SUCCESS);
    CHECK(launch(idle, 1, 1, 1, 64 * 1024) == GM_CU_SUCCESS);
    CHECK(cuda->cuCtxSynchronize() == GM_CU_SUCCESS &&
          cuda->cuModuleUnload(module) == GM_CU_SUCCESS);
    CHECK(launch(idle, 1, 1, 1, 0) == GM_CU_INVALID_HANDLE);
    check_found(GM_FOUND_DRIVER_MISUSE);
}

int main(void) {
    gm_sim_options options = gm_simulator_defaults();
    options.annotated = false;
    gm_error error;
    CHECK(gm_device_open_software(&options, &device, &error) == GM_OK);
    refuses_calls_without_a_context();
    CHECK(cuda->cuCtxSetCurrent(device->context) == GM_CU_SUCCESS);
    leaves_the_hosts_context_current();
    keeps_plain_memory_in_bounds();
    maps_whole_pages_only();
    shrinks_a_pool_at_each_synchronize_by_default();
    finds_the_use_of_a_destroyed_handle();
    finds_a_free_that_does_not_wait_and_a_copy_that_overlaps();
    finds_a_free_on_another_stream_than_was_noted();
    orders_the_default_stream_with_blocking_streams_only();
    refuses_launches_over_the_limits();
    CHECK(cuda->cuCtxSetCurrent(NULL) == GM_CU_SUCCESS);
    gm_device_release(device);
    return 0;
}
