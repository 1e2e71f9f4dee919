/* The common floating-point forms, which the host's vector unit can do. Each gives the same bits
 * as its general form in float.c, compare.c or convert.c. No expression here both multiplies and
 * adds, so a compiler has nothing to contract. */
#include <float.h>
#include <math.h>

#include "ptx/instructions/form.h"

#define SIGN UINT32_C(0x80000000)
#define EXPONENT UINT32_C(0x7F800000)
#define CANONICAL_NAN UINT32_C(0x7FFFFFFF)
#define ONE UINT32_C(0x3F800000)

/* Masks rather than branches, here and below, so that the loops vectorize. */
GM_PTX_INLINE uint32_t mask(bool condition) {
    return -(uint32_t)condition;
}

GM_PTX_INLINE uint32_t flush(const gm_ptx_mode *mode, uint32_t bits) {
    uint32_t dropped = mask(gm_ptx_has(mode, GM_PTX_FLUSH)) & ~SIGN;
    return bits & ~(dropped & mask((bits & EXPONENT) == 0));
}

GM_PTX_INLINE float single(gm_ptx_lane in, uint64_t bits) {
    return gm_ptx_float(flush(in.mode, (uint32_t)bits));
}

GM_PTX_INLINE uint64_t finish_bits(gm_ptx_lane in, uint32_t bits) {
    uint32_t is_nan = mask((int32_t)(bits & ~SIGN) > (int32_t)EXPONENT);
    return (flush(in.mode, bits) & ~is_nan) | (CANONICAL_NAN & is_nan);
}

GM_PTX_INLINE uint64_t finish(gm_ptx_lane in, float value) {
    return finish_bits(in, gm_float_bits(value));
}

GM_PTX_INLINE uint64_t add(gm_ptx_lane in) {
    return finish(in, single(in, in.a) + single(in, in.b));
}
GM_PTX_VECTORIZE(add);

GM_PTX_INLINE uint64_t subtract(gm_ptx_lane in) {
    return finish(in, single(in, in.a) - single(in, in.b));
}
GM_PTX_VECTORIZE(subtract);

GM_PTX_INLINE uint64_t multiply(gm_ptx_lane in) {
    return finish(in, single(in, in.a) * single(in, in.b));
}
GM_PTX_VECTORIZE(multiply);

GM_PTX_INLINE uint64_t divide(gm_ptx_lane in) {
    return finish(in, single(in, in.a) / single(in, in.b));
}
GM_PTX_VECTORIZE(divide);

/* With .ftz, these two flush what is subnormal before it is rounded. */
GM_PTX_INLINE uint64_t multiply_flushing(gm_ptx_lane in) {
    float a = single(in, in.a);
    float b = single(in, in.b);
    uint32_t dropped = mask(fabs((double)a * b) < FLT_MIN) & ~SIGN;
    return finish_bits(in, gm_float_bits(a * b) & ~dropped);
}
GM_PTX_VECTORIZE(multiply_flushing);

GM_PTX_INLINE uint64_t divide_flushing(gm_ptx_lane in) {
    float a = single(in, in.a);
    float b = single(in, in.b);
    uint32_t dropped = mask(fabs((double)a) < fabs((double)b) * FLT_MIN) & ~SIGN;
    return finish_bits(in, gm_float_bits(a / b) & ~dropped);
}
GM_PTX_VECTORIZE(divide_flushing);

GM_PTX_INLINE uint64_t reciprocal(gm_ptx_lane in) {
    return finish(in, 1 / single(in, in.a));
}
GM_PTX_VECTORIZE(reciprocal);

GM_PTX_INLINE uint64_t root(gm_ptx_lane in) {
    return finish(in, sqrtf(single(in, in.a)));
}
GM_PTX_VECTORIZE(root);

GM_PTX_INLINE uint64_t multiply_add(gm_ptx_lane in) {
    return finish(in, fmaf(single(in, in.a), single(in, in.b), single(in, in.c)));
}
GM_PTX_VECTORIZE(multiply_add);

