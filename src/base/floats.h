/* Conversions between floating-point numbers and their bits, and between half and single
 * precision. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float gm_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t gm_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double gm_double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t gm_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float gm_widen_half(uint32_t half) {
    uint32_t sign = (half & 0x8000) << 16;
    uint32_t rest = half & 0x7FFF;
    if (rest < 0x400) {
        return gm_float_of(sign | gm_float_bits((float)rest * 0x1p-24F));
    }
    uint32_t rebias = rest < 0x7C00 ? 127 - 15 : 255 - 31;
    return gm_float_of(sign | ((rest << 13) + (rebias << 23)));
}

/* Rounds to nearest, with ties to even. A value out of range becomes infinity, and so does NaN. */
static inline uint32_t gm_narrow_half(float value) {
    uint32_t sign = gm_float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = gm_float_bits(value) & 0x7FFFFFFF;
    if (magnitude < gm_float_bits(0x1p-14F)) {
        /* One ulp of a float near 0.5 equals one ulp of a subnormal half, so the addition
         * rounds. */
        return sign | (gm_float_bits(gm_float_of(magnitude) + 0.5F) - gm_float_bits(0.5F));
    }
    uint32_t rounded = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    return sign | (rounded < 0x7C00 ? rounded : 0x7C00);
}
