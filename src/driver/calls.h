/* The one list of driver calls: X(name, symbol, version, parameters, arguments).
 *
 * `symbol` is the exact export, since a bare name such as cuMemAlloc is an older interface, and
 * `version` is the toolkit release that introduced that export. Each is the oldest that serves,
 * so driver 525 has them all. */
#pragma once

#include "driver/types.h"

/* clang-format off */

/* Calls that work without a current context. */
#define GM_SETUP_CALLS(X) \
    X(cuInit, cuInit, 2000, (unsigned flags), (flags)) \
    X(cuDriverGetVersion, cuDriverGetVersion, 2020, (int *version), (version)) \
    X(cuDeviceGetCount, cuDeviceGetCount, 2000, (int *count), (count)) \
    X(cuDeviceGet, cuDeviceGet, 2000, (gm_cu_device *device, int ordinal), (device, ordinal)) \
    X(cuDeviceGetName, cuDeviceGetName, 2000, \
      (char *name, int size, gm_cu_device device), (name, size, device)) \
    X(cuDeviceTotalMem, cuDeviceTotalMem_v2, 3020, \
      (size_t *bytes, gm_cu_device device), (bytes, device)) \
    X(cuDeviceGetAttribute, cuDeviceGetAttribute, 2000, \
      (int *value, gm_cu_device_attribute attribute, gm_cu_device device), \
      (value, attribute, device)) \
    X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, \
      (gm_cu_context *context, gm_cu_device device), (context, device)) \
    X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, 11000, \
      (gm_cu_device device), (device)) \
    X(cuCtxGetCurrent, cuCtxGetCurrent, 4000, (gm_cu_context *context), (context)) \
    X(cuCtxSetCurrent, cuCtxSetCurrent, 4000, (gm_cu_context context), (context))

