/* What a simulated card says of itself: X(name, number, value), for the toolkit's
 * CU_DEVICE_ATTRIBUTE_name. Every other attribute is 0, since the card lacks that feature.
 *
 * The values are an H100's, but for the few multiprocessors. Programs size their grids by those. */
#pragma once

enum {
    GM_SIM_LAST_ATTRIBUTE = 147,
    GM_SIM_ARCHITECTURE = 90,
    GM_SIM_HIGHEST_PRIORITY = -5,

    GM_SIM_MOST_THREADS = 1024,
    GM_SIM_MOST_THREADS_IN_Z = 64,
    GM_SIM_MOST_BLOCKS_IN_Y_OR_Z = 65535,
    GM_SIM_USUAL_SHARED_BYTES = 48 * 1024,
    GM_SIM_MOST_SHARED_BYTES = 227 * 1024,

    /* Of one multiprocessor. */
    GM_SIM_RESIDENT_BLOCKS = 32,
    GM_SIM_RESIDENT_THREADS = 2048,
    GM_SIM_RESIDENT_SHARED_BYTES = 228 * 1024,
    GM_SIM_REGISTERS = 65536
};

#define GM_SIM_ATTRIBUTES(X)                                                                       \
    X(MAX_THREADS_PER_BLOCK, 1, GM_SIM_MOST_THREADS)                                               \
    X(MAX_BLOCK_DIM_X, 2, GM_SIM_MOST_THREADS)                                                     \
    X(MAX_BLOCK_DIM_Y, 3, GM_SIM_MOST_THREADS)                                                     \
    X(MAX_BLOCK_DIM_Z, 4, GM_SIM_MOST_THREADS_IN_Z)                                                \
    X(MAX_GRID_DIM_X, 5, INT32_MAX)                                                                \
    X(MAX_GRID_DIM_Y, 6, GM_SIM_MOST_BLOCKS_IN_Y_OR_Z)                                             \
    X(MAX_GRID_DIM_Z, 7, GM_SIM_MOST_BLOCKS_IN_Y_OR_Z)                                             \
    X(MAX_SHARED_MEMORY_PER_BLOCK, 8, GM_SIM_USUAL_SHARED_BYTES)                                   \
    X(TOTAL_CONSTANT_MEMORY, 9, 65536)                                                             \
    X(WARP_SIZE, 10, 32)                                                                           \
    X(MAX_PITCH, 11, INT32_MAX)                                                                    \
    X(MAX_REGISTERS_PER_BLOCK, 12, GM_SIM_REGISTERS)                                               \
    X(CLOCK_RATE, 13, 1980000)                                                                     \
    X(TEXTURE_ALIGNMENT, 14, 512)                                                                  \
    X(GPU_OVERLAP, 15, 1)                                                                          \
    X(MULTIPROCESSOR_COUNT, 16, GM_PTX_PROCESSORS)                                                 \
    X(CAN_MAP_HOST_MEMORY, 19, 1)                                                                  \
    X(SURFACE_ALIGNMENT, 30, 512)                                                                  \
    X(CONCURRENT_KERNELS, 31, 1)                                                                   \
    X(PCI_BUS_ID, 33, card->number + 1)                                                            \
    X(MEMORY_CLOCK_RATE, 36, 2619000)                                                              \
    X(GLOBAL_MEMORY_BUS_WIDTH, 37, 5120)                                                           \
    X(L2_CACHE_SIZE, 38, 50 << 20)                                                                 \
    X(MAX_THREADS_PER_MULTIPROCESSOR, 39, GM_SIM_RESIDENT_THREADS)                                 \
    X(ASYNC_ENGINE_COUNT, 40, 3)                                                                   \
    X(UNIFIED_ADDRESSING, 41, 1)                                                                   \
    X(TEXTURE_PITCH_ALIGNMENT, 51, 32)                                                             \
    X(COMPUTE_CAPABILITY_MAJOR, 75, 9)                                                             \
    X(STREAM_PRIORITIES_SUPPORTED, 78, 1)                                                          \
    X(GLOBAL_L1_CACHE_SUPPORTED, 79, 1)                                                            \
    X(LOCAL_L1_CACHE_SUPPORTED, 80, 1)                                                             \
    X(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81, GM_SIM_RESIDENT_SHARED_BYTES)                      \
    X(MAX_REGISTERS_PER_MULTIPROCESSOR, 82, GM_SIM_REGISTERS)                                      \
    X(MANAGED_MEMORY, 83, 1)                                                                       \
    X(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87, 2)                                                \
    X(CONCURRENT_MANAGED_ACCESS, 89, 1)                                                            \
    X(COMPUTE_PREEMPTION_SUPPORTED, 90, 1)                                                         \
    X(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91, 1)                                              \
    X(COOPERATIVE_LAUNCH, 95, 1)                                                                   \
    X(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97, GM_SIM_MOST_SHARED_BYTES)                             \
    X(HOST_REGISTER_SUPPORTED, 99, 1)                                                              \
    X(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102, card->machine->options.virtual_memory)             \
    X(MAX_BLOCKS_PER_MULTIPROCESSOR, 106, GM_SIM_RESIDENT_BLOCKS)                                  \
    X(MAX_PERSISTING_L2_CACHE_SIZE, 108, 30 << 20)                                                 \
    X(MAX_ACCESS_POLICY_WINDOW_SIZE, 109, 128 << 20)                                               \
    X(RESERVED_SHARED_MEMORY_PER_BLOCK, 111,                                                       \
      GM_SIM_RESIDENT_SHARED_BYTES - GM_SIM_MOST_SHARED_BYTES)                                     \
    X(MEMORY_POOLS_SUPPORTED, 115, 1)                                                              \
    X(MEM_SYNC_DOMAIN_COUNT, 126, 1)                                                               \
    X(NUMA_ID, 131, -1)                                                                            \
    X(HOST_NUMA_ID, 134, -1)
