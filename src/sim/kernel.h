/* Modules and launches. The GPU's lock guards all of it. */
#pragma once

#include "ptx/ptx.h"
#include "sim/gpu.h"

enum {
    GM_SIM_MOST_THREADS = 1024,
    GM_SIM_MOST_THREADS_IN_Z = 64,
    GM_SIM_MOST_BLOCKS_IN_Y_OR_Z = 65535,
    GM_SIM_USUAL_SHARED_BYTES = 48 * 1024,
    GM_SIM_MOST_SHARED_BYTES = 227 * 1024
};

typedef struct {
    const gm_ptx_module *module;
    const gm_ptx_kernel *kernel;
    uint32_t most_dynamic_bytes;
} gm_sim_function;

/* module.c */

gm_sim_function *gm_sim_function_of(gm_sim *gpu, gm_cu_function handle);

/* footprint.c: a running kernel's way to global memory. It checks each access, and gathers what the
 * kernel touched for the checks that come after. */

typedef struct gm_footprint gm_footprint;

/* The values of the arguments that gm_sim_note_buffers marked. */
typedef struct {
    uint64_t ptrs[64];
    size_t count;
} gm_buffer_arguments;

/* NULL if the host is out of memory. */
gm_footprint *gm_footprint_begin(gm_sim *gpu, gm_work *work, const gm_buffer_arguments *buffers);

/* As a gm_ptx_launch's `touch`. */
uint8_t *gm_footprint_touch(gm_footprint *self, gm_ptx_access *access);

/* As a gm_ptx_launch's `map`. */
gm_ptx_mapping gm_footprint_map(gm_footprint *self, uint64_t ptr);

/* Gives what to add to the message of an illegal address; perhaps nothing. */
const char *gm_footprint_end(gm_footprint *footprint);
