/* Integer arithmetic. */
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

static gm_ptx_type type_of(gm_ptx_lane in) {
    return in.mode->types[0];
}

static bool is_less(gm_ptx_type type, uint64_t a, uint64_t b) {
    return gm_ptx_ordinal(a, type) < gm_ptx_ordinal(b, type);
}

uint64_t gm_ptx_combine(const gm_ptx_mode *mode, uint64_t a, uint64_t b) {
    switch (mode->variant) {
    case GM_PTX_ADD:
        return a + b;
    case GM_PTX_MIN:
        return is_less(mode->types[0], a, b) ? a : b;
    case GM_PTX_MAX:
        return is_less(mode->types[0], a, b) ? b : a;
    case GM_PTX_AND:
        return a & b;
    case GM_PTX_OR:
        return a | b;
    case GM_PTX_XOR:
        return a ^ b;
    default:
        return a;
    }
}

GM_PTX_INLINE uint64_t add(gm_ptx_lane in) {
    return in.a + in.b;
}
GM_PTX_VECTORIZE(add);

GM_PTX_INLINE uint64_t subtract(gm_ptx_lane in) {
    return in.a - in.b;
}
GM_PTX_VECTORIZE(subtract);

static uint64_t add_saturating(gm_ptx_lane in) {
    return (uint64_t)gm_ptx_clamp(gm_ptx_signed(in.a, 32) + gm_ptx_signed(in.b, 32), type_of(in));
}

static uint64_t subtract_saturating(gm_ptx_lane in) {
    return (uint64_t)gm_ptx_clamp(gm_ptx_signed(in.a, 32) - gm_ptx_signed(in.b, 32), type_of(in));
}

/* A source that is left out reads as zero, so mul is mad without the last. */

GM_PTX_INLINE uint64_t multiply_low(gm_ptx_lane in) {
    return in.a * in.b + in.c;
}
GM_PTX_VECTORIZE(multiply_low);

GM_PTX_INLINE uint64_t multiply_wide(gm_ptx_lane in) {
    return gm_ptx_extend(in.a, type_of(in)) * gm_ptx_extend(in.b, type_of(in)) + in.c;
}
GM_PTX_VECTORIZE(multiply_wide);

static __int128 widen(uint64_t value, gm_ptx_type type) {
    return type.kind == GM_PTX_SIGNED ? (__int128)gm_ptx_signed(value, type.bits) : (__int128)value;
}

static uint64_t product_half(gm_ptx_lane in) {
    gm_ptx_type type = type_of(in);
    gm_ptx_uint128 product = (gm_ptx_uint128)widen(in.a, type) * (gm_ptx_uint128)widen(in.b, type);
    return (uint64_t)(product >> (gm_ptx_has(in.mode, GM_PTX_HIGH) ? type.bits : 0)) &
           gm_ptx_ones(type.bits);
}

static uint64_t accumulate(gm_ptx_lane in, uint64_t product) {
    gm_ptx_lane sum = {in.mode, product, in.c, 0, 0};
    return gm_ptx_has(in.mode, GM_PTX_SATURATE) ? add_saturating(sum) : add(sum);
}

static uint64_t multiply_high(gm_ptx_lane in) {
    return accumulate(in, product_half(in));
}

static uint64_t multiply_24(gm_ptx_lane in) {
    gm_ptx_type narrow = {type_of(in).kind, 24, 1, 0};
    uint64_t product = gm_ptx_extend(in.a, narrow) * gm_ptx_extend(in.b, narrow);
    return accumulate(in, gm_ptx_has(in.mode, GM_PTX_HIGH) ? product >> 16 : product);
}

static uint64_t sum_of_difference(gm_ptx_lane in) {
    return in.c + (is_less(type_of(in), in.a, in.b) ? in.b - in.a : in.a - in.b);
}

/* The ISA leaves division by zero open. NVIDIA's code for it gives all ones. */
static uint64_t divide(gm_ptx_lane in) {
    if (in.b == 0) {
        return UINT64_MAX;
    }
    return (uint64_t)(widen(in.a, type_of(in)) / widen(in.b, type_of(in)));
}

