/* Launches: checked as the driver checks them, queued, and run by the interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/kernel.h"

/* A few seconds of interpreting. */
#define USUAL_PATIENCE (UINT64_C(1) << 27)

#define USUAL_CHECK_BYTES (2 * GM_GIB)

/* Of one launch, as on hardware. */
#define MOST_PRINTED GM_MIB

/* Its data is the arguments. A module is not unloaded until queued work has run. */
typedef struct {
    gm_work work;
    gm_sim_function function;
    gm_ptx_launch launch;
    size_t buffer_count;
    gm_buffer_argument buffers[];
} launch_work;

static const gm_cu_result sticky_codes[] = {
    [GM_PTX_ILLEGAL_ADDRESS] = GM_CU_ILLEGAL_ADDRESS,
    [GM_PTX_MISALIGNED_ADDRESS] = GM_CU_MISALIGNED_ADDRESS,
    [GM_PTX_INVALID_ADDRESS_SPACE] = GM_CU_INVALID_ADDRESS_SPACE,
    [GM_PTX_ILLEGAL_INSTRUCTION] = GM_CU_ILLEGAL_INSTRUCTION,
    [GM_PTX_INVALID_PC] = GM_CU_INVALID_PC,
    [GM_PTX_STACK_OVERFLOW] = GM_CU_HARDWARE_STACK_ERROR,
    [GM_PTX_TRAP] = GM_CU_LAUNCH_FAILED,
    [GM_PTX_ASSERT] = GM_CU_ASSERT,
    [GM_PTX_TIMEOUT] = GM_CU_LAUNCH_TIMEOUT,
    [GM_PTX_HOST_MEMORY] = GM_CU_LAUNCH_FAILED,
};

static _Thread_local const gm_sim_argument *noted_arguments;

void gm_sim_note_arguments(const gm_sim_argument *arguments) {
    noted_arguments = arguments;
}

/* The context of a launch's callbacks. */
typedef struct {
    const gm_running_kernel *kernel;
    gm_footprint *footprint;
    uint64_t printed;
} surroundings;

static uint8_t *touch(void *context, gm_ptx_access *access) {
    return gm_footprint_touch(((surroundings *)context)->footprint, access);
}

static gm_ptx_mapping map(void *context, uint64_t ptr) {
    return gm_footprint_map(((surroundings *)context)->footprint, ptr);
}

static void report(void *context, const gm_ptx_finding *finding) {
    gm_report_in_kernel(((surroundings *)context)->kernel, finding);
}

/* The kernel's own output, which NVIDIA's driver too sends to standard output. */
static void print(void *context, gm_text text) {
    surroundings *self = context;
    self->printed += text.length;
    if (self->printed <= MOST_PRINTED) {
        fwrite(text.data, 1, text.length, stdout);
    }
}

static uint64_t limit_from(const char *variable, uint64_t usual) {
    const char *setting = getenv(variable);
    double limit = setting ? strtod(setting, NULL) : 0;
    return limit >= 1 && limit < 0x1p63 ? (uint64_t)limit : usual;
}

static void check_buffers(const surroundings *context, const gm_ptx_outcome *outcome) {
    const gm_buffer_arguments *buffers = context->kernel->buffers;
    for (size_t i = 0; i < buffers->count; i++) {
        const gm_buffer_argument *buffer = &buffers->items[i];
        if (buffer->bad_stores > 0) {
            gm_report_bad_stores(context->kernel, buffer);
        }
        if (buffer->note.must_be_filled && outcome->ending == GM_PTX_FINISHED) {
            gm_extent extent = {buffer->ptr, buffer->ptr + buffer->note.bytes};
            uint64_t gap = gm_footprint_first_unwritten(context->footprint, extent);
            if (gap < extent.end) {
                gm_report_unfilled(context->kernel, buffer, gap);
            }
        }
    }
}

static void run_launch(gm_sim *gpu, gm_work *work) {
    launch_work *self = (launch_work *)work;
    gm_buffer_arguments buffers = {self->buffers, self->buffer_count};
    gm_running_kernel kernel = {gpu, work, &self->function, &buffers};
    gm_footprint *footprint = gm_footprint_begin(&kernel);
    if (footprint == NULL) {
        gm_sim_fault(gpu, GM_CU_LAUNCH_FAILED, "the host is out of memory to run a kernel");
        return;
    }
    surroundings context = {.kernel = &kernel, .footprint = footprint};
    bool is_checked = gm_is_checked(&gpu->checks, work);
    self->launch.report = is_checked ? report : NULL;
    self->launch.context = &context;
    self->launch.heap = gpu->card->kernel_heap;
    gm_extent hull = gm_sim_host_hull(gpu);
    self->launch.first_host_address = hull.first;
    self->launch.end_host_address = hull.end;
    self->launch.seed = gm_random_next(&gpu->schedule.random);
    gm_ptx_outcome outcome;
    gm_ptx_run(self->function.module, self->function.kernel, &self->launch, &outcome);
    if (is_checked) {
        check_buffers(&context, &outcome);
    }
    if (outcome.has_unchecked_part) {
        gm_findings_omit(gpu->findings);
    }
    const char *hint = gm_footprint_end(footprint);
    gpu->schedule.nanos += 2000 + outcome.instructions / 100;
    if (outcome.ending == GM_PTX_FINISHED) {
        return;
    }
    if (outcome.ending == GM_PTX_TIMEOUT) {
        hint = " (GPUMEM_KERNEL_STEPS sets the limit)";
    }
    char cause[sizeof gpu->poison_cause];
    snprintf(cause, sizeof cause, "%.700s%s%s%s", outcome.message, hint,
             work->actor.origin[0] ? "; launched at " : "", work->actor.origin);
    gm_sim_fault(gpu, sticky_codes[outcome.ending], cause);
}