/* Calls that we make only with our context current. All but cuCtxSynchronize take arguments. */
#define GM_CONTEXT_CALLS(X) \
    X(cuMemGetInfo, cuMemGetInfo_v2, 3020, (size_t *free_bytes, size_t *total_bytes), \
      (free_bytes, total_bytes)) \
    X(cuMemAlloc, cuMemAlloc_v2, 3020, (gm_cu_ptr *ptr, size_t bytes), (ptr, bytes)) \
    X(cuMemFree, cuMemFree_v2, 3020, (gm_cu_ptr ptr), (ptr)) \
    X(cuMemHostAlloc, cuMemHostAlloc, 2020, \
      (void **host, size_t bytes, unsigned flags), (host, bytes, flags)) \
    X(cuMemFreeHost, cuMemFreeHost, 2000, (void *host), (host)) \
    X(cuMemAllocManaged, cuMemAllocManaged, 6000, \
      (gm_cu_ptr *ptr, size_t bytes, unsigned flags), (ptr, bytes, flags)) \
    X(cuMemPrefetchAsync, cuMemPrefetchAsync, 8000, \
      (gm_cu_ptr ptr, size_t bytes, gm_cu_device device, gm_cu_stream stream), \
      (ptr, bytes, device, stream)) \
    X(cuMemPoolCreate, cuMemPoolCreate, 11020, \
      (gm_cu_pool *pool, const gm_cu_pool_properties *properties), (pool, properties)) \
    X(cuMemPoolDestroy, cuMemPoolDestroy, 11020, (gm_cu_pool pool), (pool)) \
    X(cuMemPoolSetAttribute, cuMemPoolSetAttribute, 11020, \
      (gm_cu_pool pool, gm_cu_pool_attribute attribute, void *value), (pool, attribute, value)) \
    X(cuMemPoolGetAttribute, cuMemPoolGetAttribute, 11020, \
      (gm_cu_pool pool, gm_cu_pool_attribute attribute, void *value), (pool, attribute, value)) \
    X(cuMemPoolTrimTo, cuMemPoolTrimTo, 11020, (gm_cu_pool pool, size_t keep), (pool, keep)) \
    X(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, 11020, \
      (gm_cu_ptr *ptr, size_t bytes, gm_cu_pool pool, gm_cu_stream stream), \
      (ptr, bytes, pool, stream)) \
    X(cuMemFreeAsync, cuMemFreeAsync, 11020, (gm_cu_ptr ptr, gm_cu_stream stream), (ptr, stream)) \
    X(cuMemGetAllocationGranularity, cuMemGetAllocationGranularity, 10020, \
      (size_t *bytes, const gm_cu_physical_properties *properties, gm_cu_granularity option), \
      (bytes, properties, option)) \
    X(cuMemAddressReserve, cuMemAddressReserve, 10020, \
      (gm_cu_ptr *ptr, size_t bytes, size_t alignment, gm_cu_ptr hint, gm_cu_flags flags), \
      (ptr, bytes, alignment, hint, flags)) \
    X(cuMemAddressFree, cuMemAddressFree, 10020, (gm_cu_ptr ptr, size_t bytes), (ptr, bytes)) \
    X(cuMemCreate, cuMemCreate, 10020, \
      (gm_cu_physical *physical, size_t bytes, const gm_cu_physical_properties *properties, \
       gm_cu_flags flags), (physical, bytes, properties, flags)) \
    X(cuMemRelease, cuMemRelease, 10020, (gm_cu_physical physical), (physical)) \
    X(cuMemMap, cuMemMap, 10020, \
      (gm_cu_ptr ptr, size_t bytes, size_t offset, gm_cu_physical physical, gm_cu_flags flags), \
      (ptr, bytes, offset, physical, flags)) \
    X(cuMemUnmap, cuMemUnmap, 10020, (gm_cu_ptr ptr, size_t bytes), (ptr, bytes)) \
    X(cuMemSetAccess, cuMemSetAccess, 10020, \
      (gm_cu_ptr ptr, size_t bytes, const gm_cu_access *access, size_t count), \
      (ptr, bytes, access, count)) \
    X(cuMemsetD8Async, cuMemsetD8Async, 3020, \
      (gm_cu_ptr ptr, unsigned char byte, size_t bytes, gm_cu_stream stream), \
      (ptr, byte, bytes, stream)) \
    X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, 3020, \
      (gm_cu_ptr to, const void *from, size_t bytes, gm_cu_stream stream), \
      (to, from, bytes, stream)) \
    X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, 3020, \
      (void *to, gm_cu_ptr from, size_t bytes, gm_cu_stream stream), (to, from, bytes, stream)) \
    X(cuMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, 3020, \
      (gm_cu_ptr to, gm_cu_ptr from, size_t bytes, gm_cu_stream stream), \
      (to, from, bytes, stream)) \
    X(cuMemcpyAsync, cuMemcpyAsync, 4000, \
      (gm_cu_ptr to, gm_cu_ptr from, size_t bytes, gm_cu_stream stream), \
      (to, from, bytes, stream)) \
    X(cuMemcpy2DAsync, cuMemcpy2DAsync_v2, 3020, \
      (const gm_cu_copy_2d *copy, gm_cu_stream stream), (copy, stream)) \
    X(cuMemcpyPeerAsync, cuMemcpyPeerAsync, 4000, \
      (gm_cu_ptr to, gm_cu_context to_context, gm_cu_ptr from, gm_cu_context from_context, \
       size_t bytes, gm_cu_stream stream), (to, to_context, from, from_context, bytes, stream)) \
    X(cuMemcpy3DPeerAsync, cuMemcpy3DPeerAsync, 4000, \
      (const gm_cu_peer_copy_3d *copy, gm_cu_stream stream), (copy, stream)) \
    X(cuStreamCreate, cuStreamCreate, 2000, (gm_cu_stream *stream, unsigned flags), \
      (stream, flags)) \
    X(cuStreamCreateWithPriority, cuStreamCreateWithPriority, 5050, \
      (gm_cu_stream *stream, unsigned flags, int priority), (stream, flags, priority)) \
    X(cuStreamGetPriority, cuStreamGetPriority, 5050, (gm_cu_stream stream, int *priority), \
      (stream, priority)) \
    X(cuStreamDestroy, cuStreamDestroy_v2, 4000, (gm_cu_stream stream), (stream)) \
    X(cuStreamSynchronize, cuStreamSynchronize, 2000, (gm_cu_stream stream), (stream)) \
    X(cuStreamQuery, cuStreamQuery, 2000, (gm_cu_stream stream), (stream)) \
    X(cuStreamGetId, cuStreamGetId, 12000, (gm_cu_stream stream, unsigned long long *id), \
      (stream, id)) \
    X(cuStreamWaitEvent, cuStreamWaitEvent, 3020, \
      (gm_cu_stream stream, gm_cu_event event, unsigned flags), (stream, event, flags)) \
    X(cuLaunchHostFunc, cuLaunchHostFunc, 10000, \
      (gm_cu_stream stream, gm_cu_host_function function, void *data), (stream, function, data)) \
    X(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010, \
      (gm_cu_module *module, const void *image, unsigned option_count, gm_cu_jit_option *options, \
       void **values), (module, image, option_count, options, values)) \
    X(cuModuleUnload, cuModuleUnload, 2000, (gm_cu_module module), (module)) \
    X(cuModuleGetFunction, cuModuleGetFunction, 2000, \
      (gm_cu_function *function, gm_cu_module module, const char *name), (function, module, name)) \
    X(cuModuleGetGlobal, cuModuleGetGlobal_v2, 3020, \
      (gm_cu_ptr *ptr, size_t *bytes, gm_cu_module module, const char *name), \
      (ptr, bytes, module, name)) \
    X(cuFuncGetAttribute, cuFuncGetAttribute, 2020, \
      (int *value, gm_cu_function_attribute attribute, gm_cu_function function), \
      (value, attribute, function)) \
    X(cuFuncSetAttribute, cuFuncSetAttribute, 9000, \
      (gm_cu_function function, gm_cu_function_attribute attribute, int value), \
      (function, attribute, value)) \
    X(cuLaunchKernel, cuLaunchKernel, 4000, \
      (gm_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
       gm_cu_stream stream, void **arguments, void **extra), \
      (function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, \
       arguments, extra)) \
    X(cuEventCreate, cuEventCreate, 2000, (gm_cu_event *event, unsigned flags), (event, flags)) \
    X(cuEventDestroy, cuEventDestroy_v2, 4000, (gm_cu_event event), (event)) \
    X(cuEventRecord, cuEventRecord, 2000, (gm_cu_event event, gm_cu_stream stream), \
      (event, stream)) \
    X(cuEventQuery, cuEventQuery, 2000, (gm_cu_event event), (event)) \
    X(cuEventSynchronize, cuEventSynchronize, 2000, (gm_cu_event event), (event)) \
    X(cuEventElapsedTime, cuEventElapsedTime, 2000, \
      (float *milliseconds, gm_cu_event start, gm_cu_event end), (milliseconds, start, end))