static uint64_t modulo(gm_ptx_lane in) {
    return in.b == 0 ? UINT64_MAX : in.a - divide(in) * in.b;
}

GM_PTX_INLINE uint64_t negate(gm_ptx_lane in) {
    return -in.a;
}
GM_PTX_VECTORIZE(negate);

static uint64_t absolute(gm_ptx_lane in) {
    return gm_ptx_signed(in.a, type_of(in).bits) < 0 ? -in.a : in.a;
}

GM_PTX_INLINE uint64_t extreme(gm_ptx_lane in, bool greater) {
    gm_ptx_type type = gm_ptx_part(type_of(in));
    uint64_t result = is_less(type, in.a, in.b) == greater ? in.b : in.a;
    uint64_t rectifies = gm_ptx_has(in.mode, GM_PTX_RELU);
    return result & ((result >> (type.bits - 1) & rectifies) - 1);
}

GM_PTX_INLINE uint64_t minimum(gm_ptx_lane in) {
    return extreme(in, false);
}
GM_PTX_VECTORIZE(minimum);

GM_PTX_INLINE uint64_t maximum(gm_ptx_lane in) {
    return extreme(in, true);
}
GM_PTX_VECTORIZE(maximum);

static uint64_t dot(gm_ptx_lane in, unsigned terms, uint64_t bytes) {
    gm_ptx_type left = {in.mode->types[0].kind, (uint8_t)(32 / terms), 1, 0};
    gm_ptx_type right = {in.mode->types[1].kind, 8, 1, 0};
    uint64_t sum = in.c;
    for (unsigned i = 0; i < terms; i++) {
        sum += gm_ptx_extend(in.a >> i * left.bits, left) * gm_ptx_extend(bytes >> i * 8, right);
    }
    return sum;
}

static uint64_t dot_four(gm_ptx_lane in) {
    return dot(in, 4, in.b);
}

static uint64_t dot_two(gm_ptx_lane in) {
    return dot(in, 2, gm_ptx_has(in.mode, GM_PTX_HIGH) ? in.b >> 16 : in.b);
}

/* Hardware subtracts by adding the complement, so after a subtraction the flag is set when there
 * was no borrow. That shows only in a chain that mixes the two. */
static void chain(gm_ptx_machine *machine, bool subtracts, bool takes_carry) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    size_t count = machine->instruction->sources.count;
    gm_ptx_lanes scratch[3];
    const uint64_t *a = gm_ptx_read(machine, &machine->sources[0], scratch[0]);
    const uint64_t *b = gm_ptx_read(machine, &machine->sources[1], scratch[1]);
    const uint64_t *last = gm_ptx_read(machine, &machine->sources[count - 1], scratch[2]);
    uint64_t origin = GM_PTX_NO_ORIGIN;
    for (size_t i = 0; i < count; i++) {
        origin |= gm_ptx_origin_lose(gm_ptx_origin_of(machine, &machine->sources[i]));
    }
    uint32_t carries = takes_carry ? machine->warp->carries : subtracts ? GM_PTX_ALL_LANES : 0;
    uint64_t flip = subtracts ? gm_ptx_ones(mode->types[0].bits) : 0;
    uint32_t carried = 0;
    gm_ptx_lanes sums = {0};
    GM_PTX_EACH_LANE(i, machine->active) {
        uint64_t first = count == 3 ? product_half((gm_ptx_lane){mode, a[i], b[i], 0, 0}) : a[i];
        gm_ptx_uint128 sum = (gm_ptx_uint128)first + (last[i] ^ flip) + (carries >> i & 1);
        sums[i] = (uint64_t)sum;
        carried |= (uint32_t)(sum >> mode->types[0].bits) << i;
    }
    if (gm_ptx_has(mode, GM_PTX_CARRY_OUT)) {
        machine->warp->carries = (machine->warp->carries & ~machine->active) | carried;
    }
    gm_ptx_write(machine, machine->results, sums, origin);
}

