/* Catches foreign code that touches pinned or managed memory while work that it has not waited for
 * does too. While the watches are armed, their pages are protected, so an access faults, with its
 * line. A copy is kept of a range's first and last page too, which shows writes while one is open.
 *
 * The GPU's lock guards the list, which changes only while it is disarmed. A fault or a system call
 * must not wait for that lock, whose holder may be waiting for a host function. So watch_pages.c
 * has a lock of its own, which guards the protection and the armed watches' `hit` and `place`. */
#pragma once

#include <stdatomic.h>

#include "sim/check.h"

/* What one piece of work does to one block. */
typedef struct {
    gm_touch touch;
    gm_ranges bytes;
    gm_extent hull;
    bool is_over;

    bool is_armed;
    gm_extent pages;     /* that are protected */
    uint8_t *edges;      /* the hull's partial pages, as they were when it was armed; or NULL */
    uint64_t hit;        /* an address that the host has touched, or 0 */
    gm_sim_origin place; /* where it did */
} gm_watch;

enum {
    GM_MOST_LOANS = 256
};

typedef struct {
    GM_ARRAY(gm_watch) list;
    _Atomic uint64_t turn;    /* counts each arming and disarming, so it is odd while armed */
    _Atomic uintptr_t holder; /* of the lock: a thread, or 0 */

    /* The buffers of system calls in progress, whose pages must stay open. */
    struct {
        _Atomic uint64_t first; /* 0 if the entry is free */
        _Atomic uint64_t end;
    } loans[GM_MOST_LOANS];
} gm_watches;

static inline bool gm_watches_are_armed(const gm_watches *all) {
    return all->turn % 2 == 1;
}

/* watch.c */

/* Does nothing unless the touch is foreign code's, and has a block in the host's memory. */
void gm_watches_add(gm_sim *gpu, gm_touch touch, gm_extent extent);

/* Ends the watches on all that the running work follows. */
void gm_watches_excuse(gm_sim *gpu, const gm_work *work);

void gm_watches_arm(gm_sim *gpu);

/* Call this before work runs, and before the host learns that any has. */
void gm_watches_disarm(gm_sim *gpu);

void gm_watches_forget(gm_sim *gpu, gm_extent extent);
void gm_watches_clear(gm_sim *gpu);

/* watch_pages.c */

/* Protects the pages if they are open, and opens them if they are protected. */
void gm_watches_take_turn(gm_watches *all);
