/* The paper subtracts E U from all later columns after each block. With D for the original weights
 * less the pruned ones, D = E U and U = R^-1 give block b's current weights directly:
 *
 *     W_b + D_<b R_<b,b U_bb
 *
 * That takes one large product a block, and needs the inverse of R's diagonal blocks alone.
 *
 * Work is on the transpose, so that a column's update is a vector operation, and in tiles of
 * GM_SWEEP_ROWS rows, which are independent once the block's threshold is known. */
#include "ops/prune/sparse_gpt.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "base/size.h"
#include "ops/prune/counts.h"
#include "ops/prune/select.h"

enum {
    BLOCK = 128,
    ROWS = GM_SWEEP_ROWS,
    ZERO_KEY = 1,                /* of a weight that must stay zero; scores have higher keys */
    PADDING_KEY = GM_KEY_END - 1 /* of the rows that fill up the last tile */
};

typedef struct {
    const gm_prune_vectors *vectors;
    const gm_matrix *weights;
    const gm_hessian *hessian;
    gm_sparse_gpt_options options;
    size_t tile_count;
    gm_blas_matrix changes; /* D^T, a row for each column of the weights */

    /* The block in hand. The three arrays are [tile][column][row in the tile]. */
    size_t first;
    size_t width;
    gm_blas_matrix u;
    float *original;
    float *current;
    uint32_t *keys;
    uint32_t pivot; /* the keys below it are pruned */

    uint32_t *scratch; /* for gm_select */
    atomic_size_t pruned;
    atomic_size_t zeros;
    atomic_bool changed;
    atomic_bool overflowed;
} solver;

static float *changes_of(const solver *self, size_t tile, size_t column) {
    return self->changes.data + (self->first + column) * self->changes.stride + tile * ROWS;
}

static float u_diagonal(const solver *self, size_t column) {
    return self->u.data[column * (self->u.stride + 1)];
}

/* |w| / U_jj orders as the paper's w^2 / U_jj^2 does. */
static void score_column(const solver *self, size_t tile, size_t column) {
    size_t at = (tile * self->width + column) * ROWS;
    const float *restrict original = self->original + at;
    const float *restrict current = self->current + at;
    uint32_t *restrict keys = self->keys + at;
    float diagonal = u_diagonal(self, column);
    uint32_t least_free = self->options.keeps_zeros;
    for (size_t i = 0; i < ROWS; i++) {
        uint32_t key = gm_key_of(current[i] / diagonal);
        key = (key < GM_KEY_INFINITY ? key : GM_KEY_INFINITY) + ZERO_KEY + 1;
        keys[i] = gm_key_of(original[i]) < least_free ? ZERO_KEY : key;
    }
    for (size_t i = self->weights->rows - tile * ROWS; i < ROWS; i++) {
        keys[i] = PADDING_KEY;
    }
}

static void load_tile(const solver *self, size_t tile) {
    gm_matrix weights = *self->weights;
    float *original = self->original + tile * self->width * ROWS;
    float *current = self->current + tile * self->width * ROWS;
    size_t rows = gm_min(ROWS, weights.rows - tile * ROWS);
    size_t row_bytes = weights.columns * GM_FORMAT_BYTES(weights.format);
    memset(original, 0, self->width * ROWS * sizeof *original);
    for (size_t i = 0; i < rows; i++) {
        const void *row = gm_matrix_at(&weights, (tile * ROWS + i) * weights.columns + self->first);
        gm_prefetch((uintptr_t)row + 4 * row_bytes, self->width * GM_FORMAT_BYTES(weights.format));
        for (size_t j = 0; j < self->width; j++) {
            original[j * ROWS + i] = gm_format_load(weights.format, row, j);
        }
    }
    for (size_t j = 0; j < self->width; j++) {
        if (self->hessian->is_dead[self->first + j]) {
            memset(original + j * ROWS, 0, ROWS * sizeof *original);
        }
        float sums[ROWS];
        gm_prefetch((uintptr_t)changes_of(self, tile, j) + sizeof sums, sizeof sums);
        memcpy(sums, changes_of(self, tile, j), sizeof sums);
        for (size_t i = 0; i < ROWS; i++) {
            sums[i] += original[j * ROWS + i];
        }
        memcpy(current + j * ROWS, sums, sizeof sums);
    }
}

