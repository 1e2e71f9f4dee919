/* Floating point in every PTX format and rounding mode, done in integers so that the host's modes
 * are left alone. Operands are doubles, which hold every format exactly; results are bits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/floats.h"

typedef enum {
    GM_PTX_F32,
    GM_PTX_F64,
    GM_PTX_F16,
    GM_PTX_BF16,
    GM_PTX_TF32, /* in the top 19 bits of 32 */
    GM_PTX_E4M3,
    GM_PTX_E5M2
} gm_ptx_format;

typedef enum {
    GM_PTX_NEAREST,
    GM_PTX_TOWARD_ZERO,
    GM_PTX_DOWNWARD,
    GM_PTX_UPWARD,
    GM_PTX_NEAREST_AWAY
} gm_ptx_rounding;

typedef unsigned __int128 gm_ptx_uint128;

/* The low half of a register. */
static inline float gm_ptx_float(uint64_t bits) {
    return gm_float_of((uint32_t)bits);
}

/* Ignores bits above the format's. */
double gm_ptx_widen(gm_ptx_format format, uint64_t bits);

/* Every NaN becomes the format's canonical one, except in F64, which keeps payloads. */
uint64_t gm_ptx_narrow(gm_ptx_format format, double value, gm_ptx_rounding rounding);

uint64_t gm_ptx_from_integer(gm_ptx_format format, bool negative, uint64_t magnitude,
                             gm_ptx_rounding rounding);

/* a * b + c, a / b and the square root, each rounded once. */
uint64_t gm_ptx_fused(gm_ptx_format format, double a, double b, double c, gm_ptx_rounding rounding);
uint64_t gm_ptx_quotient(gm_ptx_format format, double a, double b, gm_ptx_rounding rounding);
uint64_t gm_ptx_root(gm_ptx_format format, double a, gm_ptx_rounding rounding);

/* A subnormal becomes the zero of its sign. */
uint64_t gm_ptx_flush(gm_ptx_format format, uint64_t bits);

/* An infinity or an overflow becomes the largest finite value of its sign. Not for NaNs. */
uint64_t gm_ptx_make_finite(gm_ptx_format format, uint64_t bits);

/* The NaN that a double operation gives: its first NaN operand made quiet, or else the default. */
double gm_ptx_nan(double a, double b, double c);
