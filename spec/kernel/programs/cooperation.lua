-- Kernels whose threads work together, through shared memory or within a warp.

local R = require "spec.kernel.reference"

return {
  {
    name = "block_sum",
    does = "sums by a tree in shared memory",
    shape = { grid = 8, block = 128 },
    arguments = {
      R.number("i32", 1000), R.input("f32", 1000, R.reals(-1, 1)), R.output("f32", 8),
    },
    tolerance = 1e-5,
    cuda = [[
      extern "C" __global__ void block_sum(int n, const float *x, float *sums) {
        __shared__ float partial[128];
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        partial[threadIdx.x] = i < n ? x[i] : 0.0f;
        for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
          __syncthreads();
          if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
        }
        if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
      }]],
    c = [[
      void block_sum(int n, const float *x, float *sums) {
        for (int i = 0; i < n; i++) sums[i / 128] += x[i];
      }]],
  },
  {
    name = "row_argmax",
    does = "finds each row's greatest element by shuffles",
    shape = { grid = 3, block = { 32, 4 } },
    arguments = {
      R.number("i32", 77), R.input("f64", 12 * 77, R.reals(-9, 9)),
      R.output("f64", 12), R.output("i32", 12),
    },
    cuda = [[
      extern "C" __global__ void row_argmax(int width, const double *x, double *best, int *where) {
        int row = blockIdx.x * blockDim.y + threadIdx.y, at = -1;
        double most = -1e300;
        for (int column = threadIdx.x; column < width; column += warpSize) {
          if (x[row * width + column] > most) most = x[row * width + column], at = column;
        }
        for (int distance = 16; distance > 0; distance /= 2) {
          double other = __shfl_down_sync(~0u, most, distance);
          int other_at = __shfl_down_sync(~0u, at, distance);
          if (other > most) most = other, at = other_at;
        }
        if (threadIdx.x == 0) best[row] = most, where[row] = at;
      }]],
    c = [[
      void row_argmax(int width, const double *x, double *best, int *where) {
        for (int row = 0; row < 12; row++, x += width) {
          for (int column = 1; column < width; column++) {
            if (x[column] > x[ where[row] ]) where[row] = column;
          }
          best[row] = x[ where[row] ];
        }
      }]],
  },
  {
    name = "prefix_sum",
    does = "scans within warps and then across them",
    shape = { block = 1024 },
    arguments = { R.update("i32", 1024, R.integers(-1000, 1000)) },
    cuda = [[
      __device__ int scan_warp(int value) {
        for (int distance = 1; distance < 32; distance *= 2) {
          int before = __shfl_up_sync(~0u, value, distance);
          if (threadIdx.x % 32 >= distance) value += before;
        }
        return value;
      }
      extern "C" __global__ void prefix_sum(int *x) {
        __shared__ int totals[32];
        int warp = threadIdx.x / 32, value = scan_warp(x[threadIdx.x]);
        if (threadIdx.x % 32 == 31) totals[warp] = value;
        __syncthreads();
        if (warp == 0) totals[threadIdx.x] = scan_warp(totals[threadIdx.x]);
        __syncthreads();
        x[threadIdx.x] = value + (warp > 0 ? totals[warp - 1] : 0);
      }]],
    c = [[
      void prefix_sum(int *x) {
        for (int i = 1; i < 1024; i++) x[i] += x[i - 1];
      }]],
  },
  {
    name = "matmul",
    does = "multiplies matrices by tiles that do not divide them",
    shape = { grid = { 3, 2 }, block = { 16, 16 } },
    arguments = {
      R.number("i32", 29), R.number("i32", 41), R.number("i32", 37),
      R.input("f32", 29 * 37, R.reals(-1, 1)), R.input("f32", 37 * 41, R.reals(-1, 1)),
      R.output("f32", 29 * 41),
    },
    tolerance = 1e-5,
    cuda = [[
      extern "C" __global__ void matmul(int m, int n, int k, const float *__restrict__ a,
                                        const float *__restrict__ b, float *c) {
        __shared__ float left[16][16], right[16][16];
        int x = threadIdx.x, y = threadIdx.y;
        int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
        float sum = 0;
        for (int tile = 0; tile < k; tile += 16) {
          left[y][x] = row < m && tile + x < k ? a[row * k + tile + x] : 0;
          right[y][x] = column < n && tile + y < k ? b[(tile + y) * n + column] : 0;
          __syncthreads();
          for (int i = 0; i < 16; i++) sum += left[y][i] * right[i][x];
          __syncthreads();
        }
        if (row < m && column < n) c[row * n + column] = sum;
      }]],
    c = [[
      void matmul(int m, int n, int k, const float *a, const float *b, float *c) {
        for (int row = 0; row < m; row++)
          for (int column = 0; column < n; column++)
            for (int i = 0; i < k; i++) c[row * n + column] += a[row * k + i] * b[i * n + column];
      }]],
  },
  {
    name = "transpose",
    does = "transposes 16-bit elements through a padded tile",
    shape = { grid = { x = 3, y = 2 }, block = { x = 32, y = 8 } },
    arguments = {
      R.number("u16", 50), R.number("u16", 70),
      R.input("i16", 50 * 70, R.integers(-32768, 32767)), R.output("i16", 70 * 50),
    },
    cuda = [[
      extern "C" __global__ void transpose(unsigned short rows, unsigned short columns,
                                           const short *from, short *to) {
        __shared__ short tile[32][33];
        int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x;
        for (int y = threadIdx.y; y < 32; y += blockDim.y) {
          if (top + y < rows && left + x < columns) {
            tile[y][x] = from[(top + y) * columns + left + x];
          }
        }
        __syncthreads();
        for (int y = threadIdx.y; y < 32; y += blockDim.y) {
          if (left + y < columns && top + x < rows) to[(left + y) * rows + top + x] = tile[x][y];
        }
      }]],
    c = [[
      void transpose(int rows, int columns, const short *from, short *to) {
        for (int i = 0; i < rows * columns; i++) to[i % columns * rows + i / columns] = from[i];
      }]],
  },
  {
    name = "bitonic_sort",
    does = "sorts in dynamic shared memory",
    shape = { grid = 2, block = 256, shared = "1KiB" },
    arguments = { R.update("u32", 512, R.integers(0, 0xFFFFFFFF)) },
    cuda = [[
      extern "C" __global__ void bitonic_sort(unsigned *all) {
        extern __shared__ unsigned keys[];
        unsigned i = threadIdx.x, *mine = all + blockIdx.x * blockDim.x + i;
        keys[i] = *mine;
        for (unsigned size = 2; size <= blockDim.x; size *= 2) {
          for (unsigned stride = size / 2; stride > 0; stride /= 2) {
            __syncthreads();
            unsigned j = i ^ stride;
            if (j > i && (keys[i] > keys[j]) == ((i & size) == 0)) {
              unsigned key = keys[i];
              keys[i] = keys[j];
              keys[j] = key;
            }
          }
        }
        __syncthreads();
        *mine = keys[i];
      }]],
    c = [[
      int compare(const void *a, const void *b) {
        return (*(unsigned *)a > *(unsigned *)b) - (*(unsigned *)a < *(unsigned *)b);
      }
      void bitonic_sort(unsigned *all) {
        qsort(all, 256, 4, compare);
        qsort(all + 256, 256, 4, compare);
      }]],
  },
  {
    name = "reverse",
    does = "reverses through more shared memory than comes without asking",
    shape = { block = 512, shared = 60000 },
    arguments = { R.number("u32", 7500), R.update("i64", 7500, R.integers(-1 << 62, 1 << 62)) },
    cuda = [[
      extern "C" __global__ void reverse(unsigned n, long long *x) {
        extern __shared__ long long copy[];
        for (unsigned i = threadIdx.x; i < n; i += blockDim.x) copy[i] = x[i];
        __syncthreads();
        for (unsigned i = threadIdx.x; i < n; i += blockDim.x) x[i] = copy[n - 1 - i];
      }]],
    c = [[
      void reverse(unsigned n, int64_t *x) {
        for (unsigned i = 0; i < n / 2; i++) {
          int64_t first = x[i];
          x[i] = x[n - 1 - i];
          x[n - 1 - i] = first;
        }
      }]],
  },
  {
    name = "softmax",
    does = "takes each row's softmax by butterfly shuffles",
    shape = { grid = 6, block = 32 },
    arguments = {
      R.number("i32", 100), R.input("f32", 600, R.reals(90, 100)), R.output("f32", 600),
    },
    tolerance = 1e-6,
    cuda = [[
      extern "C" __global__ void softmax(int width, const float *x, float *y) {
        x += blockIdx.x * width, y += blockIdx.x * width;
        float most = -3e38f, sum = 0;
        for (int i = threadIdx.x; i < width; i += 32) most = fmaxf(most, x[i]);
        for (int bit = 16; bit; bit /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, bit));
        for (int i = threadIdx.x; i < width; i += 32) sum += __expf(x[i] - most);
        for (int bit = 16; bit; bit /= 2) sum += __shfl_xor_sync(~0u, sum, bit);
        for (int i = threadIdx.x; i < width; i += 32) y[i] = __fdividef(__expf(x[i] - most), sum);
      }]],
    c = [[
      void softmax(int width, const float *x, float *y) {
        for (int row = 0; row < 6; row++, x += width, y += width) {
          double sum = 0;
          for (int i = 0; i < width; i++) sum += exp(x[i]);
          for (int i = 0; i < width; i++) y[i] = exp(x[i]) / sum;
        }
      }]],
  },
  {
    name = "layer_norm",
    does = "normalizes each row",
    shape = { grid = 4, block = 96 },
    arguments = {
      R.number("f32", 0x1p-16), R.input("f32", 96, R.reals(0.5, 2)),
      R.input("f32", 96, R.reals(-1, 1)), R.update("f32", 4 * 96, R.reals(-3, 7)),
    },
    tolerance = 1e-5,
    cuda = [[
      __device__ float mean_of_block(float value) {
        __shared__ float of_warp[3];
        for (int bit = 16; bit; bit /= 2) value += __shfl_down_sync(~0u, value, bit);
        __syncthreads();
        if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
        __syncthreads();
        return (of_warp[0] + of_warp[1] + of_warp[2]) / blockDim.x;
      }
      extern "C" __global__ void __launch_bounds__(96)
      layer_norm(float epsilon, const float *gain, const float *bias, float *rows) {
        float *x = rows + blockIdx.x * blockDim.x + threadIdx.x;
        float centred = *x - mean_of_block(*x);
        float scale = rsqrtf(mean_of_block(centred * centred) + epsilon);
        *x = centred * scale * gain[threadIdx.x] + bias[threadIdx.x];
      }]],
    c = [[
      void layer_norm(float epsilon, const float *gain, const float *bias, float *x) {
        for (int row = 0; row < 4; row++, x += 96) {
          double mean = 0, variance = epsilon;
          for (int i = 0; i < 96; i++) mean += x[i] / 96.0;
          for (int i = 0; i < 96; i++) variance += (x[i] - mean) * (x[i] - mean) / 96;
          for (int i = 0; i < 96; i++) x[i] = (x[i] - mean) / sqrt(variance) * gain[i] + bias[i];
        }
      }]],
  },
  {
    name = "poll",
    does = "votes, matches and counts within warps and blocks",
    shape = { block = 96 },
    arguments = { R.input("u32", 96, R.integers(0, 40)), R.output("u32", 96 * 6) },
    cuda = [[
      extern "C" __global__ void poll(const unsigned *x, unsigned *answers) {
        unsigned mine = x[threadIdx.x], *out = answers + threadIdx.x * 6;
        out[0] = __ballot_sync(~0u, mine % 2);
        out[1] = __any_sync(~0u, mine == 7) + 2 * __all_sync(~0u, mine < 40);
        out[2] = __match_any_sync(~0u, mine);
        out[3] = __shfl_sync(~0u, mine, 3, 8);
        out[4] = __syncthreads_count(mine > 20);
        out[5] = !!__syncthreads_or(mine == 0) + 2 * !!__syncthreads_and(mine <= 40);
      }]],
    c = [[
      void poll(const unsigned *x, unsigned *out) {
        for (int i = 0; i < 96; i++, out += 6) {
          const unsigned *warp = x + i / 32 * 32;
          int any = 0, all = 1;
          for (int lane = 0; lane < 32; lane++) {
            out[0] |= warp[lane] % 2 << lane;
            out[2] |= (unsigned)(warp[lane] == x[i]) << lane;
            any |= warp[lane] == 7, all &= warp[lane] < 40;
          }
          out[1] = any + 2 * all, out[3] = x[i / 8 * 8 + 3], out[5] = 2;
          for (int j = 0; j < 96; j++) out[4] += x[j] > 20, out[5] |= x[j] == 0;
        }
      }]],
  },
}
