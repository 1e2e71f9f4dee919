#include "kernel/module.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "device/call.h"

static gm_kind ask(gm_device *device, gm_cu_device_attribute attribute, int *value,
                   gm_error *error) {
    return GM_CALL(device, error, cuDeviceGetAttribute, value, attribute, device->handle);
}

static gm_kind ask_limits(gm_device *device, gm_launch_limits *limits, gm_error *error) {
    const struct {
        gm_cu_device_attribute attribute;
        int *value;
    } questions[] = {
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &limits->grid[0]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &limits->grid[1]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &limits->grid[2]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &limits->block[0]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &limits->block[1]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &limits->block[2]},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &limits->threads},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &limits->shared_bytes},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &limits->opted_in_shared_bytes},
    };
    for (size_t i = 0; i < GM_COUNT(questions); i++) {
        GM_TRY(ask(device, questions[i].attribute, questions[i].value, error));
    }
    /* A GPU that has no more to offer may answer 0. */
    if (limits->opted_in_shared_bytes < limits->shared_bytes) {
        limits->opted_in_shared_bytes = limits->shared_bytes;
    }
    return GM_OK;
}

/* Turns the driver's refusal of the code itself into Compile, and leaves other failures alone. */
static gm_kind explain_refusal(char *log, gm_error *error) {
    gm_cu_result code = error->driver_code;
    const char *summary = NULL;
    switch (code) {
    case GM_CU_INVALID_PTX:
    case GM_CU_INVALID_IMAGE:
    case GM_CU_INVALID_SOURCE:
    case GM_CU_SHARED_OBJECT_SYMBOL_NOT_FOUND:
        summary = "the driver refused the code";
        break;
    case GM_CU_NO_BINARY_FOR_GPU:
        summary = "the code is for another GPU architecture";
        break;
    case GM_CU_UNSUPPORTED_PTX_VERSION:
        summary = "the PTX is from a newer CUDA than the driver's";
        break;
    default:
        return error->kind;
    }
    for (size_t end = strlen(log); end > 0 && isspace((unsigned char)log[end - 1]); end--) {
        log[end - 1] = '\0';
    }
    gm_error_set(error, GM_COMPILE, "%s (CUDA_ERROR_%s)%s%s", summary, gm_cu_error_name(code),
                 *log ? ": " : "", log);
    error->driver_code = code;
    return GM_COMPILE;
}

static gm_kind load_code(gm_module *module, const char *code, gm_error *error) {
    char log[GM_MESSAGE_CAPACITY] = "";
    gm_cu_jit_option options[] = {GM_CU_JIT_ERROR_LOG_BUFFER,
                                  GM_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(sizeof log - 1)};
    gm_cu_module handle = NULL;
    if (GM_CALL(module->device, error, cuModuleLoadDataEx, &handle, code,
                (unsigned)GM_COUNT(options), options, values) != GM_OK) {
        return explain_refusal(log, error);
    }
    module->handle = handle;
    return GM_OK;
}

/* The CUBIN goes first: a driver runs one from any NVRTC of its major release, but reads no PTX
 * newer than itself. Drivers differ in the code that they give for a CUBIN they cannot use. */
static gm_kind load(gm_module *module, const gm_image *image, gm_error *error) {
    gm_text ptx = {image->ptx.items, image->ptx.count};
    GM_TRY(gm_ptx_load_signatures(ptx, &module->signatures, error));
    GM_TRY(ask_limits(module->device, &module->limits, error));
    if (image->cubin.count > 0) {
        gm_kind kind = load_code(module, image->cubin.items, error);
        if (kind != GM_COMPILE) {
            return kind;
        }
    }
    return load_code(module, ptx.data, error);
}

/* On success the module takes all of the image but its CUBIN. */
static gm_kind create(gm_device *device, gm_image *image, gm_module **out, gm_error *error) {
    gm_module *module = calloc(1, sizeof *module);
    if (module == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_refcount_init(&module->refs);
    gm_device_retain(device);
    module->device = device;
    gm_kind kind = load(module, image, error);
    if (kind != GM_OK) {
        gm_module_release(module);
        return kind;
    }
    module->image = *image;
    module->image.cubin = (gm_buffer){0};
    *image = (gm_image){.cubin = image->cubin};
    *out = module;
    return GM_OK;
}

static gm_kind check_device(gm_device *device, gm_error *error) {
    GM_TRY(gm_device_check_poison(device, error));
    return gm_device_check_deferred(device, error);
}

gm_kind gm_module_load_ptx(gm_device *device, gm_text ptx, gm_module **out, gm_error *error) {
    GM_TRY(check_device(device, error));
    gm_image image = {0};
    gm_kind kind = gm_image_of_ptx(ptx, &image, error);
    kind = kind == GM_OK ? create(device, &image, out, error) : kind;
    gm_image_free(&image);
    return kind;
}

static gm_kind compile_and_load(gm_device *device, const gm_source *source, gm_cache *cache,
                                gm_image *image, gm_module **out, gm_error *error) {
    int driver_version = 0;
    int major = 0;
    int minor = 0;
    GM_TRY(GM_CALL(device, error, cuDriverGetVersion, &driver_version));
    GM_TRY(ask(device, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major, error));
    GM_TRY(ask(device, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor, error));
    int capability = major * 10 + minor;
    const gm_nvrtc *nvrtc = NULL;
    int architecture = 0;
    GM_TRY(gm_nvrtc_load(driver_version, capability, &nvrtc, error));
    GM_TRY(gm_nvrtc_architecture(nvrtc, capability, &architecture, error));
    GM_TRY(gm_image_compile_cached(cache, nvrtc, architecture, source, image, error));
    gm_kind kind = create(device, image, out, error);
    if (kind == GM_COMPILE && error->driver_code != 0 && nvrtc->major > driver_version / 1000) {
        gm_error_append(error, "; NVRTC is %d.%d but the driver is for CUDA %d: install NVRTC %d",
                        nvrtc->major, nvrtc->minor, driver_version / 1000, driver_version / 1000);
    }
    return kind;
}

gm_kind gm_module_compile(gm_device *device, const gm_source *source, gm_cache *cache,
                          gm_module **out, gm_buffer *log, gm_error *error) {
    GM_TRY(check_device(device, error));
    gm_image image = {0};
    gm_kind kind = compile_and_load(device, source, cache, &image, out, error);
    *log = image.log;
    image.log = (gm_buffer){0};
    gm_image_free(&image);
    return kind;
}

/* If the wait fails on a device that still works, kernels may be running, so the code stays until
 * the context ends. No script may count on the wait, so the simulator's checks must not see it. */
static gm_kind unload(gm_module *module, gm_error *error) {
    gm_device *device = module->device;
    if (atomic_load(&module->launched)) {
        gm_kind kind = gm_device_synchronize_hidden(device, error);
        if (kind != GM_OK && kind != GM_POISONED) {
            return kind;
        }
    }
    return GM_CALL(device, error, cuModuleUnload, module->handle);
}

void gm_module_release(gm_module *module) {
    if (!gm_refcount_release(&module->refs)) {
        return;
    }
    gm_error error;
    gm_kind kind = module->handle ? unload(module, &error) : GM_OK;
    /* A call that reports a fault may have done its work too, and the handle would then be dead. */
    if (kind != GM_OK && kind != GM_POISONED) {
        gm_device_defer(module->device, &error);
        (void)unload(module, &error); /* retried, or its variables' memory would leak */
    }
    if (module->signatures) {
        gm_ptx_free(module->signatures);
    }
    gm_image_free(&module->image);
    gm_device_release(module->device);
    free(module);
}
