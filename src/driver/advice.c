/* What to do about the failures that come from a machine's setup and not from the program. */
#include "base/size.h"
#include "driver/driver.h"

static const struct {
    gm_call call;
    gm_cu_result code;
    const char *advice;
} known[] = {
    {GM_CALL_cuInit, GM_CU_STUB_LIBRARY,
     "libcuda.so.1 is the toolkit's stub: take its folder off LD_LIBRARY_PATH"},
    {GM_CALL_cuInit, GM_CU_SYSTEM_DRIVER_MISMATCH,
     "the library and the kernel module differ, as after an upgrade without a reboot"},
    {GM_CALL_cuInit, GM_CU_COMPAT_NOT_SUPPORTED_ON_DEVICE,
     "libcuda.so.1 is a forward-compatibility build, which this GPU cannot use: take its compat "
     "folder off the library path"},
    {GM_CALL_cuInit, GM_CU_SYSTEM_NOT_READY,
     "a machine with NVSwitch needs nvidia-fabricmanager running"},
    {GM_CALL_cuInit, GM_CU_OUT_OF_MEMORY,
     "the driver reserves much address space: lift ulimit -v, and under AddressSanitizer set "
     "ASAN_OPTIONS=protect_shadow_gap=0"},
    {GM_CALL_cuInit, GM_CU_NOT_INITIALIZED,
     "a process that was forked after CUDA started cannot use it: use a gpumem.worker"},
    {GM_CALL_cuInit, GM_CU_UNKNOWN,
     "see that the nvidia_uvm module is loaded and /dev/nvidia-uvm can be opened"},
    {GM_CALL_cuDevicePrimaryCtxRetain, GM_CU_DEVICE_UNAVAILABLE,
     "the GPU's compute mode may be exclusive, with another process on it, such as a worker's "
     "parent"},
    {GM_CALL_cuDevicePrimaryCtxRetain, GM_CU_OUT_OF_MEMORY,
     "a context takes some hundreds of MiB, which other processes may have left no room for"},
    {GM_CALL_cuDevicePrimaryCtxRetain, GM_CU_UNKNOWN, "the GPU's compute mode may be prohibited"},
    {GM_CALL_cuModuleLoadDataEx, GM_CU_JIT_COMPILER_NOT_FOUND,
     "the driver's libnvidia-ptxjitcompiler.so.1 is not installed, or not in this container"},
    {GM_CALL_cuModuleLoadDataEx, GM_CU_JIT_COMPILATION_DISABLED,
     "gpumem's own kernels are PTX: unset CUDA_DISABLE_PTX_JIT"},
};

const char *gm_cu_advice(gm_call call, gm_cu_result code) {
    if (code == GM_CU_CONTEXT_IS_DESTROYED) {
        return "other code in this process has reset the device, as cudaDeviceReset does";
    }
    for (size_t i = 0; i < GM_COUNT(known); i++) {
        if (known[i].call == call && known[i].code == code) {
            return known[i].advice;
        }
    }
    return NULL;
}
