-- Correct kernels, each as a name and a body.

local GROUPS = [[
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;]]

local CUB = [[
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>]]

return {
  { "a last-block reduction with no second fence, which resets its counter", [[
    __shared__ bool is_last;
    data[64 + 64 * b + t] = t;
    __threadfence();
    __syncthreads();
    if (t == 0) is_last = atomicInc((unsigned *)data, gridDim.x) == gridDim.x - 1;
    __syncthreads();
    if (is_last) {
      for (int i = 0; i < gridDim.x; i++) atomicAdd(data + 1, data[64 + 64 * i + (t ^ 63)]);
      if (t == 0) data[0] = 0;
    }]] },
  { "a spin lock that every thread takes, and a volatile store opens", [[
    while (atomicCAS(data, 0, 1) != 0) {}
    __threadfence();
    data[1] += t;
    __threadfence();
    *(volatile int *)data = 0;]] },
  { "a barrier of the whole grid", [[
    for (int round = 1; round <= 3; round++) {
      data[64 + round % 2 * 512 + 64 * b + t] = data[64 + (round + 1) % 2 * 512 + t] + 1;
      __syncthreads();
      if (t == 0) {
        __threadfence();
        atomicAdd(data, 1);
        while (*(volatile int *)data < round * gridDim.x) {}
      }
      __syncthreads();
    }]] },
  { "a volatile flag that blocks pass on", [[
    volatile int *turn = data;
    if (t == 0) {
      while (*turn != b) {}
      data[1] += b;
      __threadfence();
      *turn = b + 1;
    }]] },
  { "a compare-and-swap loop that starts with a plain load", [[
    int old = data[0], assumed;
    do {
      assumed = old;
      old = atomicCAS(data, assumed, assumed * 3 + t);
    } while (old != assumed);]] },
  { "stores of one value, which each thread reads back", [[
    __shared__ volatile int size;
    size = data[0] + 5;
    data[1] = 1;
    data[64 + 64 * b + t] = size;]] },
  { "a result that replaces its inputs after a shuffle", [[
    int *row = data + 64 * b + t / 32 * 32, sum = row[t % 32];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (t % 32 == 0) row[5] = sum + 1;]] },
  { "junk that is loaded and shuffled, but never used", [[
    __shared__ int tile[64];
    if (t < 20) tile[t] = t;
    __syncthreads();
    int value = ((volatile int *)tile)[t];
    if (t >= 24) return;
    int next = __shfl_down_sync(0xffffff, value, 1);
    data[64 * b + t] = t < 19 ? value + next : 0;]] },
  { "a copy of a struct with padding", [[
    struct Pair { double sum; int count; };
    __shared__ Pair pairs[64];
    pairs[t].sum = t, pairs[t].count = b;
    __syncthreads();
    ((Pair *)data)[64 * b + t] = pairs[63 - t];]] },
  { "an early return that stores a default", [[
    __shared__ int tile[64];
    if (t >= 40) {
      data[64 * b + t] = -1;
      return;
    }
    tile[t] = t;
    __syncthreads();
    data[64 * b + t] = tile[39 - t];]] },
  { "a pointer that picks between shared arrays", [[
    __shared__ int even[64], odd[64];
    int *from = even, *to = odd;
    even[t] = t;
    for (int i = 0; i < data[0] + 5; i++) {
      __syncthreads();
      to[t] = from[63 - t] + 1;
      int *swap = from; from = to; to = swap;
    }
    data[64 + 64 * b + t] = from[t];]] },
  { "a warp that looks back over earlier blocks, with a fence in its loop", [[
    volatile int *ready = data;
    int before = 0;
    if (t < 32) {
      bool has_all;
      do {
        has_all = t >= b || ready[t];
        __threadfence();
      } while (!__all_sync(~0u, has_all));
      for (int i = 0; i < b; i++) before += data[64 + 64 * i + 63 - t];
    }
    data[64 + 64 * b + t] = before + t;
    __syncthreads();
    if (t == 0) __threadfence(), ready[b] = 1;]] },
  { "CUB's block reduction, scan and sort", prelude = CUB, [[
    using Reduce = cub::BlockReduce<int, 64>;
    using Scan = cub::BlockScan<int, 64>;
    using Sort = cub::BlockRadixSort<int, 64, 2>;
    __shared__ union {
      Reduce::TempStorage reduce;
      Scan::TempStorage scan;
      Sort::TempStorage sort;
    } s;
    int keys[2] = { t * 37 % 64, t * 11 % 64 }, sum = Reduce(s.reduce).Sum(t, 45);
    __syncthreads();
    Scan(s.scan).ExclusiveSum(keys, keys);
    __syncthreads();
    Sort(s.sort).Sort(keys);
    data[64 * b + t] = keys[0] + keys[1] + (t == 0 ? sum : 0);]] },
  { "cooperative groups", prelude = GROUPS, [[
    __shared__ int tile[64];
    auto block = cg::this_thread_block();
    auto eight = cg::tiled_partition<8>(block);
    tile[t] = cg::inclusive_scan(eight, t);
    eight.sync();
    int sum = cg::reduce(eight, tile[t ^ 7], cg::plus<int>());
    block.sync();
    tile[t] = sum + cg::reduce(cg::tiled_partition<64>(block), t, cg::plus<int>());
    block.sync();
    if (t % 3 == 0) {
      auto active = cg::coalesced_threads();
      int first = active.thread_rank() == 0 ? atomicAdd(data, active.size()) : 0;
      data[1 + active.shfl(first, 0) + active.thread_rank()] = tile[63 - t];
    }]] },
  { "cuda::barrier with memcpy_async", prelude = "#include <cuda/barrier>", [[
    __shared__ int tile[64];
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> gate;
    if (t == 0) init(&gate, 64);
    __syncthreads();
    for (int i = 0; i < 3; i++) {
      cuda::memcpy_async(tile + t, data + 64 * i + t, cuda::aligned_size_t<4>(4), gate);
      gate.arrive_and_wait();
      data[256 + 64 * b + t] += tile[63 - t];
      gate.arrive_and_wait();
    }]] },
  { "a cuda::pipeline of the whole block", prelude = GROUPS .. "\n#include <cuda/pipeline>", [[
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
    auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state);
    pipeline.producer_acquire();
    pipeline.producer_commit();
    pipeline.consumer_wait();
    pipeline.consumer_release();]] },
  { "threads that fill their part of a tile and then return", [[
    __shared__ int tile[64];
    tile[t] = t * t;
    if (t >= data[0] + 50) return;
    __syncthreads();
    data[64 + 64 * b + t] = tile[63 - t];]] },
  { "a store and a return from a loop of barriers", [[
    __shared__ int tile[64];
    int sum = t, *out = data + 64 + 64 * b + t;
    for (int i = 0; i < data[0] + 4; i++) {
      if (t >= 50 - 8 * i) {
        *out = -1;
        return;
      }
      tile[t] = sum;
      __syncthreads();
      sum += tile[t / 2];
      __syncthreads();
    }
    *out = 2 * sum;]] },
  { "a store and a return between two calls of a helper with a barrier", [[
    __shared__ int first[64], second[64];
    auto reverse = [t](int *tile, int value, int count) {
      tile[t] = value;
      __syncthreads();
      return tile[count - 1 - t];
    };
    int value = reverse(first, t, 64), *out = data + 64 + 64 * b + t;
    if (t >= data[0] + 50) {
      *out = 0;
      return;
    }
    *out = reverse(second, value, 50);]] },
  { "a last-block ticket that a shuffle hands to the warp", [[
    int ticket = 0;
    if (t == 0) {
      data[8 + b] = b + 1;
      __threadfence();
      ticket = atomicAdd(data, 1);
    }
    if (__shfl_sync(~0u, ticket, 0) == gridDim.x - 1 && t < gridDim.x) {
      atomicAdd(data + 1, data[8 + t]);
    }]] },
  { "a flag that one thread polls for its block, through a shared variable", [[
    volatile int *turn = data;
    __shared__ int seen;
    do {
      __syncthreads();
      if (t == 0) seen = *turn;
      __syncthreads();
    } while (seen != b);
    data[64 + t] += b;
    __syncthreads();
    if (t == 0) __threadfence(), *turn = b + 1;]] },
  { "a poll of the sum of two flags, which is also stored", [[
    volatile int *done = data;
    if (t == 0 && b < 2) data[8 + b] = 5, __threadfence(), done[b] = 1;
    if (t == 0 && b == 2) {
      int count;
      do count = done[0] + done[1]; while (count < 2);
      data[16] = data[8] + data[9], data[17] = count;
    }]] },
  { "a poll of the sum of two floats", [[
    volatile float *done = (float *)data;
    if (t == 0 && b < 2) data[8 + b] = 5, __threadfence(), done[b] = 1;
    if (t == 0 && b == 2) {
      while (done[0] + done[1] < 1.5f) {}
      data[16] = data[8] + data[9];
    }]] },
  { "a store and a return from an unrolled loop of barriers", [[
    __shared__ int tile[64];
    int sum = t, *out = data + 64 + 64 * b + t;
    #pragma unroll
    for (int i = 0; i < 4; i++) {
      if (t >= data[0] + 50 - 8 * i) {
        out[512] = -1;
        return;
      }
      tile[t] = sum;
      __syncthreads();
      *out = sum += tile[t / 2];
      __syncthreads();
    }]] },
}
