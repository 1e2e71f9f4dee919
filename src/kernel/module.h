/* Code that is loaded on a device. A module is reference counted, keeps its device alive, and may
 * be used by any thread. Its last release waits for the device if any of its kernels was launched,
 * since the driver does not promise that queued work survives an unload. */
#pragma once

#include "device/device.h"
#include "kernel/image_cache.h"
#include "ptx/ptx.h"

/* What the device allows of any launch. */
typedef struct {
    int grid[3];
    int block[3];
    int threads;
    int shared_bytes;          /* static and dynamic together */
    int opted_in_shared_bytes; /* the same, for a kernel that has asked for more */
} gm_launch_limits;

typedef struct {
    gm_refcount refs;
    atomic_bool launched;

    /* Fixed once it is loaded. */
    gm_device *device;
    gm_cu_module handle;
    gm_image image; /* without the CUBIN */
    gm_ptx_module *signatures;
    gm_launch_limits limits;
} gm_module;

/* Malformed PTX, and PTX that the device cannot run, is Compile. */
gm_kind gm_module_load_ptx(gm_device *device, gm_text ptx, gm_module **out, gm_error *error);

/* On a failure, `log` gets the compiler's whole log if there is one, for the caller to free.
 * `cache` may be NULL. */
gm_kind gm_module_compile(gm_device *device, const gm_source *source, gm_cache *cache,
                          gm_module **out, gm_buffer *log, gm_error *error);

static inline void gm_module_retain(gm_module *module) {
    gm_refcount_retain(&module->refs);
}

void gm_module_release(gm_module *module);

/* names.c */

/* These take a name as the PTX or C++ spells it. InvalidArgument if it fits none, or several. */
gm_kind gm_module_find_kernel(const gm_module *module, gm_text name, const gm_ptx_kernel **out,
                              gm_error *error);
gm_kind gm_module_find_variable(const gm_module *module, gm_text name, const gm_symbol **out,
                                gm_error *error);

/* Writes the names of its kernels with commas between them, or as many as fit and a count of the
 * rest. `size` is at least 64. */
void gm_module_list_kernels(const gm_module *module, char *text, size_t size);
