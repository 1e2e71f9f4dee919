/* cvt. The first type is the result's and the second the source's. Either may sit in a wider
 * register, so sources are cut and results extended. */
#include <math.h>

#include "ptx/instructions/form.h"

static gm_ptx_type result_type(gm_ptx_lane in) {
    return in.mode->types[0];
}

static gm_ptx_type source_type(gm_ptx_lane in) {
    return in.mode->types[1];
}

static __int128 integer_source(gm_ptx_lane in) {
    uint64_t value = gm_ptx_extend(in.a, source_type(in));
    return source_type(in).kind == GM_PTX_SIGNED ? (__int128)(int64_t)value : (__int128)value;
}

static uint64_t saturate(__int128 value, gm_ptx_type type) {
    bool is_signed = type.kind == GM_PTX_SIGNED;
    __int128 most = gm_ptx_ones(type.bits) >> is_signed;
    __int128 least = is_signed ? -most - 1 : 0;
    return (uint64_t)(value < least ? least : value > most ? most : value);
}

GM_PTX_INLINE uint64_t resize(gm_ptx_lane in) {
    return gm_ptx_extend(gm_ptx_extend(in.a, source_type(in)), result_type(in));
}
GM_PTX_VECTORIZE(resize);

static uint64_t resize_saturating(gm_ptx_lane in) {
    return saturate(integer_source(in), result_type(in));
}

static uint64_t integer_to_real(gm_ptx_lane in) {
    __int128 value = integer_source(in);
    uint64_t bits = gm_ptx_from_integer(result_type(in).format, value < 0,
                                        (uint64_t)(value < 0 ? -value : value), in.mode->rounding);
    return gm_ptx_limit_real(in.mode, bits);
}

/* In a conversion, .ftz concerns f32 alone. */
static uint64_t flush_single(const gm_ptx_mode *mode, gm_ptx_format format, uint64_t bits) {
    return format == GM_PTX_F32 && gm_ptx_has(mode, GM_PTX_FLUSH) ? gm_ptx_flush(format, bits)
                                                                  : bits;
}

static double real_source(gm_ptx_lane in, uint64_t bits) {
    gm_ptx_format format = source_type(in).format;
    /* Against the ISA, hardware does not flush on the way to f16. That shows with .rm and .rp. */
    bool is_to_half = result_type(in).kind == GM_PTX_REAL && result_type(in).format == GM_PTX_F16;
    double value = gm_ptx_widen(format, is_to_half ? bits : flush_single(in.mode, format, bits));
    if (isnan(value)) {
        return gm_ptx_nan(value, 0, 0);
    }
    if (!gm_ptx_has(in.mode, GM_PTX_INTEGRAL)) {
        return value;
    }
    switch (in.mode->rounding) {
    case GM_PTX_TOWARD_ZERO:
        return trunc(value);
    case GM_PTX_DOWNWARD:
        return floor(value);
    case GM_PTX_UPWARD:
        return ceil(value);
    default:
        return rint(value);
    }
}

/* Always saturates. What a NaN gives is the ISA's rule. */
static uint64_t real_to_integer(gm_ptx_lane in) {
    gm_ptx_type type = result_type(in);
    double value = real_source(in, in.a);
    if (isnan(value)) {
        bool is_wide = type.bits == 64 || source_type(in).format == GM_PTX_F64;
        return is_wide ? gm_ptx_extend(UINT64_C(1) << (type.bits - 1), type) : 0;
    }
    double magnitude = fabs(value);
    __int128 whole = magnitude < 0x1p64 ? (uint64_t)magnitude : UINT64_MAX;
    return saturate(value < 0 ? -whole : whole, type);
}

static uint64_t convert_part(gm_ptx_lane in, uint64_t source) {
    gm_ptx_format format = result_type(in).format;
    double value = real_source(in, source);
    uint64_t bits = gm_ptx_narrow(format, value, in.mode->rounding);
    if (isnan(value) && format == GM_PTX_F32 && source_type(in).format == GM_PTX_F64) {
        uint64_t payload = gm_double_bits(value); /* survives between these two formats */
        bits = (payload >> 32 & 0x80000000) | 0x7F800000 | (payload >> 29 & 0x7FFFFF);
    }
    if (gm_ptx_has(in.mode, GM_PTX_SATURATE_FINITE) && !isnan(value)) {
        bits = gm_ptx_make_finite(format, bits);
    }
    return gm_ptx_limit_real(in.mode, flush_single(in.mode, format, bits));
}

