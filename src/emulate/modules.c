/* Loads PTX, fat binaries and separately compiled units, and says why one cannot run here. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "emulate/emulate.h"
#include "emulate/fatbin.h"
#include "sim/attributes.h"

#define WRAPPER_MAGIC "\xB1\x43\x62\x46"

static gm_cu_result refuse(const gm_error *error) {
    if (error->kind == GM_OUT_OF_MEMORY) {
        return GM_CU_OUT_OF_MEMORY;
    }
    emu_tell("refusal", "%s%s", error->message,
             error->kind == GM_UNSUPPORTED
                 ? "; build it with '-arch=sm_90' or an older one, which keeps the PTX, or add "
                   "'-gencode arch=compute_90,code=compute_90'; in CMake, set "
                   "CMAKE_CUDA_ARCHITECTURES=90"
                 : "");
    return error->kind == GM_UNSUPPORTED ? GM_CU_NO_BINARY_FOR_GPU : GM_CU_INVALID_IMAGE;
}

/* A program may try PTX that it knows may be wrong. One that nvcc made is no such trial. */
static gm_cu_result load_compiled(gm_cu_module *module, const char *ptx) {
    char log[GM_MESSAGE_CAPACITY] = "";
    gm_cu_jit_option options[] = {GM_CU_JIT_ERROR_LOG_BUFFER,
                                  GM_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    gm_cu_result result = SIM(cuModuleLoadDataEx)(module, ptx, 2, options, values);
    if (log[0] != '\0') {
        emu_tell("refusal",
                 "Unsupported: the program's PTX is damaged, or needs what the "
                 "simulator lacks: %s",
                 log);
    }
    return result;
}

static gm_kind read_unit(const char *image, gm_buffer *ptx, gm_error *error) {
    /* Only its header tells its size, and a damaged one may lead out of the program's memory. */
    uint64_t bytes = emu_is_fatbin(image) ? emu_fatbin_bytes(image) : 0;
    return emu_fatbin_ptx(
        (gm_text){image, gm_is_mapped(image, bytes) ? bytes : EMU_FATBIN_HEADER_BYTES},
        GM_SIM_ARCHITECTURE, ptx, error);
}

gm_cu_result emu_load_units(gm_cu_module *module, const void *const *images) {
    GM_ARRAY(gm_text) units = {0};
    gm_error error = {0};
    gm_kind kind = GM_OK;
    /* A library's unit may have no PTX, which matters only to a kernel that calls into it. */
    for (; *images && (kind == GM_OK || kind == GM_UNSUPPORTED); images++) {
        gm_buffer ptx = {0};
        kind = GM_ARRAY_RESERVE(&units, 1) ? read_unit(*images, &ptx, &error)
                                           : gm_fail_host_memory(&error);
        if (kind == GM_OK) {
            units.items[units.count++] = (gm_text){ptx.items, ptx.count};
        }
    }
    kind = kind == GM_UNSUPPORTED && units.count > 0 ? GM_OK : kind;
    gm_buffer merged = {0};
    if (kind == GM_OK && units.count > 1 &&
        !(gm_ptx_merge(units.items, units.count, &merged) && gm_buffer_append(&merged, "", 1))) {
        kind = gm_fail_host_memory(&error);
    }
    gm_cu_result result =
        kind != GM_OK ? refuse(&error)
        : units.count == 0
            ? GM_CU_INVALID_IMAGE
            : load_compiled(module, merged.items ? merged.items : units.items[0].data);
    for (size_t i = 0; i < units.count; i++) {
        free((void *)units.items[i].data);
    }
    free(units.items);
    free(merged.items);
    return result;
}

gm_cu_result emu_load_module(gm_cu_module *module, const void *image, unsigned option_count,
                             gm_cu_jit_option *options, void **values) {
    if (image && strncmp(image, WRAPPER_MAGIC, 4) == 0) {
        const emu_wrapper *wrapper = image;
        return emu_load_units(module, wrapper->version == 2
                                          ? wrapper->units
                                          : (const void *[]){wrapper->image, NULL});
    }
    if (image && emu_is_fatbin(image)) {
        return emu_load_units(module, (const void *[]){image, NULL});
    }
    gm_cu_result result = SIM(cuModuleLoadDataEx)(module, image, option_count, options, values);
    if (result == GM_CU_NO_BINARY_FOR_GPU) {
        gm_error error;
        gm_error_set(&error, GM_UNSUPPORTED, "%s was given a CUBIN, which has no PTX",
                     emu_call_name());
        refuse(&error);
    }
    return result;
}

gm_cu_result emu_load_file(gm_cu_module *module, const char *path) {
    FILE *file = path ? fopen(path, "re") : NULL;
    if (file == NULL) {
        return path ? GM_CU_FILE_NOT_FOUND : GM_CU_INVALID_VALUE;
    }
    gm_buffer image = {0};
    char piece[4096];
    bool fits = true;
    for (size_t length; fits && (length = fread(piece, 1, sizeof piece, file)) > 0;) {
        fits = gm_buffer_append(&image, piece, length);
    }
    fclose(file);
    size_t length = image.count;
    gm_cu_result result = GM_CU_OUT_OF_MEMORY;
    if (fits && gm_buffer_append(&image, (char[sizeof(emu_wrapper)]){0}, sizeof(emu_wrapper))) {
        gm_error error;
        gm_error_set(&error, GM_CORRUPT, "the fat binary %s is cut short", path);
        result = emu_is_fatbin(image.items) && emu_fatbin_bytes(image.items) > length
                     ? refuse(&error)
                     : emu_load_module(module, image.items, 0, NULL, NULL);
    }
    free(image.items);
    return result;
}

gm_cu_result emu_get_function(gm_cu_function *function, gm_cu_module module, const char *name) {
    gm_cu_result result = SIM(cuModuleGetFunction)(function, module, name);
    gm_error error = {0};
    if (result == GM_CU_INVALID_PTX) {
        gm_sim_explain_refusal(emu_simulator(), module, name, &error);
    }
    if (error.kind != GM_OK) {
        emu_tell("refusal", "Unsupported: %s", gm_error_detail(&error));
    }
    return result;
}
