/* Happens-before, by vector clocks. Each stream has a slot in them, and the host has slot 0. Time
 * is counted in serials, which number the host's calls. The GPU's lock guards all of it.
 *
 * There are two views of the order. The real one has every wait. The visible one leaves out the
 * hidden waits, which gpumem makes for itself (in a finalizer, a guard or the pool), so that an
 * accident of allocation or collection cannot mask a race in the program. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

typedef enum {
    GM_VISIBLE,
    GM_REAL,
    GM_VIEWS
} gm_view;

/* For each slot, the serial up to which its work is known to be over. NULL is empty. */
typedef struct gm_vector gm_vector;

/* A point in a stream: after its work up to `number`, and all that it had waited for by then. */
typedef struct {
    gm_vector *waited[GM_VIEWS];
    uint64_t all_before[GM_VIEWS]; /* it follows all work up to this serial, on every stream */
    uint32_t slot;
    uint64_t number; /* the serial of its last work */
    uint64_t tick;   /* the serial of its last work or wait */
    uint64_t news;   /* the same, leaving out waits for what the host had waited for already */
    uint64_t step;   /* the step of the queue that ends when the moment passes */
} gm_moment;

/* A slot outlives its stream, and a later stream takes it over. */
typedef struct {
    uint64_t opened_at; /* serials */
    uint64_t last_work;
    uint32_t next; /* in a list of slots without a stream; 0 ends it */
} gm_slot;

typedef GM_ARRAY(gm_slot) gm_slots;

gm_moment gm_moment_copy(gm_moment moment);

/* Leaves it as the moment before all work. */
void gm_moment_clear(gm_moment *moment);

/* Whether the moment comes after the slot's work up to that serial. */
bool gm_moment_knows(const gm_moment *moment, uint32_t slot, uint64_t serial, gm_view view);

/* True if `later` follows the work that ends at `earlier`. It reads only its slot and number. */
static inline bool gm_moment_follows(gm_moment later, gm_moment earlier, gm_view view) {
    return gm_moment_knows(&later, earlier.slot, earlier.number, view);
}

/* True only if `waiter` already follows `awaited`, so that a wait would add no ordering. */
bool gm_moment_covers(const gm_slots *slots, const gm_moment *waiter, const gm_moment *awaited,
                      gm_view view);

/* Makes `waiter` follow `awaited`, in the real order alone if `hidden`, by a wait with that serial.
 * False, and nothing changes, if the host is out of memory. */
bool gm_moment_wait(const gm_slots *slots, gm_moment *waiter, const gm_moment *awaited, bool hidden,
                    uint64_t serial);

/* The same for a wait for all work so far. */
void gm_moment_wait_for_all(gm_moment *waiter, bool hidden, uint64_t serial);
