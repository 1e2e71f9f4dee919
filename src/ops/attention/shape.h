/* What the kernels and their launcher agree on. This header is both C and CUDA C. */
#pragma once

enum {
    GM_ATTENTION_THREADS = 128,
    GM_ATTENTION_KEYS = 128,       /* in a tile */
    GM_ATTENTION_FEW_QUERIES = 16, /* in a block of the kernels for small problems */
    GM_ATTENTION_MOST_HEAD_DIM = 256
};

/* The queries of a block, in the kernel for heads up to `width` wide. The widest takes fewer, so
 * that their output still fits in registers. */
#define GM_ATTENTION_QUERIES(width) ((width) > 128 ? 32 : 64)
