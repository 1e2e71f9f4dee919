/* Vectors of floats, in the compiler's own notation. The includer first defines LANES, and TARGET
 * as the attribute of its instruction set, and afterwards the functions that are only declared
 * here. */
#pragma once

#include <string.h>

#include "ops/float_format.h"

#define VECTOR_INLINE static inline __attribute__((always_inline)) TARGET

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t masks __attribute__((vector_size(4 * LANES))); /* what a comparison gives */
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

VECTOR_INLINE floats multiply_add(floats a, floats b, floats addend);
VECTOR_INLINE floats widen_f16(halves bits);
VECTOR_INLINE halves narrow_f16(floats values);
VECTOR_INLINE words extend(halves bits);
VECTOR_INLINE halves truncate_words(words bits); /* each is below 2^16 */

/* `to` is aligned to a vector. Other threads see such stores only after end_bypass. */
VECTOR_INLINE void store_bypassing_cache(void *to, floats values);
VECTOR_INLINE void end_bypass(void);

VECTOR_INLINE floats splat(float value) {
    return value - (floats){0};
}

VECTOR_INLINE floats zero_unless(masks keep, floats values) {
    return (floats)(keep & (masks)values);
}

VECTOR_INLINE floats choose(masks first, floats a, floats b) {
    return (floats)((first & (masks)a) | (~first & (masks)b));
}

VECTOR_INLINE floats load_as(const char *from, gm_float_format format) {
    if (format == GM_FORMAT_F32) {
        floats values;
        memcpy(&values, from, sizeof values);
        return values;
    }
    halves bits;
    memcpy(&bits, from, sizeof bits);
    return format == GM_FORMAT_F16 ? widen_f16(bits) : (floats)(extend(bits) << 16);
}

VECTOR_INLINE halves narrow_bf16(floats values) {
    words bits = (words)values;
    masks is_nan = (masks)(bits & 0x7FFFFFFF) > 0x7F800000;
    words rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return truncate_words((words)choose(is_nan, (floats)(bits >> 16 | 0x40), (floats)rounded));
}

VECTOR_INLINE void store_as(char *to, floats values, gm_float_format format) {
    if (format == GM_FORMAT_F32) {
        memcpy(to, &values, sizeof values);
        return;
    }
    halves bits = format == GM_FORMAT_F16 ? narrow_f16(values) : narrow_bf16(values);
    memcpy(to, &bits, sizeof bits);
}

/* Maps `count` elements, and touches no byte beyond them. */
VECTOR_INLINE void map_elements(const char *from, gm_float_format from_format, char *to,
                                gm_float_format to_format, size_t count, floats (*map)(floats)) {
    size_t from_bytes = GM_FORMAT_BYTES(from_format);
    size_t to_bytes = GM_FORMAT_BYTES(to_format);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store_as(to + i * to_bytes, map(load_as(from + i * from_bytes, from_format)), to_format);
    }
    if (i < count) {
        char rest[sizeof(floats)] = {0};
        memcpy(rest, from + i * from_bytes, (count - i) * from_bytes);
        store_as(rest, map(load_as(rest, from_format)), to_format);
        memcpy(to + i * to_bytes, rest, (count - i) * to_bytes);
    }
}

/* e^x for x <= 0, to about a unit in the last place; 0 where that is subnormal. With x = n ln 2 + r
 * it is 2^n e^r, and Taylor's series has converged by r^7 since |r| < 0.35. */
VECTOR_INLINE floats exp_of_negative(floats x) {
    /* Adding this rounds to a whole number, and leaves it in the low bits with a float's bias. */
    const float rounder = 0x1.8p23F + 127;
    floats biased = multiply_add(x, splat(1.442695041F), splat(rounder));
    floats n = biased - rounder;
    /* ln 2 in two parts, the first so short that its product with n is exact. */
    floats r = multiply_add(n, splat(-0x1.62e4p-1F), x);
    r = multiply_add(n, splat(-0x1.7f7d1cp-20F), r);
    floats series = multiply_add(splat(1.0F / 5040), r, splat(1.0F / 720));
    series = multiply_add(series, r, splat(1.0F / 120));
    series = multiply_add(series, r, splat(1.0F / 24));
    series = multiply_add(series, r, splat(1.0F / 6));
    series = multiply_add(series, r, splat(0.5F));
    series = multiply_add(series, r, splat(1));
    series = multiply_add(series, r, splat(1));
    return zero_unless(~(x < -87.3F), series * (floats)((words)biased << 23));
}
