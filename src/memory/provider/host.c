/* The two kinds of memory that the host can address. Every GPU of the process can use both. */
#include "base/quota.h"
#include "device/call.h"
#include "memory/provider/provider.h"

static gm_kind allocate_pinned(gm_device *device, uint64_t bytes, uint64_t *ptr, gm_error *error) {
    /* Under unified addressing, kernels and copies reach it at the host's own address. */
    void *host = NULL;
    GM_TRY(GM_CALL(device, error, cuMemHostAlloc, &host, bytes,
                   GM_CU_MEMHOSTALLOC_PORTABLE | GM_CU_MEMHOSTALLOC_DEVICEMAP));
    *ptr = (uintptr_t)host;
    return GM_OK;
}

static gm_kind free_pinned(gm_device *device, uint64_t ptr, gm_error *error) {
    return GM_CALL(device, error, cuMemFreeHost, (void *)(uintptr_t)ptr);
}

static uint64_t pinned_capacity(const gm_device *device) {
    (void)device;
    return gm_quota_host_memory();
}

const gm_provider gm_pinned_memory = {GM_MEMORY_PINNED, "a host",    pinned_capacity,
                                      allocate_pinned,  free_pinned, NULL};

static gm_kind allocate_managed(gm_device *device, uint64_t bytes, uint64_t *ptr, gm_error *error) {
    gm_cu_ptr address = 0;
    GM_TRY(GM_CALL(device, error, cuMemAllocManaged, &address, bytes, GM_CU_MEM_ATTACH_GLOBAL));
    *ptr = address;
    return GM_OK;
}

static gm_kind free_managed(gm_device *device, uint64_t ptr, gm_error *error) {
    return GM_CALL(device, error, cuMemFree, ptr);
}

/* The driver moves pages between the two. A software device keeps them all on the host. */
static uint64_t managed_capacity(const gm_device *device) {
    return gm_quota_host_memory() + (device->is_gpu ? device->total_bytes : 0);
}

const gm_provider gm_managed_memory = {GM_MEMORY_MANAGED, "a machine",  managed_capacity,
                                       allocate_managed,  free_managed, NULL};
