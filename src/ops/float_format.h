/* How the floats of an operation are stored. Arithmetic on all of them is in f32, and a result is
 * rounded once, to the nearest. This header is both C and CUDA C. */
#pragma once

typedef enum {
    GM_FORMAT_F32,
    GM_FORMAT_F16,
    GM_FORMAT_BF16
} gm_float_format;

#define GM_FORMAT_BYTES(format) ((format) == GM_FORMAT_F32 ? 4U : 2U)
