#include "ops/prune/host.h"

#include <stdlib.h>

#include "base/size.h"
#include "ops/prune/operations.h"
#include "ops/prune/vectors.h"

enum {
    SLAB_BYTES = 1 << 22,
    LEAST_SLAB_ROWS = 256 /* fewer would starve the matrix product */
};

/* Some rows of a matrix of floats, in host memory. */
typedef struct {
    void *data;
    bool is_f64;
    gm_float_format format; /* otherwise */
    size_t first_row;
    size_t rows;
    size_t columns;
} slab;

typedef gm_kind slab_visitor(void *context, const slab *part, gm_error *error);

static gm_kind visit_slabs(const gm_tensor *tensor, slab_visitor *visit, void *context,
                           gm_error *error) {
    size_t row_bytes = tensor->bytes / tensor->shape[0];
    size_t most_rows = gm_min(gm_max(SLAB_BYTES / row_bytes, LEAST_SLAB_ROWS), tensor->shape[0]);
    slab part = {.is_f64 = tensor->dtype->bytes == sizeof(double), .columns = tensor->shape[1]};
    if (!part.is_f64) {
        GM_TRY(gm_prune_check_matrix(tensor, &part.format, error));
    }
    part.data = malloc(most_rows * row_bytes);
    gm_kind kind = part.data ? GM_OK : gm_fail_host_memory(error);
    for (; kind == GM_OK && part.first_row < tensor->shape[0]; part.first_row += part.rows) {
        part.rows = gm_min(most_rows, tensor->shape[0] - part.first_row);
        gm_tensor rest = *tensor;
        rest.offset += part.first_row * row_bytes;
        rest.bytes -= part.first_row * row_bytes;
        kind = gm_tensor_read(&rest, part.data, part.rows * row_bytes, error);
        kind = kind == GM_OK ? visit(context, &part, error) : kind;
    }
    free(part.data);
    return kind;
}

static inline double slab_value(const slab *part, size_t row, size_t column) {
    size_t index = row * part->columns + column;
    return part->is_f64 ? ((const double *)part->data)[index]
                        : gm_format_load(part->format, part->data, index);
}

static gm_kind check_calibration(const gm_tensor *tensor, bool is_gram, gm_error *error) {
    if (tensor->dtype->type_class != GM_DTYPE_FLOAT || tensor->rank != 2 || tensor->count == 0 ||
        (is_gram && tensor->shape[0] != tensor->shape[1])) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%s %s cannot be calibration",
                       tensor->dtype->name, GM_SHAPE(tensor));
    }
    return GM_OK;
}

typedef struct {
    bool is_gram;
    const char *name;
    double *sums;
} diagonal;

/* A Gram matrix is large, so its rows are first checked by vectors. */
static bool is_known_finite(const slab *part, size_t row) {
    const gm_prune_vectors *vectors = gm_prune_best_vectors();
    gm_matrix values = {part->data, part->format, part->rows, part->columns, NULL};
    uint32_t keys[GM_SPAN];
    size_t finite = 0;
    for (size_t at = 0; !part->is_f64 && at < part->columns; at += GM_SPAN) {
        size_t count = gm_min(GM_SPAN, part->columns - at);
        vectors->make_keys(part->format, gm_matrix_at(&values, row * part->columns + at), NULL,
                           count, keys);
        finite += vectors->count_below(keys, count, GM_KEY_INFINITY);
    }
    return finite == part->columns;
}

static gm_kind add_to_diagonal(void *context, const slab *part, gm_error *error) {
    const diagonal *self = context;
    for (size_t row = 0; row < part->rows; row++) {
        bool skips = self->is_gram && is_known_finite(part, row);
        size_t first = skips ? part->first_row + row : 0;
        for (size_t column = first; column < (skips ? first + 1 : part->columns); column++) {
            double value = slab_value(part, row, column);
            if (!isfinite(value)) {
                return gm_fail(error, GM_INVALID_ARGUMENT,
                               "the calibration has %s in column %zu of %s",
                               isnan(value) ? "a NaN" : "an infinity", column, self->name);
            }
            if (!self->is_gram || column == part->first_row + row) {
                self->sums[column] += value;
            }
        }
    }
    return GM_OK;
}

