#include "sim/watch.h"

#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "sim/gpu.h"

enum {
    /* Each call may arm them all, so older ones end. The latest work keeps any number. */
    MOST_WATCHES = 256
};

static uint8_t *address_of(uint64_t ptr) {
    return (uint8_t *)(uintptr_t)ptr;
}

/* The part of the hull before its whole pages, or after them. */
static gm_extent edge_of(const gm_watch *watch, int side) {
    gm_extent hull = watch->hull;
    uint64_t whole = gm_min(gm_round_up(hull.first, gm_page_bytes()), hull.end);
    return side == 0
               ? (gm_extent){hull.first, whole}
               : (gm_extent){gm_max(whole, gm_round_down(hull.end, gm_page_bytes())), hull.end};
}

/* A page that holds other data too can fail a system call that we do not see. So it stays open if
 * that data may be anything of the program's, or if the work only reads pinned memory. */
static gm_extent pages_of(const gm_region *region, const gm_watch *watch) {
    uint64_t page = gm_page_bytes();
    gm_extent hull = watch->hull;
    bool has_pages = region->backing.has_pages;
    bool takes_first =
        region->kind == GM_REGION_MANAGED || (has_pages && watch->touch.kind != GM_READS);
    bool takes_last =
        takes_first || (has_pages && hull.end == region->node.key + region->asked_bytes);
    return (gm_extent){takes_first ? gm_round_down(hull.first, page)
                                   : gm_round_up(hull.first, page),
                       takes_last ? gm_round_up(hull.end, page) : gm_round_down(hull.end, page)};
}

static void sweep(gm_watches *all) {
    assert(!gm_watches_are_armed(all));
    size_t kept = 0;
    for (size_t i = 0; i < all->list.count; i++) {
        gm_watch *watch = &all->list.items[i];
        if (watch->is_over) {
            gm_touch_release(watch->touch);
            gm_ranges_free(&watch->bytes);
        } else {
            all->list.items[kept++] = *watch;
        }
    }
    all->list.count = kept;
}

/* Work gives its ranges of one kind in one block together. */
static gm_watch *find_watch(const gm_watches *all, gm_touch touch) {
    for (size_t i = all->list.count; i-- > 0;) {
        gm_touch other = all->list.items[i].touch;
        if (other.work != touch.work || other.block != touch.block || other.kind != touch.kind) {
            break;
        }
        if (other.line == touch.line) {
            return &all->list.items[i];
        }
    }
    return NULL;
}

/* So that a loop over the same bytes does not push out the other watches. */
static void supersede(gm_watches *all, gm_touch touch, gm_extent extent) {
    for (size_t i = all->list.count - gm_min(all->list.count, MOST_WATCHES); i < all->list.count;
         i++) {
        gm_watch *old = &all->list.items[i];
        old->is_over |= old->touch.kind == touch.kind && old->hull.first >= extent.first &&
                        old->hull.end <= extent.end &&
                        gm_moment_follows(touch.work->moment, old->touch.work->moment, GM_REAL);
    }
}

void gm_watches_add(gm_sim *gpu, gm_touch touch, gm_extent extent) {
    gm_watches *all = &gpu->watches;
    const gm_region *region = touch.block && touch.work->actor.call && !touch.block->freer.serial
                                  ? gm_region_holding(gpu, extent.first, 1)
                                  : NULL;
    if (region == NULL || !region->is_foreign || !gm_region_is_on_host(region)) {
        return;
    }
    gm_watches_disarm(gpu);
    gm_watch *watch = find_watch(all, touch);
    if (watch == NULL) {
        if (!GM_ARRAY_RESERVE(&all->list, 1)) {
            gm_findings_omit(gpu->findings);
            return;
        }
        supersede(all, touch, extent);
        watch = &all->list.items[all->list.count++];
        *watch = (gm_watch){.touch = gm_touch_copy(touch), .hull = extent};
    }
    watch->hull.end = gm_max(watch->hull.end, extent.end);
    watch->pages = pages_of(region, watch);
    if (!gm_ranges_add(&watch->bytes, extent)) {
        watch->is_over = true;
        gm_findings_omit(gpu->findings);
    }
}

void gm_watches_excuse(gm_sim *gpu, const gm_work *work) {
    for (size_t i = 0; i < gpu->watches.list.count; i++) {
        gm_watch *watch = &gpu->watches.list.items[i];
        watch->is_over |= gm_moment_follows(work->moment, watch->touch.work->moment, GM_REAL);
    }
}

