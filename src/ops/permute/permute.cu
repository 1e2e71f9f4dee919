#include "ops/permute/layout.h"

/* Each thread moves a tile of one element. */
extern "C" __global__ void permute_elements(const void *__restrict__ x, void *__restrict__ y,
                                            gm_permute_layout layout) {
    u64 number = u64(blockIdx.x) * GM_PERMUTE_THREADS + threadIdx.x;
    if (number < layout.tiles) {
        gm_permute_tile tile = gm_permute_locate(&layout, number);
        gm_element_store(y, tile.to, layout.bytes, gm_element_load(x, tile.from, layout.bytes));
    }
}

/* Each block transposes a tile in shared memory, so that loads and stores are both coalesced. */
extern "C" __global__ void permute_tiles(const void *__restrict__ x, void *__restrict__ y,
                                         gm_permute_layout layout) {
    constexpr u32 WARPS = GM_PERMUTE_THREADS / GM_PERMUTE_TILE;
    __shared__ u64 staged[GM_PERMUTE_TILE][GM_PERMUTE_TILE + 1];
    gm_permute_tile tile = gm_permute_locate(&layout, blockIdx.x);
    u32 lane = threadIdx.x % GM_PERMUTE_TILE;
    u32 warp = threadIdx.x / GM_PERMUTE_TILE;
#pragma unroll 1
    for (u32 i = warp; i < tile.extents[0] && lane < tile.extents[1]; i += WARPS) {
        u64 from = tile.from + i * layout.axes[0].from_stride + lane;
        staged[i][lane] = gm_element_load(x, from, layout.bytes);
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = warp; i < tile.extents[1] && lane < tile.extents[0]; i += WARPS) {
        u64 to = tile.to + i * layout.axes[1].to_stride + lane;
        gm_element_store(y, to, layout.bytes, staged[lane][i]);
    }
}
