-- Kernels with a bug unless FIXED: a name, the kind of finding, words of its message, and a body.

local bugs = {}

bugs.races = {
  { "between warps with no barrier", "Race", "shared variable 'tile' (256 bytes)", [[
    __shared__ int tile[64];
    tile[t] = t;
    if (FIXED) __syncthreads();
    data[t] = tile[t ^ 32];]] },
  { "between lanes, though the array is volatile", "Race", "put __syncwarp()", block = 32, [[
    __shared__ volatile int part[64];
    part[t] = t, part[t + 32] = 1;
    __syncwarp();
    for (int step = 16; step > 0; step /= 2) {
      int sum = part[t] + part[t + step];
      if (FIXED) __syncwarp();
      part[t] = sum;
      if (FIXED) __syncwarp();
    }
    data[t] = part[t];]] },
  { "in a volatile sum that later decides a branch", "Race", "put __syncwarp()", block = 32, [[
    __shared__ volatile int part[64];
    int sum = part[t] = part[t + 32] = t;
    for (int step = 16; step > 0; step /= 2) {
      if (FIXED || step == 16) __syncwarp();
      sum += part[t + step];
      if (FIXED) __syncwarp();
      part[t] = sum;
    }
    if (sum > 5) data[t] = 1;]] },
  { "across a shuffle, which orders no store", "Race", "put __syncwarp()", block = 32, [[
    data[t] = t;
    int other = __shfl_xor_sync(~0u, t, 1);
    if (FIXED) __syncwarp();
    data[32 + t] = data[other];]] },
  { "in a ticket with no fence before it", "Race", "__threadfence()", grid = 5, block = 1, [[
    data[1 + b] = b + 1;
    if (FIXED) __threadfence();
    if (atomicAdd(data, 1) == gridDim.x - 1) data[9] = data[1] + data[2];]] },
  { "when the fence has only block scope", "Race", "__threadfence()", grid = 5, block = 1, [[
    data[1 + b] = b + 1;
    FIXED ? __threadfence() : __threadfence_block();
    if (atomicAdd(data, 1) == gridDim.x - 1) data[9] = data[1] + data[2];]] },
  { "between block-scope atomics of two blocks", "Race", "use device scope", grid = 2, [[
    atomicAdd_block(data + (FIXED ? b : 0), 1);]] },
  { "in a lock that is released with no fence", "Race", "block 'data'", grid = 3, [[
    if (t % 16 == 0) {
      while (atomicCAS(data, 0, 1) != 0) {}
      data[1] += 1;
      if (FIXED) __threadfence();
      atomicExch(data, 0);
    }]] },
  { "after a relaxed load of a flag", "Race", "at offset 4", grid = 2, block = 1,
    prelude = "#include <cuda/atomic>", [[
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(data[0]);
    if (b == 0) {
      data[1] = 7;
      flag.store(1, cuda::memory_order_release);
    } else {
      while (!flag.load(FIXED ? cuda::memory_order_acquire : cuda::memory_order_relaxed)) {}
      data[2] = data[1];
    }]] },
  { "with a warp that a named barrier leaves out", "Race", "__syncthreads()", block = 96, [[
    __shared__ int slot;
    if (t == 0) slot = data[1];
    if (t < 32) asm volatile("bar.arrive 1, 64;" ::: "memory");
    else if (t < 64) asm volatile("bar.sync 1, 64;" ::: "memory");
    if (t == (FIXED ? 40 : 70)) data[0] = slot;]] },
  { "with an asynchronous copy that is not awaited", "Race", "asynchronous copy",
    prelude = "#include <cuda_pipeline_primitives.h>", [[
    __shared__ int stage[2][64];
    for (int i = 0; i < 2; i++) {
      __pipeline_memcpy_async(&stage[i][t], data + 64 * i + t, 4);
      __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    __syncthreads();
    data[128 + t] = stage[FIXED ? 0 : 1][63 - t];
    __pipeline_wait_prior(0);]] },
  { "with a store that follows an mbarrier's arrival", "Race", "shared variable 'tile'",
    prelude = "#include <cuda_awbarrier_primitives.h>", [[
    __shared__ __mbarrier_t gate;
    __shared__ int tile[64];
    if (t == 0) __mbarrier_init(&gate, 64);
    __syncthreads();
    if (FIXED) tile[t] = t;
    __mbarrier_token_t token = __mbarrier_arrive(&gate);
    if (!FIXED) tile[t] = t;
    while (!__mbarrier_test_wait(&gate, token)) {}
    data[t] = tile[63 - t];]] },
  { "in a volatile maximum, whose loads decide branches", "Race", "put __syncwarp()", block = 32, [[
    __shared__ volatile int best[32];
    best[t] = t * 7 % 32;
    __syncwarp();
    #pragma unroll
    for (int step = 16; step > 0; step /= 2) {
      if (t < step && best[t + step] > best[t]) best[t] = best[t + step];
      if (FIXED) __syncwarp();
    }
    if (t == 0) data[0] = best[0];]] },
  { "in a lock that is taken with a block-scope fence", "Race", "__threadfence()", grid = 3, [[
    if (t == 0) {
      while (atomicCAS(data, 0, 1) != 0) {}
      FIXED ? __threadfence() : __threadfence_block();
      data[1] += b + 1;
      __threadfence();
      atomicExch(data, 0);
    }]] },
  { "in a plain reset of a counter that others still update", "Race", "variable 'count'", [[
    __shared__ int count;
    if (t == 0) count = 0;
    __syncthreads();
    data[t] = atomicAdd(&count, 1);
    if (FIXED) __syncthreads();
    if (t == 63) count = 0;
    __syncthreads();
    data[64 + t] = count;]] },
}

bugs.junk = {
  { "in a shared sum that was not cleared", "UninitializedRead", "shared variable 'sum'", [[
    __shared__ int sum;
    if (FIXED && t == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, t);
    __syncthreads();
    data[t] = sum;]] },
  { "in a shared flag that decides a branch", "UninitializedRead", "shared variable 'found'", [[
    __shared__ int found;
    if (FIXED && t == 0) found = 0;
    __syncthreads();
    if (data[t] == 9) found = data[99];
    __syncthreads();
    if (found) atomicAdd(data + 64, 1);]] },
  { "in a local array", "UninitializedRead", "local memory", [[
    int own[32];
    for (int i = 0; i < data[0] + (FIXED ? 32 : 16); i++) own[i] = i;
    data[1 + t] = own[t % 32];]] },
  { "from a lane that has exited", "BarrierMisuse", "which takes no part", block = 32, [[
    if (!FIXED && t >= 20) return;
    int sum = t;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (t == 0) data[0] = sum;]] },
}

bugs.mistakes = {
  { "in a barrier that threads pass by", "BarrierMisuse", "gone on working", [[
    for (int i = t; i < (FIXED ? 128 : 100); i += 64) {
      data[i] += 1;
      __syncthreads();
    }
    data[256 + t] = 1;]] },
  { "in a loop of barriers that threads leave early", "BarrierMisuse", "gone on working", [[
    int sum = 0;
    for (int i = t; i < data[0] + (FIXED ? 128 : 100); i += 64) {
      sum += data[i];
      __syncthreads();
    }
    data[256 + t] = sum;]] },
  { "in a mask that leaves out a caller", "BarrierMisuse", "not in its own mask 0x0000ffff", [[
    __syncwarp(FIXED ? ~0u : 0xffff);]] },
  { "in a mask whose lanes pass by", "BarrierMisuse", "gone on working", block = 32, [[
    if (t < 16) data[32 + t] = __ballot_sync(FIXED ? 0xffff : ~0u, data[t]);
    data[64 + t] = 1;]] },
  { "in a barrier that deadlocks", "BarrierMisuse", "never come", [[
    asm volatile("bar.sync %0, 64;" :: "r"(FIXED ? 1 : 1 + t / 32));]] },
  { "in an index from one shared array into the next", "OutOfBounds",
    "shared variable 'first' (256 bytes) at offset 256", [[
    __shared__ int first[64], second[64];
    first[t] = second[t] = t;
    __syncthreads();
    data[t] = first[FIXED ? t ^ 1 : t + 1] + second[63 - t];]] },
}

return bugs
