/* Created contexts, and each thread's stack of current ones. The software GPU has only its primary
 * context, so to create a context is to retain that one, and a stack is only a depth. */
#include "standin.h"

/* How many entries lie under the thread's current context. */
static _Thread_local size_t covered;

static gm_cu_context current(void) {
    gm_cu_context context = NULL;
    gm_sim_driver.cuCtxGetCurrent(&context);
    return context;
}

gm_cu_result standin_context_health(void) {
    size_t free_bytes;
    size_t total_bytes;
    return gm_sim_driver.cuMemGetInfo(&free_bytes, &total_bytes);
}

/* Setting no context pops the stack. */
gm_cu_result standin_cuCtxSetCurrent(gm_cu_context context) {
    if (context == NULL && covered > 0) {
        covered--;
        return GM_CU_SUCCESS;
    }
    return gm_sim_driver.cuCtxSetCurrent(context);
}

gm_cu_result standin_cuCtxPushCurrent_v2(gm_cu_context context) {
    if (context == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    bool covers = current() != NULL;
    STANDIN_TRY(gm_sim_driver.cuCtxSetCurrent(context));
    covered += covers;
    return GM_CU_SUCCESS;
}

gm_cu_result standin_cuCtxPopCurrent_v2(gm_cu_context *context) {
    gm_cu_context top = current();
    if (top == NULL) {
        return GM_CU_INVALID_CONTEXT;
    }
    if (context != NULL) {
        *context = top;
    }
    return standin_cuCtxSetCurrent(NULL);
}

/* The flags say how the host waits and the like, which makes no difference here. */
gm_cu_result standin_cuCtxCreate_v2(gm_cu_context *context, unsigned flags, gm_cu_device device) {
    if (context == NULL || (flags & ~(unsigned)STANDIN_CTX_FLAGS_MASK) != 0) {
        return GM_CU_INVALID_VALUE;
    }
    STANDIN_TRY(gm_sim_driver.cuDevicePrimaryCtxRetain(context, device));
    return standin_cuCtxPushCurrent_v2(*context);
}

gm_cu_result standin_cuCtxCreate_v3(gm_cu_context *context, standin_affinity *affinities,
                                    int affinity_count, unsigned flags, gm_cu_device device) {
    if (affinities != NULL && affinity_count > 0) {
        return GM_CU_NOT_SUPPORTED;
    }
    return standin_cuCtxCreate_v2(context, flags, device);
}

gm_cu_result standin_cuCtxCreate_v4(gm_cu_context *context, standin_context_options *options,
                                    unsigned flags, gm_cu_device device) {
    standin_context_options chosen = options ? *options : (standin_context_options){0};
    if (chosen.graphics != NULL) {
        return GM_CU_NOT_SUPPORTED;
    }
    return standin_cuCtxCreate_v3(context, chosen.affinities, chosen.affinity_count, flags, device);
}

gm_cu_result standin_cuCtxDestroy_v2(gm_cu_context context) {
    bool was_current = context == current();
    STANDIN_TRY(standin_cuCtxPushCurrent_v2(context));
    gm_cu_result result = gm_sim_driver.cuDevicePrimaryCtxRelease(gm_sim_ordinal(standin_gpu(), 0));
    standin_cuCtxPopCurrent_v2(NULL);
    return result == GM_CU_SUCCESS && was_current ? standin_cuCtxPopCurrent_v2(NULL) : result;
}

/* Makes the call in `context`, or in the current one if that is NULL. */
static gm_cu_result within(gm_cu_context context, gm_cu_result (*call)(void)) {
    if (context == NULL) {
        return call();
    }
    STANDIN_TRY(standin_cuCtxPushCurrent_v2(context));
    gm_cu_result result = call();
    standin_cuCtxPopCurrent_v2(NULL);
    return result;
}

gm_cu_result standin_cuCtxGetDevice_v2(gm_cu_device *device, gm_cu_context context) {
    if (device == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    STANDIN_TRY(within(context, standin_context_health));
    *device = gm_sim_ordinal(standin_gpu(), 0);
    return GM_CU_SUCCESS;
}

gm_cu_result standin_cuCtxGetDevice(gm_cu_device *device) {
    return standin_cuCtxGetDevice_v2(device, NULL);
}

gm_cu_result standin_cuCtxSynchronize_v2(gm_cu_context context) {
    return within(context, gm_sim_driver.cuCtxSynchronize);
}