/* The inner loop of most kernels. A constant mode lets the compiler drop the flushing. */
GM_PTX_INLINE uint64_t multiply_add_plain(gm_ptx_lane in) {
    static const gm_ptx_mode plain = {0};
    in.mode = &plain;
    return multiply_add(in);
}
GM_PTX_VECTORIZE(multiply_add_plain);

/* Every expf has one. The product is exact in a double, and Knuth's two-sum recovers the sum's
 * error, so it is known whether the nearest float lies above the true result. */
GM_PTX_INLINE uint64_t multiply_add_downward(gm_ptx_lane in) {
    double product = (double)single(in, in.a) * single(in, in.b);
    double addend = single(in, in.c);
    double sum = product + addend;
    double added = sum - product;
    double error = (product - (sum - added)) + (addend - added);
    float nearest = -(float)(-product - addend); /* an exact zero gets this mode's sign */
    double shortfall = (sum - nearest) + error;
    uint32_t bits = gm_float_bits(nearest);
    uint32_t step = bits & SIGN ? 1 : UINT32_MAX;
    return finish_bits(in, bits + (step & mask(shortfall < 0)));
}
GM_PTX_VECTORIZE(multiply_add_downward);

GM_PTX_INLINE uint64_t negate(gm_ptx_lane in) {
    return finish_bits(in, (uint32_t)in.a ^ SIGN);
}
GM_PTX_VECTORIZE(negate);

GM_PTX_INLINE uint64_t absolute(gm_ptx_lane in) {
    return finish_bits(in, (uint32_t)in.a & ~SIGN);
}
GM_PTX_VECTORIZE(absolute);

/* Where the two are equal they may be zeros, and `tie` has the right sign. */
GM_PTX_INLINE uint64_t pick(gm_ptx_lane in, float a, float b, bool prefers_a, uint32_t tie) {
    uint32_t takes_a = mask(prefers_a) | mask(isnan(b));
    uint32_t bits = (gm_float_bits(a) & takes_a) | (gm_float_bits(b) & ~takes_a);
    return finish_bits(in, (bits & ~mask(a == b)) | (tie & mask(a == b)));
}

GM_PTX_INLINE uint64_t minimum(gm_ptx_lane in) {
    float a = single(in, in.a);
    float b = single(in, in.b);
    return pick(in, a, b, a < b, gm_float_bits(a) | gm_float_bits(b));
}
GM_PTX_VECTORIZE(minimum);

GM_PTX_INLINE uint64_t maximum(gm_ptx_lane in) {
    float a = single(in, in.a);
    float b = single(in, in.b);
    return pick(in, a, b, a > b, gm_float_bits(a) & gm_float_bits(b));
}
GM_PTX_VECTORIZE(maximum);

GM_PTX_INLINE uint64_t saturate(gm_ptx_lane in) {
    float a = single(in, in.a);
    return (gm_float_bits(a) & mask(a > 0) & ~mask(a > 1)) | (ONE & mask(a > 1));
}
GM_PTX_VECTORIZE(saturate);

GM_PTX_INLINE uint64_t compare(gm_ptx_lane in) {
    float a = single(in, in.a);
    float b = single(in, in.b);
    uint32_t relation = (GM_PTX_LESS & mask(a < b)) | (GM_PTX_EQUAL & mask(a == b)) |
                        (GM_PTX_GREATER & mask(a > b)) |
                        (GM_PTX_UNORDERED & mask(isunordered(a, b)));
    return (uint32_t)((relation & in.mode->comparison) != 0);
}
GM_PTX_VECTORIZE(compare);

GM_PTX_INLINE uint64_t power_of_two(gm_ptx_lane in) {
    return finish(in, exp2f(single(in, in.a)));
}
GM_PTX_VECTORIZE(power_of_two);

GM_PTX_INLINE uint64_t from_signed(gm_ptx_lane in) {
    return gm_float_bits((float)(int32_t)in.a);
}
GM_PTX_VECTORIZE(from_signed);

