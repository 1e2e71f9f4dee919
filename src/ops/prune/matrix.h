/* A row-major matrix of f32, f16 or bf16 in host memory. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "ops/prune/layout.h"

typedef struct {
    void *data;
    gm_float_format format;
    size_t rows;
    size_t columns;
    const float *norms; /* a factor of the scores for each column, at most 1; NULL for none */
} gm_matrix;

static inline size_t gm_matrix_count(const gm_matrix *matrix) {
    return matrix->rows * matrix->columns;
}

static inline void *gm_matrix_at(const gm_matrix *matrix, size_t index) {
    return (char *)matrix->data + index * GM_FORMAT_BYTES(matrix->format);
}

/* For walks across rows, which the processor does not foresee. Any address will do. */
static inline void gm_prefetch(uintptr_t address, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 64) {
        __builtin_prefetch((const void *)(address + offset));
    }
}

static inline float gm_float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t gm_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint32_t gm_key_of(float value) {
    return gm_bits_of(value) & GM_KEY_END;
}

static inline float gm_widen_half(uint32_t half) {
    uint32_t sign = (half & 0x8000) << 16;
    uint32_t rest = half & 0x7FFF;
    if (rest < 0x400) {
        return gm_float_of(sign | gm_bits_of((float)rest * 0x1p-24F));
    }
    uint32_t rebias = rest < 0x7C00 ? 127 - 15 : 255 - 31;
    return gm_float_of(sign | ((rest << 13) + (rebias << 23)));
}

static inline float gm_format_load(gm_float_format format, const void *data, size_t index) {
    if (format == GM_FORMAT_F32) {
        return ((const float *)data)[index];
    }
    uint32_t bits = ((const uint16_t *)data)[index];
    return format == GM_FORMAT_F16 ? gm_widen_half(bits) : gm_float_of(bits << 16);
}

/* Rounds to the nearest, halves to even, and beyond the range to infinity. */
static inline uint32_t gm_narrow_half(float value) {
    uint32_t sign = gm_bits_of(value) >> 16 & 0x8000;
    uint32_t key = gm_key_of(value);
    if (key < gm_bits_of(0x1p-14F)) {
        /* The last place of a float near 0.5 is worth as much as that of a subnormal half. */
        return sign | (gm_bits_of(gm_float_of(key) + 0.5F) - gm_bits_of(0.5F));
    }
    uint32_t rounded = (key - ((127 - 15) << 23) + 0xFFF + (key >> 13 & 1)) >> 13;
    return sign | (rounded < 0x7C00 ? rounded : 0x7C00);
}

/* A NaN becomes some value that is not finite. */
static inline void gm_format_store(gm_float_format format, void *data, size_t index, float value) {
    if (format == GM_FORMAT_F32) {
        ((float *)data)[index] = value;
    } else if (format == GM_FORMAT_F16) {
        ((uint16_t *)data)[index] = (uint16_t)gm_narrow_half(value);
    } else {
        uint32_t bits = isnan(value) ? GM_KEY_INFINITY : gm_bits_of(value);
        ((uint16_t *)data)[index] = (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    }
}
