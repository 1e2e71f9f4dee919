/* Contexts, and each thread's stack of current ones. A card has only its primary context, so to
 * create a context is to retain that one. */
#include "emulate/emulate.h"

enum {
    DEEPEST_STACK = 64
};

static struct {
    uint64_t retains;
    bool is_retained_by_runtime;
    unsigned flags;
} devices[GM_SIM_MOST_CARDS];

/* The contexts under the thread's current one. */
static _Thread_local gm_cu_context covered[DEEPEST_STACK];
static _Thread_local size_t depth;

static gm_cu_context current(void) {
    gm_cu_context context = NULL;
    SIM(cuCtxGetCurrent)(&context);
    return context;
}

gm_cu_result emu_check_device(int device) {
    return device >= 0 && device < emu_device_count() ? GM_CU_SUCCESS : GM_CU_INVALID_DEVICE;
}

gm_cu_context emu_context_of(int device) {
    return gm_sim_context(emu_simulator(), device);
}

gm_cu_result emu_device_of(gm_cu_context context, int *device) {
    context = context ? context : current();
    for (int i = 0; i < emu_device_count(); i++) {
        if (emu_context_of(i) == context) {
            return gm_sim_answer(device, i);
        }
    }
    return GM_CU_INVALID_CONTEXT;
}

int emu_ordinal_of(gm_cu_context context) {
    int device = -1;
    emu_device_of(context, &device);
    return device;
}

int emu_current_device(void) {
    int device = emu_ordinal_of(NULL);
    return device < 0 ? 0 : device;
}

gm_cu_result emu_retain(gm_cu_context *context, int device) {
    EMU_TRY(emu_check_device(device));
    EMU_TRY(SIM(cuDevicePrimaryCtxRetain)(context, device));
    devices[device].retains++;
    return GM_CU_SUCCESS;
}

/* A context's queued work is dropped when it ends, so that is checked first. */
gm_cu_result emu_release(int device) {
    EMU_TRY(emu_check_device(device));
    if (devices[device].retains == 0) {
        return GM_CU_INVALID_CONTEXT;
    }
    if (--devices[device].retains == 0) {
        gm_sim_settle(emu_simulator());
        emu_report_leaks(device);
        emu_forget_modules(device);
        devices[device].is_retained_by_runtime = false;
    }
    return SIM(cuDevicePrimaryCtxRelease)(device);
}

gm_cu_result emu_reset(int device) {
    EMU_TRY(emu_check_device(device));
    uint64_t others = devices[device].retains - devices[device].is_retained_by_runtime;
    while (devices[device].retains > 0) {
        EMU_TRY(emu_release(device));
    }
    /* A reset releases nobody's reference. After a fault none can be had again. */
    for (gm_cu_context context; others > 0 && emu_retain(&context, device) == GM_CU_SUCCESS;) {
        others--;
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_use_device(int device) {
    EMU_TRY(emu_check_device(device));
    if (!devices[device].is_retained_by_runtime) {
        EMU_TRY(emu_retain(&(gm_cu_context){0}, device));
        devices[device].is_retained_by_runtime = true;
    }
    gm_cu_context context = emu_context_of(device);
    return current() == context ? GM_CU_SUCCESS : SIM(cuCtxSetCurrent)(context);
}

gm_cu_result emu_prepare_runtime(void) {
    EMU_TRY(emu_start());
    return emu_use_device(emu_current_device());
}

gm_cu_result emu_get_state(int device, unsigned *flags, int *is_active) {
    EMU_TRY(emu_check_device(device));
    if (is_active) {
        *is_active = devices[device].retains > 0;
    }
    return gm_sim_answer(flags, devices[device].flags);
}

/* The flags say how the host waits and the like, which makes no difference here. */
gm_cu_result emu_set_flags(int device, unsigned flags) {
    EMU_TRY(emu_check_device(device));
    if (flags > EMU_CONTEXT_FLAGS) {
        return GM_CU_INVALID_VALUE;
    }
    devices[device].flags = flags;
    return GM_CU_SUCCESS;
}

/* Setting no context pops the stack. */
gm_cu_result emu_set_context(gm_cu_context context) {
    return SIM(cuCtxSetCurrent)(context == NULL && depth > 0 ? covered[--depth] : context);
}

gm_cu_result emu_push_context(gm_cu_context context) {
    gm_cu_context top = current();
    if (context == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    if (depth == DEEPEST_STACK) {
        return emu_unsupported("a stack of over 64 contexts");
    }
    EMU_TRY(SIM(cuCtxSetCurrent)(context));
    covered[depth] = top;
    depth += top != NULL;
    return GM_CU_SUCCESS;
}

gm_cu_result emu_pop_context(gm_cu_context *context) {
    if (current() == NULL) {
        return GM_CU_INVALID_CONTEXT;
    }
    if (context) {
        *context = current();
    }
    return emu_set_context(NULL);
}

gm_cu_result emu_create_context(gm_cu_context *context, unsigned flags, int device) {
    EMU_TRY(emu_set_flags(device, flags));
    EMU_TRY(emu_retain(context, device));
    return emu_push_context(*context);
}

gm_cu_result emu_destroy_context(gm_cu_context context) {
    int device;
    EMU_TRY(context ? emu_device_of(context, &device) : GM_CU_INVALID_VALUE);
    EMU_TRY(emu_release(device));
    return context == current() ? emu_pop_context(NULL) : GM_CU_SUCCESS;
}

gm_cu_result emu_synchronize(gm_cu_context context) {
    EMU_TRY(emu_check_no_capture());
    if (context == NULL) {
        return SIM(cuCtxSynchronize)();
    }
    EMU_TRY(emu_push_context(context));
    gm_cu_result result = SIM(cuCtxSynchronize)();
    emu_pop_context(NULL);
    return result;
}
