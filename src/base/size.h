/* Byte counts: arithmetic, and reading and writing them as people do. */
#pragma once

#include <stdint.h>

#include "base/text.h"

#define GM_KIB (UINT64_C(1) << 10)
#define GM_MIB (UINT64_C(1) << 20)
#define GM_GIB (UINT64_C(1) << 30)

/* The largest size anywhere: Lua's largest integer. Rounding one up cannot overflow. */
#define GM_SIZE_MAX ((uint64_t)INT64_MAX)

#define GM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t gm_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t gm_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* How many units it takes to cover `count`. Their sum must not overflow. */
static inline uint64_t gm_divide_up(uint64_t count, uint64_t unit) {
    return (count + unit - 1) / unit;
}

/* `unit` is a power of two. */
static inline uint64_t gm_round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static inline uint64_t gm_round_down(uint64_t value, uint64_t unit) {
    return value & ~(unit - 1);
}

/* Reads "4096", "64MiB" or "1.5 GB". Returns NULL, or why the text is no size. */
const char *gm_size_parse(gm_text text, uint64_t *bytes);

typedef struct {
    char text[24];
} gm_size_words;

/* "252 MiB", "1.5 GiB", "12 B": at most two decimals. */
gm_size_words gm_size_format(uint64_t bytes);

/* For a message's "%s": lasts to the end of the full expression. */
#define GM_SIZE(bytes) (gm_size_format(bytes).text)
