/* A set of addresses, kept as ranges that neither overlap nor touch. All zeros is the empty set. */
#pragma once

#include <stdbool.h>

#include "base/tree.h"

/* [first, end) */
typedef struct {
    uint64_t first;
    uint64_t end;
} gm_extent;

typedef struct {
    gm_tree tree;
} gm_ranges;

/* False if the host is out of memory. */
bool gm_ranges_add(gm_ranges *set, gm_extent extent);
bool gm_ranges_remove(gm_ranges *set, gm_extent extent);

/* The first part of `within` that is in the set, or that is not. Empty, at its end, if none is. */
gm_extent gm_ranges_first_in(const gm_ranges *set, gm_extent within);
gm_extent gm_ranges_first_gap(const gm_ranges *set, gm_extent within);

void gm_ranges_free(gm_ranges *set);