#define GM_DRIVER_CALLS(X) \
    GM_SETUP_CALLS(X) \
    X(cuCtxSynchronize, cuCtxSynchronize, 2000, (void), ()) \
    GM_CONTEXT_CALLS(X)

/* X(name, feature): the calls that a driver may lack. A missing one gives NOT_SUPPORTED. Its feature
 * is one that has a way around it, and is then not used at all; or NONE. */
#define GM_OPTIONAL_CALLS(X) \
    X(cuMemGetAllocationGranularity, VIRTUAL_MEMORY) X(cuMemAddressReserve, VIRTUAL_MEMORY) \
    X(cuMemAddressFree, VIRTUAL_MEMORY) X(cuMemCreate, VIRTUAL_MEMORY) \
    X(cuMemRelease, VIRTUAL_MEMORY) X(cuMemMap, VIRTUAL_MEMORY) X(cuMemUnmap, VIRTUAL_MEMORY) \
    X(cuMemSetAccess, VIRTUAL_MEMORY) \
    X(cuMemPoolCreate, MEMORY_POOLS) X(cuMemPoolDestroy, MEMORY_POOLS) \
    X(cuMemPoolSetAttribute, MEMORY_POOLS) X(cuMemPoolGetAttribute, MEMORY_POOLS) \
    X(cuMemPoolTrimTo, MEMORY_POOLS) X(cuMemAllocFromPoolAsync, MEMORY_POOLS) \
    X(cuMemFreeAsync, MEMORY_POOLS) \
    X(cuMemAllocManaged, NONE) X(cuMemPrefetchAsync, NONE) X(cuMemcpy2DAsync, NONE) \
    X(cuMemcpyPeerAsync, NONE) X(cuMemcpy3DPeerAsync, NONE) \
    X(cuStreamCreateWithPriority, NONE) X(cuStreamGetPriority, NONE) \
    X(cuStreamGetId, NONE) X(cuLaunchHostFunc, NONE) X(cuEventElapsedTime, NONE)

/* clang-format on */
