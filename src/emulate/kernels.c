/* Launches, and what a program asks about its kernels. */
#include <string.h>

#include "base/size.h"
#include "emulate/emulate.h"
#include "sim/attributes.h"

enum {
    DEEPEST_LAUNCH = 16 /* in the arguments of another */
};

typedef struct {
    emu_dim grid;
    emu_dim block;
    size_t shared_bytes;
    gm_cu_stream stream;
    gm_sim_origin origin;
} shape;

static _Thread_local shape shapes[DEEPEST_LAUNCH];
static _Thread_local size_t depth;
static _Thread_local bool has_popped;

static bool is_shape_allowed(emu_dim grid, emu_dim block) {
    uint64_t threads = gm_min((uint64_t)block.x * block.y, UINT32_MAX) * block.z;
    return threads >= 1 && threads <= GM_SIM_MOST_THREADS && block.z <= GM_SIM_MOST_THREADS_IN_Z &&
           grid.x - 1 < INT32_MAX && grid.y - 1 < GM_SIM_MOST_BLOCKS_IN_Y_OR_Z &&
           grid.z - 1 < GM_SIM_MOST_BLOCKS_IN_Y_OR_Z;
}

emu_operation emu_kernel(const emu_kernel_node *kernel, bool is_cooperative) {
    if (kernel == NULL) {
        return (emu_operation){.failure = GM_CU_INVALID_VALUE};
    }
    emu_operation made = {.kind = EMU_KERNEL_NODE,
                          .launch = {.grid = {kernel->grid.x, kernel->grid.y, kernel->grid.z},
                                     .block = {kernel->block.x, kernel->block.y, kernel->block.z},
                                     .shared_bytes = kernel->shared_bytes,
                                     .is_cooperative = is_cooperative}};
    made.failure = emu_runtime_version() != 0 && !is_shape_allowed(kernel->grid, kernel->block)
                       ? EMU_INVALID_CONFIGURATION
                       : emu_resolve_function(&made.launch.function, kernel->function);
    gm_sim_launch given = made.launch;
    given.arguments = kernel->arguments;
    given.extra = kernel->extra;
    if (made.failure == GM_CU_SUCCESS) {
        made.failure = SIM(pack_arguments)(&given, &made.arguments);
    }
    return made;
}

