/* The layout of cudaDeviceProp, which CUDA 13 changed. Each row is a field that is not zero:
 * X(field, attribute, offset in CUDA 12, offset in CUDA 13). An offset of 0 means no such field. */
#pragma once

enum {
    EMU_NAME_BYTES = 256, /* the name comes first, and then the UUID */
    EMU_TOTAL_MEMORY_OFFSET = 288,
    EMU_PROPERTIES_BYTES_IN_12 = 1032,
    EMU_PROPERTIES_BYTES_IN_13 = 1008
};

#define EMU_PROPERTIES(X)                                                                          \
    X(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK, 296, 296)                                    \
    X(regsPerBlock, MAX_REGISTERS_PER_BLOCK, 304, 304)                                             \
    X(warpSize, WARP_SIZE, 308, 308)                                                               \
    X(memPitch, MAX_PITCH, 312, 312)                                                               \
    X(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK, 320, 320)                                         \
    X(maxThreadsDim[0], MAX_BLOCK_DIM_X, 324, 324)                                                 \
    X(maxThreadsDim[1], MAX_BLOCK_DIM_Y, 328, 328)                                                 \
    X(maxThreadsDim[2], MAX_BLOCK_DIM_Z, 332, 332)                                                 \
    X(maxGridSize[0], MAX_GRID_DIM_X, 336, 336)                                                    \
    X(maxGridSize[1], MAX_GRID_DIM_Y, 340, 340)                                                    \
    X(maxGridSize[2], MAX_GRID_DIM_Z, 344, 344)                                                    \
    X(totalConstMem, TOTAL_CONSTANT_MEMORY, 352, 352)                                              \
    X(major, COMPUTE_CAPABILITY_MAJOR, 360, 360)                                                   \
    X(textureAlignment, TEXTURE_ALIGNMENT, 368, 368)                                               \
    X(texturePitchAlignment, TEXTURE_PITCH_ALIGNMENT, 376, 376)                                    \
    X(multiProcessorCount, MULTIPROCESSOR_COUNT, 388, 384)                                         \
    X(canMapHostMemory, CAN_MAP_HOST_MEMORY, 400, 392)                                             \
    X(surfaceAlignment, SURFACE_ALIGNMENT, 568, 552)                                               \
    X(concurrentKernels, CONCURRENT_KERNELS, 576, 560)                                             \
    X(pciBusID, PCI_BUS_ID, 584, 568)                                                              \
    X(asyncEngineCount, ASYNC_ENGINE_COUNT, 600, 584)                                              \
    X(unifiedAddressing, UNIFIED_ADDRESSING, 604, 588)                                             \
    X(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH, 612, 592)                                           \
    X(l2CacheSize, L2_CACHE_SIZE, 616, 596)                                                        \
    X(persistingL2CacheMaxSize, MAX_PERSISTING_L2_CACHE_SIZE, 620, 600)                            \
    X(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR, 624, 604)                       \
    X(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED, 628, 608)                            \
    X(globalL1CacheSupported, GLOBAL_L1_CACHE_SUPPORTED, 632, 612)                                 \
    X(localL1CacheSupported, LOCAL_L1_CACHE_SUPPORTED, 636, 616)                                   \
    X(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 640, 624)                  \
    X(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR, 648, 632)                           \
    X(managedMemory, MANAGED_MEMORY, 652, 636)                                                     \
    X(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS, 676, 656)                                \
    X(computePreemptionSupported, COMPUTE_PREEMPTION_SUPPORTED, 680, 660)                          \
    X(canUseHostPointerForRegisteredMem, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 684, 664)        \
    X(cooperativeLaunch, COOPERATIVE_LAUNCH, 688, 668)                                             \
    X(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 696, 672)                         \
    X(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR, 712, 688)                         \
    X(accessPolicyMaxWindowSize, MAX_ACCESS_POLICY_WINDOW_SIZE, 716, 692)                          \
    X(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK, 720, 696)                       \
    X(hostRegisterSupported, HOST_REGISTER_SUPPORTED, 728, 704)                                    \
    X(memoryPoolsSupported, MEMORY_POOLS_SUPPORTED, 744, 720)

#define EMU_PROPERTIES_OF_12(X)                                                                    \
    X(clockRate, CLOCK_RATE, 348, 0)                                                               \
    X(deviceOverlap, GPU_OVERLAP, 384, 0)                                                          \
    X(memoryClockRate, MEMORY_CLOCK_RATE, 608, 0)                                                  \
    X(singleToDoublePrecisionPerfRatio, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 668, 0)

#define EMU_PROPERTIES_OF_13(X)                                                                    \
    X(deviceNumaId, NUMA_ID, 0, 760)                                                               \
    X(hostNumaId, HOST_NUMA_ID, 0, 768)
