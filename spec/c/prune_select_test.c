/* Selection over a tensor too large for the specs, against a sort; ranks in short runs; and
 * rounding to 16 bits. */
#include "base/random.h"
#include "base/simd.h"
#include "base/size.h"
#include "check.h"
#include "kernel/dtype.h"
#include "ops/prune/native.h"
#include "ops/prune/select.h"

enum {
    COUNT = 70001
};

typedef enum {
    SPREAD,
    CONSTANT,
    FEW_VALUES,
    HALF_ZERO,
    RISING,
    EVERY_EXPONENT,
    SAMPLE_TOO_LOW, /* these three mislead the sample of select_matrix.c */
    SAMPLE_TOO_HIGH,
    SAMPLE_TOO_WIDE,
    KIND_COUNT
} kind;

static float original[COUNT];
static float weights[COUNT];
static uint64_t order[COUNT]; /* key, then index */

static float draw(kind which, size_t index, gm_random *random) {
    float spread = (float)(gm_random_fraction(random) - 0.5);
    switch (which) {
    case CONSTANT:
        return -3;
    case FEW_VALUES:
        return roundf(spread * 6);
    case HALF_ZERO:
        return index % 2 ? spread : 0;
    case RISING:
        return (float)index;
    case EVERY_EXPONENT:
        return gm_float_of((uint32_t)gm_random_below(random, GM_KEY_INFINITY));
    default:
        return spread;
    }
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void make_layer(kind which) {
    gm_random random = {which};
    for (size_t i = 0; i < COUNT; i++) {
        original[i] = draw(which, i, &random);
    }
    for (uint32_t i = 0; which >= SAMPLE_TOO_LOW && i < 16384; i++) {
        bool is_low = which == SAMPLE_TOO_LOW || (which == SAMPLE_TOO_WIDE && i % 2);
        original[(uint64_t)(i * UINT32_C(0x9E3779B9)) * COUNT >> 32] *= is_low ? 1e-9F : 1e9F;
    }
    for (size_t i = 0; i < COUNT; i++) {
        order[i] = (uint64_t)gm_key_of(original[i]) << 32 | i;
    }
    qsort(order, COUNT, sizeof *order, compare);
}

static void check_selection(size_t wanted) {
    memcpy(weights, original, sizeof weights);
    gm_matrix matrix = {weights, GM_FORMAT_F32, 1, COUNT, NULL};
    gm_error error;
    gm_prune_cut cut;
    gm_prune_tally tally = {0};
    CHECK(gm_select_in_matrix(&matrix, wanted, &cut, &error) == GM_OK);
    gm_native_apply_cut(&matrix, cut, &tally);
    size_t cleared = 0;
    for (size_t rank = 0; rank < COUNT; rank++) {
        uint32_t index = (uint32_t)order[rank];
        CHECK(gm_float_bits(weights[index]) ==
              (rank < wanted ? 0 : gm_float_bits(original[index])));
        cleared += rank < wanted && original[index] != 0;
    }
    CHECK(tally.cleared == cleared);
}

static void check_ranks(size_t length) {
    uint32_t keys[19 * GM_PRUNE_SHORT_RUN] = {0};
    uint32_t ranks[GM_COUNT(keys)];
    size_t count = 19 * length;
    gm_random random = {length};
    for (size_t i = 0; i < count; i++) {
        ranks[i] = keys[i] = (uint32_t)gm_random_below(&random, 9) * (GM_KEY_INFINITY / 8);
    }
    gm_prune_best_vectors()->rank(ranks, count, length);
    for (size_t i = 0, first = 0; i < count; i++) {
        first = i == first + length ? i : first;
        uint32_t before = 0;
        for (size_t rival = first; rival < first + length; rival++) {
            before += keys[rival] < keys[i] || (keys[rival] == keys[i] && rival < i);
        }
        CHECK(ranks[i] == before);
    }
}

static float widen(gm_float_format format, uint32_t bits) {
    return format == GM_FORMAT_F16 ? gm_widen_half(bits) : gm_float_of(bits << 16);
}

/* Each finite value, the midpoint to the next, and the floats on both sides of that. */
static void check_narrowing(const char *name, gm_float_format format, uint16_t infinity) {
    const gm_dtype *dtype = gm_dtype_named(gm_text_of(name));
    for (uint16_t bits = 0; bits + 1 < infinity; bits++) {
        float value = widen(format, bits);
        float middle = value + (widen(format, bits + 1U) - value) / 2;
        float cases[] = {value, -middle, nextafterf(middle, 0), nextafterf(middle, INFINITY)};
        for (size_t i = 0; i < GM_COUNT(cases); i++) {
            uint64_t expected;
            uint16_t stored[2] = {0};
            gm_format_store(format, stored, 0, cases[i]);
            CHECK(gm_dtype_encode_real(dtype, cases[i], &expected) == NULL);
            CHECK(stored[0] == expected && (i > 0 || expected == bits));
        }
    }
}

int main(void) {
    static const size_t counts[] = {0, 1, 1000, COUNT / 2, COUNT / 2 + 2, 65000, COUNT - 1, COUNT};
    for (kind which = 0; which < KIND_COUNT; which++) {
        make_layer(which);
        for (size_t i = 0; i < GM_COUNT(counts); i++) {
            gm_simd_limit((i + which) % 2 ? GM_SIMD_PORTABLE : GM_SIMD_AVX2);
            check_selection(counts[i]);
        }
    }
    for (size_t length = 1; length <= GM_PRUNE_SHORT_RUN; length++) {
        gm_simd_limit(GM_SIMD_PORTABLE);
        check_ranks(length);
        gm_simd_limit(GM_SIMD_AVX2);
        check_ranks(length);
    }
    check_narrowing("f16", GM_FORMAT_F16, 0x7C00);
    check_narrowing("bf16", GM_FORMAT_BF16, 0x7F80);
    return 0;
}
