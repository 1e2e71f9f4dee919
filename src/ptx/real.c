#include "ptx/real.h"

#include <math.h>

typedef struct {
    int fraction_bits;
    int exponent_bits;
    int padding;      /* unused low bits */
    uint64_t largest; /* finite, without the padding; one more is infinity where there is one */
} layout;

static const layout layouts[] = {
    [GM_PTX_F32] = {23, 8, 0, 0x7F7FFFFF}, [GM_PTX_F64] = {52, 11, 0, 0x7FEFFFFFFFFFFFFF},
    [GM_PTX_F16] = {10, 5, 0, 0x7BFF},     [GM_PTX_BF16] = {7, 8, 0, 0x7F7F},
    [GM_PTX_TF32] = {10, 8, 13, 0x3FBFF},  [GM_PTX_E4M3] = {3, 4, 0, 0x7E},
    [GM_PTX_E5M2] = {2, 5, 0, 0x7B},
};

#define QUIET_BIT (UINT64_C(1) << 51)
#define DEFAULT_NAN UINT64_C(0xFFF8000000000000)

/* The number significand * 2^exponent. The lowest bit is a sticky bit: it is set if nonzero bits
 * were shifted out, and lies well below the rounding position. */
typedef struct {
    gm_ptx_uint128 significand;
    int exponent;
    bool negative;
} exact;

static uint64_t sign_bit(const layout *shape) {
    return UINT64_C(1) << (shape->fraction_bits + shape->exponent_bits);
}

static int least_exponent(const layout *shape) {
    return 2 - (1 << (shape->exponent_bits - 1));
}

static int top_bit(gm_ptx_uint128 value) {
    uint64_t high = (uint64_t)(value >> 64);
    return high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll((uint64_t)value);
}

static gm_ptx_uint128 shift_sticky(gm_ptx_uint128 value, int distance) {
    if (distance <= 0) {
        return value << -distance;
    }
    if (distance > 127) {
        return value != 0;
    }
    return value >> distance | (value << (128 - distance) != 0);
}