/* Hosts differ in which NaN they give. */
GM_PTX_INLINE uint64_t finish_double(gm_ptx_lane in, double value) {
    if (isnan(value)) {
        value = gm_ptx_nan(gm_double_of(in.a), gm_double_of(in.b), gm_double_of(in.c));
    }
    return gm_double_bits(value);
}

GM_PTX_INLINE uint64_t add_doubles(gm_ptx_lane in) {
    return finish_double(in, gm_double_of(in.a) + gm_double_of(in.b));
}
GM_PTX_VECTORIZE(add_doubles);

GM_PTX_INLINE uint64_t subtract_doubles(gm_ptx_lane in) {
    return finish_double(in, gm_double_of(in.a) - gm_double_of(in.b));
}
GM_PTX_VECTORIZE(subtract_doubles);

GM_PTX_INLINE uint64_t multiply_doubles(gm_ptx_lane in) {
    return finish_double(in, gm_double_of(in.a) * gm_double_of(in.b));
}
GM_PTX_VECTORIZE(multiply_doubles);

GM_PTX_INLINE uint64_t divide_doubles(gm_ptx_lane in) {
    return finish_double(in, gm_double_of(in.a) / gm_double_of(in.b));
}
GM_PTX_VECTORIZE(divide_doubles);

GM_PTX_INLINE uint64_t multiply_add_doubles(gm_ptx_lane in) {
    return finish_double(in, fma(gm_double_of(in.a), gm_double_of(in.b), gm_double_of(in.c)));
}
GM_PTX_VECTORIZE(multiply_add_doubles);

const gm_ptx_form gm_ptx_native_forms[] = {
    {"add", "f32 [rn] [ftz]", "=A A A", .loops = add_loops},
    {"sub", "f32 [rn] [ftz]", "=A A A", .loops = subtract_loops},
    {"mul", "f32 [rn]", "=A A A", .loops = multiply_loops},
    {"mul", "f32 [rn] ftz", "=A A A", .loops = multiply_flushing_loops},
    {"div", "f32 rn|full", "=A A A", .loops = divide_loops},
    {"div", "f32 rn|full ftz", "=A A A", .loops = divide_flushing_loops},
    {"rcp", "f32 rn|approx [ftz]", "=A A", .loops = reciprocal_loops},
    {"sqrt", "f32 rn|approx [ftz]", "=A A", .loops = root_loops},
    {"fma", "f32 rn", "=A A A A", .loops = multiply_add_plain_loops},
    {"fma", "f32 rn ftz", "=A A A A", .loops = multiply_add_loops},
    {"fma", "f32 rm [ftz]", "=A A A A", .loops = multiply_add_downward_loops},
    {"neg", "f32 [ftz]", "=A A", .loops = negate_loops},
    {"abs", "f32 [ftz]", "=A A", .loops = absolute_loops},
    {"min", "f32 [ftz]", "=A A A", .loops = minimum_loops},
    {"max", "f32 [ftz]", "=A A A", .loops = maximum_loops},
    {"ex2", "f32 approx [ftz]", "=A A", .loops = power_of_two_loops},
    {"setp", "f32 eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan [ftz]", "=p A A",
     .loops = compare_loops},
    {"cvt", "sat f32 f32 [ftz]", "=A B", .loops = saturate_loops},
    {"cvt", "rn f32 s32", "=A B", .loops = from_signed_loops},

    {"add", "f64 [rn]", "=A A A", .loops = add_doubles_loops},
    {"sub", "f64 [rn]", "=A A A", .loops = subtract_doubles_loops},
    {"mul", "f64 [rn]", "=A A A", .loops = multiply_doubles_loops},
    {"div", "f64 rn", "=A A A", .loops = divide_doubles_loops},
    {"fma", "f64 rn", "=A A A A", .loops = multiply_add_doubles_loops},
    {0},
};
