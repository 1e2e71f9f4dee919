/* Holds our declarations of the Driver API to the toolkit's headers, when this file is compiled,
 * and our symbol names to the toolkit's stub library, when it is run. */
#include "check.h"

#ifdef GPUMEM_CUDA_STUB
#include <cuda.h>
#include <cudaTypedefs.h>
#include <string.h>

#include "driver/driver.h"

#define SAME(condition) _Static_assert(condition, #condition)
#define SAME_TYPE(ours, theirs) SAME(__builtin_types_compatible_p(ours, theirs))
#define SAME_SHAPE(ours, theirs)                                                                   \
    SAME(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs))
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
    SAME(offsetof(ours, our_field) == offsetof(theirs, their_field) &&                             \
         sizeof(((ours *)0)->our_field) == sizeof(((theirs *)0)->their_field))

#define CONSTANT(name, value) SAME((int)CU_##name == (value));
GM_CU_CONSTANTS(CONSTANT)
#define ERROR(name, value, sticky) SAME((int)CUDA_ERROR_##name == (value));
GM_CU_ERRORS(ERROR)

SAME_TYPE(gm_cu_device, CUdevice);
SAME_TYPE(gm_cu_ptr, CUdeviceptr);
SAME_TYPE(gm_cu_physical, CUmemGenericAllocationHandle);
SAME_TYPE(gm_cu_host_function, CUhostFn);
SAME_SHAPE(gm_cu_result, CUresult);
SAME_SHAPE(gm_cu_context, CUcontext);
SAME_SHAPE(gm_cu_stream, CUstream);
SAME_SHAPE(gm_cu_event, CUevent);
SAME_SHAPE(gm_cu_pool, CUmemoryPool);
SAME_SHAPE(gm_cu_module, CUmodule);
SAME_SHAPE(gm_cu_function, CUfunction);
SAME_SHAPE(gm_cu_function_attribute, CUfunction_attribute);
SAME_SHAPE(gm_cu_jit_option, CUjit_option);
SAME_SHAPE(gm_cu_device_attribute, CUdevice_attribute);
SAME_SHAPE(gm_cu_pool_attribute, CUmemPool_attribute);
SAME_SHAPE(gm_cu_granularity, CUmemAllocationGranularity_flags);

SAME_SHAPE(gm_cu_location, CUmemLocation);
SAME_FIELD(gm_cu_location, type, CUmemLocation, type);
SAME_FIELD(gm_cu_location, id, CUmemLocation, id);

SAME_SHAPE(gm_cu_access, CUmemAccessDesc);
SAME_FIELD(gm_cu_access, location, CUmemAccessDesc, location);
SAME_FIELD(gm_cu_access, flags, CUmemAccessDesc, flags);

