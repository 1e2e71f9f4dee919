/* What the stand-in exports beyond gpumem's own list, in the same form: the calls that other
 * clients of the Driver API make. A call that the toolkit has revised since is here in every later
 * form, so that cuGetProcAddress never hands out a signature that its caller does not expect. */
#pragma once

#include <stdint.h>

#include "driver/calls.h"

/* An enumeration, and structures that the stand-in never looks into. */
typedef int standin_lookup_status;
typedef struct standin_affinity standin_affinity;
typedef struct standin_uuid standin_uuid;

typedef struct {
    standin_affinity *affinities;
    int affinity_count;
    void *graphics;
} standin_context_options;

/* X(name, value): ours is STANDIN_name, the toolkit's CU_name. */
#define STANDIN_CONSTANTS(X)                                                                       \
    X(CTX_FLAGS_MASK, 0xff)                                                                        \
    X(GET_PROC_ADDRESS_LEGACY_STREAM, 1)                                                           \
    X(GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 2)                                               \
    X(GET_PROC_ADDRESS_SUCCESS, 0)                                                                 \
    X(GET_PROC_ADDRESS_SYMBOL_NOT_FOUND, 1)                                                        \
    X(GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT, 2)

#define STANDIN_CONSTANT(name, value) STANDIN_##name = (value),
enum {
    STANDIN_CONSTANTS(STANDIN_CONSTANT)
};
#undef STANDIN_CONSTANT

/* clang-format off */

/* Calls that work before cuInit. */
#define STANDIN_EARLY_CALLS(X) \
    X(cuGetErrorName, cuGetErrorName, 6000, (gm_cu_result code, const char **name), (code, name)) \
    X(cuGetErrorString, cuGetErrorString, 6000, \
      (gm_cu_result code, const char **text), (code, text)) \
    X(cuGetProcAddress, cuGetProcAddress_v2, 12000, \
      (const char *name, void **function, int version, uint64_t flags, \
       standin_lookup_status *status), (name, function, version, flags, status))

#define STANDIN_LATE_CALLS(X) \
    X(cuGetExportTable, cuGetExportTable, 3000, \
      (const void **functions, const standin_uuid *id), (functions, id)) \
    X(cuDeviceComputeCapability, cuDeviceComputeCapability, 2000, \
      (int *major, int *minor, gm_cu_device device), (major, minor, device)) \
    X(cuCtxCreate, cuCtxCreate_v2, 3020, \
      (gm_cu_context *context, unsigned flags, gm_cu_device device), (context, flags, device)) \
    X(cuCtxCreate, cuCtxCreate_v3, 11040, \
      (gm_cu_context *context, standin_affinity *affinities, int affinity_count, unsigned flags, \
       gm_cu_device device), (context, affinities, affinity_count, flags, device)) \
    X(cuCtxCreate, cuCtxCreate_v4, 12050, \
      (gm_cu_context *context, standin_context_options *options, unsigned flags, \
       gm_cu_device device), (context, options, flags, device)) \
    X(cuCtxDestroy, cuCtxDestroy_v2, 4000, (gm_cu_context context), (context)) \
    X(cuCtxPushCurrent, cuCtxPushCurrent_v2, 4000, (gm_cu_context context), (context)) \
    X(cuCtxPopCurrent, cuCtxPopCurrent_v2, 4000, (gm_cu_context *context), (context)) \
    X(cuCtxGetDevice, cuCtxGetDevice, 2000, (gm_cu_device *device), (device)) \
    X(cuCtxGetDevice, cuCtxGetDevice_v2, 13000, \
      (gm_cu_device *device, gm_cu_context context), (device, context)) \
    X(cuCtxSynchronize, cuCtxSynchronize_v2, 13000, (gm_cu_context context), (context)) \
    X(cuEventElapsedTime, cuEventElapsedTime_v2, 12080, \
      (float *milliseconds, gm_cu_event start, gm_cu_event end), (milliseconds, start, end)) \
    X(cuModuleLoadData, cuModuleLoadData, 2000, \
      (gm_cu_module *module, const void *image), (module, image)) \
    X(cuMemAllocHost, cuMemAllocHost_v2, 3020, (void **host, size_t bytes), (host, bytes)) \
    X(cuMemcpyHtoD, cuMemcpyHtoD_v2, 3020, \
      (gm_cu_ptr to, const void *from, size_t bytes), (to, from, bytes)) \
    X(cuMemcpyDtoH, cuMemcpyDtoH_v2, 3020, \
      (void *to, gm_cu_ptr from, size_t bytes), (to, from, bytes)) \
    X(cuMemcpyDtoD, cuMemcpyDtoD_v2, 3020, \
      (gm_cu_ptr to, gm_cu_ptr from, size_t bytes), (to, from, bytes)) \
    X(cuMemsetD8, cuMemsetD8_v2, 3020, \
      (gm_cu_ptr ptr, unsigned char byte, size_t bytes), (ptr, byte, bytes))

#define STANDIN_CALLS(X) STANDIN_EARLY_CALLS(X) STANDIN_LATE_CALLS(X)

/* clang-format on */