static void score_tiles(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const solver *self = context;
    for (size_t tile = first; tile < end; tile++) {
        load_tile(self, tile);
        for (size_t j = 0; j < self->width; j++) {
            score_column(self, tile, j);
        }
    }
}

/* Sets the pivot, and lowers the keys of the ties that are pruned: the first, row by row. */
static void choose_in_block(solver *self) {
    size_t rows = self->weights->rows;
    size_t wanted = gm_share_floor(self->options.sparsity, rows * self->width);
    gm_threshold threshold = gm_select(
        self->vectors, self->keys, self->tile_count * self->width * ROWS, wanted, self->scratch);
    for (size_t row = 0; threshold.ties > 0 && row < rows; row++) {
        uint32_t *keys = self->keys + row / ROWS * self->width * ROWS + row % ROWS;
        for (size_t j = 0; threshold.ties > 0 && j < self->width; j++) {
            if (keys[j * ROWS] == threshold.key) {
                keys[j * ROWS]--;
                threshold.ties--;
            }
        }
    }
    self->pivot = (uint32_t)gm_min(gm_max(threshold.key, ZERO_KEY + 1), PADDING_KEY);
}

/* Scores the run of columns that starts at `first`, and gives the key 0 to those it prunes. */
static void choose_in_run(const solver *self, size_t tile, size_t first, uint32_t *ranks) {
    size_t length = self->options.length;
    uint32_t *keys = self->keys + (tile * self->width + first) * ROWS;
    for (size_t j = 0; j < length; j++) {
        score_column(self, tile, first + j);
    }
    for (size_t j = 0; j < length; j++) {
        uint32_t rank[ROWS] = {0};
        for (size_t rival = 0; rival < length; rival++) {
            for (size_t i = 0; i < ROWS; i++) {
                rank[i] += keys[rival * ROWS + i] < keys[j * ROWS + i] + (rival < j);
            }
        }
        memcpy(ranks + j * ROWS, rank, sizeof rank);
    }
    for (size_t i = 0; i < length * ROWS; i++) {
        keys[i] *= ranks[i] >= self->options.wanted || keys[i] == PADDING_KEY;
    }
}

static void prune_column(const solver *self, size_t tile, size_t column) {
    size_t at = (tile * self->width + column) * ROWS;
    const uint32_t *keys = self->keys + at;
    const float *original = self->original + at;
    float diagonal = u_diagonal(self, column);
    uint32_t pivot = self->pivot;
    float kept[ROWS];
    float errors[ROWS];
    float changes[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        float weight = self->current[at + i];
        kept[i] = gm_float_of(gm_float_bits(weight) & -(uint32_t)(keys[i] >= pivot));
        errors[i] = (weight - kept[i]) / diagonal;
        changes[i] = original[i] - kept[i];
    }
    memcpy(self->current + at, kept, sizeof kept);
    memcpy(changes_of(self, tile, column), changes, sizeof changes);
    self->vectors->subtract_outer(self->current + at + ROWS,
                                  self->u.data + column * (self->u.stride + 1) + 1,
                                  self->width - column - 1, errors);
}

static void store_tile(solver *self, size_t tile) {
    gm_matrix weights = *self->weights;
    const float *current = self->current + tile * self->width * ROWS;
    size_t zeros = 0;
    bool changed = false;
    bool overflowed = false;
    for (size_t i = 0; i < gm_min(ROWS, weights.rows - tile * ROWS); i++) {
        void *row = gm_matrix_at(&weights, (tile * ROWS + i) * weights.columns + self->first);
        for (size_t j = 0; j < self->width; j++) {
            uint32_t old = gm_float_bits(gm_format_load(weights.format, row, j));
            gm_format_store(weights.format, row, j, current[j * ROWS + i]);
            float stored = gm_format_load(weights.format, row, j);
            zeros += gm_key_of(stored) == 0;
            changed |= gm_float_bits(stored) != old;
            overflowed |= gm_key_of(stored) >= GM_KEY_INFINITY;
        }
    }
    atomic_fetch_add(&self->zeros, zeros);
    if (changed) {
        atomic_store(&self->changed, true);
    }
    if (overflowed) {
        atomic_store(&self->overflowed, true);
    }
}

