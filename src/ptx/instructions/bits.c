/* Logic, shifts and bit fields. */
#include "base/size.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

static unsigned width(gm_ptx_lane in) {
    return in.mode->types[0].bits;
}

static bool is_negative(gm_ptx_lane in) {
    return in.mode->types[0].kind == GM_PTX_SIGNED && in.a >> (width(in) - 1) != 0;
}

/* Any count, 0 too. */
static uint64_t low_bits(uint64_t count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static uint64_t clamp_or_wrap(gm_ptx_lane in, uint64_t amount) {
    return gm_ptx_has(in.mode, GM_PTX_CLAMP) ? gm_min(amount, 32) : amount % 32;
}

GM_PTX_INLINE uint64_t both(gm_ptx_lane in) {
    return in.a & in.b;
}
GM_PTX_VECTORIZE(both);

GM_PTX_INLINE uint64_t either(gm_ptx_lane in) {
    return in.a | in.b;
}
GM_PTX_VECTORIZE(either);

GM_PTX_INLINE uint64_t differ(gm_ptx_lane in) {
    return in.a ^ in.b;
}
GM_PTX_VECTORIZE(differ);

GM_PTX_INLINE uint64_t invert(gm_ptx_lane in) {
    return ~in.a;
}
GM_PTX_VECTORIZE(invert);

static uint64_t is_zero(gm_ptx_lane in) {
    return in.a == 0;
}

static uint64_t look_up(gm_ptx_lane in) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++) {
        uint64_t matches =
            (row & 4 ? in.a : ~in.a) & (row & 2 ? in.b : ~in.b) & (row & 1 ? in.c : ~in.c);
        result |= in.d >> row & 1 ? matches : 0;
    }
    return (uint32_t)result;
}

static void look_up_and_test(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_lanes scratch[5];
    const uint64_t *in[5];
    uint64_t origin = GM_PTX_NO_ORIGIN;
    for (size_t i = 0; i < GM_COUNT(in); i++) {
        in[i] = gm_ptx_read(machine, &machine->sources[i], scratch[i]);
        origin |= gm_ptx_origin_of(machine, &machine->sources[i]);
    }
    gm_ptx_lanes values;
    gm_ptx_lanes mask;
    for (size_t i = 0; i < GM_PTX_LANES; i++) {
        values[i] = look_up((gm_ptx_lane){mode, in[0][i], in[1][i], in[2][i], in[3][i]});
        mask[i] = gm_ptx_combine(mode, values[i] != 0, in[4][i]);
    }
    gm_ptx_write(machine, &machine->results[0], values, gm_ptx_origin_lose(origin));
    gm_ptx_write(machine, &machine->results[1], mask, GM_PTX_NO_ORIGIN);
}

/* A shift by the width or more moves every bit out. */
GM_PTX_INLINE uint64_t shift_left(gm_ptx_lane in) {
    return in.a << in.b % 64 & -(uint64_t)(in.b < 64);
}
GM_PTX_VECTORIZE(shift_left);

GM_PTX_INLINE uint64_t shift_right(gm_ptx_lane in) {
    gm_ptx_type type = in.mode->types[0];
    uint64_t value = gm_ptx_extend(in.a, type);
    uint64_t fill = -(value >> 63 & (type.kind == GM_PTX_SIGNED));
    return ((value ^ fill) >> in.b % 64 & -(uint64_t)(in.b < 64)) ^ fill;
}
GM_PTX_VECTORIZE(shift_right);

static uint64_t funnel(gm_ptx_lane in) {
    uint64_t joined = in.b << 32 | in.a;
    uint64_t amount = clamp_or_wrap(in, in.c);
    return gm_ptx_has(in.mode, GM_PTX_LEFT) ? joined << amount >> 32 : joined >> amount;
}

static uint64_t count_ones(gm_ptx_lane in) {
    return (uint64_t)__builtin_popcountll(in.a);
}

static uint64_t count_leading_zeros(gm_ptx_lane in) {
    return in.a ? (unsigned)__builtin_clzll(in.a) - (64 - width(in)) : width(in);
}

static uint64_t find_highest(gm_ptx_lane in) {
    in.a = is_negative(in) ? ~in.a & gm_ptx_ones(width(in)) : in.a;
    if (in.a == 0) {
        return UINT32_MAX;
    }
    uint64_t zeros = count_leading_zeros(in);
    return gm_ptx_has(in.mode, GM_PTX_SHIFT_AMOUNT) ? zeros : width(in) - 1 - zeros;
}

static uint64_t find_nth(gm_ptx_lane in) {
    int64_t offset = gm_ptx_signed(in.c, 32);
    if (offset == 0) {
        return in.b < 32 && (in.a >> in.b & 1) ? in.b : UINT32_MAX;
    }
    int64_t step = offset > 0 ? 1 : -1;
    for (int64_t place = (int64_t)in.b; place >= 0 && place < 32; place += step) {
        offset -= in.a >> place & 1 ? step : 0;
        if (offset == 0) {
            return (uint64_t)place;
        }
    }
    return UINT32_MAX;
}

