/* SparseGPT (Frantar and Alistarh 2023) on a weight in host memory. */
#pragma once

#include "ops/prune/hessian.h"

typedef struct {
    double sparsity; /* of each block of columns, if `length` is 0 */
    size_t length;   /* else prune `wanted` of each run of this many, which divides a row */
    size_t wanted;
    bool keeps_zeros; /* a weight that is zero stays so, whatever the updates would make of it */
} gm_sparse_gpt_options;

typedef struct {
    size_t pruned;
    size_t zeros; /* the pruned weights and any other zeros */
    bool changed;
} gm_sparse_gpt_outcome;

/* Prunes finite weights in place with a factored Hessian. After a failure their values are
 * undefined. */
gm_kind gm_sparse_gpt(const gm_matrix *weights, const gm_hessian *hessian,
                      gm_sparse_gpt_options options, gm_sparse_gpt_outcome *outcome,
                      gm_error *error);