static void sweep_tiles(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    solver *self = context;
    size_t length = self->options.length;
    for (size_t tile = first; tile < end; tile++) {
        if (length > 0) {
            load_tile(self, tile);
        }
        for (size_t j = 0; j < self->width; j++) {
            if (length > 0 && j % length == 0) {
                choose_in_run(self, tile, j, self->scratch + worker * length * ROWS);
            }
            prune_column(self, tile, j);
        }
        store_tile(self, tile);
        size_t count = self->width * ROWS;
        atomic_fetch_add(&self->pruned,
                         self->vectors->count_below(self->keys + tile * count, count, self->pivot));
    }
}

static void prune_block(solver *self) {
    gm_blas_matrix r = self->hessian->h;
    for (size_t j = 0; j < self->width; j++) {
        memcpy(self->u.data + j * self->u.stride,
               r.data + (self->first + j) * r.stride + self->first, self->width * sizeof(float));
    }
    gm_blas_invert_upper(self->u, self->width);
    if (self->first > 0) {
        gm_blas_matrix updates = {changes_of(self, 0, 0), self->changes.stride};
        gm_blas_transposed_product(updates, (gm_blas_matrix){r.data + self->first, r.stride},
                                   self->changes, self->width, self->weights->rows, self->first);
        gm_blas_apply_transposed_upper(self->u, updates, self->width, self->weights->rows);
    }
    if (self->options.length == 0) {
        gm_parallel_for(self->tile_count, 4, score_tiles, self);
        choose_in_block(self);
    }
    gm_parallel_for(self->tile_count, 2, sweep_tiles, self);
}

gm_kind gm_sparse_gpt(const gm_matrix *weights, const gm_hessian *hessian,
                      gm_sparse_gpt_options options, gm_sparse_gpt_outcome *outcome,
                      gm_error *error) {
    /* For N:M a block only batches the updates, so it can be cut to whole runs. */
    size_t block = options.length ? gm_max(BLOCK / options.length, 1) * options.length : BLOCK;
    size_t tile_count = gm_divide_up(weights->rows, ROWS);
    size_t stride = tile_count * ROWS + 16;
    size_t in_block = tile_count * ROWS * block;
    size_t in_scratch = gm_max(in_block / 8, gm_parallel_workers() * options.length * ROWS);
    size_t in_floats = weights->columns * stride + block * block + 2 * in_block;
    float *floats = calloc(in_floats, sizeof *floats);
    uint32_t *keys = malloc((in_block + in_scratch) * sizeof *keys);
    if (floats == NULL || keys == NULL) {
        free(floats);
        free(keys);
        return gm_fail_host_memory(error);
    }
    solver self = {.vectors = gm_prune_best_vectors(),
                   .weights = weights,
                   .hessian = hessian,
                   .options = options,
                   .tile_count = tile_count,
                   .original = floats,
                   .current = floats + in_block,
                   .u = {floats + 2 * in_block, block},
                   .changes = {floats + 2 * in_block + block * block, stride},
                   .keys = keys,
                   .pivot = ZERO_KEY + 1,
                   .scratch = keys + in_block};
    for (; self.first < weights->columns; self.first += block) {
        self.width = gm_min(block, weights->columns - self.first);
        prune_block(&self);
    }
    free(floats);
    free(keys);
    *outcome = (gm_sparse_gpt_outcome){self.pruned, self.zeros, self.changed};
    if (atomic_load(&self.overflowed)) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "SparseGPT's updates take a weight beyond the range of its dtype");
    }
    return GM_OK;
}
