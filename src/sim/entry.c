/* The software driver's table. Each entry finds the GPU that the call is for, locks it, counts the
 * call and applies injections and poison. The calls about devices and contexts end here too. */
#include <stdio.h>

#include "sim/kernel.h"

enum {
    VERSION = 13000
};

/* The thread's current context. Whoever makes a context current keeps its machine alive. */
static _Thread_local gm_card *current;

/* On success the machine is locked. */
static gm_cu_result enter_device(gm_cu_device device, gm_call call, gm_sim **gpu) {
    const gm_card *card = gm_sim_acquire(device);
    *gpu = card ? card->machine : NULL;
    if (*gpu == NULL) {
        return GM_CU_INVALID_DEVICE;
    }
    gm_cu_result result = gm_sim_admit(*gpu, call);
    if (result != GM_CU_SUCCESS) {
        pthread_mutex_unlock(&(*gpu)->lock);
    }
    return result;
}

/* On success the current card's machine is locked. */
static gm_cu_result enter_context(gm_call call) {
    if (current == NULL) {
        return GM_CU_INVALID_CONTEXT;
    }
    gm_sim *gpu = current->machine;
    pthread_mutex_lock(&gpu->lock);
    gpu->card = current;
    gm_cu_result result = gm_sim_admit(gpu, call);
    if (current->retains == 0) {
        result = GM_CU_CONTEXT_IS_DESTROYED;
    } else if (current->poison != GM_CU_SUCCESS) {
        result = current->poison;
    }
    if (result != GM_CU_SUCCESS) {
        pthread_mutex_unlock(&gpu->lock);
    }
    return result;
}

static gm_cu_result leave(gm_sim *gpu, gm_cu_result result) {
    pthread_mutex_unlock(&gpu->lock);
    return result;
}

static gm_cu_result entry_cuInit(unsigned flags) {
    return flags == 0 ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

static gm_cu_result entry_cuDriverGetVersion(int *version) {
    *version = VERSION;
    return GM_CU_SUCCESS;
}

static gm_cu_result entry_cuDeviceGetCount(int *count) {
    *count = gm_sim_count();
    return GM_CU_SUCCESS;
}

static gm_cu_result entry_cuDeviceGet(gm_cu_device *device, int ordinal) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(ordinal, GM_CALL_cuDeviceGet, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    *device = ordinal;
    return leave(gpu, GM_CU_SUCCESS);
}

static gm_cu_result entry_cuDeviceGetName(char *name, int size, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceGetName, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (size <= 0) {
        return leave(gpu, GM_CU_INVALID_VALUE);
    }
    snprintf(name, (size_t)size, "%s", gpu->options.name);
    return leave(gpu, GM_CU_SUCCESS);
}

static gm_cu_result entry_cuDeviceTotalMem(size_t *bytes, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceTotalMem, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    *bytes = gpu->options.memory;
    return leave(gpu, GM_CU_SUCCESS);
}

static gm_cu_result attribute_of(const gm_sim *gpu, gm_cu_device_attribute attribute, int *value) {
    const int values[][2] = {
        {GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, gpu->options.virtual_memory},
        {GM_CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
        {GM_CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
        {GM_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, GM_SIM_MOST_THREADS},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, GM_SIM_MOST_THREADS},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, GM_SIM_MOST_THREADS},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, GM_SIM_MOST_THREADS_IN_Z},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, GM_SIM_MOST_BLOCKS_IN_Y_OR_Z},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, GM_SIM_MOST_BLOCKS_IN_Y_OR_Z},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, GM_SIM_USUAL_SHARED_BYTES},
        {GM_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, GM_SIM_MOST_SHARED_BYTES},
        {GM_CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {GM_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
    };
    for (size_t i = 0; i < GM_COUNT(values); i++) {
        if (values[i][0] == attribute) {
            *value = values[i][1];
            return GM_CU_SUCCESS;
        }
    }
    return GM_CU_INVALID_VALUE;
}

static gm_cu_result entry_cuDeviceGetAttribute(int *value, gm_cu_device_attribute attribute,
                                               gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceGetAttribute, &gpu);
    return result != GM_CU_SUCCESS ? result : leave(gpu, attribute_of(gpu, attribute, value));
}

static gm_cu_result entry_cuDevicePrimaryCtxRetain(gm_cu_context *context, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDevicePrimaryCtxRetain, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (gpu->card->retains == 0 && gpu->card->poison != GM_CU_SUCCESS) {
        return leave(gpu, gpu->card->poison);
    }
    gpu->card->retains++;
    *context = gm_card_context(gpu->card);
    return leave(gpu, GM_CU_SUCCESS);
}

static gm_cu_result entry_cuDevicePrimaryCtxRelease(gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDevicePrimaryCtxRelease, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (gpu->card->retains == 0) {
        return leave(gpu, GM_CU_INVALID_CONTEXT);
    }
    if (--gpu->card->retains == 0) {
        gm_sim_end_context(gpu);
    }
    return leave(gpu, GM_CU_SUCCESS);
}

/* These two go uncounted when no context is involved: there is no GPU to count them. */
static gm_cu_result entry_cuCtxGetCurrent(gm_cu_context *context) {
    *context = current ? gm_card_context(current) : NULL;
    return GM_CU_SUCCESS;
}

static gm_cu_result entry_cuCtxSetCurrent(gm_cu_context context) {
    if (context == NULL) {
        current = NULL;
        return GM_CU_SUCCESS;
    }
    gm_sim *gpu;
    gm_cu_result result = enter_device(gm_context_ordinal(context), GM_CALL_cuCtxSetCurrent, &gpu);
    if (result != GM_CU_SUCCESS) {
        return gpu ? result : GM_CU_INVALID_CONTEXT;
    }
    current = gpu->card;
    return leave(gpu, GM_CU_SUCCESS);
}

static gm_cu_result entry_cuCtxSynchronize(void) {
    gm_cu_result result = enter_context(GM_CALL_cuCtxSynchronize);
    return result != GM_CU_SUCCESS
               ? result
               : leave(current->machine, gm_sim_cuCtxSynchronize(current->machine));
}

#define ENTRY(name, symbol, version, parameters, arguments)                                        \
    static gm_cu_result entry_##name parameters {                                                  \
        gm_cu_result result = enter_context(GM_CALL_##name);                                       \
        if (result != GM_CU_SUCCESS) {                                                             \
            return result;                                                                         \
        }                                                                                          \
        return leave(current->machine, gm_sim_##name(current->machine, GM_SIM_SPREAD arguments));  \
    }
GM_CONTEXT_CALLS(ENTRY)

#define FIELD(name, ...) .name = entry_##name,
const gm_driver gm_sim_driver = {GM_DRIVER_CALLS(FIELD)};
