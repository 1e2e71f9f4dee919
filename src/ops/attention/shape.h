/* What the kernels and their launcher agree on. This header is both C and CUDA C. */
#pragma once

#include "ops/float_format.h"

enum {
    GM_ATTENTION_THREADS = 128,
    GM_ATTENTION_KEYS = 128,       /* in a tile */
    GM_ATTENTION_FEW_QUERIES = 16, /* in a block of the kernels for small problems */
    GM_ATTENTION_MOST_HEAD_DIM = 256,
    GM_ATTENTION_MOST_STRIDE = 1 << 23 /* so that an offset inside a tile fits an int */
};

/* The output is laid out like Q, and V like K. Strides count elements. */
typedef struct {
    unsigned long long heads; /* of Q */
    unsigned long long group; /* the neighbouring heads of Q that share one of K */
    unsigned long long queries;
    unsigned long long keys; /* no fewer than the queries, if it is causal */
    unsigned long long q_head_stride;
    unsigned long long k_head_stride;
    int q_stride; /* from one position to the next */
    int k_stride;
    int head_dim;
    gm_float_format format;
    float scale; /* times log2(e) */
    int causal;
} gm_attention_shape;

/* The queries of a block, in the kernel for heads up to `width` wide. The widest takes fewer, so
 * that their output still fits in registers. */
#define GM_ATTENTION_QUERIES(width) ((width) > 128 ? 32 : 64)

/* A block's queries, and a tile's keys, in the kernels for tensor cores. */
#define GM_ATTENTION_MMA_QUERIES(width) ((width) > 64 ? 64 : 128)
#define GM_ATTENTION_MMA_KEYS(width) ((width) > 128 ? 32 : 64)
