/* Pages of device memory, through the driver's virtual memory management. */
#include "device/call.h"
#include "device/recovery.h"
#include "memory/provider/provider.h"

static gm_cu_physical_properties properties_for(const gm_device *device) {
    return (gm_cu_physical_properties){
        .type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle},
    };
}

static gm_kind granularity(gm_device *device, uint64_t *bytes, gm_error *error) {
    gm_cu_physical_properties properties = properties_for(device);
    return GM_CALL(device, error, cuMemGetAllocationGranularity, bytes, &properties,
                   GM_CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

static gm_kind reserve(gm_device *device, uint64_t bytes, uint64_t alignment, uint64_t *ptr,
                       gm_error *error) {
    gm_cu_ptr address = 0;
    GM_TRY(GM_CALL(device, error, cuMemAddressReserve, &address, bytes, alignment, 0, 0));
    *ptr = address;
    return GM_OK;
}

static gm_kind unreserve(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error) {
    return GM_CALL(device, error, cuMemAddressFree, ptr, bytes);
}

static gm_kind create(gm_device *device, uint64_t bytes, gm_page *page, gm_error *error) {
    gm_cu_physical_properties properties = properties_for(device);
    return GM_CALL(device, error, cuMemCreate, page, bytes, &properties, 0);
}

static gm_kind release(gm_device *device, gm_page page, gm_error *error) {
    return GM_CALL(device, error, cuMemRelease, page);
}

static gm_kind map(gm_device *device, uint64_t ptr, uint64_t bytes, gm_page page, gm_error *error) {
    return GM_CALL(device, error, cuMemMap, ptr, bytes, 0, page, 0);
}

static gm_kind grant(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error) {
    gm_cu_access access = {{GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle},
                           GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return GM_CALL(device, error, cuMemSetAccess, ptr, bytes, &access, 1);
}

static gm_kind unmap(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error) {
    return GM_CALL(device, error, cuMemUnmap, ptr, bytes);
}

static void abandon_page(gm_device *device, gm_page page, uint64_t ptr, uint64_t bytes) {
    if (ptr != 0) {
        gm_device_release_after_recovery(device, (gm_leftover){GM_CALL_cuMemUnmap, ptr, bytes});
    }
    gm_device_release_after_recovery(device, (gm_leftover){GM_CALL_cuMemRelease, page, 0});
}

static void abandon_addresses(gm_device *device, uint64_t ptr, uint64_t bytes) {
    gm_device_release_after_recovery(device, (gm_leftover){GM_CALL_cuMemAddressFree, ptr, bytes});
}

const gm_paging gm_device_paging = {
    granularity, gm_device_free_bytes, reserve,          unreserve, create, release, map, grant,
    unmap,       abandon_page,         abandon_addresses};
