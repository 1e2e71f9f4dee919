/* Whether work may use a block: its lifetime, its bounds, and what has been written to it. */
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

enum {
    MOST_SUSPECTS = 1000
};

void gm_touch_release(gm_touch touch) {
    gm_work_release(touch.work);
    gm_sim_block_release(touch.block);
}

bool gm_check_precedes_free(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    gm_sim_block *block = touch.block;
    /* A free by the collector is ordered by hidden waits, so those count here. */
    gm_view view = block->collected ? GM_REAL : GM_VISIBLE;
    if (gm_moment_follows(block->freed_at, touch.work->moment, view)) {
        return true;
    }
    if (!block->misfreed) {
        gm_report_use_after_free(gpu, touch, ptr, place);
    }
    block->misfreed = true;
    return false;
}

static void remember_use(gm_sim *gpu, gm_touch touch, uint64_t ptr) {
    gm_tree *uses = &touch.block->last_uses;
    gm_last_use *use = gm_tree_floor(uses, touch.work->moment.slot);
    if (use == NULL || use->node.key != touch.work->moment.slot) {
        use = malloc(sizeof *use);
        if (use == NULL) {
            gm_checks_give_up(gpu);
            return;
        }
        use->node.key = touch.work->moment.slot;
        gm_tree_insert(uses, &use->node);
    } else if (use->work == touch.work) {
        return;
    } else {
        gm_work_release(use->work);
    }
    *use = (gm_last_use){use->node, touch.work, touch.kind, touch.line, ptr};
    touch.work->owners++;
}

/* Not at the allocation, when the last owner's work may still be queued. */
void gm_check_give_junk(gm_sim *gpu, gm_sim_block *block) {
    if (block == NULL || !block->needs_junk) {
        return;
    }
    gm_region *region = gm_region_holding(gpu, block->node.key, block->bytes);
    if (region) {
        gm_backing_scrub(&region->backing, block->node.key - region->node.key, block->bytes);
    }
    block->needs_junk = false;
}

bool gm_check_lifetime(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    gm_sim_block *block = touch.block;
    if (block->freer.serial == 0) {
        remember_use(gpu, touch, ptr);
    } else if (!gm_check_precedes_free(gpu, touch, ptr, place)) {
        return false;
    }
    if (!block->raced && !gm_moment_follows(touch.work->moment, block->usable_after, GM_REAL)) {
        gm_report_early_use(gpu, touch, ptr, place);
        block->raced = true;
    }
    gm_check_give_junk(gpu, block);
    return true;
}

/* An address in a live block's redzone is that block's, whoever had it once. */
static gm_sim_block *block_meant_by(const gm_sim *gpu, uint64_t ptr, const gm_work *work) {
    gm_sim_block *block = gm_block_at(gpu, ptr, work);
    if (block && (block->freer.serial == 0 || block->freer.serial > work->actor.serial)) {
        return block;
    }
    gm_sim_block *near = gm_block_near(gpu, ptr);
    bool in_redzone = near && near->allocator.serial < work->actor.serial &&
                      ptr + near->redzone >= near->node.key &&
                      ptr < gm_block_extent(near).end + near->redzone;
    return block == NULL || in_redzone ? near : block;
}

gm_sim_block *gm_check_transfer(gm_sim *gpu, gm_work *work, gm_touch_kind kind, gm_extent extent) {
    if (!gm_is_checked(&gpu->checks, work)) {
        return NULL;
    }
    gm_touch touch = {work, block_meant_by(gpu, extent.first, work), kind, 0};
    gm_extent bounds = touch.block ? gm_block_extent(touch.block) : (gm_extent){0};
    bool starts_inside = gm_extent_contains(bounds, extent.first);
    if (starts_inside && !gm_check_lifetime(gpu, touch, extent.first, "")) {
        return NULL;
    }
    if (gpu->options.strict && (!starts_inside || extent.end > bounds.end)) {
        gm_report_out_of_bounds(gpu, touch, starts_inside ? bounds.end : extent.first, "");
    }
    if (!starts_inside) {
        return NULL;
    }
    gm_shadow_touch(gpu, touch, (gm_extent){extent.first, gm_min(extent.end, bounds.end)});
    return touch.block;
}

void gm_check_written(gm_sim *gpu, gm_sim_block *block, gm_extent extent) {
    if (block && extent.first < extent.end && !gm_ranges_add(&block->initialized, extent)) {
        gm_checks_give_up(gpu);
    }
}