gm_cu_result emu_launch_configured(const emu_launch_config *config, const void *function,
                                   void **arguments, void **extra) {
    if (config == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    bool is_cooperative = false;
    for (unsigned i = 0; i < config->attribute_count; i++) {
        int id = config->attributes[i].id;
        const unsigned *value = config->attributes[i].value.numbers;
        is_cooperative |= id == EMU_LAUNCH_COOPERATIVE && value[0] != 0;
        if (id == EMU_LAUNCH_CLUSTER && (value[0] > 1 || value[1] > 1 || value[2] > 1)) {
            return emu_unsupported("clusters");
        }
        if (id == EMU_LAUNCH_PROGRAMMATIC_EVENT || id == EMU_LAUNCH_COMPLETION_EVENT) {
            return emu_unsupported("an event");
        }
    }
    emu_kernel_node kernel = {function,  config->grid, config->block, config->shared_bytes,
                              arguments, extra};
    return emu_launch(&kernel, is_cooperative, config->stream);
}

/* The place is taken here, since the launch itself is made by functions that nvcc generates. */
gm_cu_result emu_push_shape(emu_dim grid, emu_dim block, size_t shared_bytes, gm_cu_stream stream) {
    if (depth == DEEPEST_LAUNCH) {
        return emu_unsupported("launches nested over 16 deep");
    }
    shapes[depth++] = (shape){grid, block, shared_bytes, stream, emu_call_site(1)};
    return GM_CU_SUCCESS;
}

gm_cu_result emu_pop_shape(emu_dim *grid, emu_dim *block, size_t *shared_bytes,
                           gm_cu_stream *stream) {
    if (depth == 0) {
        return EMU_MISSING_CONFIGURATION;
    }
    const shape *top = &shapes[--depth];
    *grid = top->grid;
    *block = top->block;
    *shared_bytes = top->shared_bytes;
    *stream = top->stream;
    has_popped = true;
    return GM_CU_SUCCESS;
}

gm_cu_result emu_launch(const emu_kernel_node *kernel, bool is_cooperative, gm_cu_stream stream) {
    emu_failure kind = has_popped ? EMU_DROPPED : EMU_RETURNED;
    has_popped = false;
    if (kind == EMU_DROPPED) {
        gm_sim_swap_origin(&shapes[depth].origin);
    }
    gm_cu_result result = emu_issue(emu_kernel(kernel, is_cooperative), stream);
    if (result == GM_CU_SUCCESS) {
        emu_excuse_failure(EMU_RETURNED);
    }
    emu_note_failure(kind, result,
                     "its (%u,%u,%u) blocks of (%u,%u,%u) threads, with %u bytes of dynamic shared "
                     "memory, never ran",
                     kernel->grid.x, kernel->grid.y, kernel->grid.z, kernel->block.x,
                     kernel->block.y, kernel->block.z, kernel->shared_bytes);
    return result;
}

gm_cu_result emu_get_function_attributes(emu_function_attributes *attributes, const void *given) {
    gm_cu_function function;
    EMU_TRY(attributes ? emu_resolve_function(&function, given) : GM_CU_INVALID_VALUE);
    int values[1 + GM_COUNT(attributes->sizes) + GM_COUNT(attributes->others)];
    for (size_t i = 0; i < GM_COUNT(values); i++) {
        EMU_TRY(SIM(cuFuncGetAttribute)(&values[i], (int)i, function));
    }
    *attributes = (emu_function_attributes){
        .sizes = {(size_t)values[1], (size_t)values[2], (size_t)values[3]},
        .most_threads = values[0]};
    memcpy(attributes->others, &values[4], sizeof attributes->others);
    return GM_CU_SUCCESS;
}

gm_cu_result emu_set_function_attribute(const void *given, int attribute, int value) {
    gm_cu_function function;
    EMU_TRY(emu_resolve_function(&function, given));
    return attribute > GM_CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
               ? emu_unsupported("clusters")
               : SIM(cuFuncSetAttribute)(function, attribute, value);
}

gm_cu_result emu_get_function_name(const char **name, const void *given) {
    gm_cu_function function;
    const gm_ptx_kernel *kernel;
    EMU_TRY(emu_resolve_function(&function, given));
    EMU_TRY(SIM(describe_kernel)(function, &kernel));
    return gm_sim_answer(name, kernel->symbol.linked);
}

gm_cu_result emu_count_residents(int *blocks, const void *given, int threads, size_t shared_bytes) {
    gm_cu_function function;
    EMU_TRY(emu_resolve_function(&function, given));
    return SIM(count_residents)(blocks, function, threads, shared_bytes);
}

/* The largest block with which a multiprocessor holds the most threads. */
gm_cu_result emu_suggest_block(int *least_grid, int *threads, gm_cu_function function,
                               size_t (*shared_for)(int), size_t shared_bytes, int most_threads) {
    EMU_TRY(gm_sim_answer(least_grid, 0));
    EMU_TRY(gm_sim_answer(threads, 0));
    int size =
        most_threads > 0 && most_threads < GM_SIM_MOST_THREADS ? most_threads : GM_SIM_MOST_THREADS;
    for (int best = 0; size > 0; size = (size - 1) / 32 * 32) {
        int blocks;
        EMU_TRY(SIM(count_residents)(&blocks, function, size,
                                     shared_for ? shared_for(size) : shared_bytes));
        if (blocks * size > best) {
            best = blocks * size;
            *threads = size;
            *least_grid = blocks * GM_PTX_PROCESSORS;
        }
    }
    return GM_CU_SUCCESS;
}