/* With no factor above 1 a score cannot overflow, and a power of two changes no score's order. */
static gm_kind scale_roots(const diagonal *self, size_t count, float *norms, double *scale,
                           gm_error *error) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        if (self->sums[i] < 0) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "the calibration has %g in column %zu of %s, where a sum of squares "
                           "belongs",
                           self->sums[i], i, self->name);
        }
        largest = fmax(largest, self->sums[i]);
    }
    if (largest == 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "the calibration is all zero (%s), so it tells no weight from another",
                       self->name);
    }
    *scale = ldexp(1, -ilogb(sqrt(largest)) - 1);
    for (size_t i = 0; i < count; i++) {
        norms[i] = (float)(sqrt(self->sums[i]) * *scale);
    }
    return GM_OK;
}

gm_kind gm_prune_norms(const gm_tensor *squares, bool is_gram, const char *name, float *norms,
                       double *scale, gm_error *error) {
    GM_TRY(check_calibration(squares, is_gram, error));
    diagonal work = {is_gram, name, calloc(squares->shape[1], sizeof(double))};
    if (work.sums == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = visit_slabs(squares, add_to_diagonal, &work, error);
    kind = kind == GM_OK ? scale_roots(&work, squares->shape[1], norms, scale, error) : kind;
    free(work.sums);
    return kind;
}

static gm_kind add_samples(void *context, const slab *part, gm_error *error) {
    gm_matrix samples = {part->data, part->format, part->rows, part->columns, NULL};
    return gm_hessian_add_samples(context, &samples, error);
}

static gm_kind copy_gram(void *context, const slab *part, gm_error *error) {
    (void)error;
    const gm_hessian *self = context;
    gm_blas_matrix h = self->h;
    double factor = self->scale * self->scale;
    for (size_t row = 0; row < part->rows; row++) {
        float *to = h.data + (part->first_row + row) * h.stride;
        for (size_t column = part->first_row + row; column < part->columns; column++) {
            to[column] = (float)(slab_value(part, row, column) * factor);
        }
    }
    return GM_OK;
}

gm_kind gm_prune_hessian(const gm_tensor *calibration, bool is_gram, double scale, gm_hessian **out,
                         gm_error *error) {
    gm_float_format format;
    GM_TRY(is_gram ? check_calibration(calibration, true, error)
                   : gm_prune_check_matrix(calibration, &format, error));
    gm_hessian *hessian;
    GM_TRY(gm_hessian_create(calibration->shape[1], scale, &hessian, error));
    gm_kind kind = visit_slabs(calibration, is_gram ? copy_gram : add_samples, hessian, error);
    if (kind != GM_OK) {
        free(hessian);
        return kind;
    }
    *out = hessian;
    return GM_OK;
}

gm_kind gm_prune_sparse_gpt(const gm_tensor *weights, const gm_hessian *hessian,
                            gm_sparse_gpt_options options, gm_sparse_gpt_outcome *outcome,
                            gm_error *error) {
    gm_float_format format;
    GM_TRY(gm_prune_check_matrix(weights, &format, error));
    if (weights->shape[1] != hessian->size || hessian->size % gm_max(options.length, 1) != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "SparseGPT was not set up for weights of %s",
                       GM_SHAPE(weights));
    }
    gm_matrix copy = {malloc(weights->bytes), format, weights->shape[0], weights->shape[1], NULL};
    if (copy.data == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_tensor_read(weights, copy.data, weights->bytes, error);
    kind = kind == GM_OK ? gm_sparse_gpt(&copy, hessian, options, outcome, error) : kind;
    if (kind == GM_OK && outcome->changed) {
        kind = gm_tensor_write(weights, copy.data, error);
    }
    free(copy.data);
    return kind;
}