static bool is_allowed(const gm_sim_function *function, const gm_ptx_launch *launch) {
    static const uint32_t most_blocks[] = {INT32_MAX, GM_SIM_MOST_BLOCKS_IN_Y_OR_Z,
                                           GM_SIM_MOST_BLOCKS_IN_Y_OR_Z};
    static const uint32_t most_threads[] = {GM_SIM_MOST_THREADS, GM_SIM_MOST_THREADS,
                                            GM_SIM_MOST_THREADS_IN_Z};
    const gm_ptx_kernel *kernel = function->kernel;
    uint64_t threads = 1;
    for (size_t axis = 0; axis < 3; axis++) {
        uint32_t size = launch->block[axis];
        if (launch->grid[axis] == 0 || launch->grid[axis] > most_blocks[axis] || size == 0 ||
            size > most_threads[axis] ||
            (kernel->required_block[0] && size != gm_max(kernel->required_block[axis], 1))) {
            return false;
        }
        threads *= size;
    }
    return threads <= GM_SIM_MOST_THREADS &&
           (kernel->most_threads == 0 || threads <= kernel->most_threads) &&
           launch->shared_bytes <= function->most_dynamic_bytes;
}

static bool pack_from_extra(const gm_ptx_kernel *kernel, void **extra, uint8_t *packed) {
    const void *buffer = NULL;
    const size_t *bytes = NULL;
    for (; (uintptr_t)extra[0] != GM_CU_LAUNCH_PARAM_END_AS_INT; extra += 2) {
        if ((uintptr_t)extra[0] == GM_CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) {
            buffer = extra[1];
        } else if ((uintptr_t)extra[0] == GM_CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) {
            bytes = extra[1];
        } else {
            return false;
        }
    }
    if (buffer == NULL || bytes == NULL || *bytes < kernel->parameter_bytes) {
        return false;
    }
    memcpy(packed, buffer, kernel->parameter_bytes);
    return true;
}

static bool pack(const gm_ptx_kernel *kernel, void **arguments, void **extra, uint8_t *packed) {
    if (kernel->parameter_count == 0 || (arguments != NULL) == (extra != NULL)) {
        return kernel->parameter_count == 0 && !(arguments && extra);
    }
    if (arguments == NULL) {
        return pack_from_extra(kernel, extra, packed);
    }
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        if (arguments[i] == NULL) {
            return false;
        }
        memcpy(packed + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].bytes);
    }
    return true;
}

gm_cu_result gm_sim_cuLaunchKernel(gm_sim *gpu, gm_cu_function function, unsigned grid_x,
                                   unsigned grid_y, unsigned grid_z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   gm_cu_stream stream, void **arguments, void **extra) {
    const gm_sim_function *found = gm_sim_function_of(gpu, function);
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    if (found == NULL || queue == NULL || queue->card != gpu->card) {
        return GM_CU_INVALID_HANDLE;
    }
    uint8_t *packed = calloc(1, found->kernel->parameter_bytes + 1);
    gm_ptx_launch launch = {.grid = {grid_x, grid_y, grid_z},
                            .block = {block_x, block_y, block_z},
                            .shared_bytes = shared_bytes,
                            .arguments = packed,
                            .first_address = GM_SIM_FIRST_ADDRESS,
                            .end_address = GM_SIM_END_ADDRESS,
                            .step_limit = limit_from("GPUMEM_KERNEL_STEPS", USUAL_PATIENCE),
                            .check_bytes = limit_from("GPUMEM_CHECK_MEMORY", USUAL_CHECK_BYTES),
                            .touch = touch,
                            .map = gpu->options.simulated ? NULL : map,
                            .print = print};
    if (packed && !(is_allowed(found, &launch) && pack(found->kernel, arguments, extra, packed))) {
        free(packed);
        return GM_CU_INVALID_VALUE;
    }
    if (found->kernel->uses_heap && !gpu->card->kernel_heap &&
        !(gpu->card->kernel_heap = gm_ptx_heap_create())) {
        free(packed);
        return GM_CU_OUT_OF_MEMORY;
    }
    char name[sizeof((gm_work){0}).name];
    snprintf(name, sizeof name, "kernel '%.60s'", found->kernel->name);
    const gm_sim_argument *notes = gpu->options.simulated ? noted_arguments : NULL;
    size_t bytes = sizeof(launch_work);
    for (size_t i = 0; notes && i < found->kernel->parameter_count; i++) {
        bytes += notes[i].is_buffer ? sizeof(gm_buffer_argument) : 0;
    }
    launch_work *self = packed ? gm_work_new(bytes, name, run_launch) : NULL;
    if (self == NULL) {
        free(packed);
        return GM_CU_OUT_OF_MEMORY;
    }
    self->work.data = packed;
    self->function = *found;
    self->launch = launch;
    gm_buffer_arguments buffers = {self->buffers, 0};
    if (notes) {
        gm_buffers_find(&buffers, found->kernel, notes, packed);
    }
    self->buffer_count = buffers.count;
    return gm_sim_submit(gpu, queue, &self->work);
}
