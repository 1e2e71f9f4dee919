#include "kernel/dtype.h"

#include <math.h>

#include "base/floats.h"
#include "base/size.h"

static const gm_dtype dtypes[] = {
    {"i8", GM_DTYPE_SIGNED, 1, 0},    {"i16", GM_DTYPE_SIGNED, 2, 0},
    {"i32", GM_DTYPE_SIGNED, 4, 0},   {"i64", GM_DTYPE_SIGNED, 8, 0},
    {"u8", GM_DTYPE_UNSIGNED, 1, 0},  {"u16", GM_DTYPE_UNSIGNED, 2, 0},
    {"u32", GM_DTYPE_UNSIGNED, 4, 0}, {"u64", GM_DTYPE_UNSIGNED, 8, 0},
    {"f16", GM_DTYPE_FLOAT, 2, 5},    {"bf16", GM_DTYPE_FLOAT, 2, 8},
    {"f32", GM_DTYPE_FLOAT, 4, 8},    {"f64", GM_DTYPE_FLOAT, 8, 11},
};

static const char out_of_range[] = "it is out of range";

const gm_dtype *gm_dtype_named(gm_text name) {
    for (size_t i = 0; i < GM_COUNT(dtypes); i++) {
        if (gm_text_equals(name, dtypes[i].name)) {
            return &dtypes[i];
        }
    }
    return NULL;
}

/* Rounds once, straight from the double: going through a float would round some halves twice. */
static const char *encode_narrow_float(const gm_dtype *dtype, double value, uint64_t *bits) {
    int width = (int)dtype->bytes * 8;
    int fraction_bits = width - 1 - dtype->exponent_bits;
    int least_exponent = 2 - (1 << (dtype->exponent_bits - 1));
    uint64_t infinity = ((UINT64_C(1) << dtype->exponent_bits) - 1) << fraction_bits;
    uint64_t sign = signbit(value) ? UINT64_C(1) << (width - 1) : 0;
    if (!isfinite(value)) {
        *bits = sign | infinity | (isnan(value) ? UINT64_C(1) << (fraction_bits - 1) : 0);
        return NULL;
    }
    int exponent = fabs(value) < ldexp(1, least_exponent) ? least_exponent : ilogb(value);
    uint64_t significand = (uint64_t)rint(ldexp(fabs(value), fraction_bits - exponent));
    /* The significand's leading bit, or its carry from rounding, adds to the exponent's field. */
    uint64_t magnitude = ((uint64_t)(exponent - least_exponent) << fraction_bits) + significand;
    *bits = sign | magnitude;
    return magnitude < infinity ? NULL : out_of_range;
}

const char *gm_dtype_encode_integer(const gm_dtype *dtype, int64_t value, uint64_t *bits) {
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        return gm_dtype_encode_real(dtype, (double)value, bits);
    }
    *bits = (uint64_t)value;
    if (dtype->bytes == sizeof value) {
        return NULL;
    }
    int64_t span = INT64_C(1) << dtype->bytes * 8;
    int64_t least = dtype->type_class == GM_DTYPE_SIGNED ? -span / 2 : 0;
    return value >= least && value < least + span ? NULL : out_of_range;
}

const char *gm_dtype_encode_real(const gm_dtype *dtype, double value, uint64_t *bits) {
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        float single = (float)value;
        if (dtype->bytes == sizeof single && isfinite(single)) {
            *bits = gm_float_bits(single);
            return NULL;
        }
        if (dtype->bytes < sizeof value) {
            return encode_narrow_float(dtype, value, bits);
        }
        *bits = gm_double_bits(value);
        return NULL;
    }
    if (value != trunc(value)) {
        return "it is not a whole number";
    }
    double span = ldexp(1, (int)dtype->bytes * 8);
    double least = dtype->type_class == GM_DTYPE_SIGNED ? -span / 2 : 0;
    if (value < least || value >= least + span) {
        return out_of_range;
    }
    *bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    return NULL;
}

int64_t gm_dtype_decode_integer(const gm_dtype *dtype, uint64_t bits) {
    uint64_t sign =
        dtype->type_class == GM_DTYPE_SIGNED ? UINT64_C(1) << (dtype->bytes * 8 - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

double gm_dtype_decode_real(const gm_dtype *dtype, uint64_t bits) {
    if (dtype->bytes == sizeof(double)) {
        return gm_double_of(bits);
    }
    if (dtype->exponent_bits == 5) {
        return gm_widen_half((uint32_t)bits);
    }
    /* A bf16 is the top half of a float. */
    return gm_float_of((uint32_t)bits << (32 - dtype->bytes * 8));
}
