/* Launches: checked as the driver checks them, queued, and run by the interpreter. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "sim/kernel.h"

/* A few seconds of interpreting. */
#define USUAL_PATIENCE (UINT64_C(1) << 27)

#define USUAL_CHECK_BYTES (2 * GM_GIB)

#define WORKSPACE_BYTES 8

/* Of one launch, as on hardware. */
#define MOST_PRINTED GM_MIB

/* Its data is the arguments. A module is not unloaded until queued work has run. */
typedef struct {
    gm_work work;
    gm_sim_function function;
    gm_ptx_launch launch;
    bool is_cooperative;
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

/* Where a leak from this launch is said to come from. */
static const char *heap_label_of(gm_sim *gpu, const gm_work *work) {
    char text[sizeof work->name + sizeof work->actor.origin + 32];
    snprintf(text, sizeof text, "a malloc in %s, from %s", work->name, work->actor.origin);
    gm_map_entry *entry = gm_map_insert(&gpu->card->heap_labels, gm_hash(gm_text_of(text), 0));
    if (entry == NULL || (entry->pointer == NULL && (entry->pointer = strdup(text)) == NULL)) {
        gm_findings_omit(gpu->findings);
        return NULL;
    }
    return entry->pointer;
}

void gm_sim_list_heap(gm_sim *gpu, int card, void (*visit)(uint64_t bytes, const char *origin)) {
    pthread_mutex_lock(&gpu->lock);
    if (gpu->cards[card].kernel_heap) {
        gm_ptx_heap_list(gpu->cards[card].kernel_heap, visit);
    }
    pthread_mutex_unlock(&gpu->lock);
}

static void run_kernel(gm_sim *gpu, launch_work *self) {
    gm_work *work = &self->work;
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
    if (self->function.kernel->uses_heap) {
        gm_ptx_heap_label(self->launch.heap, work->actor.call ? heap_label_of(gpu, work) : NULL);
    }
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
    if (is_checked && work->actor.call) {
        const uint32_t *grid = self->launch.grid;
        const uint32_t *block = self->launch.block;
        gm_check_note_outputs(
            gpu, work, (gm_text){work->data, self->function.kernel->parameter_bytes},
            (uint64_t)grid[0] * grid[1] * grid[2], (uint64_t)block[0] * block[1] * block[2]);
    }
    gpu->schedule.nanos += 2000 + outcome.instructions / 100;
    if (outcome.ending == GM_PTX_FINISHED) {
        return;
    }
    if (outcome.ending == GM_PTX_TIMEOUT) {
        hint = gpu->schedule.ready.count > 0
                   ? " (kernels never overlap here, so one that waits for another stream's work "
                     "cannot end; for any other, GPUMEM_KERNEL_STEPS sets the limit)"
                   : " (GPUMEM_KERNEL_STEPS sets the limit)";
    }
    char cause[sizeof gpu->poison_cause];
    snprintf(cause, sizeof cause, "%.640s%s%s%s", outcome.message, hint,
             work->actor.origin[0] ? "; launched at " : "", work->actor.origin);
    gm_sim_fault(gpu, sticky_codes[outcome.ending], cause);
}

/* cooperative_groups.h keeps the barrier of a whole grid in zeroed memory that the driver gives. */
static void run_launch(gm_sim *gpu, gm_work *work) {
    launch_work *self = (launch_work *)work;
    if (!self->is_cooperative) {
        run_kernel(gpu, self);
        return;
    }
    gm_region *workspace = gm_region_create(gpu, GM_REGION_LENT, WORKSPACE_BYTES, 512);
    if (workspace == NULL || !gm_backing_fill(&workspace->backing, 0, 0, WORKSPACE_BYTES)) {
        gm_sim_fault(gpu, GM_CU_LAUNCH_FAILED, "the host is out of memory to run a kernel");
    } else {
        uint64_t ptr = self->launch.grid_workspace = workspace->node.key;
        gm_sim_note note = {ptr, WORKSPACE_BYTES, GM_TEXT("the grid's barrier"), .is_filled = true};
        gm_sim_block *block = gm_check_allocation(gpu, &note, NULL);
        gm_check_written(gpu, block, (gm_extent){ptr, ptr + WORKSPACE_BYTES});
        run_kernel(gpu, self);
        gm_check_forget(gpu, block);
    }
    if (workspace) {
        gm_region_destroy(gpu, workspace);
    }
}

static bool is_allowed(const gm_sim_function *function, const gm_sim_launch *launch) {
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

gm_cu_result gm_sim_do_pack_arguments(gm_sim *gpu, const gm_sim_launch *what, gm_buffer *packed) {
    const gm_sim_function *found = gm_sim_function_of(gpu, what->function);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    if (!is_allowed(found, what)) {
        return GM_CU_INVALID_VALUE;
    }
    size_t bytes = found->kernel->parameter_bytes;
    uint8_t *data = calloc(1, bytes + 1);
    if (data && !pack(found->kernel, what->arguments, what->extra, data)) {
        free(data);
        return GM_CU_INVALID_VALUE;
    }
    *packed = (gm_buffer){(char *)data, bytes, bytes};
    return data ? GM_CU_SUCCESS : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result gm_sim_do_size_heap(gm_sim *gpu, uint64_t bytes) {
    if (gpu->card->kernel_heap) {
        return GM_CU_INVALID_VALUE;
    }
    gpu->card->heap_bytes = gm_min(bytes, GM_PTX_MOST_HEAP_BYTES);
    return GM_CU_SUCCESS;
}

static bool provide_heap(gm_card *card) {
    if (card->kernel_heap == NULL) {
        card->kernel_heap =
            gm_ptx_heap_create(card->heap_bytes ? card->heap_bytes : GM_PTX_USUAL_HEAP_BYTES);
    }
    return card->kernel_heap != NULL;
}

/* A cooperative launch's blocks must all be resident at once. */
static gm_cu_result check_residents(gm_sim *gpu, const gm_sim_launch *what) {
    int residents = 0;
    gm_sim_do_count_residents(gpu, &residents, what->function,
                              (int)(what->block[0] * what->block[1] * what->block[2]),
                              what->shared_bytes);
    uint64_t blocks = (uint64_t)what->grid[0] * what->grid[1] * what->grid[2];
    return blocks <= (uint64_t)residents * GM_PTX_PROCESSORS ? GM_CU_SUCCESS
                                                             : GM_CU_COOPERATIVE_LAUNCH_TOO_LARGE;
}

static bool names_host_memory(const gm_sim *gpu, const gm_sim_function *function,
                              const gm_buffer *packed) {
    for (size_t at = 0; at + sizeof(uint64_t) <= packed->count; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, packed->items + at, sizeof word);
        const gm_region *region = gm_region_holding(gpu, word, 1);
        if (region && gm_region_is_on_host(region)) {
            return true;
        }
    }
    return gm_ptx_has_managed(function->module);
}

/* Takes the packed arguments, unless it gives NULL. */
static launch_work *new_launch(gm_sim *gpu, const gm_sim_function *function,
                               const gm_sim_launch *what, void *packed) {
    const gm_ptx_kernel *kernel = function->kernel;
    char name[sizeof((gm_work){0}).name];
    snprintf(name, sizeof name, "kernel '%.60s'", kernel->name);
    const gm_sim_argument *notes = gpu->options.simulated ? noted_arguments : NULL;
    size_t bytes = sizeof(launch_work);
    for (size_t i = 0; notes && i < kernel->parameter_count; i++) {
        bytes += notes[i].is_buffer ? sizeof(gm_buffer_argument) : 0;
    }
    bool has_heap = !kernel->uses_heap || provide_heap(gpu->card);
    launch_work *self = has_heap ? gm_work_new(bytes, name, run_launch) : NULL;
    if (self == NULL) {
        return NULL;
    }
    self->work.data = packed;
    self->function = *function;
    self->is_cooperative = what->is_cooperative;
    self->launch =
        (gm_ptx_launch){.grid = {what->grid[0], what->grid[1], what->grid[2]},
                        .block = {what->block[0], what->block[1], what->block[2]},
                        .shared_bytes = what->shared_bytes,
                        .arguments = packed,
                        .first_address = GM_SIM_FIRST_ADDRESS,
                        .end_address = GM_SIM_END_ADDRESS,
                        .step_limit = limit_from("GPUMEM_KERNEL_STEPS", USUAL_PATIENCE),
                        .check_bytes = limit_from("GPUMEM_CHECK_MEMORY", USUAL_CHECK_BYTES),
                        .touch = touch,
                        .map = gpu->options.simulated ? NULL : map,
                        .print = print};
    gm_buffer_arguments buffers = {self->buffers, 0};
    if (notes) {
        gm_buffers_find(&buffers, kernel, notes, packed);
    }
    self->buffer_count = buffers.count;
    return self;
}

gm_cu_result gm_sim_do_launch(gm_sim *gpu, const gm_sim_launch *what, gm_cu_stream stream) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    gm_buffer packed = {0};
    gm_cu_result result = queue && queue->card == gpu->card
                              ? gm_sim_do_pack_arguments(gpu, what, &packed)
                              : GM_CU_INVALID_HANDLE;
    result = result == GM_CU_SUCCESS && what->is_cooperative ? check_residents(gpu, what) : result;
    const gm_sim_function *function =
        result == GM_CU_SUCCESS ? gm_sim_function_of(gpu, what->function) : NULL;
    launch_work *self = function ? new_launch(gpu, function, what, packed.items) : NULL;
    if (self == NULL) {
        free(packed.items);
        return result == GM_CU_SUCCESS ? GM_CU_OUT_OF_MEMORY : result;
    }
    bool meets_host = gm_sim_foreign_call() && names_host_memory(gpu, function, &packed);
    bool may_signal = function->kernel->may_signal_host;
    self->work.is_urgent = meets_host && may_signal;
    self->work.polls = !may_signal ? GM_POLLS_NOT : meets_host ? GM_POLLS_HOST : GM_POLLS_SOMETHING;
    result = gm_sim_submit(gpu, queue, &self->work);
    /* What it touches of the host's memory can be watched only once it has run. Any kernel may find
     * a pointer to managed memory in the device's. */
    if (!may_signal && (meets_host || (gm_sim_foreign_call() && gpu->managed_regions > 0))) {
        gm_sim_run_ahead(gpu, meets_host ? GM_POLLS_SOMETHING : GM_POLLS_NOT);
    }
    return result;
}

gm_cu_result gm_sim_cuLaunchKernel(gm_sim *gpu, gm_cu_function function, unsigned grid_x,
                                   unsigned grid_y, unsigned grid_z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   gm_cu_stream stream, void **arguments, void **extra) {
    gm_sim_launch what = {function,     {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                          shared_bytes, .arguments = arguments,   .extra = extra};
    return gm_sim_do_launch(gpu, &what, stream);
}
