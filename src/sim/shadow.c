/* What was lately done to each address, kept by address rather than by block so that a race with
 * the memory's previous owner shows too: the last write, and the reads and atomic updates since. */
#include <stdlib.h>

#include "sim/gpu.h"
#include "sim/history.h"

enum {
    FEWEST_TO_SWEEP = 4096,
    FEWEST_TO_SUMMARIZE = 8,
    WIDEST_FRONTIER = 16,
    CROWD = 16
};

typedef struct {
    uint64_t number;
    uint32_t slot;
    gm_view view;
} milestone;

/* Work on this block that follows all of these milestones races with no record of a subtree. So a
 * read of many separate writes checks only those that are new since the last such read. */
typedef struct gm_frontier {
    uint64_t block; /* the serial of its allocation */
    uint64_t records;
    size_t count;
    milestone milestones[WIDEST_FRONTIER];
} frontier;

/* The touch that is being checked. */
typedef struct {
    gm_sim *gpu;
    gm_touch touch;
    gm_extent extent;
} probe;

static const gm_record before_all;

static void add(gm_sim *gpu, gm_touch touch, gm_extent extent) {
    gm_checks *checks = &gpu->checks;
    gm_record *made = malloc(sizeof *made);
    if (made == NULL) {
        gm_checks_give_up(gpu);
        return;
    }
    *made = (gm_record){extent, touch.work->moment.slot, ++checks->records_made,
                        .touch = gm_touch_copy(touch)};
    gm_history_insert(&checks->shadow[touch.kind], made);
    checks->shadow_count++;
}

/* Forgets the part of a record that lies in the extent. */
static void trim(gm_sim *gpu, gm_record *record, gm_extent extent) {
    gm_record **root = &gpu->checks.shadow[record->touch.kind];
    gm_history_remove(root, record);
    if (record->extent.end > extent.end) {
        add(gpu, record->touch, (gm_extent){extent.end, record->extent.end});
    }
    if (record->extent.first < extent.first) {
        record->extent.end = extent.first;
        gm_history_insert(root, record);
        return;
    }
    gpu->checks.shadow_count--;
    gm_touch_release(record->touch);
    free(record);
}

/* gpumem orders the reuse of memory itself, so its hidden waits count between two blocks. */
static gm_view view_between(gm_touch earlier, gm_touch later) {
    return earlier.block == later.block ? GM_VISIBLE : GM_REAL;
}

static bool is_ordered(gm_touch earlier, gm_touch later) {
    return gm_moment_follows(later.work->moment, earlier.work->moment,
                             view_between(earlier, later));
}

/* Whether all work that is yet to run follows it. */
static bool is_settled(const gm_sim *gpu, const gm_record *record, gm_view view) {
    return gm_moment_follows(gpu->schedule.settled, record->touch.work->moment, view);
}

