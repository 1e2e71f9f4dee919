/* Which block had which address, and when. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

#define NEAR (64 * GM_KIB)

void gm_checks_give_up(gm_sim *gpu) {
    gpu->checks.active = false;
    gm_findings_omit(gpu->findings);
}

static void forget_last_uses(gm_sim_block *block) {
    while (block->last_uses.root) {
        gm_last_use *use = (gm_last_use *)block->last_uses.root;
        gm_tree_remove(&block->last_uses, &use->node);
        gm_work_release(use->work);
        free(use);
    }
}

void gm_sim_block_release(gm_sim_block *block) {
    while (block && --block->owners == 0) {
        gm_sim_block *source = block->junk_source;
        forget_last_uses(block);
        gm_ranges_free(&block->initialized);
        gm_moment_clear(&block->freed_at);
        free(block);
        block = source;
    }
}

gm_sim_block *gm_check_allocation(gm_sim *gpu, const gm_sim_note *note, gm_sim_stream *stream) {
    if (!gpu->checks.active) {
        return NULL;
    }
    /* Only if a free never got as far as its note. */
    gm_check_free(gpu, note->ptr, NULL, true);
    gm_sim_block *block = malloc(sizeof *block + note->tag.length);
    if (block == NULL) {
        gm_checks_give_up(gpu);
        return NULL;
    }
    *block = (gm_sim_block){.node.key = note->ptr,
                            .bytes = note->bytes,
                            .generation = note->generation,
                            .redzone = note->redzone,
                            .owners = 1,
                            .allocator = gm_sim_new_actor(gpu, stream),
                            .needs_junk = !note->is_filled && !note->is_written,
                            .tag_length = note->tag.length};
    memcpy(block->tag, note->tag.data, note->tag.length);
    gm_region *region = gm_region_holding(gpu, note->ptr, 0);
    if (region) {
        block->usable_after = region->usable_after;
        region->has_blocks = true;
        block->gives_back_address = gm_region_is_on_host(region) && !region->backing.has_pages;
        block->is_registered = region->kind == GM_REGION_REGISTERED;
    }
    if (region && gm_region_is_on_host(region)) {
        gm_check_new_host_block(gpu, block);
    }
    gm_tree_insert(&gpu->checks.blocks, &block->node);
    if (note->is_written) {
        gm_check_written(gpu, block, gm_block_extent(block));
    }
    return block;
}

/* Takes the caller's reference. */
static void remember_freed(gm_sim *gpu, gm_sim_block *block) {
    gm_checks *checks = &gpu->checks;
    if (checks->freed.count < GM_FREED_BLOCKS) {
        checks->freed.items[checks->freed.count++] = (gm_freed_block){0};
    }
    gm_freed_block *entry = &checks->freed.items[checks->free_count++ % GM_FREED_BLOCKS];
    gm_sim_block_release(entry->block);
    *entry = (gm_freed_block){gm_block_extent(block), block};
}

/* The ring's oldest entry is about to be reused, so work that may name its block must run first. */
static bool make_room_in_ring(gm_sim *gpu) {
    gm_checks *checks = &gpu->checks;
    if (checks->freed.count < GM_FREED_BLOCKS) {
        return GM_ARRAY_RESERVE(&checks->freed, 1);
    }
    const gm_sim_block *oldest = checks->freed.items[checks->free_count % GM_FREED_BLOCKS].block;
    if (gpu->schedule.queued > 0) {
        gm_sim_run_before(gpu, oldest->freer.serial);
    }
    return true;
}

void gm_check_free(gm_sim *gpu, uint64_t ptr, gm_sim_stream *stream, bool collected) {
    gm_sim_block *block = gm_tree_floor(&gpu->checks.blocks, ptr);
    if (!gpu->checks.active || block == NULL || block->node.key != ptr) {
        return;
    }
    if (!make_room_in_ring(gpu) || (stream && !gm_sim_catch_up(gpu, stream))) {
        gm_checks_give_up(gpu);
        return;
    }
    block->freer = gm_sim_new_actor(gpu, stream);
    block->freed_at = gm_moment_copy(stream ? stream->now : gpu->schedule.host);
    block->collected = collected;
    for (const gm_last_use *use = gm_tree_ceiling(&block->last_uses, 0); use;
         use = gm_tree_ceiling(&block->last_uses, use->node.key + 1)) {
        gm_check_precedes_free(gpu, (gm_touch){use->work, block, use->kind, use->line}, use->ptr,
                               "");
    }
    forget_last_uses(block);
    gm_tree_remove(&gpu->checks.blocks, &block->node);
    remember_freed(gpu, block);
}

void gm_check_forget(gm_sim *gpu, gm_sim_block *block) {
    if (block) {
        forget_last_uses(block);
        gm_tree_remove(&gpu->checks.blocks, &block->node);
        gm_sim_block_release(block);
    }
}

