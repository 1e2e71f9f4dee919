/* Each loop does the whole vectors, and leaves the rest to its portable counterpart. Keys are below
 * 2^31, so signed comparisons order them. */
#include "ops/prune/vectors.h"

#include "base/simd.h"
#include "base/size.h"

#if GM_SIMD_X86

#include <immintrin.h>

enum {
    LANES = 8,
    GROUP = 6,
    PREFETCH_BYTES = GM_SPAN * 4 /* memory stays busy while a span is worked on in the cache */
};

GM_TARGET_AVX2 static inline __m256i load(const void *from) {
    return _mm256_loadu_si256(from);
}

GM_TARGET_AVX2 static inline __m256i repeat(uint32_t value) {
    return _mm256_set1_epi32((int)value);
}

GM_TARGET_AVX2 static inline size_t sum_lanes(__m256i lanes) {
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    sum = _mm_add_epi32(sum, _mm_srli_si128(sum, 8));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_si128(sum, 4)));
}

GM_TARGET_AVX2 static inline __m256 widen(gm_float_format format, const void *from) {
    if (format == GM_FORMAT_F32) {
        return _mm256_loadu_ps(from);
    }
    __m128i narrow = _mm_loadu_si128(from);
    if (format == GM_FORMAT_F16) {
        return _mm256_cvtph_ps(narrow);
    }
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16));
}

GM_TARGET_AVX2 static void make_keys(gm_float_format format, const void *values, const float *norms,
                                     size_t count, uint32_t *keys) {
    const char *next = values;
    size_t step = LANES * GM_FORMAT_BYTES(format);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES, next += step) {
        __builtin_prefetch((const void *)((uintptr_t)next + PREFETCH_BYTES));
        __m256 scores = widen(format, next);
        if (norms) {
            scores = _mm256_mul_ps(scores, _mm256_loadu_ps(norms + i));
        }
        _mm256_storeu_si256((void *)(keys + i),
                            _mm256_and_si256(_mm256_castps_si256(scores), repeat(GM_KEY_END)));
    }
    _mm256_zeroupper();
    gm_prune_portable.make_keys(format, next, norms ? norms + i : NULL, count - i, keys + i);
}

GM_TARGET_AVX2 static size_t count_below(const uint32_t *keys, size_t count, uint32_t pivot) {
    __m256i pivots = repeat(pivot);
    __m256i below = _mm256_setzero_si256();
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        __m256i first = _mm256_add_epi32(_mm256_cmpgt_epi32(pivots, load(keys + i)),
                                         _mm256_cmpgt_epi32(pivots, load(keys + i + LANES)));
        __m256i second = _mm256_add_epi32(_mm256_cmpgt_epi32(pivots, load(keys + i + 2 * LANES)),
                                          _mm256_cmpgt_epi32(pivots, load(keys + i + 3 * LANES)));
        below = _mm256_sub_epi32(below, _mm256_add_epi32(first, second));
    }
    for (; i + LANES <= count; i += LANES) {
        below = _mm256_sub_epi32(below, _mm256_cmpgt_epi32(pivots, load(keys + i)));
    }
    size_t total = sum_lanes(below);
    _mm256_zeroupper();
    return i == count ? total : total + gm_prune_portable.count_below(keys + i, count - i, pivot);
}

GM_TARGET_AVX2 static inline uint64_t match_64(const uint32_t *keys, uint32_t low, uint32_t high) {
    uint64_t matches = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 64; i += LANES) {
        __m256i some = load(keys + i);
        __m256i inside = _mm256_andnot_si256(_mm256_cmpgt_epi32(repeat(low), some),
                                             _mm256_cmpgt_epi32(repeat(high), some));
        matches |= (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(inside)) << i;
    }
    return matches;
}

/* Few keys match, so their places are listed first, and this gives the list's new end. It lists
 * GROUP at a time, needed or not, which costs less than a mispredicted end of the loop. */
GM_TARGET_AVX2 static inline uint16_t *list_places(uint16_t *next, size_t first, uint64_t matches) {
    uint16_t *end = next + __builtin_popcountll(matches);
    do {
#pragma GCC unroll 6
        for (size_t i = 0; i < GROUP; i++, matches &= matches - 1) {
            *next++ = (uint16_t)(first + _tzcnt_u64(matches));
        }
    } while (matches != 0);
    return end;
}

GM_TARGET_AVX2 static size_t collect(const uint32_t *keys, size_t count, uint32_t low,
                                     uint32_t high, uint32_t *out) {
    uint16_t places[GM_SPAN + GROUP];
    size_t found = 0;
    while (count >= 64) {
        size_t span = gm_min(gm_round_down(count, 64), GM_SPAN);
        uint16_t *end = places;
        for (size_t first = 0; first < span; first += 64) {
            end = list_places(end, first, match_64(keys + first, low, high));
        }
        for (const uint16_t *place = places; place < end; place++) {
            out[found++] = keys[*place];
        }
        keys += span;
        count -= span;
    }
    _mm256_zeroupper();
    return found + gm_prune_portable.collect(keys, count, low, high, out + found);
}

