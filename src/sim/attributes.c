/* What a card and its kernels say of themselves. */
#include "sim/kernel.h"

gm_cu_result gm_sim_device_attribute(const gm_card *card, int attribute, int *value) {
#define VALUE(name, number, answer) [number] = (answer),
    const int values[GM_SIM_LAST_ATTRIBUTE + 1] = {GM_SIM_ATTRIBUTES(VALUE)};
    return attribute >= 1 && attribute <= GM_SIM_LAST_ATTRIBUTE
               ? gm_sim_answer(value, values[attribute])
               : GM_CU_INVALID_VALUE;
}

static uint32_t most_threads(const gm_ptx_kernel *kernel) {
    return (uint32_t)gm_min(kernel->most_threads ? kernel->most_threads : UINT32_MAX,
                            GM_SIM_MOST_THREADS);
}

gm_cu_result gm_sim_cuFuncGetAttribute(gm_sim *gpu, int *value, gm_cu_function_attribute attribute,
                                       gm_cu_function function) {
    const gm_sim_function *found = gm_sim_function_of(gpu, function);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    const int values[GM_CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE + 1] = {
        [GM_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = (int)most_threads(found->kernel),
        [GM_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)found->kernel->shared_bytes,
        /* Only NVIDIA's assembler knows. So many never limit occupancy. */
        [GM_CU_FUNC_ATTRIBUTE_NUM_REGS] = GM_SIM_REGISTERS / GM_SIM_RESIDENT_THREADS,
        [GM_CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)gm_ptx_target(found->module),
        [GM_CU_FUNC_ATTRIBUTE_BINARY_VERSION] = GM_SIM_ARCHITECTURE,
        [GM_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = (int)found->most_dynamic_bytes,
        [GM_CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = found->carveout,
    };
    return (size_t)attribute < GM_COUNT(values) ? gm_sim_answer(value, values[attribute])
                                                : GM_CU_INVALID_VALUE;
}

gm_cu_result gm_sim_cuFuncSetAttribute(gm_sim *gpu, gm_cu_function function,
                                       gm_cu_function_attribute attribute, int value) {
    gm_sim_function *found = gm_sim_function_of(gpu, function);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    if (attribute == GM_CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
        value <= 100) {
        found->carveout = value;
        return GM_CU_SUCCESS;
    }
    if (attribute != GM_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
        (uint32_t)value > GM_SIM_MOST_SHARED_BYTES - found->kernel->shared_bytes) {
        return GM_CU_INVALID_VALUE;
    }
    found->most_dynamic_bytes = (uint32_t)value;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_describe_kernel(gm_sim *gpu, gm_cu_function function,
                                       const gm_ptx_kernel **kernel) {
    const gm_sim_function *found = gm_sim_function_of(gpu, function);
    return found ? gm_sim_answer(kernel, found->kernel) : GM_CU_INVALID_HANDLE;
}

/* How many blocks one multiprocessor holds at once. */
gm_cu_result gm_sim_do_count_residents(gm_sim *gpu, int *blocks, gm_cu_function function,
                                       int threads, size_t shared_bytes) {
    const gm_sim_function *found = gm_sim_function_of(gpu, function);
    if (found == NULL || threads <= 0) {
        return found ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    if ((uint32_t)threads > most_threads(found->kernel) ||
        shared_bytes > found->most_dynamic_bytes) {
        return gm_sim_answer(blocks, 0);
    }
    uint64_t taken = found->kernel->shared_bytes + shared_bytes + GM_SIM_RESIDENT_SHARED_BYTES -
                     GM_SIM_MOST_SHARED_BYTES;
    uint64_t fit = gm_min(GM_SIM_RESIDENT_THREADS / gm_round_up((uint64_t)threads, 32),
                          GM_SIM_RESIDENT_SHARED_BYTES / taken);
    return gm_sim_answer(blocks, (int)gm_min(fit, GM_SIM_RESIDENT_BLOCKS));
}