gm_extent gm_check_first_unwritten(gm_sim *gpu, gm_sim_block *block, gm_extent within) {
    within.end = gm_max(within.first, gm_min(within.end, gm_block_extent(block).end));
    gm_check_notice_host_writes(gpu, block, within);
    return gm_ranges_first_gap(&block->initialized, within);
}

/* The count among the arguments that the grid would cover, had its size not been rounded down. */
static uint64_t count_past_grid(gm_text arguments, uint64_t threads, uint64_t block_threads) {
    for (size_t at = 0; at + sizeof(uint32_t) <= arguments.length; at += sizeof(uint32_t)) {
        uint32_t count;
        memcpy(&count, arguments.data + at, sizeof count);
        if (count > threads && count - threads < block_threads) {
            return count;
        }
    }
    return 0;
}

void gm_check_note_outputs(gm_sim *gpu, const gm_work *work, gm_text arguments, uint64_t blocks,
                           uint64_t block_threads) {
    uint64_t threads = gm_min(blocks, UINT32_MAX) * block_threads;
    uint64_t count = count_past_grid(arguments, threads, block_threads);
    for (size_t at = 0; at + sizeof(uint64_t) <= arguments.length; at += sizeof(uint64_t)) {
        uint64_t ptr;
        memcpy(&ptr, arguments.data + at, sizeof ptr);
        gm_sim_block *block = gm_region_holding(gpu, ptr, 1) ? gm_block_at(gpu, ptr, work) : NULL;
        if (block == NULL) {
            continue;
        }
        block->was_argument = true;
        if (count > 0 && block->bytes % count == 0) {
            gm_extent whole = gm_block_extent(block);
            gm_extent gap = gm_ranges_first_gap(&block->initialized, whole);
            block->is_cut_short |=
                gap.first == whole.first + block->bytes / count * threads && gap.end == whole.end;
        }
    }
}

/* Foreign code copies a buffer's whole capacity, or its padding, and uses only what was written. We
 * cannot see that use. So a gap counts only if a grid fell short, or nothing could have written. */
static bool may_go_unused(gm_sim *gpu, gm_sim_block *block) {
    if (block->was_argument) {
        return !block->is_cut_short;
    }
    gm_extent whole = gm_block_extent(block);
    gm_extent written = gm_ranges_first_in(&block->initialized, whole);
    if (written.first < written.end) {
        return true;
    }
    gm_extent gap = gm_check_first_unwritten(gpu, block, whole); /* the host may have written */
    return gap.end - gap.first < block->bytes;
}

void gm_check_host_reads(gm_sim *gpu, gm_work *work, gm_sim_block *block, gm_extent extent) {
    gm_extent gap = block ? gm_check_first_unwritten(gpu, block, extent) : (gm_extent){0};
    if (gap.first < gap.end && !(work->actor.call && may_go_unused(gpu, block))) {
        gm_check_suspect(gpu, (gm_touch){work, block, GM_READS, 0}, gap.first, "");
    }
}

void gm_check_suspect(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    gm_checks *checks = &gpu->checks;
    if (touch.block->read_too_early) {
        return;
    }
    if (checks->suspects.count >= MOST_SUSPECTS) {
        gm_check_report_suspects(gpu);
    }
    char *copy = strdup(place);
    if (copy == NULL || !GM_ARRAY_RESERVE(&checks->suspects, 1)) {
        free(copy);
        gm_findings_omit(gpu->findings);
        return;
    }
    checks->suspects.items[checks->suspects.count++] =
        (gm_sim_suspect){gm_touch_copy(touch), ptr, copy};
    touch.block->read_too_early = true;
}

static bool is_explained(const gm_sim_block *block) {
    for (; block; block = block->junk_source) {
        if (block->raced || block->misfreed) {
            return true;
        }
    }
    return false;
}

void gm_check_report_suspects(gm_sim *gpu) {
    gm_checks *checks = &gpu->checks;
    for (size_t i = 0; i < checks->suspects.count; i++) {
        gm_sim_suspect suspect = checks->suspects.items[i];
        if (!is_explained(suspect.touch.block)) {
            gm_report_uninitialized(gpu, suspect.touch, suspect.ptr, suspect.place);
        }
        suspect.touch.block->read_too_early = false;
        gm_touch_release(suspect.touch);
        free(suspect.place);
    }
    checks->suspects.count = 0;
}
