/* Seeded pseudo-random numbers (SplitMix64): the same on every machine. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} gm_random;

/* Scatters the bits of `value`; also a good hash. */
static inline uint64_t gm_mix(uint64_t value) {
    value = (value ^ (value >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94D049BB133111EB);
    return value ^ (value >> 31);
}

static inline uint64_t gm_random_next(gm_random *random) {
    random->state += UINT64_C(0x9E3779B97F4A7C15);
    return gm_mix(random->state);
}

/* Returns a number in [0, bound). `bound` must not be zero. */
static inline uint64_t gm_random_below(gm_random *random, uint64_t bound) {
    return gm_random_next(random) % bound;
}

/* Returns a number in [0, 1). */
static inline double gm_random_fraction(gm_random *random) {
    return (double)(gm_random_next(random) >> 11) * 0x1p-53;
}
