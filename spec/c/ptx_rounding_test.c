/* Rounding in software, against the host's own rounding modes and, for the narrow formats, against
 * what must hold for every one of their values. */
#include <fenv.h>
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "ptx/real.h"
#include "ptx_harness.h"

enum {
    CASES = 8192
};

static const struct {
    const char *word;
    int host;
} modes[] = {{"rn", FE_TONEAREST}, {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};

typedef enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    FUSE,
    ROOT,
    FROM_INTEGER,
    FROM_DOUBLE,
    OPERATIONS
} operation;

static const char *const spellings[][2] = {
    [ADD] = {"add", " x, a, b"},
    [SUBTRACT] = {"sub", " x, a, b"},
    [MULTIPLY] = {"mul", " x, a, b"},
    [DIVIDE] = {"div", " x, a, b"},
    [FUSE] = {"fma", " x, a, b, c"},
    [ROOT] = {"sqrt", " x, a"},
    [FROM_INTEGER] = {"cvt", ".s64 x, %d1"},
    [FROM_DOUBLE] = {"cvt", ".f64 x, %d1"},
};

/* Volatile, so that the compiler does each sum where it is written, under the mode of the moment.
 */
static uint64_t host_single(operation which, const uint64_t *in) {
    volatile float a = gm_ptx_float(in[0]);
    volatile float b = gm_ptx_float(in[1]);
    volatile uint64_t whole = in[0];
    volatile float results[] = {a + b,
                                a - b,
                                a * b,
                                a / b,
                                fmaf(a, b, gm_ptx_float(in[2])),
                                sqrtf(a),
                                (float)(int64_t)whole,
                                (float)gm_double_of(whole)};
    return gm_float_bits(results[which]);
}

static uint64_t host_double(operation which, const uint64_t *in) {
    volatile double a = gm_double_of(in[0]);
    volatile double b = gm_double_of(in[1]);
    volatile int64_t whole = (int64_t)in[0];
    volatile double results[] = {
        a + b, a - b, a * b, a / b, fma(a, b, gm_double_of(in[2])), sqrt(a), (double)whole, a};
    return gm_double_bits(results[which]);
}

/* Favours the exponents and fractions where rounding goes wrong: extremes, ties and cancellation.
 */
static uint64_t awkward(gm_random *random, unsigned fraction_bits, unsigned exponent_bits) {
    uint64_t top = (UINT64_C(1) << exponent_bits) - 1;
    uint64_t near_one = top / 2 - 2 + gm_random_below(random, 5);
    uint64_t exponents[] = {0,
                            1,
                            top - 1,
                            top,
                            near_one,
                            near_one,
                            near_one - fraction_bits,
                            gm_random_below(random, top)};
    uint64_t noise = gm_random_next(random);
    uint64_t fractions[] = {0, 1, UINT64_MAX, noise, noise, noise << gm_random_below(random, 64)};
    uint64_t fraction = fractions[gm_random_below(random, GM_COUNT(fractions))];
    uint64_t head = gm_random_below(random, 2) << exponent_bits |
                    exponents[gm_random_below(random, GM_COUNT(exponents))];
    return head << fraction_bits | (fraction & ((UINT64_C(1) << fraction_bits) - 1));
}

static void agrees_with_the_host(operation which, size_t mode, unsigned bits) {
    gm_random random = {which * 8 + mode};
    for (size_t i = 0; i < 3 * CASES; i++) {
        ptx.in.longs[i] = bits == 64 || which >= FROM_INTEGER ? awkward(&random, 52, 11)
                                                              : awkward(&random, 23, 8);
    }
    char body[512];
    snprintf(body, sizeof body,
             ".reg .b%u a, b, c, x; mad.wide.u32 %%d0, %%id, 24, %%in; ld.b64 %%d1, [%%d0];"
             "ld.b%u a, [%%d0]; ld.b%u b, [%%d0+8]; ld.b%u c, [%%d0+16]; %s.%s.f%u%s;"
             "mad.wide.u32 %%d0, %%id, 8, %%out; st.b%u [%%d0], x;",
             bits, bits, bits, bits, spellings[which][0], modes[mode].word, bits,
             spellings[which][1], bits);
    CHECK(ptx_run("", body, (ptx_shape){.grid = {CASES / 256}, .block = {256}}) == GM_PTX_FINISHED);
    gm_ptx_format format = bits == 64 ? GM_PTX_F64 : GM_PTX_F32;
    CHECK(fesetround(modes[mode].host) == 0);
    for (size_t i = 0; i < CASES; i++) {
        uint64_t expected = (bits == 64 ? host_double : host_single)(which, &ptx.in.longs[3 * i]);
        bool both_nan =
            isnan(gm_ptx_widen(format, expected)) && isnan(gm_ptx_widen(format, ptx.out.longs[i]));
        if (ptx.out.longs[i] != expected && !both_nan) {
            fprintf(stderr, "case %zu of %s\n", i, body);
        }
        CHECK(ptx.out.longs[i] == expected || both_nan);
    }
    CHECK(fesetround(FE_TONEAREST) == 0);
}

static void rounds_between_neighbours(gm_ptx_format format, uint64_t largest, double its_value) {
    CHECK(gm_ptx_widen(format, 0) == 0 && gm_ptx_widen(format, largest) == its_value);
    for (uint64_t bits = 0; bits < largest; bits++) {
        double low = gm_ptx_widen(format, bits);
        double middle = (low + gm_ptx_widen(format, bits + 1)) / 2;
        CHECK(low < middle);
        CHECK(gm_ptx_narrow(format, low, GM_PTX_UPWARD) == bits);
        CHECK(gm_ptx_narrow(format, middle, GM_PTX_NEAREST) == bits + bits % 2);
        CHECK(gm_ptx_narrow(format, middle, GM_PTX_NEAREST_AWAY) == bits + 1);
        CHECK(gm_ptx_narrow(format, nextafter(middle, 0), GM_PTX_NEAREST) == bits);
        CHECK(gm_ptx_narrow(format, nextafter(middle, INFINITY), GM_PTX_NEAREST) == bits + 1);
        CHECK(gm_ptx_narrow(format, middle, GM_PTX_TOWARD_ZERO) == bits);
        CHECK(gm_ptx_narrow(format, nextafter(low, INFINITY), GM_PTX_UPWARD) == bits + 1);
        CHECK(gm_ptx_widen(format, gm_ptx_narrow(format, -middle, GM_PTX_UPWARD)) == -low);
    }
}

int main(void) {
    for (operation which = ADD; which < OPERATIONS; which++) {
        for (size_t mode = 0; mode < GM_COUNT(modes); mode++) {
            agrees_with_the_host(which, mode, 32);
            agrees_with_the_host(which, mode, 64);
        }
    }
    rounds_between_neighbours(GM_PTX_F16, 0x7BFF, 65504);
    rounds_between_neighbours(GM_PTX_BF16, 0x7F7F, 0x1.FEp127);
    rounds_between_neighbours(GM_PTX_E4M3, 0x7E, 448);
    rounds_between_neighbours(GM_PTX_E5M2, 0x7B, 57344);
    return 0;
}
