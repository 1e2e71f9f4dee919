#include "ops/prune/vectors.h"

#include <stdbool.h>

static void make_keys(gm_float_format format, const void *values, const float *norms, size_t count,
                      uint32_t *keys) {
    for (size_t i = 0; i < count; i++) {
        float value = gm_format_load(format, values, i);
        keys[i] = gm_key_of(norms ? value * norms[i] : value);
    }
}

static size_t count_below(const uint32_t *keys, size_t count, uint32_t pivot) {
    size_t below = 0;
    for (size_t i = 0; i < count; i++) {
        below += keys[i] < pivot;
    }
    return below;
}

static size_t collect(const uint32_t *keys, size_t count, uint32_t low, uint32_t high,
                      uint32_t *out) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (keys[i] - low < high - low) {
            out[found++] = keys[i];
        }
    }
    return found;
}

static size_t inspect(gm_float_format format, const void *values, size_t count, uint32_t *largest) {
    size_t zeros = 0;
    uint32_t most = *largest;
    for (size_t i = 0; i < count; i++) {
        uint32_t key = gm_key_of(gm_format_load(format, values, i));
        zeros += key == 0;
        most = key > most ? key : most;
    }
    *largest = most;
    return zeros;
}

static size_t sift(gm_float_format format, const void *values, size_t count, uint32_t low,
                   uint32_t high, uint32_t *keys, size_t *below) {
    make_keys(format, values, NULL, count, keys);
    *below = count_below(keys, count, low);
    return collect(keys, count, low, high, keys);
}

static void rank(uint32_t *keys, size_t count, size_t length) {
    for (uint32_t *run = keys; run < keys + count; run += length) {
        uint32_t ranks[GM_PRUNE_SHORT_RUN];
        for (size_t later = 0; later < length; later++) {
            uint32_t own = 0;
            for (size_t earlier = 0; earlier < later; earlier++) {
                bool in_order = run[earlier] <= run[later];
                own += in_order;
                ranks[earlier] += !in_order;
            }
            ranks[later] = own;
        }
        memcpy(run, ranks, length * sizeof *run);
    }
}

/* By masks: a branch on the key would be mispredicted half of the time. */
static size_t clear_below(gm_float_format format, void *values, const uint32_t *keys, size_t count,
                          uint32_t pivot) {
    size_t cleared = 0;
    if (format == GM_FORMAT_F32) {
        float *wide = values;
        for (size_t i = 0; i < count; i++) {
            uint32_t key = keys ? keys[i] : gm_key_of(wide[i]);
            uint32_t lost = gm_float_bits(wide[i]) & -(uint32_t)(key < pivot);
            cleared += (lost & GM_KEY_END) != 0;
            wide[i] = gm_float_of(gm_float_bits(wide[i]) ^ lost);
        }
        return cleared;
    }
    uint16_t *narrow = values;
    for (size_t i = 0; i < count; i++) {
        uint32_t key = keys ? keys[i] : gm_key_of(gm_format_load(format, values, i));
        uint32_t lost = narrow[i] & -(uint32_t)(key < pivot);
        cleared += (lost & 0x7FFF) != 0;
        narrow[i] = (uint16_t)(narrow[i] ^ lost);
    }
    return cleared;
}

/* A float's square is exact in a double, so it does not matter whether the addition is fused. */
static void add_squares(const uint32_t *keys, size_t count, double *sums) {
    for (size_t i = 0; i < count; i++) {
        double score = gm_float_of(keys[i]);
        sums[i] += score * score;
    }
}

static void subtract_outer(float *restrict columns, const float *restrict factors, size_t count,
                           const float *restrict errors) {
    for (size_t j = 0; j < count; j++) {
        for (size_t i = 0; i < GM_SWEEP_ROWS; i++) {
            float change = factors[j] * errors[i];
            columns[j * GM_SWEEP_ROWS + i] -= change;
        }
    }
}

const gm_prune_vectors gm_prune_portable = {
    make_keys, count_below, collect, inspect, sift, rank, clear_below, add_squares, subtract_outer,
};