static void end_old_watches(gm_sim *gpu) {
    gm_watch *items = gpu->watches.list.items;
    size_t count = gpu->watches.list.count;
    for (size_t i = count, kept = 0; i-- > 0;) {
        gm_touch touch = items[i].touch;
        items[i].is_over |= touch.block->raced || touch.work->card->poison != GM_CU_SUCCESS ||
                            gm_moment_follows(gpu->schedule.host, touch.work->moment, GM_REAL) ||
                            (kept >= MOST_WATCHES && touch.work != items[count - 1].touch.work);
        kept += !items[i].is_over;
    }
    sweep(&gpu->watches);
}

static void copy_edges(gm_sim *gpu, gm_watch *watch) {
    gm_extent front = edge_of(watch, 0);
    gm_extent back = edge_of(watch, 1);
    watch->edges = malloc(front.end - front.first + back.end - back.first + 1);
    if (watch->edges == NULL) {
        gm_findings_omit(gpu->findings);
        return;
    }
    memcpy(mempcpy(watch->edges, address_of(front.first), front.end - front.first),
           address_of(back.first), back.end - back.first);
}

void gm_watches_arm(gm_sim *gpu) {
    gm_watches *all = &gpu->watches;
    if (gm_watches_are_armed(all)) {
        return;
    }
    end_old_watches(gpu);
    const gm_work *function = gpu->schedule.host_function;
    for (size_t i = 0; i < all->list.count; i++) {
        gm_watch *watch = &all->list.items[i];
        /* A host function may touch what is queued behind it. */
        watch->is_armed = function == NULL ||
                          !gm_moment_follows(watch->touch.work->moment, function->moment, GM_REAL);
        if (watch->is_armed) {
            copy_edges(gpu, watch);
        }
    }
    if (all->list.count > 0) {
        gm_watches_take_turn(all);
    }
}

/* The first watched byte of the edges that differs from their copy, or 0. */
static uint64_t find_change(const gm_watch *watch) {
    const uint8_t *copy = watch->edges;
    for (int side = 0; copy && side < 2; side++) {
        gm_extent edge = edge_of(watch, side);
        bool differs = memcmp(address_of(edge.first), copy, edge.end - edge.first) != 0;
        for (uint64_t at = edge.first; differs && at < edge.end; at++) {
            if (*address_of(at) != copy[at - edge.first] &&
                gm_ranges_first_in(&watch->bytes, (gm_extent){at, at + 1}).first == at) {
                return at;
            }
        }
        copy += edge.end - edge.first;
    }
    return 0;
}

static void report(gm_sim *gpu, const gm_watch *watch, uint64_t ptr, const char *place) {
    if (ptr != 0 && !watch->touch.block->raced) {
        gm_report_host_access(gpu, watch->touch, ptr, place);
        watch->touch.block->raced = true;
    }
}

void gm_watches_disarm(gm_sim *gpu) {
    gm_watches *all = &gpu->watches;
    if (!gm_watches_are_armed(all)) {
        return;
    }
    gm_watches_take_turn(all);
    gm_watch *end = all->list.items + all->list.count;
    /* A block gets one finding, and those with a line come first. */
    for (gm_watch *watch = all->list.items; watch < end; watch++) {
        report(gpu, watch, watch->hit, watch->place.text);
    }
    for (gm_watch *watch = all->list.items; watch < end; watch++) {
        report(gpu, watch, find_change(watch), NULL);
        free(watch->edges);
        watch->edges = NULL;
    }
}

void gm_watches_forget(gm_sim *gpu, gm_extent extent) {
    gm_watches_disarm(gpu);
    for (size_t i = 0; i < gpu->watches.list.count; i++) {
        gm_watch *watch = &gpu->watches.list.items[i];
        watch->is_over |= gm_extent_contains(extent, watch->hull.first);
    }
    sweep(&gpu->watches);
}

void gm_watches_clear(gm_sim *gpu) {
    gm_watches_forget(gpu, (gm_extent){0, UINT64_MAX});
    free(gpu->watches.list.items);
    gpu->watches.list.items = NULL;
    gpu->watches.list.capacity = 0;
}

void gm_sim_explain_crash(gm_sim *gpu, uint64_t ptr) {
    if (pthread_mutex_lock(&gpu->lock) != 0) {
        return; /* this thread has crashed inside the simulator */
    }
    const gm_sim_block *freed = gm_region_holding(gpu, ptr, 1) ? NULL : gm_block_now_at(gpu, ptr);
    if (freed && !freed->gives_back_address) {
        gm_report_refused(gpu, GM_READS, ptr, 1);
    }
    pthread_mutex_unlock(&gpu->lock);
}
