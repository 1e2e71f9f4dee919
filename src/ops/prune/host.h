/* The parts of pruning that run on the host whatever the device. Each reads storage, so it waits
 * for the work that produces it. Calibration is read a slab at a time. */
#pragma once

#include "exec/executor.h"
#include "ops/prune/sparse_gpt.h"

/* Computes the norm of each input, multiplied by `scale`, the power of two that brings the largest
 * just below 1. `squares` is a Gram matrix, or rows that add up to its diagonal. Fails with
 * InvalidArgument, naming `name`, if a value is not finite, a square is negative, or all are
 * zero. */
gm_kind gm_prune_norms(const gm_tensor *squares, bool is_gram, const char *name, float *norms,
                       double *scale, gm_error *error);

/* Adds activations, or a Gram matrix, to a new Hessian, which the caller frees. `scale` is as from
 * gm_prune_norms. */
gm_kind gm_prune_hessian(const gm_tensor *calibration, bool is_gram, double scale, gm_hessian **out,
                         gm_error *error);

/* Changes the weights only on success. */
gm_kind gm_prune_sparse_gpt(const gm_tensor *weights, const gm_hessian *hessian,
                            gm_sparse_gpt_options options, gm_sparse_gpt_outcome *outcome,
                            gm_error *error);
