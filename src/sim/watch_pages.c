/* The protection of watched pages. Signal handlers call all of this, so none of it allocates. */
#include <sched.h>

#include "base/pages.h"
#include "sim/gpu.h"

static const gm_extent everywhere = {0, UINT64_MAX};

/* A mutex would deadlock a handler that interrupts its holder. False if this thread had it. */
static bool lock(gm_watches *all) {
    uintptr_t self = (uintptr_t)pthread_self();
    for (uintptr_t holder = 0; !atomic_compare_exchange_strong(&all->holder, &holder, self);
         holder = 0) {
        if (holder == self) {
            return false;
        }
        sched_yield();
    }
    return true;
}

static void unlock(gm_watches *all, bool was_taken) {
    if (was_taken) {
        all->holder = 0;
    }
}

static gm_extent whole_pages(gm_extent extent) {
    uint64_t page = gm_page_bytes();
    return (gm_extent){gm_round_down(extent.first, page),
                       gm_round_up(gm_min(extent.end, GM_SIM_FIRST_ADDRESS), page)};
}

static gm_extent common(gm_extent one, gm_extent other) {
    return (gm_extent){gm_max(one.first, other.first), gm_min(one.end, other.end)};
}

static bool protect_around(gm_extent pages, int access, const gm_extent *spared, size_t count) {
    if (pages.first >= pages.end) {
        return true;
    }
    if (count == 0) {
        return mprotect((void *)(uintptr_t)pages.first, pages.end - pages.first, access) == 0;
    }
    gm_extent below = common(pages, (gm_extent){0, spared->first});
    gm_extent above = common(pages, (gm_extent){spared->end, UINT64_MAX});
    return protect_around(below, access, spared + 1, count - 1) &&
           protect_around(above, access, spared + 1, count - 1);
}

/* Gives that access to the pages within `bounds` of the watches that forbid more, in one call for
 * each run of neighbours. It gives how many watches those are, or -1 if the system refuses. */
static int protect(const gm_watches *all, gm_extent bounds, int access, const gm_extent *spared,
                   size_t count) {
    gm_extent run = {0};
    int found = 0;
    bool is_done = true;
    for (size_t i = 0; i < all->list.count; i++) {
        const gm_watch *watch = &all->list.items[i];
        gm_extent pages = common(watch->pages, bounds);
        if (!watch->is_armed || pages.first >= pages.end ||
            access == (watch->touch.kind == GM_READS ? PROT_NONE : PROT_READ)) {
            continue;
        }
        found++;
        if (pages.first > run.end || pages.end < run.first) {
            is_done &= protect_around(run, access, spared, count);
            run = pages;
        }
        run = (gm_extent){gm_min(run.first, pages.first), gm_max(run.end, pages.end)};
    }
    return protect_around(run, access, spared, count) && is_done ? found : -1;
}

/* A failure only makes the checks miss something. */
static void close_pages(const gm_watches *all, gm_extent bounds) {
    gm_extent lent[GM_MOST_LOANS];
    size_t count = 0;
    for (size_t i = 0; i < GM_MOST_LOANS; i++) {
        gm_extent loan = {all->loans[i].first, all->loans[i].end};
        if (loan.first != 0 && loan.first < loan.end) {
            lent[count++] = whole_pages(loan);
        }
    }
    /* Where two share a page, the stricter comes last. */
    protect(all, bounds, PROT_READ, lent, count);
    protect(all, bounds, PROT_NONE, lent, count);
}

/* A process has a limited number of mappings. To open a part takes more, and to open all fewer. */
static bool open_pages(const gm_watches *all, gm_extent bounds) {
    int found = protect(all, bounds, PROT_READ | PROT_WRITE, NULL, 0);
    return (found < 0 ? protect(all, everywhere, PROT_READ | PROT_WRITE, NULL, 0) : found) > 0;
}

void gm_watches_take_turn(gm_watches *all) {
    bool is_taken = lock(all);
    if (gm_watches_are_armed(all)) {
        open_pages(all, everywhere);
        all->turn++;
    } else {
        all->turn++; /* first, so that a loan is either seen here or sees this */
        close_pages(all, everywhere);
    }
    unlock(all, is_taken);
}

uint64_t gm_sim_watch_turn(const gm_sim *gpu) {
    return gpu->watches.turn;
}

bool gm_sim_open_pages(gm_sim *gpu, gm_extent extent) {
    gm_watches *all = &gpu->watches;
    if (!gm_watches_are_armed(all)) {
        return false;
    }
    bool is_taken = lock(all);
    bool has_any = gm_watches_are_armed(all) && open_pages(all, whole_pages(extent));
    unlock(all, is_taken);
    return has_any;
}

void gm_sim_close_pages(gm_sim *gpu, gm_extent extent) {
    gm_watches *all = &gpu->watches;
    bool is_taken = lock(all);
    if (gm_watches_are_armed(all)) {
        close_pages(all, whole_pages(extent));
    }
    unlock(all, is_taken);
}

int gm_sim_begin_loan(gm_sim *gpu, gm_extent extent) {
    for (int i = 0; i < GM_MOST_LOANS && extent.first != 0; i++) {
        if (atomic_compare_exchange_strong(&gpu->watches.loans[i].first, &(uint64_t){0},
                                           extent.first)) {
            gpu->watches.loans[i].end = extent.end;
            return i;
        }
    }
    return -1;
}

void gm_sim_end_loan(gm_sim *gpu, int loan) {
    if (loan >= 0) {
        gpu->watches.loans[loan].end = 0;
        gpu->watches.loans[loan].first = 0;
    }
}

/* A fault may be a read's, unless no work writes the page. Then only a write can have faulted. */
static gm_watch *find_violated(const gm_watches *all, const gm_sim_host_use *use, uint64_t *ptr) {
    gm_watch *found = NULL;
    bool may_be_read = use->kind == GM_HOST_READS;
    for (size_t i = 0; i < all->list.count; i++) {
        gm_watch *watch = &all->list.items[i];
        bool writes = watch->touch.kind != GM_READS;
        bool has_page = gm_extent_contains(watch->pages, use->extent.first);
        gm_extent part = common(watch->hull, use->extent);
        if (!watch->is_armed || (use->kind == GM_HOST_FAULTS && !has_page)) {
            continue;
        }
        may_be_read |= use->kind == GM_HOST_FAULTS && writes;
        part = part.first < part.end ? gm_ranges_first_in(&watch->bytes, part) : part;
        if (part.first < part.end) {
            *ptr = part.first;
            found = watch;
            if (writes) {
                return found;
            }
        }
    }
    return may_be_read ? NULL : found;
}

bool gm_sim_check_host(gm_sim *gpu, const gm_sim_host_use *use, const gm_sim_origin *place) {
    gm_watches *all = &gpu->watches;
    if (use->turn % 2 == 0) {
        return false;
    }
    bool is_taken = lock(all);
    uint64_t ptr = 0;
    gm_watch *watch = use->turn == all->turn ? find_violated(all, use, &ptr) : NULL;
    if (watch && place && watch->hit == 0) {
        watch->hit = ptr;
        watch->place = *place;
    }
    unlock(all, is_taken);
    return watch != NULL;
}
