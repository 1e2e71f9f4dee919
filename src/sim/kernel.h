/* Modules and launches. The GPU's lock guards all of it. */
#pragma once

#include "ptx/ptx.h"
#include "sim/attributes.h"
#include "sim/gpu.h"

typedef struct {
    const gm_ptx_module *module;
    const gm_ptx_kernel *kernel;
    uint32_t most_dynamic_bytes;
    int carveout; /* it is only remembered */
} gm_sim_function;

/* module.c */

gm_sim_function *gm_sim_function_of(gm_sim *gpu, gm_cu_function handle);

/* arguments.c: what a launch's pointer arguments allow. */

typedef struct {
    uint64_t ptr;
    gm_sim_argument note;
    size_t position; /* from 1 */

    /* The stores through a read-only argument. */
    uint64_t bad_stores;
    gm_ptx_access first_bad_store;
} gm_buffer_argument;

typedef struct {
    gm_buffer_argument *items;
    size_t count;
} gm_buffer_arguments;

/* Lists the buffers among the packed arguments, one for each address, in `buffers->items`. */
void gm_buffers_find(gm_buffer_arguments *buffers, const gm_ptx_kernel *kernel,
                     const gm_sim_argument *notes, const uint8_t *packed);

static inline gm_buffer_argument *gm_buffer_at(const gm_buffer_arguments *buffers, uint64_t ptr) {
    for (size_t i = 0; i < buffers->count; i++) {
        if (buffers->items[i].ptr == ptr) {
            return &buffers->items[i];
        }
    }
    return NULL;
}

/* kernel_report.c */

/* A launch that is running. */
typedef struct {
    gm_sim *gpu;
    gm_work *work;
    const gm_sim_function *function;
    gm_buffer_arguments *buffers;
} gm_running_kernel;

typedef struct {
    char text[256];
} gm_place;

/* Without its folder. Empty if the PTX does not say. */
const char *gm_source_file_of(const gm_running_kernel *kernel, const gm_ptx_access *access);

/* "block (0,0,0), thread (3,0,0), PTX line 42, kernel.cu:7" */
gm_place gm_place_of(const gm_running_kernel *kernel, const gm_ptx_access *access);

void gm_report_in_kernel(const gm_running_kernel *kernel, const gm_ptx_finding *found);
void gm_report_bad_stores(const gm_running_kernel *kernel, const gm_buffer_argument *buffer);
void gm_report_unfilled(const gm_running_kernel *kernel, const gm_buffer_argument *buffer,
                        uint64_t first_unwritten);
void gm_report_outside_argument(const gm_running_kernel *kernel, const gm_buffer_argument *buffer,
                                const gm_ptx_access *access);

/* footprint.c: a running kernel's way to global memory. It checks each access, and gathers what the
 * kernel touched for the checks that come after. */

typedef struct gm_footprint gm_footprint;

/* NULL if the host is out of memory. */
gm_footprint *gm_footprint_begin(const gm_running_kernel *kernel);

/* As a gm_ptx_launch's `touch`. */
uint8_t *gm_footprint_touch(gm_footprint *self, gm_ptx_access *access);

/* As a gm_ptx_launch's `map`. */
gm_ptx_mapping gm_footprint_map(gm_footprint *self, uint64_t ptr);

/* The first byte of the extent that the kernel has not written, or its end. */
uint64_t gm_footprint_first_unwritten(const gm_footprint *self, gm_extent extent);

/* Gives what to add to the message of an illegal address; perhaps nothing. */
const char *gm_footprint_end(gm_footprint *footprint);
