/* Finds the lowest keys without sorting. */
#pragma once

#include "base/status.h"
#include "ops/prune/vectors.h"

/* The lowest keys are all those below `key`, and the first `ties` of those equal to it. */
typedef struct {
    uint32_t key;
    size_t ties;
} gm_threshold;

/* Finds the threshold of the `wanted` lowest keys. `scratch` has room for count / 8 keys. */
gm_threshold gm_select(const gm_prune_vectors *vectors, const uint32_t *keys, size_t count,
                       size_t wanted, uint32_t *scratch);

/* The index that follows the threshold's last tie; 0 if it has no ties. */
size_t gm_select_end_of_ties(const uint32_t *keys, size_t count, gm_threshold threshold);

/* The cut that prunes the `wanted` smallest magnitudes of a whole matrix, on all threads. */
gm_kind gm_select_in_matrix(const gm_matrix *matrix, size_t wanted, gm_prune_cut *cut,
                            gm_error *error);
