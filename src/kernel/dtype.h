/* The types of numbers on a device, and the encoding of the host's numbers in them. */
#pragma once

#include <stdint.h>

#include "base/text.h"

typedef enum {
    GM_DTYPE_SIGNED,
    GM_DTYPE_UNSIGNED,
    GM_DTYPE_FLOAT
} gm_dtype_class;

typedef struct {
    const char *name;
    gm_dtype_class type_class;
    uint32_t bytes;
    int exponent_bits; /* of a float */
} gm_dtype;

/* "i8" to "i64", "u8" to "u64", "f16", "bf16", "f32" or "f64"; NULL for any other name. */
const gm_dtype *gm_dtype_named(gm_text name);

/* These put the encoding in the low bytes of `bits` and give NULL, or give why the type cannot hold
 * the value. A float is rounded to the nearest, but not to infinity. A u64 takes any integer as its
 * 64 bits, since that is how Lua holds those above 2^63. */
const char *gm_dtype_encode_integer(const gm_dtype *dtype, int64_t value, uint64_t *bits);
const char *gm_dtype_encode_real(const gm_dtype *dtype, double value, uint64_t *bits);

/* The reverse, for an integer type and for a float. `bits` is zero above the type's width. */
int64_t gm_dtype_decode_integer(const gm_dtype *dtype, uint64_t bits);
double gm_dtype_decode_real(const gm_dtype *dtype, uint64_t bits);