static uint64_t real_to_real(gm_ptx_lane in) {
    return convert_part(in, in.a);
}

static uint64_t move_real(gm_ptx_lane in) {
    return in.a & gm_ptx_ones(source_type(in).bits);
}

/* A bf16 is the high half of an f32, NaNs too. */
static uint64_t widen_brain_float(gm_ptx_lane in) {
    return flush_single(in.mode, GM_PTX_F32, (in.a & 0xFFFF) << 16);
}

static uint64_t two_to_pair(gm_ptx_lane in) {
    return convert_part(in, in.a) << result_type(in).bits / 2 | convert_part(in, in.b);
}

static uint64_t pair_to_pair(gm_ptx_lane in) {
    return two_to_pair((gm_ptx_lane){in.mode, in.a >> source_type(in).bits / 2, in.a, 0, 0});
}

static uint64_t pack_saturating(gm_ptx_lane in) {
    gm_ptx_type type = result_type(in);
    uint64_t ones = gm_ptx_ones(type.bits);
    uint64_t high = saturate(gm_ptx_signed(in.a, 32), type) & ones;
    uint64_t low = saturate(gm_ptx_signed(in.b, 32), type) & ones;
    return (in.c << type.bits | high) << type.bits | low;
}

#define INTEGERS "u8|s8|" GM_PTX_INTEGER_TYPES
#define REALS "f16|bf16|f32|f64"
#define TO_WHOLE "rni|rzi|rmi|rpi"
#define ROUNDED GM_PTX_ROUNDINGS
#define LIMITS " [ftz] [sat] "
#define FP8 "e4m3x2|e5m2x2"

const gm_ptx_form gm_ptx_convert_forms[] = {
    {"cvt", "u64|s64 u64|s64", "=A B", .loops = resize_loops, .passing = GM_PTX_PASSES_FIRST},
    {"cvt", INTEGERS " " INTEGERS, "=A+ B+", .loops = resize_loops},
    {"cvt", "sat " INTEGERS " " INTEGERS, "=A+ B+", .lane = resize_saturating},
    {"cvt", ROUNDED LIMITS REALS " " INTEGERS, "=A+ B+", .lane = integer_to_real},
    {"cvt", TO_WHOLE LIMITS INTEGERS " " REALS, "=A+ B+", .lane = real_to_integer},

    {"cvt", "f32 f32", "=A+ B+", .lane = move_real},
    {"cvt", "f64 f64", "=A+ B+", .lane = move_real},
    {"cvt", "[" ROUNDED "] [ftz] f32 bf16", "=A+ B+", .lane = widen_brain_float},
    {"cvt", "[" TO_WHOLE "]" LIMITS "f64 " REALS, "=A+ B+", .lane = real_to_real},
    {"cvt", "[" TO_WHOLE "]" LIMITS "f32 f16|f32", "=A+ B+", .lane = real_to_real},
    {"cvt", "[" TO_WHOLE "]" LIMITS "f16|bf16 f16|bf16", "=A+ B+", .lane = real_to_real},
    {"cvt", ROUNDED LIMITS REALS " " REALS, "=A+ B+", .lane = real_to_real},
    {"cvt", "rn|rz [relu] [satfinite] f16|bf16 f32", "=A+ B+", .lane = real_to_real},
    {"cvt", "rna|rn|rz [relu] [satfinite] tf32 f32", "=A B", .lane = real_to_real},

    {"cvt", "rn|rz [relu] [satfinite] f16x2|bf16x2 f32", "=A+ B B", .lane = two_to_pair},
    {"cvt", "rn satfinite [relu] " FP8 " f32", "=A+ B B", .lane = two_to_pair},
    {"cvt", "rn satfinite [relu] " FP8 " f16x2", "=A+ B", .lane = pair_to_pair},
    {"cvt", "rn [relu] f16x2 " FP8, "=A B+", .lane = pair_to_pair},

    {"cvt", "pack sat u16|s16 s32", "=w B B", .lane = pack_saturating},
    {"cvt", "pack sat u2|s2|u4|s4|u8|s8 s32 b32", "=w B B C", .lane = pack_saturating},
    {0},
};
