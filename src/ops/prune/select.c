#include "ops/prune/select.h"

/* A radix selection with one bit for each digit, because a vector unit counts the keys below a
 * pivot several times faster than it could fill a histogram. Keys that can no longer be the
 * threshold are dropped once they are the majority. */
gm_threshold gm_select(const gm_prune_vectors *vectors, const uint32_t *keys, size_t count,
                       size_t wanted, uint32_t *scratch) {
    uint32_t low = 0;
    uint32_t high = GM_KEY_END;
    size_t below_low = 0;
    size_t below_high = count;
    while (below_low < wanted && wanted < below_high && high - low > 1) {
        if (below_high - below_low <= count / 8 && count >= 128) {
            count = vectors->collect(keys, count, low, high, scratch);
            keys = scratch;
            wanted -= below_low;
            below_low = 0;
            below_high = count;
        }
        uint32_t pivot = low + (high - low + 1) / 2;
        size_t below = vectors->count_below(keys, count, pivot);
        if (below <= wanted) {
            low = pivot;
            below_low = below;
        } else {
            high = pivot;
            below_high = below;
        }
    }
    return wanted >= below_high ? (gm_threshold){high, 0} : (gm_threshold){low, wanted - below_low};
}

size_t gm_select_end_of_ties(const uint32_t *keys, size_t count, gm_threshold threshold) {
    size_t index = 0;
    for (size_t left = threshold.ties; left > 0 && index < count; index++) {
        left -= keys[index] == threshold.key;
    }
    return index;
}
