/* Floating-point numbers as their bits, and half precision to and from single. */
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

/* Rounds to the nearest, halves to even, and beyond the range to infinity, as it does a NaN. */
static inline uint32_t gm_narrow_half(float value) {
    uint32_t sign = gm_float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = gm_float_bits(value) & 0x7FFFFFFF;
    if (magnitude < gm_float_bits(0x1p-14F)) {
        /* The last place of a float near 0.5 is worth as much as that of a subnormal half. */
        return sign | (gm_float_bits(gm_float_of(magnitude) + 0.5F) - gm_float_bits(0.5F));
    }
    uint32_t rounded = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    return sign | (rounded < 0x7C00 ? rounded : 0x7C00);
}
