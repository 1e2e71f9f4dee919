/* Floating-point arithmetic in every format and rounding mode. native.c has the common cases. The
 * approximate instructions give the host's result, which is within the ISA's bounds. */
#include <float.h>
#include <math.h>

#include "ptx/instructions/form.h"

static gm_ptx_format format_of(const gm_ptx_mode *mode) {
    return mode->types[0].format;
}

static double source(gm_ptx_lane in, uint64_t bits) {
    return gm_ptx_real_source(in.mode, in.mode->types[0], bits);
}

static uint64_t sign_bit(const gm_ptx_mode *mode) {
    return UINT64_C(1) << (gm_ptx_part(mode->types[0]).bits - 1);
}

uint64_t gm_ptx_limit_real(const gm_ptx_mode *mode, uint64_t bits) {
    if (!gm_ptx_has(mode, GM_PTX_SATURATE | GM_PTX_RELU)) {
        return bits;
    }
    double value = gm_ptx_widen(format_of(mode), bits);
    if (gm_ptx_has(mode, GM_PTX_RELU)) {
        return value <= 0 ? 0 : bits;
    }
    return value > 1 ? gm_ptx_narrow(format_of(mode), 1, GM_PTX_NEAREST) : value > 0 ? bits : 0;
}

static uint64_t finish(const gm_ptx_mode *mode, uint64_t bits) {
    bool flushes = gm_ptx_has(mode, GM_PTX_FLUSH);
    return gm_ptx_limit_real(mode, flushes ? gm_ptx_flush(format_of(mode), bits) : bits);
}

static uint64_t finish_value(const gm_ptx_mode *mode, double value) {
    return finish(mode, gm_ptx_narrow(format_of(mode), value, GM_PTX_NEAREST));
}

static uint64_t fuse(gm_ptx_lane in, double a, double b, double c) {
    return finish(in.mode, gm_ptx_fused(format_of(in.mode), a, b, c, in.mode->rounding));
}

static uint64_t add(gm_ptx_lane in) {
    return fuse(in, source(in, in.a), 1, source(in, in.b));
}

static uint64_t subtract(gm_ptx_lane in) {
    double b = source(in, in.b);
    return fuse(in, source(in, in.a), 1, isnan(b) ? b : -b);
}

/* With .ftz, hardware flushes an f32 quotient, or a product rounded to nearest, even if it would
 * round up to the least normal number. A double is exact enough to tell. */
static bool flushes_unrounded(const gm_ptx_mode *mode, double value) {
    return gm_ptx_has(mode, GM_PTX_FLUSH) && format_of(mode) == GM_PTX_F32 && fabs(value) < FLT_MIN;
}

/* Adding a zero of the product's own sign changes nothing, in any rounding mode. */
static uint64_t multiply(gm_ptx_lane in) {
    double a = source(in, in.a);
    double b = source(in, in.b);
    double zero = (in.a ^ in.b) & sign_bit(in.mode) ? -0.0 : 0.0;
    if (in.mode->rounding == GM_PTX_NEAREST && flushes_unrounded(in.mode, a * b)) {
        return finish_value(in.mode, zero);
    }
    return fuse(in, a, b, zero);
}

static uint64_t multiply_add(gm_ptx_lane in) {
    return fuse(in, source(in, in.a), source(in, in.b), source(in, in.c));
}

static uint64_t quotient(gm_ptx_lane in, double a, double b) {
    if (flushes_unrounded(in.mode, a / b)) {
        return finish_value(in.mode, copysign(0, a / b));
    }
    return finish(in.mode, gm_ptx_quotient(format_of(in.mode), a, b, in.mode->rounding));
}

static uint64_t divide(gm_ptx_lane in) {
    return quotient(in, source(in, in.a), source(in, in.b));
}

static uint64_t reciprocal(gm_ptx_lane in) {
    return quotient(in, 1, source(in, in.a));
}

