/* SparseGPT's damped Hessian H and its factor, on the host. One thread at a time may use one. */
#pragma once

#include "ops/prune/blas.h"
#include "ops/prune/matrix.h"

/* It is one allocation, which the caller releases with free(). */
typedef struct {
    size_t size;
    double scale;     /* of the activations: a power of two that keeps their squares within f32 */
    bool *is_dead;    /* for each input, whether calibration never moved it; set by factoring */
    gm_blas_matrix h; /* the upper triangle of H times scale^2; then of R, where H = R R^T */
} gm_hessian;

/* Creates a Hessian of zeros. Fails with Unsupported if OpenBLAS cannot be loaded. */
gm_kind gm_hessian_create(size_t size, double scale, gm_hessian **out, gm_error *error);

/* Adds X^T X. It may overwrite the samples. */
gm_kind gm_hessian_add_samples(gm_hessian *hessian, const gm_matrix *samples, gm_error *error);

/* Damps the Hessian and factors it. Fails with InvalidArgument if it is not a Gram matrix. */
gm_kind gm_hessian_factor(gm_hessian *hessian, gm_error *error);
