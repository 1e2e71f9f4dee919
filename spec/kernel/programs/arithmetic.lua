-- Kernels that compute: libm, narrow floats, conversions, wide integers and bits.

local R = require "spec.kernel.reference"

local ANY_BITS = R.integers(math.mininteger, math.maxinteger)

-- The kernel calls each function in the given precision, and the reference in double.
local function libm(name, dtype, c_type, suffix, tolerance)
  local calls = {
    "sin(a * 4096)", "cos(a)", "tan(a / 8)", "asin(a / 8)", "atan2(a, b)", "exp(a)", "expm1(a)",
    "log(b)", "log2(b)", "log1p(b)", "pow(b, a)", "sqrt(b)", "cbrt(a)", "hypot(a, b)", "tanh(a)",
    "sinh(a)", "erf(a)", "erfc(b)", "lgamma(b)", "fmod(a, b)", "round(a)", "floor(a)",
    "sin(a * 1099511627776)",
  }
  local function body(function_suffix)
    local lines = {}
    for index, call in ipairs(calls) do
      lines[index] = ("y[%d * 64 + i] = %s;"):format(index - 1,
        (call:gsub("%(", function_suffix .. "(", 1)))
    end
    return ("%s a = as[i], b = bs[i];\n%s"):format(c_type, table.concat(lines, "\n"))
  end
  local head = ("void %s(const T *as, const T *bs, T *y)"):format(name):gsub("T", c_type)
  return {
    name = name,
    does = ("calls %d functions of libm in %s"):format(#calls, c_type),
    shape = { block = 64 },
    arguments = {
      R.input(dtype, 64, R.reals(-7, 7)), R.input(dtype, 64, R.reals(0.1, 9)),
      R.output(dtype, #calls * 64),
    },
    tolerance = tolerance,
    cuda = ('extern "C" __global__ %s { int i = threadIdx.x; %s }'):format(head, body(suffix)),
    c = ("%s { for (int i = 0; i < 64; i++) { %s } }"):format(head, body("")),
  }
end

-- Rounds to a float with that many significant bits and that least exponent of a normal number.
local NARROW = [[
  double narrow(double value, int bits, int least) {
    int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    return ldexp(rint(ldexp(value, bits - 1 - exponent)), exponent - bits + 1);
  }
]]

return {
  libm("libm_float", "f32", "float", "f", 2e-6),
  libm("libm_double", "f64", "double", "", 4e-15),
  {
    name = "halves",
    does = "computes in half precision, singly and in pairs",
    shape = { block = 128 },
    arguments = {
      R.number("f16", 0.3), R.input("f32", 256, R.reals(-4, 4)), R.output("f32", 128 * 6),
    },
    cuda = [[
      #include <cuda_fp16.h>
      extern "C" __global__ void halves(__half scale, const float2 *x, float *y) {
        __half2 pair = __float22half2_rn(x[threadIdx.x]);
        __half a = __low2half(pair), b = __high2half(pair);
        y += threadIdx.x * 6;
        y[0] = __half2float(__hadd(a, b));
        y[1] = __half2float(__hfma(a, scale, b));
        y[2] = __half2float(__hgt(a, b) ? __habs(a) : __hneg(b));
        y[3] = __half2float(__hmul(a, __float2half(0x1p-16f)));
        float2 both = __half22float2(__hmul2(pair, __half2half2(scale)));
        y[4] = both.x, y[5] = both.y;
      }]],
    c = NARROW .. [[
      #define HALF(value) narrow(value, 11, -14)
      void halves(double scale, const float *x, float *y) {
        scale = HALF(scale);
        for (int i = 0; i < 128; i++, y += 6) {
          double a = HALF(x[2 * i]), b = HALF(x[2 * i + 1]);
          y[0] = HALF(a + b), y[1] = HALF(a * scale + b), y[2] = a > b ? fabs(a) : -b;
          y[3] = HALF(a * 0x1p-16), y[4] = HALF(a * scale), y[5] = HALF(b * scale);
        }
      }]],
  },
  {
    name = "bfloats",
    does = "computes in bfloat16",
    shape = { block = 128 },
    arguments = {
      R.number("bf16", -1.7), R.input("f32", 256, R.reals(-1000, 1000)), R.output("f32", 128 * 4),
    },
    cuda = [[
      #include <cuda_bf16.h>
      extern "C" __global__ void bfloats(__nv_bfloat16 scale, const float *x, float *y) {
        __nv_bfloat16 a = __float2bfloat16(x[2 * threadIdx.x]);
        __nv_bfloat16 b = __float2bfloat16(x[2 * threadIdx.x + 1]);
        y += threadIdx.x * 4;
        y[0] = __bfloat162float(a);
        y[1] = __bfloat162float(b) * __bfloat162float(scale);
      #if __CUDA_ARCH__ >= 800
        y[2] = __bfloat162float(__hfma(a, scale, b));
        y[3] = __bfloat162float(__hmax(a, b));
      #else
        y[2] = __bfloat162float(__double2bfloat16((double)y[0] * (float)scale + (float)b));
        y[3] = fmaxf(y[0], __bfloat162float(b));
      #endif
      }]],
    c = NARROW .. [[
      #define BFLOAT(value) narrow(value, 8, -126)
      void bfloats(double scale, const float *x, float *y) {
        scale = BFLOAT(scale);
        for (int i = 0; i < 128; i++, y += 4) {
          double a = BFLOAT(x[2 * i]), b = BFLOAT(x[2 * i + 1]);
          y[0] = a, y[1] = b * scale, y[2] = BFLOAT(a * scale + b), y[3] = fmax(a, b);
        }
      }]],
  },
  {
    name = "directed",
    does = "rounds in each direction",
    shape = { block = 100 },
    arguments = { R.input("f32", 101, R.reals(-300, 300)), R.output("f32", 100 * 4 * 5) },
    cuda = [[
      #define ROUND(mode) \
        *y++ = __fadd_##mode(a, b / 1024), *y++ = __fmul_##mode(a, b), \
        *y++ = __fdiv_##mode(a, b), *y++ = __fsqrt_##mode(fabsf(a)), *y++ = __float2int_##mode(a)
      extern "C" __global__ void directed(const float *x, float *y) {
        float a = x[threadIdx.x], b = x[threadIdx.x + 1];
        y += threadIdx.x * 20;
        ROUND(rn), ROUND(rz), ROUND(ru), ROUND(rd);
      }]],
    c = [[
      #include <fenv.h>
      void directed(const volatile float *x, volatile float *y) {
        const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
        for (int i = 0; i < 100; i++) {
          for (int mode = 0; mode < 4; mode++) {
            fesetround(modes[mode]);
            float a = x[i], b = x[i + 1];
            *y++ = a + b / 1024, *y++ = a * b, *y++ = a / b, *y++ = sqrtf(fabsf(a));
            *y++ = lrintf(a);
          }
        }
      }]],
  },
  {
    name = "hashes",
    does = "hashes, multiplies and divides 64-bit integers",
    shape = { grid = 2, block = 64 },
    arguments = {
      R.number("u64", 0x9E3779B97F4A7C15), R.input("u64", 128, ANY_BITS), R.output("u64", 128 * 6),
    },
    cuda = [[
      typedef unsigned long long u64;
      extern "C" __global__ void hashes(u64 seed, const u64 *x, u64 *y) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        u64 a = x[i], h = a + seed;
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9;
        h = (h << 27 | h >> 37) * 0x94D049BB133111EB;
        u64 divisor = h >> i % 60 | 1;
        y += i * 6;
        y[0] = h, y[1] = __umul64hi(a, h), y[2] = __mul64hi(a, h), y[3] = a / divisor;
        y[4] = (long long)a % (long long)divisor, y[5] = ((long long)a >> i % 64) / 1000003;
      }]],
    c = [[
      void hashes(uint64_t seed, const uint64_t *x, uint64_t *y) {
        for (int i = 0; i < 128; i++, y += 6) {
          uint64_t a = x[i], h = a + seed;
          h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9;
          h = (h << 27 | h >> 37) * 0x94D049BB133111EB;
          uint64_t divisor = h >> i % 60 | 1;
          y[0] = h, y[1] = (unsigned __int128)a * h >> 64;
          y[2] = (__int128)(int64_t)a * (int64_t)h >> 64, y[3] = a / divisor;
          y[4] = (int64_t)a % (int64_t)divisor, y[5] = ((int64_t)a >> i % 64) / 1000003;
        }
      }]],
  },
  {
    name = "bits",
    does = "counts, reverses, permutes and multiplies bits and bytes",
    shape = { block = 96 },
    arguments = { R.input("u32", 97, R.integers(1, 0xFFFFFFFF)), R.output("u32", 96 * 8) },
    cuda = [[
      extern "C" __global__ void bits(const unsigned *x, unsigned *y) {
        unsigned a = x[threadIdx.x], b = x[threadIdx.x + 1];
        y += threadIdx.x * 8;
        y[0] = __popc(a), y[1] = __clz(a >> b % 32), y[2] = __ffs(a), y[3] = __brev(a);
        y[4] = __byte_perm(a, b, 0x5072), y[5] = __funnelshift_l(a, b, threadIdx.x);
        asm("dp4a.s32.s32 %0, %1, %2, 7;" : "=r"(y[6]) : "r"(a), "r"(b));
        y[7] = __usad(a, b, 1);
      }]],
    c = [[
      void bits(const unsigned *x, unsigned *y) {
        for (int i = 0; i < 96; i++, y += 8) {
          unsigned a = x[i], b = x[i + 1];
          y[1] = 32, y[6] = 7;
          for (int bit = 0; bit < 32; bit++) {
            y[0] += a >> bit & 1, y[3] |= (a >> bit & 1) << (31 - bit);
            if (a >> b % 32 >> bit) y[1] = 31 - bit;
            if (y[2] == 0 && a >> bit & 1) y[2] = bit + 1;
            if (bit % 8 == 0) y[6] += (int8_t)(a >> bit) * (int8_t)(b >> bit);
          }
          y[4] = (a >> 16 & 255) | b >> 24 << 8 | (a & 255) << 16 | (b >> 8 & 255) << 24;
          y[5] = ((uint64_t)b << 32 | a) << i % 32 >> 32, y[7] = (a > b ? a - b : b - a) + 1;
        }
      }]],
  },
  {
    name = "quantize",
    does = "turns vectors of floats into vectors of clamped bytes",
    shape = { grid = 2, block = 50 },
    arguments = {
      R.number("i8", -5), R.input("f32", 400, R.reals(-10, 10)), R.output("i8", 400),
      R.output("f64", 200),
    },
    cuda = [[
      __device__ signed char code(float value, int zero) {
        return max(-128, min(127, __float2int_rn(value * 16) + zero));
      }
      extern "C" __global__ void quantize(signed char zero, const float4 *x, char4 *codes,
                                          double2 *ranges) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float4 v = __ldg(&x[i]);
        codes[i] = make_char4(code(v.x, zero), code(v.y, zero), code(v.z, zero), code(v.w, zero));
        ranges[i] = make_double2(fminf(fminf(v.x, v.y), fminf(v.z, v.w)), __saturatef(v.w));
      }]],
    c = [[
      void quantize(int zero, const float *x, int8_t *codes, double *ranges) {
        for (int i = 0; i < 400; i++) codes[i] = fmax(-128, fmin(127, rint(x[i] * 16) + zero));
        for (int i = 0; i < 100; i++, x += 4) {
          *ranges++ = fmin(fmin(x[0], x[1]), fmin(x[2], x[3]));
          *ranges++ = fmax(0, fmin(1, x[3]));
        }
      }]],
  },
}
