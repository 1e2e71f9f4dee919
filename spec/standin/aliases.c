/* Calls that are other spellings of those in the software driver's table. */
#include "standin.h"

gm_cu_result standin_cuDeviceComputeCapability(int *major, int *minor, gm_cu_device device) {
    if (major == NULL || minor == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    STANDIN_TRY(gm_sim_driver.cuDeviceGetAttribute(
        major, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    return gm_sim_driver.cuDeviceGetAttribute(
        minor, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

gm_cu_result standin_cuEventElapsedTime_v2(float *milliseconds, gm_cu_event start,
                                           gm_cu_event end) {
    return gm_sim_driver.cuEventElapsedTime(milliseconds, start, end);
}

gm_cu_result standin_cuModuleLoadData(gm_cu_module *module, const void *image) {
    return gm_sim_driver.cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

gm_cu_result standin_cuMemAllocHost_v2(void **host, size_t bytes) {
    return gm_sim_driver.cuMemHostAlloc(host, bytes, 0);
}