SAME_SHAPE(gm_cu_physical_properties, CUmemAllocationProp);
SAME_FIELD(gm_cu_physical_properties, type, CUmemAllocationProp, type);
SAME_FIELD(gm_cu_physical_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
SAME_FIELD(gm_cu_physical_properties, location, CUmemAllocationProp, location);
SAME_FIELD(gm_cu_physical_properties, windows_only, CUmemAllocationProp, win32HandleMetaData);
SAME_FIELD(gm_cu_physical_properties, flags, CUmemAllocationProp, allocFlags);

SAME_SHAPE(gm_cu_pool_properties, CUmemPoolProps);
SAME_FIELD(gm_cu_pool_properties, type, CUmemPoolProps, allocType);
SAME_FIELD(gm_cu_pool_properties, handle_types, CUmemPoolProps, handleTypes);
SAME_FIELD(gm_cu_pool_properties, location, CUmemPoolProps, location);
SAME_FIELD(gm_cu_pool_properties, windows_only, CUmemPoolProps, win32SecurityAttributes);

#define SAME_SIDE(ours, theirs, side, prefix)                                                      \
    SAME_FIELD(ours, side.x, theirs, prefix##XInBytes);                                            \
    SAME_FIELD(ours, side.y, theirs, prefix##Y);                                                   \
    SAME_FIELD(ours, side.memory_type, theirs, prefix##MemoryType);                                \
    SAME_FIELD(ours, side.host, theirs, prefix##Host);                                             \
    SAME_FIELD(ours, side.ptr, theirs, prefix##Device);                                            \
    SAME_FIELD(ours, side.pitch, theirs, prefix##Pitch)
#define SAME_COPY(ours, theirs)                                                                    \
    SAME_SHAPE(ours, theirs);                                                                      \
    SAME_SIDE(ours, theirs, from, src);                                                            \
    SAME_SIDE(ours, theirs, to, dst);                                                              \
    SAME_FIELD(ours, width, theirs, WidthInBytes);                                                 \
    SAME_FIELD(ours, height, theirs, Height)

/* NOLINTBEGIN(bugprone-sizeof-expression) */
SAME_COPY(gm_cu_copy_2d, CUDA_MEMCPY2D);
SAME_COPY(gm_cu_peer_copy_3d, CUDA_MEMCPY3D_PEER);
SAME_FIELD(gm_cu_peer_copy_3d, from.context, CUDA_MEMCPY3D_PEER, srcContext);
SAME_FIELD(gm_cu_peer_copy_3d, from.height, CUDA_MEMCPY3D_PEER, srcHeight);
SAME_FIELD(gm_cu_peer_copy_3d, to.context, CUDA_MEMCPY3D_PEER, dstContext);
SAME_FIELD(gm_cu_peer_copy_3d, to.height, CUDA_MEMCPY3D_PEER, dstHeight);
SAME_FIELD(gm_cu_peer_copy_3d, depth, CUDA_MEMCPY3D_PEER, Depth);
/* NOLINTEND(bugprone-sizeof-expression) */

/* With their types in place of those just compared, each signature must be theirs exactly: that of
 * the export, and that of the version we claim for it. */
#define gm_cu_context CUcontext
#define gm_cu_stream CUstream
#define gm_cu_event CUevent
#define gm_cu_pool CUmemoryPool
#define gm_cu_module CUmodule
#define gm_cu_function CUfunction
#define gm_cu_function_attribute CUfunction_attribute
#define gm_cu_jit_option CUjit_option
#define gm_cu_device_attribute CUdevice_attribute
#define gm_cu_pool_attribute CUmemPool_attribute
#define gm_cu_granularity CUmemAllocationGranularity_flags
#define gm_cu_access CUmemAccessDesc
#define gm_cu_physical_properties CUmemAllocationProp
#define gm_cu_pool_properties CUmemPoolProps
#define gm_cu_copy_2d CUDA_MEMCPY2D
#define gm_cu_peer_copy_3d CUDA_MEMCPY3D_PEER

/* cuda.h 13 gives this name to a form that driver 525 lacks, and no longer declares the old one. */
#undef cuMemPrefetchAsync
extern __typeof__(*(PFN_cuMemPrefetchAsync_v8000)0) cuMemPrefetchAsync;

#define SIGNATURE(name, symbol, version, parameters, arguments)                                    \
    SAME_TYPE(CUresult(*) parameters, PFN_##name##_v##version);                                    \
    SAME_TYPE(CUresult(*) parameters, __typeof__(&(symbol)));                                      \
    SAME((version) <= 12000);
GM_DRIVER_CALLS(SIGNATURE)

#define SPELL(word) #word
#define EXPAND(word) SPELL(word)
#define NAMES(name, symbol, ...) {#symbol, EXPAND(name)},

/* Our symbol is the one that cuda.h gives the call, unless that is newer than driver 525. */
static void check_versions(void) {
    static const char *const names[][2] = {GM_DRIVER_CALLS(NAMES)};
    for (gm_call call = 0; call < GM_CALL_COUNT; call++) {
        CHECK(strcmp(names[call][0], names[call][1]) == 0 ||
              strcmp(names[call][1], "cuEventElapsedTime_v2") == 0);
    }
}

int main(void) {
    check_versions();
    gm_driver driver;
    gm_error error;
    if (gm_driver_load(GPUMEM_CUDA_STUB, &driver, &error) != GM_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    CHECK(driver.cuInit(0) == GM_CU_STUB_LIBRARY);
    CHECK(driver.cuEventElapsedTime(NULL, NULL, NULL) == GM_CU_STUB_LIBRARY);
    return 0;
}
#else
int main(void) {
    puts("skipped: no CUDA toolkit headers and stub library; set GPUMEM_CUDA_ROOT");
    return CHECK_SKIPPED;
}
#endif