GM_TARGET_AVX2 static inline __m256i fetch_keys(gm_float_format format, const char *from) {
    __builtin_prefetch((const void *)((uintptr_t)from + PREFETCH_BYTES));
    return _mm256_and_si256(_mm256_castps_si256(widen(format, from)), repeat(GM_KEY_END));
}

GM_TARGET_AVX2 static size_t inspect(gm_float_format format, const void *values, size_t count,
                                     uint32_t *largest) {
    const char *next = values;
    __m256i zeros = _mm256_setzero_si256();
    __m256i most = zeros;
    for (; count >= LANES; count -= LANES, next += LANES * GM_FORMAT_BYTES(format)) {
        __m256i some = fetch_keys(format, next);
        zeros = _mm256_sub_epi32(zeros, _mm256_cmpeq_epi32(some, _mm256_setzero_si256()));
        most = _mm256_max_epi32(most, some);
    }
    uint32_t lanes[LANES];
    _mm256_storeu_si256((void *)lanes, most);
    for (size_t i = 0; i < LANES; i++) {
        *largest = lanes[i] > *largest ? lanes[i] : *largest;
    }
    size_t total = sum_lanes(zeros);
    _mm256_zeroupper();
    return total + gm_prune_portable.inspect(format, next, count, largest);
}

GM_TARGET_AVX2 static size_t sift(gm_float_format format, const void *values, size_t count,
                                  uint32_t low, uint32_t high, uint32_t *keys, size_t *below) {
    const char *next = values;
    uint16_t places[GM_SPAN + GROUP];
    uint16_t *end = places;
    __m256i lower = _mm256_setzero_si256();
    size_t first = 0;
    for (; first + 64 <= count; first += 64) {
        uint64_t matches = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < 64; i += LANES, next += LANES * GM_FORMAT_BYTES(format)) {
            __m256i some = fetch_keys(format, next);
            _mm256_storeu_si256((void *)(keys + first + i), some);
            __m256i under = _mm256_cmpgt_epi32(repeat(low), some);
            lower = _mm256_sub_epi32(lower, under);
            __m256i inside = _mm256_andnot_si256(under, _mm256_cmpgt_epi32(repeat(high), some));
            matches |= (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(inside)) << i;
        }
        end = list_places(end, first, matches);
    }
    size_t total = sum_lanes(lower);
    _mm256_zeroupper();
    size_t found = 0;
    for (const uint16_t *place = places; place < end; place++) {
        keys[found++] = keys[*place];
    }
    found += gm_prune_portable.sift(format, next, count - first, low, high, keys + found, below);
    *below += total;
    return found;
}

/* Lane i meets lane i ^ distance, for each distance within the run. A rival that comes earlier has
 * 1 taken off its key, so that it wins a tie. */
GM_TARGET_AVX2 __attribute__((always_inline)) static inline size_t
rank_vectors(uint32_t *keys, size_t count, uint32_t length) {
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        __m256i own = load(keys + i);
        __m256i ranks = _mm256_setzero_si256();
#pragma GCC unroll 8
        for (uint32_t distance = 1; distance < length; distance++) {
            __m256i places = _mm256_xor_si256(lanes, repeat(distance));
            __m256i rivals =
                length > 4
                    ? _mm256_permutevar8x32_epi32(own, places)
                    : _mm256_castps_si256(_mm256_permutevar_ps(_mm256_castsi256_ps(own), places));
            rivals = _mm256_add_epi32(rivals, _mm256_cmpgt_epi32(lanes, places));
            ranks = _mm256_sub_epi32(ranks, _mm256_cmpgt_epi32(own, rivals));
        }
        _mm256_storeu_si256((void *)(keys + i), ranks);
    }
    return i;
}

/* For any length: a lane takes a run, so that each comparison serves LANES runs. */
GM_TARGET_AVX2 static size_t rank_across(uint32_t *keys, size_t count, size_t length) {
    __m256i starts =
        _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), repeat((uint32_t)length));
    size_t first = 0;
    for (; first + LANES * length <= count; first += LANES * length) {
        __m256i columns[GM_PRUNE_SHORT_RUN];
        union {
            __m256i all;
            uint32_t of_run[LANES];
        } ranks[GM_PRUNE_SHORT_RUN];
        for (size_t later = 0; later < length; later++) {
            columns[later] = _mm256_i32gather_epi32((const int *)keys + first + later, starts, 4);
            __m256i own = repeat((uint32_t)later);
            for (size_t earlier = 0; earlier < later; earlier++) {
                __m256i swapped = _mm256_cmpgt_epi32(columns[earlier], columns[later]);
                own = _mm256_add_epi32(own, swapped);
                ranks[earlier].all = _mm256_sub_epi32(ranks[earlier].all, swapped);
            }
            ranks[later].all = own;
        }
        for (size_t i = 0; i < length; i++) {
#pragma GCC unroll 8
            for (size_t run = 0; run < LANES; run++) {
                keys[first + run * length + i] = ranks[i].of_run[run];
            }
        }
    }
    return first;
}