void gm_check_follows_noted_free(gm_sim *gpu, uint64_t ptr, gm_sim_stream *stream) {
    const gm_checks *checks = &gpu->checks;
    if (!checks->active || checks->free_count == 0) {
        return;
    }
    const gm_sim_block *block =
        checks->freed.items[(checks->free_count - 1) % GM_FREED_BLOCKS].block;
    if (block->node.key == ptr && gm_sim_catch_up(gpu, stream) &&
        !gm_moment_follows(stream->now, block->freed_at, GM_REAL)) {
        gm_sim_misuse(gpu,
                      "cuMemFreeAsync on stream %" PRIu64 " does not wait for stream %" PRIu64
                      ", on which block '%.*s' was freed",
                      stream->id, block->freer.stream_id, (int)block->tag_length, block->tag);
    }
}

/* Counting from the oldest. */
static const gm_freed_block *freed_at_index(const gm_checks *checks, uint64_t index) {
    return &checks->freed
                .items[(checks->free_count - checks->freed.count + index) % GM_FREED_BLOCKS];
}

/* How many of them were freed before the serial. */
static uint64_t freed_before(const gm_checks *checks, uint64_t serial) {
    uint64_t low = 0;
    for (uint64_t high = checks->freed.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (freed_at_index(checks, middle)->block->freer.serial < serial) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

gm_sim_block *gm_block_at(const gm_sim *gpu, uint64_t ptr, const gm_work *work) {
    const gm_checks *checks = &gpu->checks;
    gm_sim_block *live = gm_tree_floor(&checks->blocks, ptr);
    live = live && gm_extent_contains(gm_block_extent(live), ptr) ? live : NULL;
    if (live && live->allocator.serial < work->actor.serial) {
        return live;
    }
    /* Work mostly comes shortly before the free of its block, so the search starts there. */
    uint64_t first_later = freed_before(checks, work->actor.serial);
    for (uint64_t i = first_later; i < checks->freed.count; i++) {
        const gm_freed_block *entry = freed_at_index(checks, i);
        if (gm_extent_contains(entry->extent, ptr) &&
            entry->block->allocator.serial < work->actor.serial) {
            return entry->block;
        }
    }
    for (uint64_t i = first_later; i-- > 0;) {
        if (gm_extent_contains(freed_at_index(checks, i)->extent, ptr)) {
            return freed_at_index(checks, i)->block;
        }
    }
    return live;
}

gm_sim_block *gm_block_now_at(const gm_sim *gpu, uint64_t ptr) {
    return gm_block_at(gpu, ptr, &(gm_work){.actor.serial = UINT64_MAX});
}

gm_sim_block *gm_block_near(const gm_sim *gpu, uint64_t ptr) {
    gm_sim_block *below = gm_tree_floor(&gpu->checks.blocks, ptr);
    gm_sim_block *above = gm_tree_ceiling(&gpu->checks.blocks, ptr);
    uint64_t past = below ? ptr - gm_min(ptr, gm_block_extent(below).end) : UINT64_MAX;
    uint64_t short_of = above ? above->node.key - ptr : UINT64_MAX;
    gm_sim_block *nearest = past < short_of ? below : above;
    return nearest && gm_min(past, short_of) < gm_max(NEAR, nearest->redzone + 1) ? nearest : NULL;
}

void gm_checks_forget_work(gm_sim *gpu) {
    gm_check_report_suspects(gpu);
    gm_shadow_release(gpu, (gm_extent){0, UINT64_MAX}, NULL);
    const gm_tree *blocks = &gpu->checks.blocks;
    for (gm_sim_block *block = gm_tree_ceiling(blocks, 0); block;
         block = gm_tree_ceiling(blocks, block->node.key + 1)) {
        forget_last_uses(block);
    }
}

void gm_checks_free(gm_sim *gpu) {
    gm_checks *checks = &gpu->checks;
    gm_checks_forget_work(gpu);
    free(checks->suspects.items);
    while (checks->blocks.root) {
        gm_sim_block *block = (gm_sim_block *)checks->blocks.root;
        gm_tree_remove(&checks->blocks, &block->node);
        gm_sim_block_release(block);
    }
    for (uint64_t i = 0; i < checks->freed.count; i++) {
        gm_sim_block_release(checks->freed.items[i].block);
    }
    free(checks->freed.items);
}

void gm_sim_note_allocation(gm_sim *gpu, const gm_sim_note *note, gm_cu_stream stream) {
    pthread_mutex_lock(&gpu->lock);
    gm_check_allocation(gpu, note, gm_sim_find_stream(gpu, stream));
    pthread_mutex_unlock(&gpu->lock);
}

void gm_sim_forget(gm_sim *gpu, uint64_t ptr) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_block *block = gm_tree_floor(&gpu->checks.blocks, ptr);
    gm_check_forget(gpu, block && block->node.key == ptr ? block : NULL);
    pthread_mutex_unlock(&gpu->lock);
}

void gm_sim_note_free(gm_sim *gpu, uint64_t ptr, gm_cu_stream stream, bool collected) {
    pthread_mutex_lock(&gpu->lock);
    gm_check_free(gpu, ptr, gm_sim_find_stream(gpu, stream), collected);
    pthread_mutex_unlock(&gpu->lock);
}
