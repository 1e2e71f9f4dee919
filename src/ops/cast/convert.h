/* The conversion of one element. The kernel and its twin both compile this header, so every device
 * gives the same bits. */
#pragma once

#include "ops/element.h"

#ifdef __CUDACC__
#define gm_float_of __uint_as_float
#define gm_float_bits __float_as_uint
#define gm_double_of __longlong_as_double
#define gm_double_bits __double_as_longlong
#define gm_widen_half(bits) widen_pair(bits, GM_FORMAT_F16).x
#define gm_narrow_half(value) narrow(value, GM_FORMAT_F16)
#else
#include <math.h>

#include "base/floats.h"
#endif

/* A dtype's code is its size in bytes, plus these flags. */
enum {
    GM_CAST_BYTES = 15,
    GM_CAST_SIGNED = 16,
    GM_CAST_FLOAT = 32,
    GM_CAST_BRAIN = 64,

    GM_CAST_F16 = GM_CAST_FLOAT | 2,
    GM_CAST_BF16 = GM_CAST_FLOAT | GM_CAST_BRAIN | 2,
    GM_CAST_F32 = GM_CAST_FLOAT | 4,
    GM_CAST_F64 = GM_CAST_FLOAT | 8
};

GM_SHARED float gm_cast_widen(u32 bits, u32 from) {
    return from == GM_CAST_F16 ? gm_widen_half(bits)
                               : gm_float_of(from == GM_CAST_BF16 ? bits << 16 : bits);
}

GM_SHARED u32 gm_cast_narrow(float value, u32 to) {
    u32 bits = gm_float_bits(value);
    if (to == GM_CAST_F16) {
        return isnan(value) ? 0x7E00 : gm_narrow_half(value);
    }
    bits = isnan(value) ? 0x7FC00000 : bits;
    return to == GM_CAST_BF16 ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : bits;
}

GM_SHARED u64 gm_cast_saturate(double value, u32 to) {
    u64 greatest = ~0ULL >> (64 - 8 * (to & GM_CAST_BYTES) + (to & GM_CAST_SIGNED ? 1 : 0));
    if (value > 0) {
        return value >= (double)greatest ? greatest : (u64)value;
    }
    if (value < 0 && (to & GM_CAST_SIGNED)) {
        return -value >= (double)(greatest + 1) ? ~greatest : 0 - (u64)-value;
    }
    return 0;
}

GM_SHARED u64 gm_cast_double(double value, u32 to) {
    if (!(to & GM_CAST_FLOAT)) {
        return gm_cast_saturate(value, to);
    }
    if (to == GM_CAST_F64) {
        return isnan(value) ? 0x7FF8000000000000 : gm_double_bits(value);
    }
    float single = (float)value;
    /* A value that was rounded to odd rounds to a narrower type as the exact value would. */
    if (to != GM_CAST_F32 && (double)single != value) {
        u32 excess = fabs((double)single) > fabs(value) ? 1 : 0;
        single = gm_float_of((gm_float_bits(single) - excess) | 1);
    }
    return gm_cast_narrow(single, to);
}

GM_SHARED u64 gm_cast_integer(u64 bits, u32 from, u32 to) {
    u64 sign = from & GM_CAST_SIGNED ? 1ULL << (8 * (from & GM_CAST_BYTES) - 1) : 0;
    u64 extended = (bits ^ sign) - sign;
    if (!(to & GM_CAST_FLOAT)) {
        return extended;
    }
    u64 size = bits & sign ? 0 - extended : bits;
    /* Likewise, round to odd what a double cannot hold. */
    if (to != GM_CAST_F64 && size >> 53 != 0) {
        size = (size | ((size & 0x7FF) + 0x7FF)) & ~0x7FFULL;
    }
    return gm_cast_double(bits & sign ? -(double)size : (double)size, to);
}

/* The result is in the low bytes. */
GM_SHARED u64 gm_cast_bits(u64 bits, u32 from, u32 to) {
    if (!(from & GM_CAST_FLOAT)) {
        return gm_cast_integer(bits, from, to);
    }
    if (from == GM_CAST_F64) {
        return gm_cast_double(gm_double_of(bits), to);
    }
    float value = gm_cast_widen((u32)bits, from);
    return (to & GM_CAST_FLOAT) && to != GM_CAST_F64 ? gm_cast_narrow(value, to)
                                                     : gm_cast_double(value, to);
}

GM_SHARED void gm_cast_element(const void *x, void *y, u64 index, u32 from, u32 to) {
    u64 bits = gm_element_load(x, index, from & GM_CAST_BYTES);
    gm_element_store(y, index, to & GM_CAST_BYTES, gm_cast_bits(bits, from, to));
}
