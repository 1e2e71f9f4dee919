/* The video instructions: scalar ones on a byte, half or word of each source, and those that work
 * on two halves or four bytes at once. Selectors are in the order of the operands: d, a, b, c. */
#include "base/size.h"
#include "ptx/instructions/form.h"

typedef int64_t operation(const gm_ptx_mode *mode, int64_t a, int64_t b);

static int64_t sum(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    (void)mode;
    return a + b;
}

static int64_t difference(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return sum(mode, a, -b);
}

static int64_t distance(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return a < b ? difference(mode, b, a) : difference(mode, a, b);
}

static int64_t average(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    int64_t total = sum(mode, a, b);
    return (total + (total < 0 ? -1 : 1)) / 2;
}

static int64_t lesser(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return difference(mode, a, b) < 0 ? a : b;
}

static int64_t greater(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return difference(mode, a, b) < 0 ? b : a;
}

static int64_t comparison(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return (mode->comparison & (a < b ? GM_PTX_LESS : a == b ? GM_PTX_EQUAL : GM_PTX_GREATER)) != 0;
}

static uint64_t shift_amount(const gm_ptx_mode *mode, int64_t b) {
    return gm_ptx_has(mode, GM_PTX_CLAMP) ? gm_min((uint64_t)b, 32) : (uint64_t)b % 32;
}

/* The ISA's intermediate results have 34 bits. */
static int64_t shifted_left(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return gm_ptx_signed((uint64_t)a << shift_amount(mode, b), 34);
}

static int64_t shifted_right(const gm_ptx_mode *mode, int64_t a, int64_t b) {
    return a >> shift_amount(mode, b);
}

/* vset names only its sources' types, and its result is unsigned. */
static gm_ptx_type type_at(const gm_ptx_mode *mode, size_t position, unsigned bits) {
    size_t missing = mode->types[2].bits == 0;
    uint8_t kind = position < missing ? GM_PTX_UNSIGNED : mode->types[position - missing].kind;
    return (gm_ptx_type){kind, (uint8_t)bits, 1, 0};
}

static unsigned selected_bits(gm_ptx_selector selector) {
    return selector.bits ? selector.bits : 32;
}

static unsigned selected_shift(gm_ptx_selector selector) {
    return (selector.picks & 7U) * selector.bits % 32;
}

static int64_t scalar_source(const gm_ptx_mode *mode, size_t position, uint64_t value) {
    gm_ptx_selector selector = mode->selectors[position];
    return (int64_t)gm_ptx_extend(value >> selected_shift(selector),
                                  type_at(mode, position, selected_bits(selector)));
}

static uint64_t scalar(gm_ptx_lane in, operation *operate) {
    const gm_ptx_mode *mode = in.mode;
    gm_ptx_selector target = mode->selectors[0];
    int64_t value = operate(mode, scalar_source(mode, 1, in.a), scalar_source(mode, 2, in.b));
    if (gm_ptx_has(mode, GM_PTX_SATURATE)) {
        value = gm_ptx_clamp(value, type_at(mode, 0, selected_bits(target)));
    }
    int64_t c = (int64_t)gm_ptx_extend(in.c, type_at(mode, 0, 32));
    if (mode->variant != GM_PTX_PLAIN) {
        operation *second = mode->variant == GM_PTX_ADD   ? sum
                            : mode->variant == GM_PTX_MIN ? lesser
                                                          : greater;
        return (uint64_t)second(mode, value, c);
    }
    uint64_t field = gm_ptx_ones(selected_bits(target)) << selected_shift(target);
    return ((uint64_t)value << selected_shift(target) & field) | (in.c & ~field);
}

static uint64_t multiply_add(gm_ptx_lane in) {
    const gm_ptx_mode *mode = in.mode;
    bool negates_product = mode->selectors[1].negated != mode->selectors[2].negated;
    bool is_signed = negates_product || mode->selectors[3].negated ||
                     mode->types[1].kind == GM_PTX_SIGNED || mode->types[2].kind == GM_PTX_SIGNED;
    gm_ptx_type type = {is_signed ? GM_PTX_SIGNED : GM_PTX_UNSIGNED, 32, 1, 0};
    __int128 product = (__int128)scalar_source(mode, 1, in.a) * scalar_source(mode, 2, in.b);
    int64_t c = (int64_t)gm_ptx_extend(in.c, type);
    __int128 value = (negates_product ? -product : product) + (mode->selectors[3].negated ? -c : c);
    value += gm_ptx_has(mode, GM_PTX_PLUS_ONE);
    value >>= gm_ptx_has(mode, GM_PTX_SCALE_7) ? 7 : gm_ptx_has(mode, GM_PTX_SCALE_15) ? 15 : 0;
    if (!gm_ptx_has(mode, GM_PTX_SATURATE)) {
        return (uint64_t)value;
    }
    value = value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : value;
    return (uint64_t)gm_ptx_clamp((int64_t)value, type);
}

