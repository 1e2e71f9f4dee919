/* The few routines of OpenBLAS that SparseGPT uses. The library is loaded on first use, since
 * loading it starts threads, and stays loaded. Any thread may call these.
 *
 * Matrices are row-major f32, with `stride` floats from one row to the next. */
#pragma once

#include "base/status.h"

typedef struct {
    const char *path;        /* of the file that was loaded */
    const char *description; /* OpenBLAS's description of its version, options and processor */
} gm_blas_info;

/* Loads the library that GPUMEM_OPENBLAS names, or else libopenblas.so.0, or fails with
 * Unsupported. The other functions may be called only after this has succeeded. */
gm_kind gm_blas_load(gm_blas_info *info, gm_error *error);

typedef struct {
    float *data;
    size_t stride;
} gm_blas_matrix;

/* Adds X^T X to the upper triangle of `sum`. */
void gm_blas_add_gram(gm_blas_matrix sum, gm_blas_matrix x, size_t rows, size_t columns);

/* Replaces the lower triangle of A by the L of A = L L^T. False unless A is positive definite. */
bool gm_blas_cholesky(gm_blas_matrix a, size_t size);

/* Inverts an upper triangle, whose diagonal has no zero, in place. */
void gm_blas_invert_upper(gm_blas_matrix a, size_t size);

/* product[rows, columns] = A^T B, where A and B have `depth` rows. */
void gm_blas_transposed_product(gm_blas_matrix product, gm_blas_matrix a, gm_blas_matrix b,
                                size_t rows, size_t columns, size_t depth);

/* B[rows, columns] = U^T B, for an upper triangle U. */
void gm_blas_apply_transposed_upper(gm_blas_matrix u, gm_blas_matrix b, size_t rows,
                                    size_t columns);
