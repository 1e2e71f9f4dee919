/* A layout is one allocator's handling of a trace: where it put each block, and how much it had
 * reserved over time. A zeroed layout is empty. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/status.h"

typedef struct {
    size_t moment; /* how many events have happened */
    uint64_t bytes;
} gm_layout_step;

/* A step function of time, in ascending order of moments. Each value holds until the next step. */
typedef GM_ARRAY(gm_layout_step) gm_steps;

typedef struct {
    GM_ARRAY(uint64_t) addresses; /* by block; 0, or past the end, for one that has none */
    gm_steps reserved;            /* empty if that is unknown */
} gm_layout;

/* Adds a step if the value has changed. A second value for the same moment replaces the first. */
gm_kind gm_steps_add(gm_steps *steps, size_t moment, uint64_t bytes, gm_error *error);

/* The value at a moment; 0 before the first step. */
uint64_t gm_steps_at(const gm_steps *steps, size_t moment);

/* Records a block's address. Call it in ascending order of blocks. */
gm_kind gm_layout_place(gm_layout *layout, uint32_t block, uint64_t address, gm_error *error);

static inline uint64_t gm_layout_address(const gm_layout *layout, size_t block) {
    return block < layout->addresses.count ? layout->addresses.items[block] : 0;
}

void gm_layout_free(gm_layout *layout);
