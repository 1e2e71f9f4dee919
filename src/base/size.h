/* Byte counts: arithmetic, parsing and formatting. */
#pragma once

#include <stdint.h>

#include "base/text.h"

#define GM_KIB (UINT64_C(1) << 10)
#define GM_MIB (UINT64_C(1) << 20)
#define GM_GIB (UINT64_C(1) << 30)

/* The largest size that gpumem accepts, which is Lua's largest integer. Rounding such a size up
 * cannot overflow. */
#define GM_SIZE_MAX ((uint64_t)INT64_MAX)

#define GM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t gm_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t gm_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* Divides and rounds up. `count + unit` must not overflow. */
static inline uint64_t gm_divide_up(uint64_t count, uint64_t unit) {
    return (count + unit - 1) / unit;
}

/* In both functions, `unit` must be a power of two. */
static inline uint64_t gm_round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static inline uint64_t gm_round_down(uint64_t value, uint64_t unit) {
    return value & ~(unit - 1);
}

/* Parses "4096", "64MiB" or "1.5 GB". Returns NULL on success, or else the reason for failure. */
const char *gm_size_parse(gm_text text, uint64_t *bytes);

typedef struct {
    char text[24];
} gm_size_words;

/* Formats a size with at most two decimals, such as "252 MiB", "1.5 GiB" or "12 B". */
gm_size_words gm_size_format(uint64_t bytes);

/* An argument for a "%s". It is valid until the end of the full expression. */
#define GM_SIZE(bytes) (gm_size_format(bytes).text)
