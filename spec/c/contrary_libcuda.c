/* A libcuda.so.1 that passes its calls to the stand-in, but for the ways in which the words of the
 * variable CONTRARY_CUDA tell it to differ. Some are within what cuda.h allows, and some not. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver/driver.h"

#define GRANULE ((size_t)2 << 20)
#define HOST_PAGE 4096

static gm_driver standin;
static gm_driver table;

static bool is(const char *quirk) {
    const char *quirks = getenv("CONTRARY_CUDA");
    return quirks && strstr(quirks, quirk);
}

static gm_cu_result get_attribute(int *value, gm_cu_device_attribute attribute,
                                  gm_cu_device device) {
    if (attribute == GM_CU_DEVICE_ATTRIBUTE_MPS_ENABLED && is("mps")) {
        *value = 1;
    } else if (attribute == GM_CU_DEVICE_ATTRIBUTE_COMPUTE_MODE && is("taken")) {
        *value = GM_CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    } else if (attribute == GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR && is("old")) {
        *value = 7;
    } else if (attribute == GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED &&
               is("old")) {
        *value = 0;
    } else {
        return standin.cuDeviceGetAttribute(value, attribute, device);
    }
    return GM_CU_SUCCESS;
}

/* cuda.h does not say what the default alignment is. */
static gm_cu_result reserve(gm_cu_ptr *ptr, size_t bytes, size_t alignment, gm_cu_ptr hint,
                            gm_cu_flags flags) {
    bool shifts = alignment == 0 && is("unaligned_reservations");
    gm_cu_result code =
        standin.cuMemAddressReserve(ptr, bytes + (shifts ? GRANULE : 0), alignment, hint, flags);
    *ptr += shifts ? HOST_PAGE : 0;
    return code;
}

static gm_cu_result allocate(gm_cu_ptr *ptr, size_t bytes) {
    gm_cu_result code = standin.cuMemAlloc(ptr, bytes);
    *ptr += bytes == 1 && is("packed") ? 16 : 0;
    return code;
}

__attribute__((constructor)) static void load(void) {
    void *library = dlopen(STANDIN_PATH, RTLD_NOW | RTLD_LOCAL);
#define BIND(name, symbol, ...)                                                                    \
    memcpy((void *)&standin.name, (void *)&(void *){dlsym(library, #symbol)}, sizeof standin.name);
    GM_DRIVER_CALLS(BIND)
    table = standin;
    table.cuDeviceGetAttribute = get_attribute;
    table.cuMemAddressReserve = reserve;
    table.cuMemAlloc = allocate;
}

/* With `curable`, a host function stands for a fault that ends with the context, and the calls that
 * are about no context go on working. It serves a script with one thread. */
static _Thread_local bool has_faulted;
static _Thread_local int retains;

static bool is_refused(gm_call call) {
    retains +=
        (call == GM_CALL_cuDevicePrimaryCtxRetain) - (call == GM_CALL_cuDevicePrimaryCtxRelease);
    has_faulted =
        retains > 0 && (has_faulted || (call == GM_CALL_cuLaunchHostFunc && is("curable")));
    switch (call) {
    case GM_CALL_cuCtxSetCurrent:
        return has_faulted && is("no_current");
    case GM_CALL_cuMemPoolDestroy:
    case GM_CALL_cuMemUnmap:
    case GM_CALL_cuMemRelease:
    case GM_CALL_cuMemAddressFree:
        return false;
    default:
        return has_faulted && call >= GM_CALL_cuCtxSynchronize;
    }
}

static gm_cu_result distort(gm_call call, gm_cu_result code) {
    if ((call == GM_CALL_cuMemHostAlloc && is("crashes")) ||
        (call == GM_CALL_cuInit && is("dies_at_once"))) {
        raise(SIGKILL);
    }
    while (call == GM_CALL_cuMemPoolTrimTo && is("hangs")) {
        pause();
    }
    if (call == GM_CALL_cuDevicePrimaryCtxRetain && is("taken")) {
        return GM_CU_DEVICE_UNAVAILABLE;
    }
    if (call == GM_CALL_cuMemRelease && code == GM_CU_ILLEGAL_ADDRESS && is("other_codes")) {
        return GM_CU_SUCCESS;
    }
    return code == GM_CU_LAUNCH_FAILED && is("other_codes") ? GM_CU_ILLEGAL_INSTRUCTION : code;
}

#define EXPORT(name, symbol, version, parameters, arguments)                                       \
    __attribute__((visibility("default"))) gm_cu_result symbol parameters;                         \
    gm_cu_result symbol parameters {                                                               \
        return is_refused(GM_CALL_##name) ? GM_CU_ILLEGAL_ADDRESS                                  \
                                          : distort(GM_CALL_##name, table.name arguments);         \
    }
GM_DRIVER_CALLS(EXPORT)
