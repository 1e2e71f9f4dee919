/* The native twins of the kernels in prune.cu. Each spreads its work over the host's threads. One
 * can fail only if the host is out of memory, and then it has written nothing. */
#pragma once

#include "base/status.h"
#include "ops/prune/matrix.h"

/* native.c */

/* Counts the zeros, and finds the first weight that is not finite. */
void gm_native_inspect(const gm_matrix *matrix, gm_prune_tally *tally);

void gm_native_apply_cut(const gm_matrix *matrix, gm_prune_cut cut, gm_prune_tally *tally);

/* Prunes the `wanted` lowest scores in each run of `length`, which divides a row. */
gm_kind gm_native_prune_runs(const gm_matrix *matrix, size_t length, size_t wanted,
                             gm_prune_tally *tally, gm_error *error);

void gm_native_transpose(const gm_matrix *matrix, void *out);

/* native_groups.c. A group is `height` by `width`, or less at the edges; groups go row by row. */

/* For each band of `height` rows, the sum of squares of each column. */
void gm_native_column_squares(const gm_matrix *matrix, size_t height, double *sums);

/* The key of each group's root mean square score, plus 1: only a pruned group has the key 0. */
void gm_native_score_groups(const gm_matrix *matrix, size_t height, size_t width, float *scores);

/* Prunes the groups whose key is 0. */
void gm_native_clear_groups(const gm_matrix *matrix, size_t height, size_t width,
                            const float *scores, gm_prune_tally *tally);

/* Adds to a count of the tally, from any thread. */
static inline void gm_native_count(unsigned *total, size_t count) {
    __atomic_fetch_add(total, (unsigned)count, __ATOMIC_RELAXED);
}
