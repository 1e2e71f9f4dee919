#include "sim/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "sim/gpu.h"

static uint8_t *address_of(uint64_t ptr) {
    return (uint8_t *)(uintptr_t)ptr;
}

/* A failure only makes the checks miss something. */
static void protect(gm_extent pages, int access) {
    if (pages.first < pages.end) {
        mprotect(address_of(pages.first), pages.end - pages.first, access);
    }
}

/* The parts of the range before its pages, and after them. */
static gm_extent edge_of(const gm_watch *watch, int side) {
    gm_extent edge = side == 0 ? (gm_extent){watch->extent.first, watch->pages.first}
                               : (gm_extent){watch->pages.end, watch->extent.end};
    return (gm_extent){edge.first, gm_max(edge.first, edge.end)};
}

static gm_extent pages_of(const gm_region *region, gm_extent extent) {
    uint64_t page = gm_page_bytes();
    /* Nothing else lies in a block's last page. Managed memory is seldom given to system calls. */
    bool takes_first = region->kind == GM_REGION_MANAGED;
    bool takes_last = takes_first || (region->backing.has_pages &&
                                      extent.end == region->node.key + region->asked_bytes);
    gm_extent pages = {
        takes_first ? gm_round_down(extent.first, page) : gm_round_up(extent.first, page),
        takes_last ? gm_round_up(extent.end, page) : gm_round_down(extent.end, page)};
    return pages.first < pages.end ? pages : (gm_extent){extent.end, extent.end};
}

static void drop(gm_watches *all, size_t index) {
    assert(!all->are_armed);
    gm_touch_release(all->items[index].touch);
    free(all->items[index].edges);
    all->count--;
    memmove(&all->items[index], &all->items[index + 1], (all->count - index) * sizeof(gm_watch));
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
    if (all->count == GM_MOST_WATCHES) {
        /* A kernel's scattered reads must not push out its writes. */
        if (all->items[0].touch.work == touch.work) {
            return;
        }
        drop(all, 0);
    }
    uint8_t *edges = malloc(2 * gm_page_bytes());
    if (edges) {
        all->items[all->count++] =
            (gm_watch){gm_touch_copy(touch), extent, pages_of(region, extent), edges};
    }
}

void gm_watches_arm(gm_sim *gpu) {
    gm_watches *all = &gpu->watches;
    if (all->are_armed) {
        return;
    }
    for (size_t i = all->count; i-- > 0;) {
        const gm_watch *watch = &all->items[i];
        if (watch->touch.block->raced || watch->touch.work->card->poison != GM_CU_SUCCESS ||
            gm_moment_follows(gpu->schedule.host, watch->touch.work->moment, GM_REAL)) {
            drop(all, i);
            continue;
        }
        uint8_t *copy = watch->edges;
        for (int side = 0; side < 2; side++) {
            gm_extent edge = edge_of(watch, side);
            copy = mempcpy(copy, address_of(edge.first), edge.end - edge.first);
        }
    }
    /* Where two share a page, the stricter comes last. */
    for (int writes = 0; writes < 2; writes++) {
        for (const gm_watch *watch = all->items; watch < all->items + all->count; watch++) {
            if ((watch->touch.kind != GM_READS) == writes) {
                protect(watch->pages, writes ? PROT_NONE : PROT_READ);
            }
        }
    }
    all->are_armed = all->count > 0;
}

static void report(gm_sim *gpu, const gm_watch *watch, uint64_t ptr, bool has_place) {
    if (!watch->touch.block->raced) {
        gm_report_host_access(gpu, watch->touch, ptr, has_place);
    }
    watch->touch.block->raced = true;
}

static void compare_edges(gm_sim *gpu, const gm_watch *watch) {
    const uint8_t *copy = watch->edges;
    for (int side = 0; side < 2; side++) {
        gm_extent edge = edge_of(watch, side);
        for (uint64_t at = edge.first; at < edge.end; at++) {
            if (*address_of(at) != *copy++) {
                report(gpu, watch, at, false);
                return;
            }
        }
    }
}

void gm_watches_disarm(gm_sim *gpu) {
    gm_watches *all = &gpu->watches;
    if (!all->are_armed) {
        return;
    }
    all->are_armed = false;
    for (size_t i = 0; i < all->count; i++) {
        protect(all->items[i].pages, PROT_READ | PROT_WRITE);
    }
    for (size_t i = 0; i < all->count; i++) {
        compare_edges(gpu, &all->items[i]);
    }
}

void gm_watches_forget(gm_sim *gpu, gm_extent extent) {
    gm_watches_disarm(gpu);
    for (size_t i = gpu->watches.count; i-- > 0;) {
        if (gm_extent_contains(extent, gpu->watches.items[i].extent.first)) {
            drop(&gpu->watches, i);
        }
    }
}

void gm_watches_clear(gm_sim *gpu) {
    gm_watches_forget(gpu, (gm_extent){0, UINT64_MAX});
}

/* The access may be a read, unless no work writes the page. Then only a write can have faulted. */
static const gm_watch *find_violated(const gm_watches *all, uint64_t ptr) {
    const gm_watch *reader = NULL;
    bool may_be_read = false;
    for (const gm_watch *watch = all->items; watch < all->items + all->count; watch++) {
        bool writes = watch->touch.kind != GM_READS;
        may_be_read |= writes && gm_extent_contains(watch->pages, ptr);
        if (gm_extent_contains(watch->extent, ptr) && gm_extent_contains(watch->pages, ptr)) {
            if (writes) {
                return watch;
            }
            reader = watch;
        }
    }
    return may_be_read ? NULL : reader;
}

bool gm_sim_explain_fault(gm_sim *gpu, const void *address) {
    uint64_t ptr = (uintptr_t)address;
    bool is_inside = pthread_mutex_lock(&gpu->lock) == EDEADLK;
    const gm_region *region = gm_region_holding(gpu, ptr, 1);
    bool is_ours = region && region->is_foreign && gm_region_is_on_host(region);
    const gm_watch *violated =
        is_ours && !is_inside && gpu->watches.are_armed ? find_violated(&gpu->watches, ptr) : NULL;
    gm_sim_block *freed = region || is_inside ? NULL : gm_block_now_at(gpu, ptr);
    if (violated) {
        report(gpu, violated, ptr, true);
        gm_sim_drain(gpu); /* the program may be polling for the result */
        gm_watches_disarm(gpu);
    } else if (freed && !freed->gives_back_address) {
        gm_report_refused(gpu, GM_READS, ptr, 1);
    }
    uint64_t page = gm_round_down(ptr, gm_page_bytes());
    is_ours = is_ours && mprotect(address_of(page), 1, PROT_READ | PROT_WRITE) == 0;
    if (!is_inside) {
        pthread_mutex_unlock(&gpu->lock);
    }
    return is_ours;
}
