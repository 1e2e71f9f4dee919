/* Comparisons: setp, set and testp. */
#include <math.h>

#include "ptx/instructions/form.h"

GM_PTX_INLINE uint64_t compare_integers(gm_ptx_lane in, gm_ptx_type type) {
    uint64_t a = gm_ptx_ordinal(in.a, type);
    uint64_t b = gm_ptx_ordinal(in.b, type);
    uint64_t relation = a < b ? GM_PTX_LESS : a == b ? GM_PTX_EQUAL : GM_PTX_GREATER;
    return (relation & in.mode->comparison) != 0;
}

GM_PTX_INLINE uint64_t test_integers(gm_ptx_lane in) {
    return compare_integers(in, in.mode->types[0]);
}
GM_PTX_VECTORIZE(test_integers);

static uint64_t compare(gm_ptx_lane in, gm_ptx_type type, unsigned part) {
    if (type.kind != GM_PTX_REAL) {
        return compare_integers(in, type);
    }
    double a = gm_ptx_real_source(in.mode, type, in.a >> 16 * part);
    double b = gm_ptx_real_source(in.mode, type, in.b >> 16 * part);
    unsigned relation = a < b    ? GM_PTX_LESS
                        : a > b  ? GM_PTX_GREATER
                        : a == b ? GM_PTX_EQUAL
                                 : GM_PTX_UNORDERED;
    return (relation & in.mode->comparison) != 0;
}

/* The second predicate is the opposite comparison or, for a pair, that of the high halves. */
static uint64_t set_predicates(gm_ptx_lane in) {
    gm_ptx_type type = in.mode->types[0];
    uint64_t first = compare(in, type, 0);
    uint64_t second = type.parts == 2 ? compare(in, type, 1) : !first;
    return gm_ptx_combine(in.mode, first, in.c) | gm_ptx_combine(in.mode, second, in.c) << 1;
}

static uint64_t set_value(gm_ptx_lane in) {
    gm_ptx_type result = in.mode->types[0];
    gm_ptx_type source = in.mode->types[1];
    uint64_t if_true = result.kind == GM_PTX_REAL ? gm_ptx_narrow(result.format, 1, GM_PTX_NEAREST)
                                                  : gm_ptx_ones(result.bits / source.parts);
    uint64_t value = 0;
    for (unsigned part = 0; part < source.parts; part++) {
        value |= gm_ptx_combine(in.mode, compare(in, source, part), in.c) * if_true << 16 * part;
    }
    return value;
}

static bool has_property(gm_ptx_lane in) {
    gm_ptx_format format = in.mode->types[0].format;
    double value = gm_ptx_widen(format, in.a);
    bool is_subnormal = gm_ptx_flush(format, in.a) != in.a;
    switch (in.mode->variant) {
    case GM_PTX_FINITE:
        return isfinite(value);
    case GM_PTX_INFINITE:
        return isinf(value);
    case GM_PTX_NUMBER:
        return !isnan(value);
    case GM_PTX_NOT_A_NUMBER:
        return isnan(value);
    case GM_PTX_NORMAL: /* zeros too, by the ISA */
        return isfinite(value) && !is_subnormal;
    default:
        return is_subnormal;
    }
}

static uint64_t test_property(gm_ptx_lane in) {
    return has_property(in);
}

#define ORDER "eq|ne|lt|le|gt|ge"
#define UNSIGNED_ORDER ORDER "|lo|ls|hi|hs"
#define REAL_ORDER ORDER "|equ|neu|ltu|leu|gtu|geu|num|nan [ftz]"
#define INTEGERS GM_PTX_INTEGER_TYPES "|" GM_PTX_BIT_TYPES
#define REALS "f16|bf16|f32|f64"
#define RESULTS " u16|s16|u32|s32|f16|bf16|f32 "
#define PAIRS "f16x2|bf16x2"

const gm_ptx_form gm_ptx_compare_forms[] = {
    {"setp", UNSIGNED_ORDER " " INTEGERS, "=p A A", .loops = test_integers_loops},
    {"setp", UNSIGNED_ORDER " " INTEGERS, "=p| A A", .lane = set_predicates},
    {"setp", UNSIGNED_ORDER " and|or|xor " INTEGERS, "=p| A A p", .lane = set_predicates},
    {"setp", REAL_ORDER " " REALS "|" PAIRS, "=p| A A", .lane = set_predicates},
    {"setp", REAL_ORDER " and|or|xor " REALS "|" PAIRS, "=p| A A p", .lane = set_predicates},

    {"set", UNSIGNED_ORDER RESULTS INTEGERS, "=A B B", .lane = set_value},
    {"set", UNSIGNED_ORDER " and|or|xor" RESULTS INTEGERS, "=A B B p", .lane = set_value},
    {"set", REAL_ORDER RESULTS REALS, "=A B B", .lane = set_value},
    {"set", REAL_ORDER " and|or|xor" RESULTS REALS, "=A B B p", .lane = set_value},
    {"set", REAL_ORDER " u32|s32|" PAIRS " " PAIRS, "=A B B", .lane = set_value},
    {"set", REAL_ORDER " and|or|xor u32|s32|" PAIRS " " PAIRS, "=A B B p", .lane = set_value},

    {"testp", "finite|infinite|number|notanumber|normal|subnormal f32|f64", "=p A",
     .lane = test_property},
    {0},
};
