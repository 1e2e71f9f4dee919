/* Happens-before, by vector clocks. Each stream has a slot, and numbers its work there from 1.
 *
 * Two orders are kept side by side. The real one has every wait, and decides what may run. The
 * visible one leaves out the waits that gpumem makes for its own reasons (a finalizer's, a guard's,
 * the pool's), so that an accident of allocation or collection cannot hide a program's race. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    GM_VISIBLE,
    GM_REAL
} gm_view;

/* How much of each slot's work is known to be over. It never changes once shared; NULL is empty. */
typedef struct {
    uint32_t owners;
    uint32_t slots;
    uint64_t known[][2]; /* by slot, then by view */
} gm_vector;

/* A point in a stream: after its work up to `number`, and all that it had waited for by then. */
typedef struct {
    gm_vector *waited;
    uint32_t slot;
    uint64_t number;
} gm_moment;

static inline gm_moment gm_moment_copy(gm_moment moment) {
    if (moment.waited) {
        moment.waited->owners++;
    }
    return moment;
}

/* Leaves it as the moment before all work. */
void gm_moment_clear(gm_moment *moment);

static inline uint64_t gm_moment_knows(gm_moment moment, uint32_t slot, gm_view view) {
    const gm_vector *waited = moment.waited;
    uint64_t known = waited && slot < waited->slots ? waited->known[slot][view] : 0;
    return slot == moment.slot && moment.number > known ? moment.number : known;
}

/* Whether `later` comes after the work that ends at `earlier`, of which only the slot and number
 * are read. */
static inline bool gm_moment_follows(gm_moment later, gm_moment earlier, gm_view view) {
    return gm_moment_knows(later, earlier.slot, view) >= earlier.number;
}

/* Makes `waiter` follow `awaited`: in the real order alone if `hidden`. False if the host is out
 * of memory. */
bool gm_moment_wait(gm_moment *waiter, gm_moment awaited, bool hidden);