/* The ISA defines it as a times the reciprocal of b, and that is zero for a huge b. */
static uint64_t divide_roughly(gm_ptx_lane in) {
    double a = source(in, in.a);
    double b = source(in, in.b);
    double value = fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
    return finish_value(in.mode, flushes_unrounded(in.mode, value) ? copysign(0, value) : value);
}

static uint64_t root(gm_ptx_lane in) {
    return finish(in.mode, gm_ptx_root(format_of(in.mode), source(in, in.a), in.mode->rounding));
}

static uint64_t reciprocal_root(gm_ptx_lane in) {
    double a = source(in, in.a);
    return finish_value(in.mode, a >= 0 ? 1 / sqrt(a) : gm_ptx_nan(a, 0, 0));
}

/* The flushing f64 approximations use and give only the high 32 bits. */
static uint64_t on_high_word(gm_ptx_lane in, gm_ptx_lane_function *function) {
    const uint64_t high = ~(uint64_t)UINT32_MAX;
    in.a &= high;
    uint64_t result = function(in);
    return isnan(gm_double_of(result)) ? high & INT64_MAX : result & high;
}

static uint64_t rough_reciprocal(gm_ptx_lane in) {
    return on_high_word(in, reciprocal);
}

static uint64_t rough_reciprocal_root(gm_ptx_lane in) {
    return on_high_word(in, reciprocal_root);
}

static uint64_t sine(gm_ptx_lane in) {
    return finish_value(in.mode, sin(source(in, in.a)));
}

static uint64_t cosine(gm_ptx_lane in) {
    return finish_value(in.mode, cos(source(in, in.a)));
}

static uint64_t logarithm(gm_ptx_lane in) {
    return finish_value(in.mode, log2(source(in, in.a)));
}

static uint64_t power_of_two(gm_ptx_lane in) {
    return finish_value(in.mode, exp2(source(in, in.a)));
}

static uint64_t hyperbolic_tangent(gm_ptx_lane in) {
    return finish_value(in.mode, tanh(source(in, in.a)));
}

static uint64_t absolute(gm_ptx_lane in) {
    double a = source(in, in.a);
    return finish_value(in.mode, isnan(a) ? a : fabs(a));
}

static uint64_t negate(gm_ptx_lane in) {
    double a = source(in, in.a);
    return finish_value(in.mode, isnan(a) ? a : -a);
}

static uint64_t copy_sign(gm_ptx_lane in) {
    return (in.a & sign_bit(in.mode)) | (in.b & ~sign_bit(in.mode));
}

uint64_t gm_ptx_extreme_real(const gm_ptx_mode *mode, uint64_t a, uint64_t b, bool greater) {
    uint64_t sign = gm_ptx_has(mode, GM_PTX_XOR_SIGN) ? (a ^ b) & sign_bit(mode) : 0;
    uint64_t kept = gm_ptx_has(mode, GM_PTX_ABSOLUTE) ? ~sign_bit(mode) : UINT64_MAX;
    double x = gm_ptx_real_source(mode, mode->types[0], a & kept);
    double y = gm_ptx_real_source(mode, mode->types[0], b & kept);
    if (gm_ptx_has(mode, GM_PTX_KEEP_NAN) ? isnan(x) || isnan(y) : isnan(x) && isnan(y)) {
        return finish_value(mode, gm_ptx_nan(x, y, 0));
    }
    bool is_less = x < y || (x == y && signbit(x));
    return finish_value(mode, isnan(x) || (!isnan(y) && is_less == greater) ? y : x) | sign;
}

static uint64_t minimum(gm_ptx_lane in) {
    return gm_ptx_extreme_real(in.mode, in.a, in.b, false);
}

static uint64_t maximum(gm_ptx_lane in) {
    return gm_ptx_extreme_real(in.mode, in.a, in.b, true);
}

static uint64_t minimum_of_three(gm_ptx_lane in) {
    return gm_ptx_extreme_real(in.mode, minimum(in), in.c, false);
}

static uint64_t maximum_of_three(gm_ptx_lane in) {
    return gm_ptx_extreme_real(in.mode, maximum(in), in.c, true);
}