GM_TARGET_AVX2 static void rank(uint32_t *keys, size_t count, size_t length) {
    size_t done;
    if (length == 2) {
        done = rank_vectors(keys, count, 2);
    } else if (length == 4) {
        done = rank_vectors(keys, count, 4);
    } else if (length == 8) {
        done = rank_vectors(keys, count, 8);
    } else {
        done = rank_across(keys, count, length);
    }
    _mm256_zeroupper();
    gm_prune_portable.rank(keys + done, count - done, length);
}

GM_TARGET_AVX2 static size_t clear_below(gm_float_format format, void *values, const uint32_t *keys,
                                         size_t count, uint32_t pivot) {
    __m256i pivots = repeat(pivot);
    __m256i zero = _mm256_setzero_si256();
    __m256i cleared = zero;
    char *next = values;
    size_t i = 0;
    for (; format == GM_FORMAT_F32 && i + LANES <= count; i += LANES, next += sizeof zero) {
        __m256i old = load(next);
        __m256i some = keys ? load(keys + i) : fetch_keys(GM_FORMAT_F32, next);
        __m256i lost = _mm256_and_si256(old, _mm256_cmpgt_epi32(pivots, some));
        _mm256_storeu_si256((void *)next, _mm256_xor_si256(old, lost));
        lost = _mm256_and_si256(lost, repeat(GM_KEY_END));
        cleared = _mm256_sub_epi32(cleared, _mm256_cmpgt_epi32(lost, zero));
    }
    for (; format != GM_FORMAT_F32 && i + 2 * LANES <= count; i += 2 * LANES, next += sizeof zero) {
        __m256i first = keys ? load(keys + i) : fetch_keys(format, next);
        __m256i second = keys ? load(keys + i + LANES) : fetch_keys(format, next + sizeof zero / 2);
        __m256i masks = _mm256_packs_epi32(_mm256_cmpgt_epi32(pivots, first),
                                           _mm256_cmpgt_epi32(pivots, second));
        __m256i old = load(next);
        __m256i lost = _mm256_and_si256(old, _mm256_permute4x64_epi64(masks, 0xD8));
        _mm256_storeu_si256((void *)next, _mm256_xor_si256(old, lost));
        lost = _mm256_cmpgt_epi16(_mm256_and_si256(lost, _mm256_set1_epi16(0x7FFF)), zero);
        cleared = _mm256_add_epi32(cleared, _mm256_madd_epi16(lost, lost));
    }
    size_t total = sum_lanes(cleared);
    _mm256_zeroupper();
    return total +
           gm_prune_portable.clear_below(format, next, keys ? keys + i : NULL, count - i, pivot);
}

GM_TARGET_AVX2 static void add_squares(const uint32_t *keys, size_t count, double *sums) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        __m256d scores = _mm256_cvtps_pd(_mm_loadu_ps((const void *)(keys + i)));
        _mm256_storeu_pd(sums + i, _mm256_fmadd_pd(scores, scores, _mm256_loadu_pd(sums + i)));
    }
    _mm256_zeroupper();
    gm_prune_portable.add_squares(keys + i, count - i, sums + i);
}

GM_TARGET_AVX2 static void subtract_outer(float *restrict columns, const float *restrict factors,
                                          size_t count, const float *restrict errors) {
    for (size_t j = 0; j < count; j++, columns += GM_SWEEP_ROWS) {
        __m256 factor = _mm256_set1_ps(factors[j]);
#pragma GCC unroll 4
        for (size_t i = 0; i < GM_SWEEP_ROWS; i += LANES) {
            __m256 change = _mm256_mul_ps(factor, _mm256_loadu_ps(errors + i));
            _mm256_storeu_ps(columns + i, _mm256_sub_ps(_mm256_loadu_ps(columns + i), change));
        }
    }
}

static const gm_prune_vectors avx2 = {
    make_keys, count_below, collect, inspect, sift, rank, clear_below, add_squares, subtract_outer,
};

#endif

const gm_prune_vectors *gm_prune_best_vectors(void) {
#if GM_SIMD_X86
    if (gm_simd_level() >= GM_SIMD_AVX2) {
        return &avx2;
    }
#endif
    return &gm_prune_portable;
}
