/* The inner loops of the native twins of SiLU and attention. Each is written once, over vectors of
 * floats, and compiled by portable.c, avx2.c and avx512.c for their own vectors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/simd.h"
#include "ops/attention/shape.h"
#include "ops/float_format.h"

enum {
    GM_TWIN_KEYS = 64, /* in a tile */
    GM_TWIN_MOST_QUERIES = 72
};

/* Each matrix is seq_len x head_dim. */
typedef struct {
    const char *q;
    const char *k;
    const char *v;
    char *output;
    uint64_t seq_len;
    size_t head_dim;
    gm_float_format format;
    float scale;
    bool causal;
} gm_attention_head;

/* A thread's own. Only the part that the head_dim needs is touched. */
typedef struct {
    _Alignas(64) float q[GM_TWIN_MOST_QUERIES * GM_ATTENTION_MOST_HEAD_DIM];
    float output[GM_TWIN_MOST_QUERIES * GM_ATTENTION_MOST_HEAD_DIM];
    float weights[GM_TWIN_MOST_QUERIES * GM_TWIN_KEYS];
    float k[GM_TWIN_KEYS * GM_ATTENTION_MOST_HEAD_DIM];
    float v[GM_TWIN_KEYS * GM_ATTENTION_MOST_HEAD_DIM];
} gm_attention_scratch;

typedef struct {
    /* With `bypass_cache`, `y` may be written straight to memory. */
    void (*silu)(const char *x, char *y, size_t count, gm_float_format format, bool bypass_cache);

    /* Writes `queries` rows of the output from `first_query` on, or as many as there are. */
    void (*attend)(const gm_attention_head *head, uint64_t first_query,
                   gm_attention_scratch *scratch);
    uint64_t queries;
} gm_twins;

extern const gm_twins gm_twins_portable;
extern const gm_twins gm_twins_avx2;
extern const gm_twins gm_twins_avx512;

static inline const gm_twins *gm_best_twins(void) {
#if GM_SIMD_X86
    gm_simd level = gm_simd_level();
    if (level != GM_SIMD_PORTABLE) {
        return level == GM_SIMD_AVX2 ? &gm_twins_avx2 : &gm_twins_avx512;
    }
#endif
    return &gm_twins_portable;
}