static exact split(double value) {
    uint64_t bits = gm_double_bits(value);
    int field = (int)(bits >> 52 & 0x7FF);
    uint64_t significand = (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(field != 0) << 52;
    return (exact){significand, (field ? field : 1) - 1075, bits >> 63 != 0};
}

/* The same nonzero number with its top bit at `place`, which is no lower than it was. */
static exact raise_to(exact number, int place) {
    int distance = place - top_bit(number.significand);
    return (exact){number.significand << distance, number.exponent - distance, number.negative};
}

/* `tail` has the lowest kept bit, the half bit, and whether anything lies below. */
static bool rounds_away(unsigned tail, bool negative, gm_ptx_rounding rounding) {
    switch (rounding) {
    case GM_PTX_NEAREST:
        return (tail & 2) && (tail & 5);
    case GM_PTX_NEAREST_AWAY:
        return (tail & 2) != 0;
    case GM_PTX_DOWNWARD:
        return negative && (tail & 3);
    case GM_PTX_UPWARD:
        return !negative && (tail & 3);
    default:
        return false;
    }
}

static uint64_t round_exact(gm_ptx_format format, exact number, gm_ptx_rounding rounding) {
    const layout *shape = &layouts[format];
    uint64_t sign = number.negative ? sign_bit(shape) : 0;
    if (number.significand == 0) {
        return sign << shape->padding;
    }
    int least = least_exponent(shape);
    int exponent = number.exponent + top_bit(number.significand);
    exponent = exponent < least ? least : exponent;
    int distance = exponent - shape->fraction_bits - number.exponent - 2;
    uint64_t kept = (uint64_t)shift_sticky(number.significand, distance);
    kept = (kept >> 2) + rounds_away(kept & 7, number.negative, rounding);

    /* The leading bit, and any carry out of it, increment the exponent field. */
    gm_ptx_uint128 bits = ((gm_ptx_uint128)(exponent - least) << shape->fraction_bits) + kept;
    if (bits > shape->largest) {
        bits = shape->largest + rounds_away(7, number.negative, rounding);
    }
    return (sign | (uint64_t)bits) << shape->padding;
}

double gm_ptx_widen(gm_ptx_format format, uint64_t bits) {
    switch (format) {
    case GM_PTX_F64:
        return gm_double_of(bits);
    case GM_PTX_F32:
    case GM_PTX_TF32:
        return gm_ptx_float(bits);
    case GM_PTX_BF16:
        return gm_ptx_float(bits << 16);
    default:
        break;
    }
    const layout *shape = &layouts[format];
    uint64_t magnitude = bits & (sign_bit(shape) - 1);
    double value = magnitude == shape->largest + 1 && format != GM_PTX_E4M3 ? INFINITY : NAN;
    if (magnitude <= shape->largest) {
        uint64_t field = magnitude >> shape->fraction_bits;
        uint64_t steps = field ? field - 1 : 0;
        uint64_t scale = (uint64_t)(1023 + least_exponent(shape) - shape->fraction_bits) + steps;
        value = (double)(magnitude - (steps << shape->fraction_bits)) * gm_double_of(scale << 52);
    }
    return bits & sign_bit(shape) ? -value : value;
}

uint64_t gm_ptx_narrow(gm_ptx_format format, double value, gm_ptx_rounding rounding) {
    const layout *shape = &layouts[format];
    if (format == GM_PTX_F64) {
        return gm_double_bits(value);
    }
    if (isnan(value)) {
        return (sign_bit(shape) - 1) << shape->padding;
    }
    if (isinf(value)) {
        return ((value < 0 ? sign_bit(shape) : 0) | (shape->largest + 1)) << shape->padding;
    }
    return round_exact(format, split(value), rounding);
}

uint64_t gm_ptx_from_integer(gm_ptx_format format, bool negative, uint64_t magnitude,
                             gm_ptx_rounding rounding) {
    return round_exact(format, (exact){magnitude, 0, negative}, rounding);
}

double gm_ptx_nan(double a, double b, double c) {
    double first = isnan(a) ? a : isnan(b) ? b : c;
    return gm_double_of(isnan(first) ? gm_double_bits(first) | QUIET_BIT : DEFAULT_NAN);
}

/* For results that need no rounding: zeros, infinities and NaNs. */
static uint64_t special(gm_ptx_format format, double result, double nan) {
    return gm_ptx_narrow(format, isnan(result) ? nan : result, GM_PTX_NEAREST);
}

/* If the sum is zero, the caller must choose its sign. */
static exact add_exact(exact a, exact b) {
    if (a.significand == 0 || b.significand == 0) {
        return a.significand ? a : b;
    }
    a = raise_to(a, 125);
    b = raise_to(b, 125);
    bool swap =
        b.exponent > a.exponent || (b.exponent == a.exponent && b.significand > a.significand);
    exact large = swap ? b : a;
    exact small = swap ? a : b;
    gm_ptx_uint128 aligned = shift_sticky(small.significand, large.exponent - small.exponent);
    large.significand += a.negative == b.negative ? aligned : -aligned;
    return large;
}

uint64_t gm_ptx_fused(gm_ptx_format format, double a, double b, double c,
                      gm_ptx_rounding rounding) {
    if (!isfinite(a) || !isfinite(b) || !isfinite(c)) {
        double product = isfinite(a) && isfinite(b) ? 0 : a * b;
        return special(format, product + c, gm_ptx_nan(a, b, c));
    }
    exact x = split(a);
    exact y = split(b);
    exact product = {x.significand * y.significand, x.exponent + y.exponent,
                     x.negative != y.negative};
    exact addend = split(c);
    exact sum = add_exact(product, addend);
    if (sum.significand == 0 && product.negative != addend.negative) {
        sum.negative = rounding == GM_PTX_DOWNWARD;
    }
    return round_exact(format, sum, rounding);
}

uint64_t gm_ptx_quotient(gm_ptx_format format, double a, double b, gm_ptx_rounding rounding) {
    if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0) {
        return special(format, a / b, gm_ptx_nan(a, b, 0));
    }
    exact x = raise_to(split(a), 125);
    exact y = raise_to(split(b), 63);
    exact result = {x.significand / y.significand, x.exponent - y.exponent,
                    x.negative != y.negative};
    result.significand |= result.significand * y.significand != x.significand;
    return round_exact(format, result, rounding);
}

uint64_t gm_ptx_root(gm_ptx_format format, double a, gm_ptx_rounding rounding) {
    if (!isfinite(a) || a <= 0) {
        return special(format, a < 0 ? NAN : a, gm_ptx_nan(a, 0, 0));
    }
    exact x = raise_to(split(a), 120);
    if (x.exponent % 2 != 0) {
        x = raise_to(x, 121);
    }
    /* One Newton step from a 53-bit guess lands on the integer root or just above it. */
    gm_ptx_uint128 root = (uint64_t)sqrt((double)x.significand);
    root = (root + x.significand / root) / 2;
    while (root * root > x.significand) {
        root--;
    }
    exact result = {root | (root * root != x.significand), x.exponent / 2, false};
    return round_exact(format, result, rounding);
}

uint64_t gm_ptx_flush(gm_ptx_format format, uint64_t bits) {
    const layout *shape = &layouts[format];
    uint64_t sign = sign_bit(shape) << shape->padding;
    bool is_normal = (bits & (sign - 1)) >> (shape->fraction_bits + shape->padding) != 0;
    return is_normal ? bits : bits & sign;
}

uint64_t gm_ptx_make_finite(gm_ptx_format format, uint64_t bits) {
    const layout *shape = &layouts[format];
    uint64_t sign = sign_bit(shape) << shape->padding;
    uint64_t largest = shape->largest << shape->padding;
    return (bits & (sign - 1)) > largest ? (bits & sign) | largest : bits;
}
