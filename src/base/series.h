/* Numbers that are unique and rising in the whole process, for those who take them under a lock of
 * their own. An atomic addition costs a fifth of an allocation, so a taker that has long been the
 * only one claims a batch. It drops the rest of the batch once anyone else has taken a number,
 * which leaves a gap and keeps the order. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The last number claimed; the first is 1. */
typedef atomic_uint_fast64_t gm_series;

/* One taker's place in a series. It starts as zeros. */
typedef struct {
    uint64_t last;
    uint64_t claimed;
    uint64_t streak; /* claims with nobody else's between them */
} gm_taker;

enum {
    GM_SERIES_BATCH = 256
};

static inline bool gm_taker_is_alone(const gm_taker *taker) {
    return taker->streak >= GM_SERIES_BATCH;
}

static inline uint64_t gm_series_next(gm_series *series, gm_taker *taker) {
    if (taker->last == taker->claimed ||
        atomic_load_explicit(series, memory_order_relaxed) != taker->claimed) {
        uint64_t count = gm_taker_is_alone(taker) ? GM_SERIES_BATCH : 1;
        taker->last = atomic_fetch_add_explicit(series, count, memory_order_relaxed);
        taker->streak = taker->last == taker->claimed ? taker->streak + 1 : 0;
        taker->claimed = taker->last + count;
    }
    return ++taker->last;
}
