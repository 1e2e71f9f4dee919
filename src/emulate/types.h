/* The types of CUDA's runtime, and those of its driver that gpumem itself does not use.
 * spec/emulate/declarations.cpp checks each against the toolkits' headers. The runtime's streams,
 * events, pools, attributes and error codes are the driver's. */
#pragma once

#include <stdint.h>

#include "driver/types.h"

typedef struct emu_graph emu_graph; /* an executable graph too */
typedef struct emu_node emu_node;
typedef void (*emu_stream_callback)(gm_cu_stream stream, gm_cu_result status, void *data);

/* X(ours, value, theirs) */
#define EMU_CONSTANTS(X)                                                                           \
    X(INVALID_CONFIGURATION, 9, cudaErrorInvalidConfiguration)                                     \
    X(INVALID_SYMBOL, 13, cudaErrorInvalidSymbol)                                                  \
    X(INVALID_DIRECTION, 21, cudaErrorInvalidMemcpyDirection)                                      \
    X(MISSING_CONFIGURATION, 52, cudaErrorMissingConfiguration)                                    \
    X(INVALID_FUNCTION, 98, cudaErrorInvalidDeviceFunction)                                        \
    X(HOST_TO_DEVICE, 1, cudaMemcpyHostToDevice)                                                   \
    X(DEVICE_TO_HOST, 2, cudaMemcpyDeviceToHost)                                                   \
    X(DEVICE_TO_DEVICE, 3, cudaMemcpyDeviceToDevice)                                               \
    X(ANY_DIRECTION, 4, cudaMemcpyDefault)                                                         \
    X(MEMORY_MANAGED, 3, cudaMemoryTypeManaged)                                                    \
    X(NO_DEVICE, -2, cudaInvalidDeviceId)                                                          \
    X(CONTEXT_FLAGS, 0xff, CU_CTX_FLAGS_MASK)                                                      \
    X(CAPTURE_RELAXED, 2, cudaStreamCaptureModeRelaxed)                                            \
    X(CAPTURE_ACTIVE, 1, cudaStreamCaptureStatusActive)                                            \
    X(CAPTURE_INVALIDATED, 2, cudaStreamCaptureStatusInvalidated)                                  \
    X(UPDATE_TOPOLOGY_CHANGED, 2, cudaGraphExecUpdateErrorTopologyChanged)                         \
    X(LAUNCH_COOPERATIVE, 2, cudaLaunchAttributeCooperative)                                       \
    X(LAUNCH_CLUSTER, 4, cudaLaunchAttributeClusterDimension)                                      \
    X(LAUNCH_PROGRAMMATIC_EVENT, 7, cudaLaunchAttributeProgrammaticEvent)                          \
    X(LAUNCH_COMPLETION_EVENT, 12, cudaLaunchAttributeLaunchCompletionEvent)                       \
    X(POINTER_CONTEXT, 1, CU_POINTER_ATTRIBUTE_CONTEXT)                                            \
    X(POINTER_MEMORY_TYPE, 2, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)                                    \
    X(POINTER_ON_DEVICE, 3, CU_POINTER_ATTRIBUTE_DEVICE_POINTER)                                   \
    X(POINTER_ON_HOST, 4, CU_POINTER_ATTRIBUTE_HOST_POINTER)                                       \
    X(POINTER_IS_MANAGED, 8, CU_POINTER_ATTRIBUTE_IS_MANAGED)                                      \
    X(POINTER_DEVICE, 9, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)                                      \
    X(POINTER_RANGE_START, 11, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)                              \
    X(POINTER_RANGE_SIZE, 12, CU_POINTER_ATTRIBUTE_RANGE_SIZE)                                     \
    X(LOOKUP_PER_THREAD, 2, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)                         \
    X(LOOKUP_NOT_FOUND, 1, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND)                                   \
    X(LOOKUP_TOO_OLD, 2, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT)                               \
    X(LAZY_LOADING, 2, CU_MODULE_LAZY_LOADING)                                                     \
    X(KERNEL_NODE, 0, cudaGraphNodeTypeKernel)                                                     \
    X(COPY_NODE, 1, cudaGraphNodeTypeMemcpy)                                                       \
    X(FILL_NODE, 2, cudaGraphNodeTypeMemset)                                                       \
    X(HOST_NODE, 3, cudaGraphNodeTypeHost)                                                         \
    X(CHILD_NODE, 4, cudaGraphNodeTypeGraph)                                                       \
    X(EMPTY_NODE, 5, cudaGraphNodeTypeEmpty)                                                       \
    X(WAIT_NODE, 6, cudaGraphNodeTypeWaitEvent)                                                    \
    X(RECORD_NODE, 7, cudaGraphNodeTypeEventRecord)                                                \
    X(ALLOCATION_NODE, 10, cudaGraphNodeTypeMemAlloc)                                              \
    X(FREE_NODE, 11, cudaGraphNodeTypeMemFree)                                                     \
    X(FREE_ON_LAUNCH, 1, cudaGraphInstantiateFlagAutoFreeOnLaunch)

#define EMU_CONSTANT(ours, value, theirs) EMU_##ours = (value),
enum {
    EMU_CONSTANTS(EMU_CONSTANT)
};
#undef EMU_CONSTANT

typedef struct {
    unsigned x;
    unsigned y;
    unsigned z;
} emu_dim;

/* A position, or an extent. */
typedef struct {
    size_t x;
    size_t y;
    size_t z;
} emu_extent;

typedef struct {
    void *ptr;
    size_t pitch;
    size_t width;
    size_t height;
} emu_pitched;

typedef struct {
    void *array;
    emu_extent at;
    emu_pitched memory;
} emu_side_3d;

typedef struct {
    emu_side_3d from;
    emu_side_3d to;
    emu_extent extent;
    int direction;
} emu_copy_3d;

typedef struct {
    gm_cu_ptr ptr;
    size_t pitch;
    unsigned value;
    unsigned element_bytes;
    size_t width;
    size_t height;
} emu_fill_node;

typedef struct {
    gm_cu_host_function function;
    void *data;
} emu_host_node;

/* The driver's later form only adds fields. */
typedef struct {
    const void *function;
    emu_dim grid;
    emu_dim block;
    unsigned shared_bytes;
    void **arguments;
    void **extra;
} emu_kernel_node;

typedef struct {
    int id;
    union {
        unsigned numbers[16];
        void *aligned;
    } value;
} emu_launch_attribute;

/* The driver's has an unsigned for `shared_bytes`, and then padding. */
typedef struct {
    emu_dim grid;
    emu_dim block;
    unsigned shared_bytes;
    gm_cu_stream stream;
    emu_launch_attribute *attributes;
    unsigned attribute_count;
} emu_launch_config;

/* These two are followed by fields that are reserved. */
typedef struct {
    size_t sizes[3];  /* the driver's attributes 1 to 3 */
    int most_threads; /* its attribute 0 */
    int others[6];    /* and those from 4 */
    int clusters[6];
} emu_function_attributes;

typedef struct {
    int type;
    int device;
    void *on_device;
    void *on_host;
} emu_pointer_attributes;

typedef struct {
    int result;
    emu_node *node;
    emu_node *from_node;
} emu_update_result;

/* What nvcc's generated code registers. */
typedef struct {
    int magic;
    int version;
    const void *image;
    const void *const *units; /* in version 2, the images that were linked into it, and NULL */
} emu_wrapper;
