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

/* On success the current card's machine is locked. GM_CALL_COUNT stands for no counted call. */
static gm_cu_result enter_context(gm_call call) {
    if (current == NULL) {
        return GM_CU_INVALID_CONTEXT;
    }
    gm_sim *gpu = current->machine;
    pthread_mutex_lock(&gpu->lock);
    gpu->card = current;
    gm_cu_result result = call == GM_CALL_COUNT ? GM_CU_SUCCESS : gm_sim_admit(gpu, call);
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

gm_cu_result gm_sim_api_cuInit(unsigned flags) {
    return flags == 0 ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

gm_cu_result gm_sim_api_cuDriverGetVersion(int *version) {
    return gm_sim_answer(version, VERSION);
}

gm_cu_result gm_sim_api_cuDeviceGetCount(int *count) {
    return gm_sim_answer(count, gm_sim_count());
}

gm_cu_result gm_sim_api_cuDeviceGet(gm_cu_device *device, int ordinal) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(ordinal, GM_CALL_cuDeviceGet, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    return leave(gpu, gm_sim_answer(device, ordinal));
}

gm_cu_result gm_sim_api_cuDeviceGetName(char *name, int size, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceGetName, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (name == NULL || size <= 0) {
        return leave(gpu, GM_CU_INVALID_VALUE);
    }
    snprintf(name, (size_t)size, "%s", gpu->options.name);
    return leave(gpu, GM_CU_SUCCESS);
}

gm_cu_result gm_sim_api_cuDeviceTotalMem(size_t *bytes, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceTotalMem, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    return leave(gpu, gm_sim_answer(bytes, gpu->options.memory));
}

gm_cu_result gm_sim_api_cuDeviceGetAttribute(int *value, gm_cu_device_attribute attribute,
                                             gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDeviceGetAttribute, &gpu);
    return result != GM_CU_SUCCESS
               ? result
               : leave(gpu, gm_sim_device_attribute(gpu->card, attribute, value));
}

gm_cu_result gm_sim_api_cuDevicePrimaryCtxRetain(gm_cu_context *context, gm_cu_device device) {
    gm_sim *gpu;
    gm_cu_result result = enter_device(device, GM_CALL_cuDevicePrimaryCtxRetain, &gpu);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (gpu->card->retains == 0 && gpu->card->poison != GM_CU_SUCCESS) {
        return leave(gpu, gpu->card->poison);
    }
    gpu->card->retains += context != NULL;
    return leave(gpu, gm_sim_answer(context, gm_card_context(gpu->card)));
}

gm_cu_result gm_sim_api_cuDevicePrimaryCtxRelease(gm_cu_device device) {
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
gm_cu_result gm_sim_api_cuCtxGetCurrent(gm_cu_context *context) {
    return gm_sim_answer(context, current ? gm_card_context(current) : NULL);
}

gm_cu_result gm_sim_api_cuCtxSetCurrent(gm_cu_context context) {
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

gm_cu_result gm_sim_api_cuCtxSynchronize(void) {
    gm_cu_result result = enter_context(GM_CALL_cuCtxSynchronize);
    return result != GM_CU_SUCCESS
               ? result
               : leave(current->machine, gm_sim_cuCtxSynchronize(current->machine));
}

#define ENTRY(name, call, implementation, parameters, arguments)                                   \
    gm_cu_result gm_sim_api_##name parameters {                                                    \
        gm_cu_result result = enter_context(call);                                                 \
        if (result != GM_CU_SUCCESS) {                                                             \
            return result;                                                                         \
        }                                                                                          \
        return leave(current->machine, implementation(current->machine, GM_SIM_SPREAD arguments)); \
    }

#define CONTEXT_ENTRY(name, symbol, version, parameters, arguments)                                \
    ENTRY(name, GM_CALL_##name, gm_sim_##name, parameters, arguments)
GM_CONTEXT_CALLS(CONTEXT_ENTRY)

#define FOREIGN_ENTRY(name, counted_as, parameters, arguments)                                     \
    ENTRY(name, counted_as, gm_sim_do_##name, parameters, arguments)
GM_SIM_FOREIGN_CALLS(FOREIGN_ENTRY)

#define FIELD(name, ...) .name = gm_sim_api_##name,
const gm_driver gm_sim_driver = {GM_DRIVER_CALLS(FIELD)};
