/* Catches foreign code that touches pinned or managed memory while work that it has not waited for
 * does too. The GPU's lock guards all of it.
 *
 * While the watches are armed, the pages of such a range are protected, so an access faults, with
 * its line. A page that also holds other data must stay open, because a system call that met a
 * protected one would fail. Of the range's bytes there, a copy is kept, which shows writes. */
#pragma once

#include "sim/check.h"

typedef struct {
    gm_touch touch;
    gm_extent extent;
    gm_extent pages;
    uint8_t *edges; /* the bytes before and after the pages, as they were when it was armed */
} gm_watch;

/* Beyond this many, the oldest is dropped. */
enum {
    GM_MOST_WATCHES = 32
};

typedef struct {
    gm_watch items[GM_MOST_WATCHES];
    size_t count;
    bool are_armed;
} gm_watches;

/* Does nothing unless the touch is foreign code's, and has a block in the host's memory. */
void gm_watches_add(gm_sim *gpu, gm_touch touch, gm_extent extent);

void gm_watches_arm(gm_sim *gpu);

/* Call this before work runs, and before the host learns that any has. */
void gm_watches_disarm(gm_sim *gpu);

void gm_watches_forget(gm_sim *gpu, gm_extent extent);
void gm_watches_clear(gm_sim *gpu);
