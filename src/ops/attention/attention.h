/* What attention.c shares with the loops in twin.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ops/attention/shape.h"
#include "ops/native/twins.h"

enum {
    GM_TWIN_KEYS = 64, /* in a tile */
    GM_TWIN_MOST_QUERIES = 72
};

/* Each pointer is to the first element of one head. */
typedef struct {
    gm_attention_shape shape;
    const char *q;
    const char *k;
    const char *v;
    char *output;
    float scale; /* without the factor that the shape's has */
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
    /* Writes `queries` rows of the output from `first_query` on, or as many as there are. */
    void (*attend)(const gm_attention_head *head, uint64_t first_query,
                   gm_attention_scratch *scratch);
    uint64_t queries;
} gm_attention_twin;

GM_DECLARE_TWINS(gm_attention_twin);
