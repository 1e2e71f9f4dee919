#include "device/call.h"
#include "memory/provider/provider.h"

static gm_kind allocate(gm_device *device, uint64_t bytes, uint64_t *ptr, gm_error *error) {
    gm_cu_ptr address = 0;
    GM_TRY(GM_CALL(device, error, cuMemAlloc, &address, bytes));
    *ptr = address;
    return GM_OK;
}

static gm_kind free_segment(gm_device *device, uint64_t ptr, gm_error *error) {
    return GM_CALL(device, error, cuMemFree, ptr);
}

const gm_provider *gm_device_memory(const gm_device *device) {
    static const gm_provider paged = {allocate, free_segment, &gm_device_paging};
    static const gm_provider unpaged = {allocate, free_segment, NULL};
    return device->has_virtual_memory ? &paged : &unpaged;
}
