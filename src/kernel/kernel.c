#include "kernel/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "device/call.h"
#include "device/observer.h"

bool gm_parameter_named(gm_text name, gm_parameter *parameter) {
    static const gm_parameter others[] = {
        {.name = "in", .kind = GM_PARAMETER_BUFFER, .reads = true},
        {.name = "out", .kind = GM_PARAMETER_BUFFER, .writes = true},
        {.name = "inout", .kind = GM_PARAMETER_BUFFER, .reads = true, .writes = true},
        {.name = "struct", .kind = GM_PARAMETER_STRUCT},
    };
    for (size_t i = 0; i < GM_COUNT(others); i++) {
        if (gm_text_equals(name, others[i].name)) {
            *parameter = others[i];
            return true;
        }
    }
    const gm_dtype *dtype = gm_dtype_named(name);
    if (dtype) {
        *parameter = (gm_parameter){dtype->name, dtype, .kind = GM_PARAMETER_NUMBER};
    }
    return dtype != NULL;
}

/* Compilers keep neither an integer's sign nor the difference between a pointer and an integer, and
 * declare halves and structs as untyped bytes. */
bool gm_parameter_matches(const gm_parameter *parameter, const gm_ptx_parameter *declared) {
    if (parameter->kind == GM_PARAMETER_STRUCT) {
        return declared->type_class == GM_PTX_BITS;
    }
    const gm_dtype *dtype = parameter->dtype;
    if (declared->bytes != (dtype ? dtype->bytes : sizeof(gm_cu_ptr))) {
        return false;
    }
    if (dtype && dtype->type_class == GM_DTYPE_FLOAT) {
        return declared->type_class == GM_PTX_BITS || strcmp(declared->type, dtype->name) == 0;
    }
    return declared->type_class != GM_PTX_FLOAT;
}

static gm_kind append_declaration(const gm_ptx_kernel *declaration, gm_error *error) {
    gm_error_append(error, "; its PTX declares (");
    for (size_t i = 0; i < declaration->parameter_count; i++) {
        const gm_ptx_parameter *declared = &declaration->parameters[i];
        gm_error_append(error, "%s", i > 0 ? ", " : "");
        if (declared->type_class == GM_PTX_BITS) {
            gm_error_append(error, "%" PRIu32 " untyped bytes", declared->bytes);
        } else {
            gm_error_append(error, "%s", declared->type);
        }
    }
    gm_error_append(error, ")");
    return error->kind;
}

static gm_kind take_signature(gm_kernel *kernel, const gm_parameter *signature, size_t count,
                              gm_error *error) {
    const gm_ptx_kernel *declaration = kernel->declaration;
    if (count != declaration->parameter_count) {
        gm_error_set(error, GM_INVALID_ARGUMENT,
                     "kernel '%.200s' has %zu parameter%s, and the signature has %zu",
                     declaration->name, declaration->parameter_count,
                     declaration->parameter_count == 1 ? "" : "s", count);
        return append_declaration(declaration, error);
    }
    for (size_t i = 0; i < count; i++) {
        if (!gm_parameter_matches(&signature[i], &declaration->parameters[i])) {
            gm_error_set(error, GM_INVALID_ARGUMENT,
                         "parameter %zu of kernel '%.200s' cannot be '%s'", i + 1,
                         declaration->name, signature[i].name);
            return append_declaration(declaration, error);
        }
        kernel->parameters[i] = signature[i];
    }
    return GM_OK;
}

static gm_kind ask_driver(gm_kernel *kernel, gm_error *error) {
    gm_device *device = kernel->module->device;
    const char *name = kernel->declaration->symbol.linked;
    if (GM_CALL(device, error, cuModuleGetFunction, &kernel->handle, kernel->module->handle,
                name) != GM_OK) {
        if (error->driver_code == GM_CU_INVALID_PTX) {
            gm_observer_explain_refusal(device, kernel->module->handle, name, error);
        }
        return error->kind;
    }
    GM_TRY(GM_CALL(device, error, cuFuncGetAttribute, &kernel->most_threads,
                   GM_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel->handle));
    return GM_CALL(device, error, cuFuncGetAttribute, &kernel->static_shared_bytes,
                   GM_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->handle);
}

gm_kind gm_kernel_create(gm_module *module, gm_text name, const gm_parameter *signature,
                         size_t count, gm_kernel **out, gm_error *error) {
    const gm_ptx_kernel *declaration = NULL;
    GM_TRY(gm_device_check_poison(module->device, error));
    GM_TRY(gm_module_find_kernel(module, name, &declaration, error));
    gm_kernel *kernel =
        calloc(1, sizeof *kernel + declaration->parameter_count * sizeof *signature);
    if (kernel == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_refcount_init(&kernel->refs);
    gm_module_retain(module);
    kernel->module = module;
    kernel->declaration = declaration;
    gm_kind kind = signature ? take_signature(kernel, signature, count, error)
                             : gm_infer_signature(module, declaration, kernel->parameters, error);
    kind = kind == GM_OK ? ask_driver(kernel, error) : kind;
    if (kind != GM_OK) {
        gm_kernel_release(kernel);
        return kind;
    }
    *out = kernel;
    return GM_OK;
}

void gm_kernel_release(gm_kernel *kernel) {
    if (gm_refcount_release(&kernel->refs)) {
        gm_module_release(kernel->module);
        free(kernel);
    }
}

void gm_kernel_describe(const gm_kernel *kernel, char *text, size_t size) {
    size_t used = (size_t)snprintf(text, size, "%s(", kernel->declaration->name);
    for (size_t i = 0; i < kernel->declaration->parameter_count && used < size; i++) {
        const gm_parameter *parameter = &kernel->parameters[i];
        used += (size_t)snprintf(text + used, size - used, "%s%s%s%s", i > 0 ? ", " : "",
                                 parameter->name, parameter->element ? " " : "",
                                 parameter->element ? parameter->element->name : "");
    }
    if (used < size) {
        snprintf(text + used, size - used, ")");
    }
}
