/* A row-major matrix of f32, f16 or bf16 in host memory. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "base/floats.h"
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

/* For strided access, which the hardware prefetcher does not predict. The address need not be
 * valid. */
static inline void gm_prefetch(uintptr_t address, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 64) {
        __builtin_prefetch((const void *)(address + offset));
    }
}

static inline uint32_t gm_key_of(float value) {
    return gm_float_bits(value) & GM_KEY_END;
}

static inline float gm_format_load(gm_float_format format, const void *data, size_t index) {
    if (format == GM_FORMAT_F32) {
        return ((const float *)data)[index];
    }
    uint32_t bits = ((const uint16_t *)data)[index];
    return format == GM_FORMAT_F16 ? gm_widen_half(bits) : gm_float_of(bits << 16);
}

/* A NaN becomes some value that is not finite. */
static inline void gm_format_store(gm_float_format format, void *data, size_t index, float value) {
    if (format == GM_FORMAT_F32) {
        ((float *)data)[index] = value;
    } else if (format == GM_FORMAT_F16) {
        ((uint16_t *)data)[index] = (uint16_t)gm_narrow_half(value);
    } else {
        uint32_t bits = isnan(value) ? GM_KEY_INFINITY : gm_float_bits(value);
        ((uint16_t *)data)[index] = (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    }
}