static uint64_t reverse(gm_ptx_lane in) {
    uint64_t bits = __builtin_bswap64(in.a);
    bits = (bits & UINT64_C(0x0F0F0F0F0F0F0F0F)) << 4 | (bits >> 4 & UINT64_C(0x0F0F0F0F0F0F0F0F));
    bits = (bits & UINT64_C(0x3333333333333333)) << 2 | (bits >> 2 & UINT64_C(0x3333333333333333));
    bits = (bits & UINT64_C(0x5555555555555555)) << 1 | (bits >> 1 & UINT64_C(0x5555555555555555));
    return bits >> (64 - width(in));
}

/* The ISA takes a field's start and length modulo 256. Hardware does so only for 32-bit types. */
static uint64_t field_measure(gm_ptx_lane in, uint64_t amount) {
    return width(in) == 32 ? amount & 0xFF : amount;
}

static uint64_t extract_field(gm_ptx_lane in) {
    uint64_t start = field_measure(in, in.b);
    uint64_t length = field_measure(in, in.c);
    if (length == 0) {
        return 0;
    }
    uint64_t top = gm_min(start + length, width(in)) - 1;
    uint64_t fill = in.mode->types[0].kind == GM_PTX_SIGNED ? -(in.a >> top & 1) : 0;
    if (start > top) {
        return fill;
    }
    uint64_t field = low_bits(top - start + 1);
    return (in.a >> start & field) | (fill & ~field);
}

static uint64_t insert_field(gm_ptx_lane in) {
    uint64_t start = field_measure(in, in.c);
    if (start >= width(in)) {
        return in.b;
    }
    uint64_t field = low_bits(field_measure(in, in.d)) << start;
    return (in.a << start & field) | (in.b & ~field);
}

static uint64_t make_mask(gm_ptx_lane in) {
    return low_bits(clamp_or_wrap(in, in.b)) << clamp_or_wrap(in, in.a);
}

static uint64_t extend_field(gm_ptx_lane in) {
    gm_ptx_type field = {in.mode->types[0].kind, (uint8_t)clamp_or_wrap(in, in.b), 1, 0};
    return field.bits ? gm_ptx_extend(in.a, field) : 0;
}

static uint64_t permute(gm_ptx_lane in) {
    /* Each mode is four selectors of the plain form. */
    static const uint16_t modes[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, /* f4e */
        {0x5670, 0x6701, 0x7012, 0x0123}, /* b4e */
        {0x0000, 0x1111, 0x2222, 0x3333}, /* rc8 */
        {0x3210, 0x3211, 0x3222, 0x3333}, /* ecl */
        {0x0000, 0x1110, 0x2210, 0x3210}, /* ecr */
        {0x1010, 0x3232, 0x1010, 0x3232}, /* rc16 */
    };
    unsigned variant = in.mode->variant;
    uint64_t selectors = variant ? modes[variant - GM_PTX_FORWARD_EXTRACT][in.c & 3] : in.c;
    uint64_t bytes = in.b << 32 | in.a;
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
        result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
}

#define LOGICAL "pred|" GM_PTX_BIT_TYPES

const gm_ptx_form gm_ptx_bit_forms[] = {
    {"and", LOGICAL, "=A A A", .loops = both_loops, .passing = GM_PTX_PASSES_ALIGNED},
    {"or", LOGICAL, "=A A A", .loops = either_loops, .passing = GM_PTX_PASSES_ALIGNED},
    {"xor", LOGICAL, "=A A A", .loops = differ_loops},
    {"not", LOGICAL, "=A A", .loops = invert_loops},
    {"cnot", GM_PTX_BIT_TYPES, "=A A", .lane = is_zero},
    {"lop3", "b32", "=A A A A w", .lane = look_up},
    {"lop3", "and|or b32", "=A| A A A w p", .execute = look_up_and_test},

    {"shl", GM_PTX_BIT_TYPES, "=A A w", .loops = shift_left_loops},
    {"shr", GM_PTX_BIT_TYPES "|" GM_PTX_INTEGER_TYPES, "=A A w", .loops = shift_right_loops},
    {"shf", "l|r clamp|wrap b32", "=A A A w", .lane = funnel},

    {"popc", "b32|b64", "=w A", .lane = count_ones},
    {"clz", "b32|b64", "=w A", .lane = count_leading_zeros},
    {"bfind", "[shiftamt] u32|s32|u64|s64", "=w A", .lane = find_highest},
    {"fns", "b32", "=A A w w", .lane = find_nth},
    {"brev", "b32|b64", "=A A", .lane = reverse},
    {"bfe", "u32|s32|u64|s64", "=A A w w", .lane = extract_field},
    {"bfi", "b32|b64", "=A A A w w", .lane = insert_field},
    {"bmsk", "clamp|wrap b32", "=A w w", .lane = make_mask},
    {"szext", "clamp|wrap u32|s32", "=A A w", .lane = extend_field},
    {"prmt", "b32 [f4e|b4e|rc8|ecl|ecr|rc16]", "=A A A A", .lane = permute},
    {0},
};