/* A source's selector picks each element from the eight bytes of both sources. */
static int64_t packed_source(gm_ptx_lane in, size_t position, unsigned element, unsigned bits) {
    gm_ptx_selector selector = in.mode->selectors[position];
    unsigned shift = selector.bits ? ((unsigned)selector.picks >> 4 * element & 7) * bits % 64
                                   : element * bits + (position == 2 ? 32 : 0);
    return (int64_t)gm_ptx_extend((in.b << 32 | in.a) >> shift, type_at(in.mode, position, bits));
}

static bool is_in_mask(gm_ptx_selector mask, unsigned element) {
    for (unsigned i = 0; i < mask.digits; i++) {
        if (((unsigned)mask.picks >> 4 * i & 7) == element) {
            return true;
        }
    }
    return mask.digits == 0;
}

static uint64_t packed(gm_ptx_lane in, unsigned bits, operation *operate) {
    uint64_t result = in.c;
    for (unsigned i = 0; i < 32 / bits; i++) {
        if (!is_in_mask(in.mode->selectors[0], i)) {
            continue;
        }
        int64_t value =
            operate(in.mode, packed_source(in, 1, i, bits), packed_source(in, 2, i, bits));
        if (gm_ptx_has(in.mode, GM_PTX_SATURATE)) {
            value = gm_ptx_clamp(value, type_at(in.mode, 0, bits));
        }
        uint64_t field = gm_ptx_ones(bits) << i * bits;
        result = in.mode->variant == GM_PTX_ADD
                     ? result + (uint64_t)value
                     : ((uint64_t)value << i * bits & field) | (result & ~field);
    }
    return result;
}

#define SCALAR(operate)                                                                            \
    static uint64_t operate##_1(gm_ptx_lane in) {                                                  \
        return scalar(in, operate);                                                                \
    }

#define PACKED(operate)                                                                            \
    static uint64_t operate##_2(gm_ptx_lane in) {                                                  \
        return packed(in, 16, operate);                                                            \
    }                                                                                              \
    static uint64_t operate##_4(gm_ptx_lane in) {                                                  \
        return packed(in, 8, operate);                                                             \
    }

SCALAR(sum)
SCALAR(difference)
SCALAR(distance)
SCALAR(lesser)
SCALAR(greater)
SCALAR(comparison)
SCALAR(shifted_left)
SCALAR(shifted_right)
PACKED(sum)
PACKED(difference)
PACKED(distance)
PACKED(average)
PACKED(lesser)
PACKED(greater)
PACKED(comparison)

#define TWO_TYPES "u32|s32 u32|s32"
#define ONE_WORDS TWO_TYPES " u32|s32 [sat] [add|min|max]"
#define SHIFT_WORDS TWO_TYPES " u32 [sat] clamp|wrap [add|min|max]"
#define MANY_WORDS TWO_TYPES " u32|s32 [sat|add]"
#define SET_WORDS TWO_TYPES " eq|ne|lt|le|gt|ge"
#define ONE "=w. w. w. w?"
#define MANY "=w. w. w. w"

const gm_ptx_form gm_ptx_video_forms[] = {
    {"vadd", ONE_WORDS, ONE, .lane = sum_1},
    {"vsub", ONE_WORDS, ONE, .lane = difference_1},
    {"vabsdiff", ONE_WORDS, ONE, .lane = distance_1},
    {"vmin", ONE_WORDS, ONE, .lane = lesser_1},
    {"vmax", ONE_WORDS, ONE, .lane = greater_1},
    {"vshl", SHIFT_WORDS, ONE, .lane = shifted_left_1},
    {"vshr", SHIFT_WORDS, ONE, .lane = shifted_right_1},
    {"vset", SET_WORDS " [add|min|max]", ONE, .lane = comparison_1},
    {"vmad", TWO_TYPES " u32|s32 [po] [sat] [shr7|shr15]", "=w w. w. w.", .lane = multiply_add},

    {"vadd2", MANY_WORDS, MANY, .lane = sum_2},
    {"vsub2", MANY_WORDS, MANY, .lane = difference_2},
    {"vabsdiff2", MANY_WORDS, MANY, .lane = distance_2},
    {"vavrg2", MANY_WORDS, MANY, .lane = average_2},
    {"vmin2", MANY_WORDS, MANY, .lane = lesser_2},
    {"vmax2", MANY_WORDS, MANY, .lane = greater_2},
    {"vset2", SET_WORDS " [add]", MANY, .lane = comparison_2},

    {"vadd4", MANY_WORDS, MANY, .lane = sum_4},
    {"vsub4", MANY_WORDS, MANY, .lane = difference_4},
    {"vabsdiff4", MANY_WORDS, MANY, .lane = distance_4},
    {"vavrg4", MANY_WORDS, MANY, .lane = average_4},
    {"vmin4", MANY_WORDS, MANY, .lane = lesser_4},
    {"vmax4", MANY_WORDS, MANY, .lane = greater_4},
    {"vset4", SET_WORDS " [add]", MANY, .lane = comparison_4},
    {0},
};
