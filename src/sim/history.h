/* Records of what was done to ranges of addresses, which may overlap. They are kept in order of
 * first address, then slot, then age, in a treap that finds those over a range. NULL is empty. */
#pragma once

#include "sim/check.h"

typedef struct gm_record {
    gm_extent extent;
    uint32_t slot;
    uint64_t id; /* unique, and above 0 */
    gm_touch touch;

    /* Of the subtree. */
    struct gm_record *left;
    struct gm_record *right;
    uint64_t end;
    struct gm_frontier *frontier; /* from malloc, or NULL; freed whenever the subtree changes */
} gm_record;

void gm_history_insert(gm_record **root, gm_record *record);
void gm_history_remove(gm_record **root, gm_record *record);

/* The first record that overlaps the extent and sorts after `previous`, which need not be in the
 * tree. NULL if there is none. */
gm_record *gm_history_next(gm_record *root, gm_extent extent, const gm_record *previous);