static void start_sum(gm_ptx_machine *machine) {
    chain(machine, false, false);
}

static void continue_sum(gm_ptx_machine *machine) {
    chain(machine, false, true);
}

static void start_difference(gm_ptx_machine *machine) {
    chain(machine, true, false);
}

static void continue_difference(gm_ptx_machine *machine) {
    chain(machine, true, true);
}

#define ANY GM_PTX_INTEGER_TYPES
#define CHAINED "u32|s32|u64|s64"

const gm_ptx_form gm_ptx_integer_forms[] = {
    {"add", ANY, "=A A A", .loops = add_loops, .passing = GM_PTX_PASSES_EITHER},
    {"add", "sat s32", "=A A A", .lane = add_saturating},
    {"add", "u16x2|s16x2", "=A A A", .lane = add, .is_partwise = true},
    {"sub", ANY, "=A A A", .loops = subtract_loops, .passing = GM_PTX_PASSES_FIRST},
    {"sub", "sat s32", "=A A A", .lane = subtract_saturating},

    {"mul", "lo " ANY, "=A A A", .loops = multiply_low_loops},
    {"mul", "hi " ANY, "=A A A", .lane = multiply_high},
    {"mul", "wide u16|s16|u32|s32", "=W A A", .loops = multiply_wide_loops},
    {"mad", "lo " ANY, "=A A A A", .loops = multiply_low_loops, .passing = GM_PTX_PASSES_ADDEND},
    {"mad", "hi " ANY, "=A A A A", .lane = multiply_high},
    {"mad", "hi sat s32", "=A A A A", .lane = multiply_high},
    {"mad", "wide u16|s16|u32|s32", "=W A A W", .loops = multiply_wide_loops,
     .passing = GM_PTX_PASSES_ADDEND},
    {"mul24", "lo|hi u32|s32", "=A A A", .lane = multiply_24},
    {"mad24", "lo|hi u32|s32", "=A A A A", .lane = multiply_24},
    {"mad24", "hi sat s32", "=A A A A", .lane = multiply_24},

    {"sad", ANY, "=A A A A", .lane = sum_of_difference},
    {"div", ANY, "=A A A", .lane = divide},
    {"rem", ANY, "=A A A", .lane = modulo},
    {"neg", GM_PTX_SIGNED_TYPES, "=A A", .loops = negate_loops},
    {"abs", GM_PTX_SIGNED_TYPES, "=A A", .lane = absolute},

    {"min", ANY, "=A A A", .loops = minimum_loops, .passing = GM_PTX_PASSES_AGREED},
    {"max", ANY, "=A A A", .loops = maximum_loops, .passing = GM_PTX_PASSES_AGREED},
    {"min", "[relu] s32|s16x2", "=A A A", .lane = minimum, .is_partwise = true},
    {"max", "[relu] s32|s16x2", "=A A A", .lane = maximum, .is_partwise = true},
    {"min", "u16x2", "=A A A", .lane = minimum, .is_partwise = true},
    {"max", "u16x2", "=A A A", .lane = maximum, .is_partwise = true},

    {"dp4a", "u32|s32 u32|s32", "=w w w w", .lane = dot_four},
    {"dp2a", "lo|hi u32|s32 u32|s32", "=w w w w", .lane = dot_two},

    {"add", "cc " CHAINED, "=A A A", .execute = start_sum},
    {"addc", "[cc] " CHAINED, "=A A A", .execute = continue_sum},
    {"sub", "cc " CHAINED, "=A A A", .execute = start_difference},
    {"subc", "[cc] " CHAINED, "=A A A", .execute = continue_difference},
    {"mad", "[lo|hi] cc " CHAINED, "=A A A A", .execute = start_sum},
    {"madc", "[lo|hi] [cc] " CHAINED, "=A A A A", .execute = continue_sum},
    {0},
};
