/* The part of the CUDA Driver API's binary interface that we use, declared here so that the build
 * needs no toolkit. spec/c/cuda_declarations.c checks each item against the toolkit's headers. */
#pragma once

#include <stddef.h>

typedef int gm_cu_result;
typedef int gm_cu_device;
typedef unsigned long long gm_cu_ptr;
typedef unsigned long long gm_cu_physical;
typedef unsigned long long gm_cu_flags;
typedef struct gm_cu_context_opaque *gm_cu_context;
typedef struct gm_cu_stream_opaque *gm_cu_stream;
typedef struct gm_cu_event_opaque *gm_cu_event;
typedef struct gm_cu_pool_opaque *gm_cu_pool;
typedef struct gm_cu_module_opaque *gm_cu_module;
typedef struct gm_cu_function_opaque *gm_cu_function;
typedef void (*gm_cu_host_function)(void *);

/* Enumerations. */
typedef int gm_cu_device_attribute;
typedef int gm_cu_pool_attribute;
typedef int gm_cu_granularity;
typedef int gm_cu_function_attribute;
typedef int gm_cu_jit_option;

/* X(name, value): ours is GM_CU_name, the toolkit's CU_name. */
#define GM_CU_CONSTANTS(X)                                                                         \
    X(DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                                                   \
    X(DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2)                                                         \
    X(DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3)                                                         \
    X(DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4)                                                         \
    X(DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                                          \
    X(DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                                                          \
    X(DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                                                          \
    X(DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                                             \
    X(DEVICE_ATTRIBUTE_WARP_SIZE, 10)                                                              \
    X(DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                   \
    X(DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)                                                           \
    X(DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                      \
    X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                               \
    X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                               \
    X(DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)                                                         \
    X(DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 89)                                              \
    X(DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)                                   \
    X(DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)                                                \
    X(DEVICE_ATTRIBUTE_MPS_ENABLED, 133)                                                           \
    X(COMPUTEMODE_PROHIBITED, 2)                                                                   \
    X(COMPUTEMODE_EXCLUSIVE_PROCESS, 3)                                                            \
    X(FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                                                     \
    X(FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                                                         \
    X(FUNC_ATTRIBUTE_NUM_REGS, 4)                                                                  \
    X(FUNC_ATTRIBUTE_PTX_VERSION, 5)                                                               \
    X(FUNC_ATTRIBUTE_BINARY_VERSION, 6)                                                            \
    X(FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)                                          \
    X(FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 15)                                     \
    X(FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                             \
    X(JIT_ERROR_LOG_BUFFER, 5)                                                                     \
    X(JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                          \
    X(LAUNCH_PARAM_END_AS_INT, 0)                                                                  \
    X(LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                                                       \
    X(LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)                                                          \
    X(STREAM_NON_BLOCKING, 1)                                                                      \
    X(EVENT_BLOCKING_SYNC, 1)                                                                      \
    X(EVENT_DISABLE_TIMING, 2)                                                                     \
    X(EVENT_INTERPROCESS, 4)                                                                       \
    X(EVENT_WAIT_EXTERNAL, 1)                                                                      \
    X(LIMIT_MALLOC_HEAP_SIZE, 2)                                                                   \
    X(DEVICE_CPU, -1)                                                                              \
    X(MEMORYTYPE_HOST, 1)                                                                          \
    X(MEMORYTYPE_DEVICE, 2)                                                                        \
    X(MEMORYTYPE_UNIFIED, 4)                                                                       \
    X(MEMHOSTALLOC_PORTABLE, 1)                                                                    \
    X(MEMHOSTALLOC_DEVICEMAP, 2)                                                                   \
    X(MEMHOSTALLOC_WRITECOMBINED, 4)                                                               \
    X(MEM_ATTACH_GLOBAL, 1)                                                                        \
    X(MEM_ATTACH_HOST, 2)                                                                          \
    X(MEM_ALLOCATION_TYPE_PINNED, 1)                                                               \
    X(MEM_LOCATION_TYPE_DEVICE, 1)                                                                 \
    X(MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                                          \
    X(MEM_ALLOC_GRANULARITY_MINIMUM, 0)                                                            \
    X(MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1)                                             \
    X(MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                                           \
    X(MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)                                                        \
    X(MEMPOOL_ATTR_RESERVED_MEM_HIGH, 6)                                                           \
    X(MEMPOOL_ATTR_USED_MEM_CURRENT, 7)                                                            \
    X(MEMPOOL_ATTR_USED_MEM_HIGH, 8)

/* X(name, value, sticky): ours is GM_CU_name, the toolkit's CUDA_ERROR_name. After a sticky error
 * the context answers every call with it. */
#define GM_CU_ERRORS(X)                                                                            \
    X(INVALID_VALUE, 1, false)                                                                     \
    X(OUT_OF_MEMORY, 2, false)                                                                     \
    X(NOT_INITIALIZED, 3, false)                                                                   \
    X(DEINITIALIZED, 4, false)                                                                     \
    X(STUB_LIBRARY, 34, false)                                                                     \
    X(CALL_REQUIRES_NEWER_DRIVER, 36, false)                                                       \
    X(DEVICE_UNAVAILABLE, 46, false)                                                               \
    X(NO_DEVICE, 100, false)                                                                       \
    X(INVALID_DEVICE, 101, false)                                                                  \
    X(DEVICE_NOT_LICENSED, 102, false)                                                             \
    X(INVALID_IMAGE, 200, false)                                                                   \
    X(INVALID_CONTEXT, 201, false)                                                                 \
    X(MAP_FAILED, 205, false)                                                                      \
    X(UNMAP_FAILED, 206, false)                                                                    \
    X(ALREADY_MAPPED, 208, false)                                                                  \
    X(NO_BINARY_FOR_GPU, 209, false)                                                               \
    X(NOT_MAPPED, 211, false)                                                                      \
    X(ECC_UNCORRECTABLE, 214, true)                                                                \
    X(UNSUPPORTED_LIMIT, 215, false)                                                               \
    X(INVALID_PTX, 218, false)                                                                     \
    X(NVLINK_UNCORRECTABLE, 220, true)                                                             \
    X(JIT_COMPILER_NOT_FOUND, 221, false)                                                          \
    X(UNSUPPORTED_PTX_VERSION, 222, false)                                                         \
    X(JIT_COMPILATION_DISABLED, 223, false)                                                        \
    X(CONTAINED, 226, true)                                                                        \
    X(INVALID_SOURCE, 300, false)                                                                  \
    X(FILE_NOT_FOUND, 301, false)                                                                  \
    X(SHARED_OBJECT_SYMBOL_NOT_FOUND, 302, false)                                                  \
    X(SHARED_OBJECT_INIT_FAILED, 303, false)                                                       \
    X(OPERATING_SYSTEM, 304, false)                                                                \
    X(INVALID_HANDLE, 400, false)                                                                  \
    X(ILLEGAL_STATE, 401, false)                                                                   \
    X(NOT_FOUND, 500, false)                                                                       \
    X(NOT_READY, 600, false)                                                                       \
    X(ILLEGAL_ADDRESS, 700, true)                                                                  \
    X(LAUNCH_OUT_OF_RESOURCES, 701, false)                                                         \
    X(LAUNCH_TIMEOUT, 702, true)                                                                   \
    X(PEER_ACCESS_ALREADY_ENABLED, 704, false)                                                     \
    X(PEER_ACCESS_NOT_ENABLED, 705, false)                                                         \
    X(CONTEXT_IS_DESTROYED, 709, false)                                                            \
    X(ASSERT, 710, true)                                                                           \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712, false)                                                  \
    X(HOST_MEMORY_NOT_REGISTERED, 713, false)                                                      \
    X(HARDWARE_STACK_ERROR, 714, true)                                                             \
    X(ILLEGAL_INSTRUCTION, 715, true)                                                              \
    X(MISALIGNED_ADDRESS, 716, true)                                                               \
    X(INVALID_ADDRESS_SPACE, 717, true)                                                            \
    X(INVALID_PC, 718, true)                                                                       \
    X(LAUNCH_FAILED, 719, true)                                                                    \
    X(COOPERATIVE_LAUNCH_TOO_LARGE, 720, false)                                                    \
    X(TENSOR_MEMORY_LEAK, 721, true)                                                               \
    X(NOT_PERMITTED, 800, false)                                                                   \
    X(NOT_SUPPORTED, 801, false)                                                                   \
    X(SYSTEM_NOT_READY, 802, false)                                                                \
    X(SYSTEM_DRIVER_MISMATCH, 803, false)                                                          \
    X(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804, false)                                                  \
    X(MPS_CONNECTION_FAILED, 805, false)                                                           \
    X(MPS_RPC_FAILURE, 806, false)                                                                 \
    X(MPS_SERVER_NOT_READY, 807, false)                                                            \
    X(MPS_MAX_CLIENTS_REACHED, 808, false)                                                         \
    X(MPS_MAX_CONNECTIONS_REACHED, 809, false)                                                     \
    X(MPS_CLIENT_TERMINATED, 810, true)                                                            \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, false)                                                      \
    X(STREAM_CAPTURE_INVALIDATED, 901, false)                                                      \
    X(STREAM_CAPTURE_MERGE, 902, false)                                                            \
    X(STREAM_CAPTURE_UNMATCHED, 903, false)                                                        \
    X(STREAM_CAPTURE_UNJOINED, 904, false)                                                         \
    X(STREAM_CAPTURE_ISOLATION, 905, false)                                                        \
    X(STREAM_CAPTURE_IMPLICIT, 906, false)                                                         \
    X(CAPTURED_EVENT, 907, false)                                                                  \
    X(TIMEOUT, 909, false)                                                                         \
    X(GRAPH_EXEC_UPDATE_FAILURE, 910, false)                                                       \
    X(EXTERNAL_DEVICE, 911, true)                                                                  \
    X(UNKNOWN, 999, false)

#define GM_CU_CONSTANT(name, value) GM_CU_##name = (value),
#define GM_CU_ERROR(name, value, sticky) GM_CU_##name = (value),
enum {
    GM_CU_SUCCESS = 0,
    GM_CU_CONSTANTS(GM_CU_CONSTANT) GM_CU_ERRORS(GM_CU_ERROR)
};
#undef GM_CU_CONSTANT
#undef GM_CU_ERROR

typedef struct {
    int type;
    int id;
} gm_cu_location;

typedef struct {
    int type;
    int handle_types;
    gm_cu_location location;
    void *windows_only;
    unsigned char flags[8];
} gm_cu_physical_properties;

typedef struct {
    gm_cu_location location;
    int flags;
} gm_cu_access;

typedef struct {
    int type;
    int handle_types;
    gm_cu_location location;
    void *windows_only;
    size_t most_bytes;          /* 0 for no limit */
    unsigned char reserved[56]; /* later drivers give parts of it meanings; zero is the default */
} gm_cu_pool_properties;

/* One end of a copy of rows. `host` is read only for MEMORYTYPE_HOST, and `ptr` otherwise. */
typedef struct {
    size_t x;
    size_t y;
    int memory_type;
    const void *host;
    gm_cu_ptr ptr;
    void *array;
    size_t pitch;
} gm_cu_side_2d;

typedef struct {
    gm_cu_side_2d from;
    gm_cu_side_2d to;
    size_t width;
    size_t height;
} gm_cu_copy_2d;

typedef struct {
    size_t x;
    size_t y;
    size_t z;
    size_t level;
    int memory_type;
    const void *host;
    gm_cu_ptr ptr;
    void *array;
    gm_cu_context context;
    size_t pitch;
    size_t height;
} gm_cu_peer_side_3d;

typedef struct {
    gm_cu_peer_side_3d from;
    gm_cu_peer_side_3d to;
    size_t width;
    size_t height;
    size_t depth;
} gm_cu_peer_copy_3d;
