/* Opening, asking and closing a device. */
#include "device/device.h"

#include <stdlib.h>

/* A call that needs no context. */
#define ASK(device, error, name, ...)                                                              \
    gm_device_outcome((device), GM_CALL_##name, (device)->driver->name(__VA_ARGS__), (error))

static gm_device *new_device(gm_backend backend, const gm_driver *driver) {
    gm_device *device = calloc(1, sizeof *device);
    if (device) {
        gm_refcount_init(&device->refs);
        pthread_mutex_init(&device->lock, NULL);
        gm_findings_init(&device->findings);
        device->backend = backend;
        device->driver = driver;
        device->stream.device = device;
    }
    return device;
}

void gm_device_release(gm_device *device) {
    if (!gm_refcount_release(&device->refs)) {
        return;
    }
    gm_error ignored; /* nobody is left to tell */
    for (size_t i = 0; i < device->spare_events.count; i++) {
        (void)GM_CALL(device, &ignored, cuEventDestroy, device->spare_events.items[i]);
    }
    if (device->stream.handle) {
        (void)GM_CALL(device, &ignored, cuStreamDestroy, device->stream.handle);
    }
    if (device->context) {
        device->driver->cuDevicePrimaryCtxRelease(device->handle);
    }
    if (device->sim) {
        gm_sim_destroy(device->sim);
    }
    free(device->spare_events.items);
    gm_findings_destroy(&device->findings);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static gm_kind has(gm_device *device, gm_cu_device_attribute attribute, bool *answer,
                   gm_error *error) {
    int value = 0;
    GM_TRY(ASK(device, error, cuDeviceGetAttribute, &value, attribute, device->handle));
    *answer = value != 0;
    return GM_OK;
}

static gm_kind start(gm_device *device, int driver_ordinal, gm_error *error) {
    GM_TRY(ASK(device, error, cuDeviceGet, &device->handle, driver_ordinal));
    GM_TRY(ASK(device, error, cuDeviceGetName, device->name, (int)sizeof device->name - 1,
               device->handle));
    GM_TRY(ASK(device, error, cuDeviceTotalMem, &device->total_bytes, device->handle));
    GM_TRY(has(device, GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
               &device->has_virtual_memory, error));
    GM_TRY(has(device, GM_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &device->has_memory_pools,
               error));
    gm_cu_context context;
    GM_TRY(ASK(device, error, cuDevicePrimaryCtxRetain, &context, device->handle));
    device->context = context;
    gm_cu_stream stream = NULL;
    GM_TRY(GM_CALL(device, error, cuStreamCreate, &stream, GM_CU_STREAM_NON_BLOCKING));
    device->stream.handle = stream;
    return GM_OK;
}

static gm_kind finish_opening(gm_device *device, gm_kind kind, gm_device **out) {
    if (kind == GM_OK) {
        *out = device;
    } else {
        gm_device_release(device);
    }
    return kind;
}

gm_kind gm_device_open_gpu(int ordinal, gm_device **out, gm_error *error) {
    const gm_driver *driver;
    GM_TRY(gm_driver_cuda(&driver, error));
    gm_device *device = new_device(GM_BACKEND_CUDA, driver);
    if (device == NULL) {
        return gm_fail_host_memory(error);
    }
    device->ordinal = ordinal;
    return finish_opening(device, start(device, ordinal, error), out);
}

gm_kind gm_device_open_software(const gm_sim_options *options, gm_device **out, gm_error *error) {
    gm_backend backend = options->simulated ? GM_BACKEND_SIM : GM_BACKEND_CPU;
    gm_device *device = new_device(backend, &gm_sim_driver);
    if (device == NULL) {
        return gm_fail_host_memory(error);
    }
    device->sim = gm_sim_create(options, &device->findings);
    gm_kind kind = device->sim ? start(device, gm_sim_ordinal(device->sim), error)
                               : gm_fail_host_memory(error);
    return finish_opening(device, kind, out);
}

const char *gm_backend_name(gm_backend backend) {
    static const char *const names[] = {"cuda", "cpu", "sim"};
    return names[backend];
}

gm_kind gm_device_free_bytes(gm_device *device, uint64_t *bytes, gm_error *error) {
    size_t total;
    return GM_CALL(device, error, cuMemGetInfo, bytes, &total);
}

gm_kind gm_device_synchronize(gm_device *device, gm_error *error) {
    return GM_CALL(device, error, cuCtxSynchronize, );
}
