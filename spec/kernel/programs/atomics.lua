-- Kernels whose blocks meet through atomic operations. No result depends on their order.

local R = require "spec.kernel.reference"

return {
  {
    name = "histogram",
    does = "counts bytes in shared memory and then in global memory",
    shape = { grid = 5, block = 128 },
    arguments = {
      R.number("i64", 5000), R.input("u8", 5000, R.integers(0, 255)),
      R.update("u32", 64, R.all(0)),
    },
    cuda = [[
      extern "C" __global__ void histogram(long long n, const unsigned char *x, unsigned *bins) {
        __shared__ unsigned own[64];
        if (threadIdx.x < 64) own[threadIdx.x] = 0;
        __syncthreads();
        int threads = gridDim.x * blockDim.x;
        for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads) {
          atomicAdd(&own[x[i] / 4], 1);
        }
        __syncthreads();
        if (threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
      }]],
    c = [[
      void histogram(int n, const unsigned char *x, unsigned *bins) {
        for (int i = 0; i < n; i++) bins[x[i] / 4]++;
      }]],
  },
  {
    name = "every_atomic",
    does = "uses each kind of atomic operation",
    shape = { grid = 3, block = 70 },
    arguments = {
      R.input("i32", 210, R.integers(-100000, 100000)), R.update("i32", 11, R.integers(1, 9)),
      R.update("i64", 3, R.all(5)), R.update("f32", 1, R.all(0.5)), R.update("f64", 1, R.all(0.25)),
    },
    cuda = [[
      extern "C" __global__ void every_atomic(const int *x, int *word, long long *wide,
                                              float *single, double *twice) {
        int value = x[blockIdx.x * blockDim.x + threadIdx.x];
        atomicSub(&word[0], value);
        atomicMin(&word[1], value);
        atomicMax(&word[2], value);
        atomicMax((unsigned *)&word[3], value);
        atomicAnd(&word[4], value | 0x55);
        atomicOr(&word[5], value & 0xF0F0);
        atomicXor(&word[6], value);
        atomicInc((unsigned *)&word[7], 16);
        atomicDec((unsigned *)&word[8], 12);
        atomicAdd(&word[10], atomicExch(&word[9], -3));
        atomicAdd((unsigned long long *)&wide[0], (long long)value * 0x123456789);
        atomicMin(&wide[1], (long long)value * 0x100000000);
        unsigned long long *product = (unsigned long long *)&wide[2], seen = 0, expected;
        do {
          expected = seen;
          seen = atomicCAS(product, expected, expected * (value | 1));
        } while (seen != expected);
        atomicAdd(single, (float)(value % 100));
        atomicAdd(twice, (double)value / 8);
      }]],
    c = [[
      void every_atomic(const int *x, int *word, int64_t *wide, float *single, double *twice) {
        for (int i = 0; i < 210; i++) {
          int value = x[i];
          word[0] -= value;
          if (value < word[1]) word[1] = value;
          if (value > word[2]) word[2] = value;
          if ((unsigned)value > (unsigned)word[3]) word[3] = value;
          word[4] &= value | 0x55, word[5] |= value & 0xF0F0, word[6] ^= value;
          word[7] = word[7] >= 16 ? 0 : word[7] + 1;
          word[8] = word[8] == 0 ? 12 : word[8] - 1;
          word[10] += word[9], word[9] = -3;
          wide[0] += value * 0x123456789;
          if (value * 0x100000000 < wide[1]) wide[1] = value * 0x100000000;
          wide[2] = (uint64_t)wide[2] * (value | 1);
          *single += value % 100, *twice += value / 8.0;
        }
      }]],
  },
  {
    name = "locked_update",
    does = "has every thread of a warp take one spin lock",
    shape = { grid = 2, block = 48 },
    arguments = {
      R.input("i32", 96, R.integers(-500, 500)), R.update("i32", 1, R.all(0)),
      R.update("i64", 2, R.all(0)),
    },
    cuda = [[
      extern "C" __global__ void locked_update(const int *x, int *lock, volatile long long *sums) {
        long long value = x[blockIdx.x * blockDim.x + threadIdx.x];
        while (atomicCAS(lock, 0, 1) != 0) {}
        __threadfence();
        sums[0] = sums[0] + value;
        sums[1] = sums[1] + value * value;
        __threadfence();
        atomicExch(lock, 0);
      }]],
    c = [[
      void locked_update(const int *x, int *lock, int64_t *sums) {
        for (int i = 0; i < 96; i++) sums[0] += x[i], sums[1] += x[i] * x[i];
      }]],
  },
  {
    name = "compact",
    does = "keeps the positive elements, with one atomic for each group of active lanes",
    shape = { grid = 4, block = 100 },
    arguments = {
      R.input("i32", 400, R.integers(-1000, 1000)), R.update("i32", 400, R.all(0)),
      R.update("u32", 1, R.all(0)),
    },
    any_order = true,
    cuda = [[
      extern "C" __global__ void compact(const int *x, int *kept, unsigned *count) {
        int value = x[blockIdx.x * blockDim.x + threadIdx.x];
        if (value <= 0) return;
        unsigned active = __activemask(), lane = threadIdx.x % 32, start = 0;
        int leader = __ffs(active) - 1;
        if (lane == leader) start = atomicAdd(count, __popc(active));
        kept[__shfl_sync(active, start, leader) + __popc(active & ((1u << lane) - 1))] = value;
      }]],
    c = [[
      void compact(const int *x, int *kept, unsigned *count) {
        for (int i = 0; i < 400; i++) if (x[i] > 0) kept[(*count)++] = x[i];
      }]],
  },
  {
    name = "last_block",
    does = "lets the last block to finish add up, by a counter in a device variable",
    shape = { grid = 9, block = 32 },
    arguments = { R.input("i32", 9 * 32, R.integers(-999, 999)), R.output("i32", 10) },
    cuda = [[
      __device__ unsigned blocks_left = 9;
      extern "C" __global__ void last_block(const int *x, volatile int *sums) {
        int sum = x[blockIdx.x * 32 + threadIdx.x];
        for (int bit = 16; bit; bit /= 2) sum += __shfl_xor_sync(~0u, sum, bit);
        if (threadIdx.x > 0) return;
        sums[blockIdx.x] = sum;
        __threadfence();
        if (atomicSub(&blocks_left, 1) == 1) {
          int total = 0;
          for (int block = 0; block < gridDim.x; block++) total += sums[block];
          sums[gridDim.x] = total;
        }
      }]],
    c = [[
      void last_block(const int *x, int *sums) {
        for (int i = 0; i < 9 * 32; i++) sums[i / 32] += x[i], sums[9] += x[i];
      }]],
  },
}
