/* What was lately done to each address, kept by address rather than by block so that a race with
 * the memory's previous owner shows too. */
#include <stdlib.h>

#include "sim/gpu.h"

enum {
    FEWEST_TO_SWEEP = 4096
};

/* Addresses from node.key with the same history: the last write, and since then each stream's
 * last read and atomic update. */
typedef struct {
    gm_tree_node node;
    uint64_t end;
    GM_ARRAY(gm_touch) touches;
} stretch;

static stretch *new_stretch(gm_checks *checks, gm_extent extent, size_t touches) {
    stretch *made = calloc(1, sizeof *made);
    if (made == NULL || !GM_ARRAY_RESERVE(&made->touches, touches)) {
        free(made);
        return NULL;
    }
    made->node.key = extent.first;
    made->end = extent.end;
    gm_tree_insert(&checks->shadow, &made->node);
    checks->shadow_count++;
    return made;
}

static void erase(gm_checks *checks, stretch *unwanted) {
    for (size_t i = 0; i < unwanted->touches.count; i++) {
        gm_touch_release(unwanted->touches.items[i]);
    }
    gm_tree_remove(&checks->shadow, &unwanted->node);
    checks->shadow_count--;
    free(unwanted->touches.items);
    free(unwanted);
}

/* Makes sure that no stretch straddles the address. */
static bool cut_at(gm_checks *checks, uint64_t ptr) {
    stretch *whole = gm_tree_floor(&checks->shadow, ptr);
    if (whole == NULL || whole->node.key == ptr || whole->end <= ptr) {
        return true;
    }
    stretch *rest = new_stretch(checks, (gm_extent){ptr, whole->end}, whole->touches.count);
    if (rest == NULL) {
        return false;
    }
    for (size_t i = 0; i < whole->touches.count; i++) {
        rest->touches.items[rest->touches.count++] = gm_touch_copy(whole->touches.items[i]);
    }
    whole->end = ptr;
    return true;
}

/* The first stretch that starts in the extent, or NULL. */
static stretch *first_in(const gm_checks *checks, gm_extent extent) {
    stretch *found = gm_tree_ceiling(&checks->shadow, extent.first);
    return found && found->node.key < extent.end ? found : NULL;
}

/* Reusing memory is gpumem's business, so between two blocks its own waits count. */
static bool is_ordered(gm_touch earlier, gm_touch later) {
    gm_view view = earlier.block == later.block ? GM_VISIBLE : GM_REAL;
    return gm_moment_follows(later.work->moment, earlier.work->moment, view);
}

static bool is_new_rival(gm_work *work, const gm_work *rival) {
    for (size_t i = 0; i < GM_COUNT(work->rivals); i++) {
        if (work->rivals[i] == rival->actor.serial) {
            return false;
        }
        if (work->rivals[i] == 0) {
            work->rivals[i] = rival->actor.serial;
            return true;
        }
    }
    return false;
}

static void check_against(gm_sim *gpu, const stretch *history, gm_touch touch) {
    for (size_t i = 0; i < history->touches.count; i++) {
        gm_touch earlier = history->touches.items[i];
        bool conflicts = earlier.kind != touch.kind || touch.kind == GM_WRITES;
        if (!conflicts || earlier.block->misfreed || is_ordered(earlier, touch)) {
            continue;
        }
        earlier.block->raced = true;
        touch.block->raced = true;
        if (is_new_rival(touch.work, earlier.work)) {
            gm_report_race(gpu, earlier, touch, history->node.key);
        }
    }
}

/* Adds a read or an update in place of those of its kind that it follows. */
static bool add_touch(stretch *history, gm_touch touch) {
    size_t kept = 0;
    for (size_t i = 0; i < history->touches.count; i++) {
        gm_touch earlier = history->touches.items[i];
        if (earlier.kind == touch.kind && is_ordered(earlier, touch)) {
            gm_touch_release(earlier);
        } else {
            history->touches.items[kept++] = earlier;
        }
    }
    history->touches.count = kept;
    if (!GM_ARRAY_RESERVE(&history->touches, 1)) {
        return false;
    }
    history->touches.items[history->touches.count++] = gm_touch_copy(touch);
    return true;
}

static bool record(gm_sim *gpu, gm_touch touch, gm_extent extent) {
    gm_checks *checks = &gpu->checks;
    if (!cut_at(checks, extent.first) || !cut_at(checks, extent.end)) {
        return false;
    }
    for (stretch *old; touch.kind == GM_WRITES && (old = first_in(checks, extent));) {
        check_against(gpu, old, touch);
        erase(checks, old);
    }
    while (extent.first < extent.end) {
        stretch *history = first_in(checks, extent);
        if (history && history->node.key == extent.first) {
            check_against(gpu, history, touch);
        } else {
            gm_extent gap = {extent.first, history ? history->node.key : extent.end};
            history = new_stretch(checks, gap, 1);
        }
        if (history == NULL || !add_touch(history, touch)) {
            return false;
        }
        extent.first = history->end;
    }
    return true;
}

void gm_shadow_touch(gm_sim *gpu, gm_touch touch, gm_extent extent) {
    if (!record(gpu, touch, extent)) {
        gm_checks_give_up(gpu);
    }
}

static void check_released(gm_sim *gpu, const stretch *history, const char *call) {
    for (size_t i = 0; i < history->touches.count; i++) {
        gm_touch touch = history->touches.items[i];
        if (!touch.block->misfreed &&
            !gm_moment_follows(gpu->schedule.host, touch.work->moment, GM_REAL)) {
            gm_report_early_release(gpu, touch, history->node.key, call);
            touch.block->misfreed = true;
        }
    }
}

void gm_shadow_release(gm_sim *gpu, gm_extent extent, const char *call) {
    gm_checks *checks = &gpu->checks;
    if (!cut_at(checks, extent.first) || !cut_at(checks, extent.end)) {
        gm_checks_give_up(gpu);
    }
    for (stretch *history; (history = first_in(checks, extent));) {
        if (call && checks->active) {
            check_released(gpu, history, call);
        }
        erase(checks, history);
    }
}

static bool is_settled(const gm_sim *gpu, const stretch *history) {
    for (size_t i = 0; i < history->touches.count; i++) {
        gm_touch touch = history->touches.items[i];
        gm_view view = touch.block->freer.serial == 0 ? GM_VISIBLE : GM_REAL;
        if (!gm_moment_follows(gpu->schedule.host, touch.work->moment, view)) {
            return false;
        }
    }
    return true;
}

void gm_shadow_sweep(gm_sim *gpu) {
    gm_checks *checks = &gpu->checks;
    if (checks->shadow_count < gm_max(checks->sweep_at, FEWEST_TO_SWEEP)) {
        return;
    }
    /* Work that is queued already may not follow what the host has since waited for. */
    gm_sim_drain(gpu);
    gm_extent rest = {0, UINT64_MAX};
    for (stretch *history; (history = first_in(checks, rest));) {
        rest.first = history->end;
        if (is_settled(gpu, history)) {
            erase(checks, history);
        }
    }
    checks->sweep_at = 2 * checks->shadow_count;
}
