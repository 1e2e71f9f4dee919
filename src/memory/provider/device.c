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

static uint64_t capacity(const gm_device *device) {
    return device->total_bytes;
}

const char *const gm_memory_names[] = {"device", "pinned", "managed", NULL};

gm_kind gm_provider_for(gm_device *device, gm_memory memory, const gm_provider **out,
                        gm_error *error) {
    static const gm_provider paged = {GM_MEMORY_DEVICE, "a card",     capacity,
                                      allocate,         free_segment, &gm_device_paging};
    static const gm_provider unpaged = {GM_MEMORY_DEVICE, "a card",     capacity,
                                        allocate,         free_segment, NULL};
    if (memory != GM_MEMORY_MANAGED) {
        *out = memory == GM_MEMORY_PINNED   ? &gm_pinned_memory
               : device->has_virtual_memory ? &paged
                                            : &unpaged;
        return GM_OK;
    }
    bool has_it = false;
    GM_TRY(gm_device_has(device, GM_CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, &has_it, error));
    *out = &gm_managed_memory;
    return has_it ? GM_OK : gm_fail(error, GM_UNSUPPORTED, "this device has no managed memory");
}
