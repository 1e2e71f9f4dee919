#include "sim/order.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

void gm_moment_clear(gm_moment *moment) {
    if (moment->waited && --moment->waited->owners == 0) {
        free(moment->waited);
    }
    *moment = (gm_moment){0};
}

static uint32_t slots_of(gm_moment moment) {
    return (uint32_t)gm_max(moment.waited ? moment.waited->slots : 0, moment.slot + 1);
}

static bool has_news(gm_moment waiter, gm_moment awaited, gm_view first_view) {
    for (uint32_t slot = 0, slots = slots_of(awaited); slot < slots; slot++) {
        for (gm_view view = first_view; view <= GM_REAL; view++) {
            if (gm_moment_knows(awaited, slot, view) > gm_moment_knows(waiter, slot, view)) {
                return true;
            }
        }
    }
    return false;
}

/* Gives the moment a vector of its own, with at least `slots`. */
static bool make_private(gm_moment *moment, uint32_t slots) {
    gm_vector *old = moment->waited;
    if (old && old->owners == 1 && old->slots >= slots) {
        return true;
    }
    slots = (uint32_t)gm_max(slots, old ? old->slots : 0);
    gm_vector *vector = calloc(1, sizeof *vector + slots * sizeof vector->known[0]);
    if (vector == NULL) {
        return false;
    }
    vector->owners = 1;
    vector->slots = slots;
    if (old) {
        memcpy(vector->known, old->known, old->slots * sizeof old->known[0]);
        gm_moment_clear(&(gm_moment){.waited = old});
    }
    moment->waited = vector;
    return true;
}

bool gm_moment_wait(gm_moment *waiter, gm_moment awaited, bool hidden) {
    gm_view first_view = hidden ? GM_REAL : GM_VISIBLE;
    if (!has_news(*waiter, awaited, first_view)) {
        return true;
    }
    uint32_t slots = slots_of(awaited);
    if (!make_private(waiter, slots)) {
        return false;
    }
    for (uint32_t slot = 0; slot < slots; slot++) {
        for (gm_view view = first_view; view <= GM_REAL; view++) {
            uint64_t *known = &waiter->waited->known[slot][view];
            *known = gm_max(*known, gm_moment_knows(awaited, slot, view));
        }
    }
    return true;
}
