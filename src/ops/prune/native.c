#include "ops/prune/native.h"

#include <stdlib.h>

#include "base/parallel.h"
#include "base/size.h"
#include "ops/prune/select.h"

enum {
    PIECE = 32 * GM_SPAN /* weights that a thread takes at a time */
};

typedef struct {
    const gm_prune_vectors *vectors;
    const gm_matrix *matrix;
    gm_prune_tally *tally;
    gm_prune_cut cut;
    size_t length; /* of a run */
    size_t wanted;
    uint32_t *scratch;
    size_t scratch_stride;
} pass;

static void note_non_finite(gm_prune_tally *tally, unsigned distance) {
    unsigned seen = 0;
    while (seen < distance &&
           !__atomic_compare_exchange_n(&tally->non_finite, &seen, distance, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
}

static void inspect_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const pass *self = context;
    const gm_matrix *matrix = self->matrix;
    _Alignas(32) uint32_t keys[GM_SPAN];
    size_t zeros = 0;
    for (size_t at = first; at < end; at += GM_SPAN) {
        size_t count = gm_min(GM_SPAN, end - at);
        uint32_t largest = 0;
        zeros += self->vectors->inspect(matrix->format, gm_matrix_at(matrix, at), count, &largest);
        if (largest >= GM_KEY_INFINITY) {
            self->vectors->make_keys(matrix->format, gm_matrix_at(matrix, at), NULL, count, keys);
            size_t i = 0;
            while (i < count && keys[i] < GM_KEY_INFINITY) {
                i++;
            }
            note_non_finite(self->tally, (unsigned)(gm_matrix_count(matrix) - at - i));
        }
    }
    gm_native_count(&self->tally->zeros, zeros);
}

void gm_native_inspect(const gm_matrix *matrix, gm_prune_tally *tally) {
    pass self = {.vectors = gm_prune_best_vectors(), .matrix = matrix, .tally = tally};
    gm_parallel_for(gm_matrix_count(matrix), PIECE, inspect_piece, &self);
}

/* Of `count` weights from `first` on, with these keys or their own; the cut's index counts from
 * `first`. */
static size_t clear_to_cut(const pass *self, size_t first, const uint32_t *keys, size_t count,
                           uint32_t key, size_t index) {
    const gm_matrix *matrix = self->matrix;
    size_t cleared = self->vectors->clear_below(matrix->format, gm_matrix_at(matrix, first + index),
                                                keys ? keys + index : NULL, count - index, key);
    if (index > 0) {
        cleared += self->vectors->clear_below(matrix->format, gm_matrix_at(matrix, first), keys,
                                              index, key + 1);
    }
    return cleared;
}

static void cut_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const pass *self = context;
    size_t count = end - first;
    size_t index = gm_min(gm_max(self->cut.index, first) - first, count);
    size_t cleared = clear_to_cut(self, first, NULL, count, self->cut.key, index);
    gm_native_count(&self->tally->cleared, cleared);
}

void gm_native_apply_cut(const gm_matrix *matrix, gm_prune_cut cut, gm_prune_tally *tally) {
    pass self = {.vectors = gm_prune_best_vectors(), .matrix = matrix, .tally = tally, .cut = cut};
    gm_parallel_for(gm_matrix_count(matrix), PIECE, cut_piece, &self);
}

/* Whole runs, within one row if there are norms. */
static size_t prune_some_runs(const pass *self, size_t first, size_t count, uint32_t *keys) {
    const gm_matrix *matrix = self->matrix;
    const float *norms = matrix->norms ? matrix->norms + first % matrix->columns : NULL;
    self->vectors->make_keys(matrix->format, gm_matrix_at(matrix, first), norms, count, keys);
    if (self->length <= GM_PRUNE_SHORT_RUN) {
        self->vectors->rank(keys, count, self->length);
        return clear_to_cut(self, first, keys, count, (uint32_t)self->wanted, 0);
    }
    size_t cleared = 0;
    for (size_t at = 0; at < count; at += self->length) {
        const uint32_t *run = keys + at;
        gm_threshold threshold =
            gm_select(self->vectors, run, self->length, self->wanted, keys + count);
        cleared += clear_to_cut(self, first + at, run, self->length, threshold.key,
                                gm_select_end_of_ties(run, self->length, threshold));
    }
    return cleared;
}

static size_t whole_runs(size_t count, size_t length) {
    return gm_max(count / length, 1) * length;
}

static void runs_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    const pass *self = context;
    size_t columns = self->matrix->columns;
    size_t cleared = 0;
    for (size_t at = first, count = 0; at < end; at += count) {
        count = gm_min(whole_runs(GM_SPAN, self->length), end - at);
        if (self->matrix->norms) {
            count = gm_min(count, columns - at % columns);
        }
        cleared += prune_some_runs(self, at, count, self->scratch + worker * self->scratch_stride);
    }
    gm_native_count(&self->tally->cleared, cleared);
}

gm_kind gm_native_prune_runs(const gm_matrix *matrix, size_t length, size_t wanted,
                             gm_prune_tally *tally, gm_error *error) {
    pass self = {.vectors = gm_prune_best_vectors(),
                 .matrix = matrix,
                 .tally = tally,
                 .length = length,
                 .wanted = wanted,
                 .scratch_stride = gm_round_up(whole_runs(GM_SPAN, length) + length / 8, 1024)};
    self.scratch = aligned_alloc(4096, gm_parallel_workers() * self.scratch_stride * 4);
    if (self.scratch == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_parallel_for(gm_matrix_count(matrix), whole_runs(PIECE, length), runs_piece, &self);
    free(self.scratch);
    return GM_OK;
}

typedef struct {
    const gm_matrix *from;
    char *to;
} transposition;

/* Through a buffer, so that memory sees whole lines: rows a power of two apart evict each other. */
__attribute__((always_inline)) static inline void
transpose_tile(const transposition *self, size_t row, size_t column, size_t bytes) {
    enum {
        SIDE = GM_PRUNE_TILE_SIDE
    };
    const gm_matrix *from = self->from;
    size_t height = gm_min(SIDE, from->rows - row);
    size_t width = gm_min(SIDE, from->columns - column);
    char tile[SIDE][SIDE * sizeof(float)];
    for (size_t i = 0; i < height; i++) {
        const char *line = gm_matrix_at(from, (row + i) * from->columns + column);
        gm_prefetch((uintptr_t)line + SIDE * from->columns * bytes, width * bytes);
        for (size_t j = 0; j < width; j++) {
            memcpy(&tile[j][i * bytes], line + j * bytes, bytes);
        }
    }
    for (size_t j = 0; j < width; j++) {
        char *line = self->to + ((column + j) * from->rows + row) * bytes;
        gm_prefetch((uintptr_t)line + SIDE * bytes, SIDE * bytes);
        if (height == SIDE) { /* a constant length is copied inline */
            memcpy(line, tile[j], SIDE * bytes);
        } else {
            memcpy(line, tile[j], height * bytes);
        }
    }
}

static void transpose_columns(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const transposition *self = context;
    for (size_t row = 0; row < self->from->rows; row += GM_PRUNE_TILE_SIDE) {
        for (size_t column = first; column < end; column += GM_PRUNE_TILE_SIDE) {
            if (self->from->format == GM_FORMAT_F32) {
                transpose_tile(self, row, column, 4);
            } else {
                transpose_tile(self, row, column, 2);
            }
        }
    }
}

void gm_native_transpose(const gm_matrix *matrix, void *out) {
    transposition self = {matrix, out};
    gm_parallel_for(matrix->columns, 4 * GM_PRUNE_TILE_SIDE, transpose_columns, &self);
}
