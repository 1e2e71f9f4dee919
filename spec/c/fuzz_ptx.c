/* Whatever the text, both loaders give a module or Compile, and what loads runs without reaching
 * outside the memory that it is given. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "ptx/ptx.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define BASE (UINT64_C(1) << 50)

enum {
    DEVICE_BYTES = 1 << 16, /* the module's variables, and then the kernels' one buffer */
    BUFFER_OFFSET = DEVICE_BYTES / 2,
    MOST_KERNELS = 4
};

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static uint8_t *touch(void *device, gm_ptx_access *access) {
    require(access->bytes > 0 && access->bytes % access->element_bytes == 0);
    require(access->ptr % access->element_bytes == 0);
    require(access->origin == 0 || access->origin == BASE + BUFFER_OFFSET);
    uint64_t offset = access->ptr - BASE;
    if (offset >= DEVICE_BYTES) {
        return NULL;
    }
    access->bytes = gm_min(access->bytes, DEVICE_BYTES - offset);
    return (uint8_t *)device + offset;
}

static void print(void *device, gm_text text) {
    memcpy(device, text.data, gm_min(text.length, DEVICE_BYTES));
}

static void report(void *device, const gm_ptx_finding *finding) {
    (void)device;
    require(finding->count > 0 && finding->opening[0] != '\0' && finding->rest[0] != '\0');
}

static void run(const gm_ptx_module *module, const gm_ptx_kernel *kernel, uint8_t *device) {
    uint8_t *arguments = calloc(gm_max(kernel->parameter_bytes, 1), 1);
    require(arguments != NULL);
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        gm_ptx_parameter parameter = kernel->parameters[i];
        require(parameter.offset + parameter.bytes <= kernel->parameter_bytes);
        uint64_t value = parameter.bytes >= 8 ? BASE + BUFFER_OFFSET : 40;
        memcpy(arguments + parameter.offset, &value, gm_min(parameter.bytes, sizeof value));
    }
    gm_ptx_launch launch = {.grid = {2, 1, 1},
                            .block = {20, 2, 1},
                            .shared_bytes = 256,
                            .arguments = arguments,
                            .first_address = BASE,
                            .end_address = 2 * BASE,
                            .step_limit = 2000,
                            .touch = touch,
                            .report = report,
                            .check_bytes = 4 * GM_MIB,
                            .print = print,
                            .context = device};
    launch.heap = kernel->uses_heap ? gm_ptx_heap_create(GM_PTX_USUAL_HEAP_BYTES) : NULL;
    gm_ptx_outcome outcome;
    gm_ptx_run(module, kernel, &launch, &outcome);
    require((outcome.ending == GM_PTX_FINISHED) == (outcome.message[0] == '\0'));
    gm_ptx_heap_destroy(launch.heap);
    free(arguments);
}

static void run_kernels(gm_ptx_module *module) {
    uint8_t *device = calloc(DEVICE_BYTES, 1);
    require(device != NULL);
    gm_ptx_place_globals(module, BASE, device);
    for (size_t i = 0; i < gm_min(gm_ptx_kernel_count(module), MOST_KERNELS); i++) {
        run(module, gm_ptx_kernel_at(module, i), device);
    }
    free(device);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gm_text source = {(const char *)data, size};
    gm_ptx_module *module;
    gm_error error;
    gm_kind kind = gm_ptx_load_signatures(source, &module, &error);
    require(kind == GM_OK || kind == GM_COMPILE);
    gm_ptx_free(module);

    kind = gm_ptx_load(source, &module, &error);
    require(kind == GM_OK || (kind == GM_COMPILE && strstr(error.message, "PTX line ")));
    if (kind == GM_OK && gm_ptx_global_bytes(module) <= DEVICE_BYTES) {
        run_kernels(module);
    }
    gm_ptx_free(module);
    return 0;
}
