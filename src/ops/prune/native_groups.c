/* The twins that work on rectangles. They keep to the kernels' order of additions: down each
 * column, then across the lanes that GM_GROUP_LANES describes. */
#include "ops/prune/native.h"

#include "base/parallel.h"
#include "base/size.h"
#include "ops/prune/vectors.h"

enum {
    STRIP = 1024,   /* columns that are summed together */
    PIECE = 1 << 16 /* weights that a thread takes at a time */
};

/* The part of a band of rows that is one task: whole groups, and about a strip of columns. */
typedef struct {
    size_t band;
    size_t first_row;
    size_t end_row;
    size_t first_column;
    size_t end_column;
} patch;

typedef struct tiling {
    void (*visit)(const struct tiling *self, patch area);
    const gm_matrix *matrix;
    size_t height;
    size_t width;
    double *sums;
    float *scores;
    const float *pruned_scores;
    gm_prune_tally *tally;
    const gm_prune_vectors *vectors;
    size_t patch_width;
    size_t patches_across;
    size_t groups_across;
} tiling;

static void visit_patches(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const tiling *self = context;
    for (size_t task = first; task < end; task++) {
        size_t band = task / self->patches_across;
        size_t row = band * self->height;
        size_t column = task % self->patches_across * self->patch_width;
        self->visit(self, (patch){band, row, gm_min(row + self->height, self->matrix->rows), column,
                                  gm_min(column + self->patch_width, self->matrix->columns)});
    }
}

static void visit_all(tiling self) {
    size_t columns = self.matrix->columns;
    self.vectors = gm_prune_best_vectors();
    self.patch_width = gm_min(gm_max(STRIP / self.width, 1) * self.width, columns);
    self.patches_across = gm_divide_up(columns, self.patch_width);
    self.groups_across = gm_divide_up(columns, self.width);
    size_t bands = gm_divide_up(self.matrix->rows, self.height);
    gm_parallel_for(bands * self.patches_across, PIECE / (self.height * self.patch_width) + 1,
                    visit_patches, &self);
}

static void sum_columns(const tiling *self, patch area, size_t first, size_t count, double *sums) {
    const gm_matrix *matrix = self->matrix;
    _Alignas(32) uint32_t keys[STRIP];
    memset(sums, 0, count * sizeof *sums);
    for (size_t row = area.first_row; row < area.end_row; row++) {
        self->vectors->make_keys(matrix->format,
                                 gm_matrix_at(matrix, row * matrix->columns + first),
                                 matrix->norms ? matrix->norms + first : NULL, count, keys);
        self->vectors->add_squares(keys, count, sums);
    }
}

static void square_patch(const tiling *self, patch area) {
    sum_columns(self, area, area.first_column, area.end_column - area.first_column,
                self->sums + area.band * self->matrix->columns + area.first_column);
}

void gm_native_column_squares(const gm_matrix *matrix, size_t height, double *sums) {
    visit_all((tiling){square_patch, matrix, height, 1, .sums = sums});
}

static void score_patch(const tiling *self, patch area) {
    _Alignas(32) double sums[STRIP];
    size_t strip_first = 0;
    size_t strip_end = 0;
    float *score = self->scores + area.band * self->groups_across + area.first_column / self->width;
    for (size_t first = area.first_column; first < area.end_column; first += self->width) {
        size_t width = gm_min(self->width, area.end_column - first);
        double lanes[GM_GROUP_LANES];
        for (size_t i = 0; i < width; i++) {
            if (first + i >= strip_end) {
                strip_first = first + i;
                strip_end = gm_min(strip_first + STRIP, area.end_column);
                sum_columns(self, area, strip_first, strip_end - strip_first, sums);
            }
            double *lane = &lanes[i % GM_GROUP_LANES];
            *lane = (i < GM_GROUP_LANES ? 0 : *lane) + sums[first + i - strip_first];
        }
        double total = 0;
        for (size_t lane = 0; lane < gm_min(width, GM_GROUP_LANES); lane++) {
            total += lanes[lane];
        }
        double mean = total / (double)(width * (area.end_row - area.first_row));
        *score++ = gm_float_of(gm_key_of((float)sqrt(mean)) + 1);
    }
}

void gm_native_score_groups(const gm_matrix *matrix, size_t height, size_t width, float *scores) {
    visit_all((tiling){score_patch, matrix, height, width, .scores = scores});
}

static void clear_patch(const tiling *self, patch area) {
    const gm_matrix *matrix = self->matrix;
    const float *scores = self->pruned_scores + area.band * self->groups_across;
    _Alignas(32) uint32_t keys[STRIP];
    size_t cleared = 0;
    size_t grouped = 0;
    for (size_t first = area.first_column; first < area.end_column; first += STRIP) {
        size_t count = gm_min(STRIP, area.end_column - first);
        for (size_t i = 0, group = first / self->width; i < count; group++) {
            for (size_t end = gm_min((group + 1) * self->width - first, count); i < end; i++) {
                keys[i] = gm_float_bits(scores[group]);
            }
        }
        size_t pruned_columns = self->vectors->count_below(keys, count, 1);
        for (size_t row = area.first_row; pruned_columns > 0 && row < area.end_row; row++) {
            void *weights = gm_matrix_at(matrix, row * matrix->columns + first);
            cleared += self->vectors->clear_below(matrix->format, weights, keys, count, 1);
            grouped += pruned_columns;
        }
    }
    gm_native_count(&self->tally->cleared, cleared);
    gm_native_count(&self->tally->grouped, grouped);
}

void gm_native_clear_groups(const gm_matrix *matrix, size_t height, size_t width,
                            const float *scores, gm_prune_tally *tally) {
    visit_all(
        (tiling){clear_patch, matrix, height, width, .pruned_scores = scores, .tally = tally});
}