static bool has_all_rivals(const gm_work *work) {
    return work->rivals[GM_COUNT(work->rivals) - 1] != 0;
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

/* For a record that overlaps the touch and conflicts with it. False if they race. */
static bool check_record(const probe *self, const gm_record *record) {
    gm_touch earlier = record->touch;
    if (earlier.block->misfreed || is_ordered(earlier, self->touch)) {
        return true;
    }
    earlier.block->raced = true;
    self->touch.block->raced = true;
    if (is_new_rival(self->touch.work, earlier.work)) {
        gm_report_race(self->gpu, earlier, self->touch,
                       gm_max(record->extent.first, self->extent.first));
    }
    return false;
}

/* The touch follows every milestone, so it can stand for them all when they are too many. */
static void extend(const probe *self, frontier *sum, milestone next) {
    const gm_moment *now = &self->touch.work->moment;
    for (size_t i = 0; i < sum->count; i++) {
        milestone *old = &sum->milestones[i];
        if (old->slot == next.slot && old->view == next.view) {
            old->number = gm_max(old->number, next.number);
            return;
        }
        if (old->number == now->number && old->view == GM_VISIBLE) {
            return;
        }
    }
    if (sum->count == WIDEST_FRONTIER) {
        sum->count = 0;
        next = (milestone){now->number, now->slot, GM_VISIBLE};
    }
    sum->milestones[sum->count++] = next;
}

static void absorb(const probe *self, frontier *sum, const frontier *part) {
    sum->records += part->records;
    for (size_t i = 0; i < part->count; i++) {
        extend(self, sum, part->milestones[i]);
    }
}

static bool is_past(const probe *self, const frontier *known) {
    bool past = known && known->block == self->touch.block->allocator.serial;
    for (size_t i = 0; past && i < known->count; i++) {
        milestone mark = known->milestones[i];
        past = gm_moment_knows(&self->touch.work->moment, mark.slot, mark.number, mark.view);
    }
    return past;
}

static void note_record(const probe *self, frontier *sum, const gm_record *record) {
    gm_view view = view_between(record->touch, self->touch);
    sum->records++;
    if (!record->touch.block->misfreed && !is_settled(self->gpu, record, view)) {
        extend(self, sum, (milestone){record->touch.work->moment.number, record->slot, view});
    }
}

/* Reports races with the subtree's records. True if the touch is known to follow every one of them,
 * and then `sum` has gained their frontier. */
static bool check_subtree(const probe *self, gm_record *node, frontier *sum) {
    if (node == NULL || node->end <= self->extent.first || has_all_rivals(self->touch.work)) {
        return node == NULL;
    }
    if (is_past(self, node->frontier)) {
        absorb(self, sum, node->frontier);
        return true;
    }
    frontier own = {.block = self->touch.block->allocator.serial};
    bool follows_all = check_subtree(self, node->left, &own);
    if (node->extent.first >= self->extent.end) {
        return false;
    }
    follows_all &= node->extent.end > self->extent.first && check_record(self, node);
    follows_all &= check_subtree(self, node->right, &own);
    if (!follows_all) {
        return false;
    }
    note_record(self, &own, node);
    if (node->frontier == NULL && own.records >= FEWEST_TO_SUMMARIZE) {
        node->frontier = malloc(sizeof own); /* without it, the next check is only slower */
    }
    if (node->frontier) {
        *node->frontier = own;
    }
    absorb(self, sum, &own);
    return true;
}

/* A write takes the place of all that it overlaps. Keeping some of that changes no verdict, so
 * where it would have to cut the reads of many streams, it only checks the rest. */
static void overwrite(const probe *self, gm_touch_kind kind) {
    gm_record *const *root = &self->gpu->checks.shadow[kind];
    gm_extent extent = self->extent;
    for (size_t cut = 0; cut < CROWD;) {
        gm_record *old = gm_history_next(*root, extent, &before_all);
        if (old == NULL) {
            return;
        }
        check_record(self, old);
        gm_extent gone = is_settled(self->gpu, old, GM_VISIBLE) ? old->extent : extent;
        cut += old->extent.first < gone.first || old->extent.end > gone.end;
        trim(self->gpu, old, gone);
    }
    check_subtree(self, *root, &(frontier){0});
}

/* A read or an update takes the place of those of its kind that it follows. Keeping one of those
 * changes no verdict, so among many streams the search is cut short, and only the stream's own
 * record at the same address is sure to go. */
static void supersede(const probe *self) {
    gm_record *const *root = &self->gpu->checks.shadow[self->touch.kind];
    gm_record previous = before_all;
    for (size_t passed = 0; passed < CROWD;) {
        gm_record *old = gm_history_next(*root, self->extent, &previous);
        if (old == NULL) {
            return;
        }
        previous = *old;
        if (is_ordered(old->touch, self->touch)) {
            trim(self->gpu, old, self->extent);
        } else {
            passed++;
        }
    }
    previous = (gm_record){.extent = self->extent, .slot = self->touch.work->moment.slot};
    gm_record *own = gm_history_next(*root, self->extent, &previous);
    if (own && own->slot == previous.slot) {
        trim(self->gpu, own, self->extent);
    }
}

void gm_shadow_touch(gm_sim *gpu, gm_touch touch, gm_extent extent) {
    probe self = {gpu, touch, extent};
    if (touch.kind == GM_WRITES) {
        overwrite(&self, GM_WRITES);
        overwrite(&self, GM_UPDATES);
        overwrite(&self, GM_READS);
    } else {
        gm_record **shadow = gpu->checks.shadow;
        frontier unused = {0};
        check_subtree(&self, shadow[GM_WRITES], &unused);
        check_subtree(&self, shadow[touch.kind == GM_READS ? GM_UPDATES : GM_READS], &unused);
        supersede(&self);
    }
    add(gpu, touch, extent);
}

static void release_kind(gm_sim *gpu, gm_touch_kind kind, gm_extent extent, const char *call) {
    for (gm_record *old; (old = gm_history_next(gpu->checks.shadow[kind], extent, &before_all));) {
        gm_touch touch = old->touch;
        if (call && gpu->checks.active && !touch.block->misfreed &&
            !gm_moment_follows(gpu->schedule.host, touch.work->moment, GM_REAL)) {
            gm_report_early_release(gpu, touch, gm_max(old->extent.first, extent.first), call);
            touch.block->misfreed = true;
        }
        trim(gpu, old, extent);
    }
}

void gm_shadow_release(gm_sim *gpu, gm_extent extent, const char *call) {
    release_kind(gpu, GM_WRITES, extent, call);
    release_kind(gpu, GM_UPDATES, extent, call);
    release_kind(gpu, GM_READS, extent, call);
}

void gm_shadow_sweep(gm_sim *gpu) {
    gm_checks *checks = &gpu->checks;
    if (checks->shadow_count < gm_max(checks->sweep_at, FEWEST_TO_SWEEP)) {
        return;
    }
    /* Work that is queued already may not follow what the host has since waited for. */
    gm_sim_drain(gpu);
    gm_extent all = {0, UINT64_MAX};
    for (size_t kind = 0; kind < GM_TOUCH_KINDS; kind++) {
        gm_record previous = before_all;
        for (gm_record *old; (old = gm_history_next(checks->shadow[kind], all, &previous));) {
            previous = *old;
            if (is_settled(gpu, old, old->touch.block->freer.serial == 0 ? GM_VISIBLE : GM_REAL)) {
                trim(gpu, old, all);
            }
        }
    }
    checks->sweep_at = 2 * checks->shadow_count;
}
