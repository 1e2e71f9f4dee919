-- Kernels that branch, call, and walk data structures.

local R = require "spec.kernel.reference"

return {
  {
    name = "stencil",
    does = "applies a stencil over a grid in three dimensions",
    shape = { grid = { 3, 3, 2 }, block = { 4, 3, 5 } },
    arguments = {
      R.number("f64", 0.1), R.input("f64", 11 * 8 * 9, R.reals(0, 100)),
      R.output("f64", 11 * 8 * 9),
    },
    tolerance = 1e-14,
    cuda = [[
      extern "C" __global__ void stencil(double rate, const double *u, double *next) {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        int z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * 8 + y) * 11 + x;
        if (x >= 11 || y >= 8 || z >= 9) return;
        bool inside = x > 0 && x < 10 && y > 0 && y < 7 && z > 0 && z < 8;
        next[i] = !inside ? u[i] : u[i] + rate *
            (u[i - 1] + u[i + 1] + u[i - 11] + u[i + 11] + u[i - 88] + u[i + 88] - 6 * u[i]);
      }]],
    c = [[
      void stencil(double rate, const double (*u)[8][11], double (*next)[8][11]) {
        memcpy(next, u, 9 * sizeof *u);
        for (int z = 1; z < 8; z++)
          for (int y = 1; y < 7; y++)
            for (int x = 1; x < 10; x++)
              next[z][y][x] += rate * (u[z][y][x - 1] + u[z][y][x + 1] + u[z][y - 1][x] +
                  u[z][y + 1][x] + u[z - 1][y][x] + u[z + 1][y][x] - 6 * u[z][y][x]);
      }]],
  },
  {
    name = "collatz",
    does = "loops a different number of times in each lane",
    shape = { grid = 2, block = 77 },
    arguments = { R.update("u32", 154, R.integers(1, 100000)) },
    cuda = [[
      extern "C" __global__ void collatz(unsigned *x) {
        unsigned *mine = x + blockIdx.x * blockDim.x + threadIdx.x, steps = 0;
        for (unsigned long long n = *mine; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
        *mine = steps;
      }]],
    c = [[
      void collatz(unsigned *x) {
        for (int i = 0; i < 154; i++) {
          uint64_t n = x[i];
          for (x[i] = 0; n != 1; x[i]++) n = n % 2 ? 3 * n + 1 : n / 2;
        }
      }]],
  },
  {
    name = "dispatch",
    does = "calls recursive functions through a table of pointers",
    shape = { block = 60 },
    arguments = { R.input("i32", 60, R.integers(0, 9)), R.output("i32", 60) },
    cuda = [[
      __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
      __device__ int moves(int disks) { return disks == 0 ? 0 : 2 * moves(disks - 1) + 1; }
      __device__ int cube(int n) { return n * n * n; }
      __device__ int (*functions[])(int) = {fibonacci, moves, cube};
      extern "C" __global__ void dispatch(const int *x, int *y) {
        y[threadIdx.x] = functions[threadIdx.x % 3](x[threadIdx.x]);
      }]],
    c = [[
      void dispatch(const int *x, int *y) {
        const int fibonacci[] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34};
        for (int i = 0; i < 60; i++) {
          int n = x[i];
          y[i] = i % 3 == 0 ? fibonacci[n] : i % 3 == 1 ? (1 << n) - 1 : n * n * n;
        }
      }]],
  },
  {
    name = "median",
    does = "sorts a local array that it passes by pointer",
    shape = { block = 70 },
    arguments = { R.input("f32", 70 + 14, R.reals(-50, 50)), R.output("f32", 70) },
    cuda = [[
      __device__ __noinline__ void insert(float *sorted, int count, float value) {
        for (; count > 0 && sorted[count - 1] > value; count--) sorted[count] = sorted[count - 1];
        sorted[count] = value;
      }
      extern "C" __global__ void median(const float *x, float *y) {
        float window[15];
        for (int i = 0; i < 15; i++) insert(window, i, x[threadIdx.x + i]);
        y[threadIdx.x] = window[7];
      }]],
    c = [[
      void median(const float *x, float *y) {
        for (int i = 0; i < 70; i++) {
          for (int candidate = i; candidate < i + 15; candidate++) {
            int below = 0;
            for (int j = i; j < i + 15; j++) below += x[j] < x[candidate];
            if (below == 7) y[i] = x[candidate];
          }
        }
      }]],
  },
  {
    name = "checksum",
    does = "takes CRC-32s with a table in constant memory",
    shape = { block = 40 },
    arguments = {
      R.number("u8", 23), R.input("u8", 40 * 23, R.integers(0, 255)), R.output("u32", 40),
    },
    cuda = [[
      constexpr __device__ unsigned entry(unsigned crc, int bits = 4) {
        return bits == 0 ? crc : entry(crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0), bits - 1);
      }
      #define FOUR(n) entry(n), entry(n + 1), entry(n + 2), entry(n + 3)
      __constant__ unsigned table[16] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12)};
      extern "C" __global__ void checksum(unsigned char length, const unsigned char *texts,
                                          unsigned *sums) {
        unsigned crc = ~0u;
        for (int i = 0; i < length; i++) {
          crc ^= texts[threadIdx.x * length + i];
          crc = crc >> 4 ^ table[crc & 15];
          crc = crc >> 4 ^ table[crc & 15];
        }
        sums[threadIdx.x] = ~crc;
      }]],
    c = [[
      void checksum(int length, const uint8_t *texts, unsigned *sums) {
        for (int text = 0; text < 40; text++) {
          unsigned crc = ~0u;
          for (int i = 0; i < length; i++) {
            crc ^= *texts++;
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
          }
          sums[text] = ~crc;
        }
      }]],
  },
  {
    name = "machine",
    does = "runs a different bytecode in each lane through a switch",
    shape = { block = 64 },
    arguments = { R.input("u8", 64 * 30, R.integers(0, 11)), R.output("u32", 64) },
    cuda = [[
      extern "C" __global__ void machine(const unsigned char *code, unsigned *results) {
        unsigned a = threadIdx.x, b = 12345;
        for (int at = 0; at < 30; at++) {
          switch (code[threadIdx.x * 30 + at]) {
          case 0: a += b; break;
          case 1: a -= b;
          case 2: b ^= a; break;
          case 3: a *= 77; break;
          case 4: a = a / (b | 1) + b; break;
          case 5: b = b % 1000 + 3; break;
          case 6: a = (int)a >> 3; break;
          case 7: at += a & 1; continue;
          case 8: a = (short)a; break;
          case 9: if (at > 25) at = 30; break;
          default: a = ~a;
          }
          b++;
        }
        results[threadIdx.x] = a ^ b;
      }]],
    c = [[
      void machine(const uint8_t *code, unsigned *results) {
        for (unsigned lane = 0; lane < 64; lane++, code += 30) {
          unsigned a = lane, b = 12345;
          for (int at = 0; at < 30; at++) {
            int op = code[at];
            if (op == 0) a += b;
            if (op == 1) a -= b;
            if (op == 1 || op == 2) b ^= a;
            if (op == 3) a *= 77;
            if (op == 4) a = a / (b | 1) + b;
            if (op == 5) b = b % 1000 + 3;
            if (op == 6) a = (int)a >> 3;
            if (op == 7) at += a & 1;
            if (op == 8) a = (short)a;
            if (op == 9 && at > 25) at = 30;
            if (op > 9) a = ~a;
            b += op != 7;
          }
          results[lane] = a ^ b;
        }
      }]],
  },
  {
    name = "bounce",
    does = "passes and returns structs by value",
    shape = { block = 50 },
    arguments = { R.number("f32", 0.25), R.update("f32", 50 * 6, R.reals(-2, 2)) },
    tolerance = 1e-5,
    cuda = [[
      struct Body { float position[3], velocity[3]; };
      struct Step { char bounces; double time; Body body; };
      __device__ __noinline__ Step advance(Step step) {
        for (int axis = 0; axis < 3; axis++) {
          step.body.position[axis] += step.body.velocity[axis] * (float)step.time;
          if (step.body.position[axis] < 0) step.body.velocity[axis] *= -1, step.bounces++;
        }
        return step;
      }
      extern "C" __global__ void bounce(float time, Body *bodies) {
        Step step = advance(advance({0, time, bodies[threadIdx.x]}));
        step.body.velocity[0] += step.bounces;
        bodies[threadIdx.x] = step.body;
      }]],
    c = [[
      void bounce(float time, float *body) {
        for (int i = 0; i < 50; i++, body += 6) {
          int bounces = 0;
          for (int turn = 0; turn < 6; turn++) {
            body[turn % 3] += body[3 + turn % 3] * time;
            if (body[turn % 3] < 0) body[3 + turn % 3] *= -1, bounces++;
          }
          body[3] += bounces;
        }
      }]],
  },
  {
    name = "chase",
    does = "links nodes by pointers into global and shared memory, and follows them",
    shape = { block = 128 },
    arguments = {
      R.input("i32", 128, R.integers(0, 127)), R.scratch("i64", 256), R.output("i64", 128),
    },
    cuda = [[
      struct Node { Node *next; long long value; };
      extern "C" __global__ void chase(const int *links, Node *far, long long *sums) {
        __shared__ Node near[128];
        auto node = [&](int i) { return i % 3 ? &far[i] : &near[i]; };
        *node(threadIdx.x) = {node(links[threadIdx.x]), threadIdx.x * threadIdx.x};
        __syncthreads();
        long long sum = 0;
        Node *at = node(threadIdx.x);
        for (int step = 0; step < 20; step++, at = at->next) sum += at->value;
        sums[threadIdx.x] = sum;
      }]],
    c = [[
      void chase(const int *links, void *unused, int64_t *sums) {
        for (int i = 0; i < 128; i++)
          for (int step = 0, at = i; step < 20; step++, at = links[at]) sums[i] += at * at;
      }]],
  },
  {
    name = "sparse_product",
    does = "multiplies a sparse matrix by a vector, and asserts that its indices are in range",
    shape = { grid = 2, block = 32 },
    arguments = {
      R.input("i32", 51, function(row) return row * row // 5 end),
      R.input("u16", 500, R.integers(0, 99)), R.input("f32", 500, R.reals(-1, 1)),
      R.input("f32", 100, R.reals(-1, 1)), R.output("f32", 50),
    },
    tolerance = 1e-5,
    cuda = [[
      extern "C" __global__ void sparse_product(const int *starts, const unsigned short *columns,
                                                const float *values, const float *x, float *y) {
        int row = blockIdx.x * blockDim.x + threadIdx.x;
        if (row >= 50) return;
        float sum = 0;
        for (int i = starts[row]; i < starts[row + 1]; i++) {
          assert(columns[i] < 100);
          sum += values[i] * x[ columns[i] ];
        }
        y[row] = sum;
      }]],
    c = [[
      void sparse_product(const int *starts, const uint16_t *columns, const float *values,
                          const float *x, float *y) {
        for (int i = 0, row = 0; i < 500; i++) {
          while (i >= starts[row + 1]) row++;
          y[row] += values[i] * x[ columns[i] ];
        }
      }]],
  },
}
