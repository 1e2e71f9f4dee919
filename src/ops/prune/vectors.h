/* The inner loops of the native twins, in plain C and for AVX2. Both versions give bit-identical
 * results. Callers pass spans that fit in the L1 cache. */
#pragma once

#include "ops/prune/matrix.h"

enum {
    GM_SPAN = 2048,    /* keys that a twin handles at a time */
    GM_SWEEP_ROWS = 32 /* rows of the weight that SparseGPT updates together */
};

typedef struct {
    /* The keys of |value| * norm, or of |value| where `norms` is NULL. */
    void (*make_keys)(gm_float_format format, const void *values, const float *norms, size_t count,
                      uint32_t *keys);

    size_t (*count_below)(const uint32_t *keys, size_t count, uint32_t pivot);

    /* Copies the keys in [low, high), in order, and gives their number. `out` may be `keys`. */
    size_t (*collect)(const uint32_t *keys, size_t count, uint32_t low, uint32_t high,
                      uint32_t *out);

    /* Counts the zeros among the values, and raises `*largest` to their largest key. */
    size_t (*inspect)(gm_float_format format, const void *values, size_t count, uint32_t *largest);

    /* make_keys without norms, count_below at `low`, and collect in place, for at most GM_SPAN
     * values. In one loop, the work is done while the next values come from memory. */
    size_t (*sift)(gm_float_format format, const void *values, size_t count, uint32_t low,
                   uint32_t high, uint32_t *keys, size_t *below);

    /* Replaces each key by its rank in its run of `length`, at most GM_PRUNE_SHORT_RUN; ties rank
     * by index. */
    void (*rank)(uint32_t *keys, size_t count, size_t length);

    /* Writes +0.0 over each value whose key is below the pivot; gives how many were not zero.
     * Where `keys` is NULL, they are those of |value|. */
    size_t (*clear_below)(gm_float_format format, void *values, const uint32_t *keys, size_t count,
                          uint32_t pivot);

    /* Adds the square of each key's score to its sum. */
    void (*add_squares)(const uint32_t *keys, size_t count, double *sums);

    /* columns[j][i] -= factors[j] * errors[i], for `count` columns of GM_SWEEP_ROWS. */
    void (*subtract_outer)(float *columns, const float *factors, size_t count, const float *errors);
} gm_prune_vectors;

extern const gm_prune_vectors gm_prune_portable;

/* Returns the fastest version that this processor can run. */
const gm_prune_vectors *gm_prune_best_vectors(void);