#define ROUNDED GM_PTX_ROUNDINGS
#define SINGLE " [ftz] [sat] f32|f32x2"
#define HALVES "f16|f16x2|bf16|bf16x2"
#define HALF "[rn] [ftz] [sat] " HALVES

const gm_ptx_form gm_ptx_float_forms[] = {
    {"add", "[" ROUNDED "]" SINGLE, "=A A A", .lane = add, .is_partwise = true},
    {"add", "[" ROUNDED "] f64", "=A A A", .lane = add},
    {"add", HALF, "=A A A", .lane = add, .is_partwise = true},
    {"sub", "[" ROUNDED "]" SINGLE, "=A A A", .lane = subtract, .is_partwise = true},
    {"sub", "[" ROUNDED "] f64", "=A A A", .lane = subtract},
    {"sub", HALF, "=A A A", .lane = subtract, .is_partwise = true},
    {"mul", "[" ROUNDED "]" SINGLE, "=A A A", .lane = multiply, .is_partwise = true},
    {"mul", "[" ROUNDED "] f64", "=A A A", .lane = multiply},
    {"mul", HALF, "=A A A", .lane = multiply, .is_partwise = true},
    {"fma", ROUNDED SINGLE, "=A A A A", .lane = multiply_add, .is_partwise = true},
    {"fma", ROUNDED " f64", "=A A A A", .lane = multiply_add},
    {"fma", ROUNDED " [ftz] [sat|relu] " HALVES, "=A A A A", .lane = multiply_add,
     .is_partwise = true},
    {"mad", "[" ROUNDED "] [ftz] [sat] f32", "=A A A A", .lane = multiply_add},
    {"mad", "[" ROUNDED "] f64", "=A A A A", .lane = multiply_add},

    {"div", "full|" ROUNDED " [ftz] f32", "=A A A", .lane = divide},
    {"div", ROUNDED " f64", "=A A A", .lane = divide},
    {"div", "approx [ftz] f32", "=A A A", .lane = divide_roughly},
    {"rcp", "approx|" ROUNDED " [ftz] f32", "=A A", .lane = reciprocal},
    {"rcp", ROUNDED " [ftz] f64", "=A A", .lane = reciprocal},
    {"rcp", "approx ftz f64", "=A A", .lane = rough_reciprocal},
    {"sqrt", "approx|" ROUNDED " [ftz] f32", "=A A", .lane = root},
    {"sqrt", ROUNDED " f64", "=A A", .lane = root},
    {"rsqrt", "approx ftz f64", "=A A", .lane = rough_reciprocal_root},
    {"rsqrt", "approx [ftz] f32|f64", "=A A", .lane = reciprocal_root},

    {"sin", "approx [ftz] f32", "=A A", .lane = sine},
    {"cos", "approx [ftz] f32", "=A A", .lane = cosine},
    {"lg2", "approx [ftz] f32", "=A A", .lane = logarithm},
    {"ex2", "approx [ftz] " HALVES, "=A A", .lane = power_of_two, .is_partwise = true},
    {"tanh", "approx f32|" HALVES, "=A A", .lane = hyperbolic_tangent, .is_partwise = true},

    {"abs", "[ftz] f32|f64|" HALVES, "=A A", .lane = absolute, .is_partwise = true},
    {"neg", "[ftz] f32|f64|" HALVES, "=A A", .lane = negate, .is_partwise = true},
    {"copysign", "f32|f64", "=A A A", .lane = copy_sign},
    {"min", "[ftz] [NaN] [xorsign] [abs] f32|f64|" HALVES, "=A A A", .lane = minimum,
     .is_partwise = true},
    {"max", "[ftz] [NaN] [xorsign] [abs] f32|f64|" HALVES, "=A A A", .lane = maximum,
     .is_partwise = true},
    {"min", "[ftz] [NaN] [abs] f32", "=A A A A", .lane = minimum_of_three},
    {"max", "[ftz] [NaN] [abs] f32", "=A A A A", .lane = maximum_of_three},
    {0},
};
