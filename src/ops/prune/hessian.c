#include "ops/prune/hessian.h"

#include <stdlib.h>

#include "base/parallel.h"
#include "base/size.h"

static const double damping = 0.01; /* of the diagonal's mean */

gm_kind gm_hessian_create(size_t size, double scale, gm_hessian **out, gm_error *error) {
    gm_blas_info blas;
    GM_TRY(gm_blas_load(&blas, error));
    /* Rows a power of two apart would share their places in the caches. */
    size_t stride = gm_round_up(size, 32) + 16;
    gm_hessian *self = NULL;
    if (size < 1 << 24) {
        self = calloc(1, sizeof *self + size * stride * sizeof(float) + size * sizeof(bool));
    }
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    self->size = size;
    /* It is applied as a float; and its square, which a dead input gets, must be one too. */
    self->scale = fmin(fmax(scale, 0x1p-126), 0x1p50);
    self->h = (gm_blas_matrix){(float *)(self + 1), stride};
    self->is_dead = (bool *)(self->h.data + size * stride);
    *out = self;
    return GM_OK;
}

typedef struct {
    const gm_matrix *samples;
    float scale;
    float *wide;
} widening;

static void widen_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const widening *self = context;
    gm_matrix samples = *self->samples;
    for (size_t i = first; i < end; i++) {
        self->wide[i] = gm_format_load(samples.format, samples.data, i) * self->scale;
    }
}

gm_kind gm_hessian_add_samples(gm_hessian *hessian, const gm_matrix *samples, gm_error *error) {
    bool in_place = samples->format == GM_FORMAT_F32;
    size_t count = gm_matrix_count(samples);
    widening work = {samples, (float)hessian->scale,
                     in_place ? samples->data : malloc(count * sizeof(float))};
    if (work.wide == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_parallel_for(count, 1 << 16, widen_piece, &work);
    gm_blas_add_gram(hessian->h, (gm_blas_matrix){work.wide, hessian->size}, samples->rows,
                     hessian->size);
    if (!in_place) {
        free(work.wide);
    }
    return GM_OK;
}

/* Reverses the order of the inputs, which swaps the triangles. */
static void reverse_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const gm_hessian *self = context;
    size_t last = self->size - 1;
    for (size_t row = first; row < end; row++) {
        float *top = self->h.data + row * self->h.stride;
        float *bottom = self->h.data + (last - row) * self->h.stride;
        size_t count = top == bottom ? self->size / 2 : self->size;
        for (size_t i = 0; i < count; i++) {
            float value = top[i];
            top[i] = bottom[last - i];
            bottom[last - i] = value;
        }
    }
}

static void reverse(gm_hessian *self) {
    gm_parallel_for((self->size + 1) / 2, 32, reverse_piece, self);
}

/* The paper's U, with H^-1 = U^T U, is the inverse of R; and R is the ordinary Cholesky factor of
 * H with its inputs in reverse order. So one factorization does for the paper's three steps. */
gm_kind gm_hessian_factor(gm_hessian *hessian, gm_error *error) {
    double unit = hessian->scale * hessian->scale;
    double trace = 0;
    for (size_t i = 0; i < hessian->size; i++) {
        float *diagonal = hessian->h.data + i * (hessian->h.stride + 1);
        hessian->is_dead[i] = *diagonal == 0;
        trace += hessian->is_dead[i] ? unit : *diagonal;
    }
    for (size_t i = 0; i < hessian->size; i++) {
        float *diagonal = hessian->h.data + i * (hessian->h.stride + 1);
        *diagonal = (float)((hessian->is_dead[i] ? unit : *diagonal) +
                            damping * trace / (double)hessian->size);
    }
    reverse(hessian);
    if (!gm_blas_cholesky(hessian->h, hessian->size)) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "the calibration's Gram matrix is not positive definite even when damped, "
                       "so it is not X^T X for any activations X");
    }
    reverse(hessian);
    return GM_OK;
}
