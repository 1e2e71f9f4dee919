/* Sets of bits in arrays of 64-bit words. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t gm_bits_words(uint64_t bits) {
    return (bits + 63) / 64;
}

static inline bool gm_bit(const uint64_t *words, uint64_t index) {
    return (words[index / 64] >> index % 64 & 1) != 0;
}

static inline void gm_bit_put(uint64_t *words, uint64_t index, bool value) {
    uint64_t bit = UINT64_C(1) << index % 64;
    words[index / 64] = value ? words[index / 64] | bit : words[index / 64] & ~bit;
}

/* The bits of word `word` that lie in [first, last]. */
static inline uint64_t gm_bits_mask(uint64_t word, uint64_t first, uint64_t last) {
    uint64_t from_first = word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX;
    uint64_t to_last = word == last / 64 ? UINT64_MAX >> (63 - last % 64) : UINT64_MAX;
    return from_first & to_last;
}

static inline bool gm_bits_all(const uint64_t *words, uint64_t first, uint64_t last) {
    for (uint64_t word = first / 64; word <= last / 64; word++) {
        if (~words[word] & gm_bits_mask(word, first, last)) {
            return false;
        }
    }
    return true;
}

/* The first index in [first, end) whose bit is `value`, or `end`. */
static inline uint64_t gm_bits_find(const uint64_t *words, uint64_t first, uint64_t end,
                                    bool value) {
    for (uint64_t word = first / 64; first < end && word <= (end - 1) / 64; word++) {
        uint64_t found = (value ? words[word] : ~words[word]) & gm_bits_mask(word, first, end - 1);
        if (found) {
            return word * 64 + (uint64_t)__builtin_ctzll(found);
        }
    }
    return end;
}

/* The number of set bits in [first, end). */
static inline uint64_t gm_bits_count(const uint64_t *words, uint64_t first, uint64_t end) {
    uint64_t count = 0;
    for (uint64_t word = first / 64; first < end && word <= (end - 1) / 64; word++) {
        count += (uint64_t)__builtin_popcountll(words[word] & gm_bits_mask(word, first, end - 1));
    }
    return count;
}
