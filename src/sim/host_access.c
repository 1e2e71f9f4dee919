/* What the host does to pinned and managed memory, as far as the checks can know it.
 *
 * gpumem reports its own accesses. A program may also write through the address, unseen. So a new
 * block is filled with a pattern, and a word that no longer holds it has been written. */
#include <string.h>

#include "sim/gpu.h"

/* A larger block counts as written, so that allocating it touches no host memory. */
#define LARGEST_PAINTED (64 * GM_MIB)

#define TAIL 0xFD

typedef struct {
    gm_work work;
    gm_touch_kind kind;
    gm_extent extent;
} host_access;

static uint8_t *address_of(uint64_t ptr) {
    return (uint8_t *)(uintptr_t)ptr;
}

/* The part of the extent that lies in its first word. */
static uint64_t first_part(gm_extent extent) {
    return gm_min(extent.end - extent.first, 8 - extent.first % 8);
}

static const uint8_t *pattern_at(const gm_sim_block *block, uint64_t ptr) {
    return (const uint8_t *)&block->host_pattern + ptr % 8;
}

/* The next unwritten part of `rest`, which then starts after it. False if there is none. */
static bool next_gap(const gm_sim_block *block, gm_extent *rest, gm_extent *gap) {
    rest->end = gm_min(rest->end, gm_block_extent(block).end);
    if (block->host_pattern == 0 || rest->first >= rest->end) {
        return false;
    }
    *gap = gm_ranges_first_gap(&block->initialized, *rest);
    rest->first = gap->end;
    return gap->first < gap->end;
}

void gm_check_paint_unwritten(const gm_sim_block *block, gm_extent extent) {
    for (gm_extent gap; next_gap(block, &extent, &gap);) {
        for (uint64_t part; gap.first < gap.end; gap.first += part) {
            part = first_part(gap);
            memcpy(address_of(gap.first), pattern_at(block, gap.first), part);
        }
    }
}

void gm_check_new_host_block(gm_sim *gpu, gm_sim_block *block) {
    if (block->bytes > LARGEST_PAINTED || block->is_registered) {
        gm_check_written(gpu, block, gm_block_extent(block));
    } else if (block->needs_junk) {
        /* No byte of it is 0, 1, 255 or ASCII, which programs write most. */
        uint64_t random = gm_mix(gm_mix(gpu->options.seed) + block->allocator.serial);
        block->host_pattern = (random | 0x8181818181818181U) & 0xFDFDFDFDFDFDFDFDU;
        gm_check_paint_unwritten(block, gm_block_extent(block));
    } else {
        memset(&block->host_pattern, *address_of(block->node.key), sizeof block->host_pattern);
    }
    block->needs_junk = false;
}

void gm_check_notice_host_writes(gm_sim *gpu, gm_sim_block *block, gm_extent extent) {
    /* Whole words, so that one byte that happens to equal the pattern does not mislead. */
    extent.first = gm_max(gm_round_down(extent.first, 8), block->node.key);
    extent.end = gm_round_up(extent.end, 8);
    for (gm_extent gap; next_gap(block, &extent, &gap);) {
        gm_extent written = {gap.first, gap.first};
        for (uint64_t part; gap.first < gap.end; gap.first += part) {
            part = first_part(gap);
            if (memcmp(address_of(gap.first), pattern_at(block, gap.first), part) == 0) {
                gm_check_written(gpu, block, written);
                written.first = gap.first + part;
            }
            written.end = gap.first + part;
        }
        gm_check_written(gpu, block, written);
    }
}

void gm_check_paint_tail(const gm_region *region) {
    memset(address_of(region->node.key + region->asked_bytes), TAIL,
           region->bytes - region->asked_bytes);
}

void gm_check_tail(gm_sim *gpu, const gm_region *region) {
    gm_sim_block *block = gm_tree_floor(&gpu->checks.blocks, region->node.key);
    for (uint64_t at = region->asked_bytes; block && at < region->bytes; at++) {
        if (*address_of(region->node.key + at) != TAIL) {
            gm_report_host_overrun(gpu, block, region->node.key + at);
            return;
        }
    }
}

static void run_access(gm_sim *gpu, gm_work *work) {
    const host_access *self = (host_access *)work;
    gm_sim_block *block = gm_check_transfer(gpu, work, self->kind, self->extent);
    if (self->kind == GM_READS) {
        gm_check_host_reads(gpu, work, block, self->extent);
    } else {
        gm_check_written(gpu, block, self->extent);
    }
}

void gm_sim_note_host_access(gm_sim *gpu, uint64_t ptr, uint64_t bytes, bool writes) {
    pthread_mutex_lock(&gpu->lock);
    host_access *self = gm_work_new(sizeof *self, writes ? "write" : "read", run_access);
    if (self) {
        self->kind = writes ? GM_WRITES : GM_READS;
        self->extent = (gm_extent){ptr, ptr + bytes};
        gm_shadow_sweep(gpu);
        gm_sim_run_on_host(gpu, &self->work);
    } else {
        gm_checks_give_up(gpu);
    }
    pthread_mutex_unlock(&gpu->lock);
}
