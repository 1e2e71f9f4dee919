/* A set of addresses with logarithmic-time operations. All zeros is the empty set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* [first, end) */
typedef struct {
    uint64_t first;
    uint64_t end;
} gm_extent;

typedef struct {
    struct gm_boundary *root;
    uint64_t at; /* the address of the root */
} gm_ranges;

/* Here and below, false means that the host is out of memory, and the set is then meaningless. */
bool gm_ranges_add(gm_ranges *set, gm_extent extent);

/* Makes `to`, from `first` on, like that extent of `from`, which may be the same set. */
bool gm_ranges_copy(gm_ranges *to, uint64_t first, const gm_ranges *from, gm_extent extent);

/* The first part of `within` that is in the set, or that is not. Empty, at its end, if none is. */
gm_extent gm_ranges_first_in(const gm_ranges *set, gm_extent within);
gm_extent gm_ranges_first_gap(const gm_ranges *set, gm_extent within);

void gm_ranges_free(gm_ranges *set);
