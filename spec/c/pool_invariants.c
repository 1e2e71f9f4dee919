#include "pool_invariants.h"

#include "base/bits.h"
#include "check.h"

typedef struct {
    uint64_t holes;
    uint64_t fenced_spans;
    uint64_t block_bytes;
    uint64_t reserved_bytes;
} tally;

static void check_hole(const gm_pool *pool, const gm_span *first) {
    const gm_span *last = first;
    for (; last->after && last->after->free; last = last->after) {
        CHECK(last->fence != last->after->fence);
    }
    CHECK(first->other_end == last && last->other_end == first);
    CHECK(first->hole_bytes == last->ptr + last->bytes - first->ptr);
    const gm_span *in_bin = pool->bins.heads[first->bin];
    while (in_bin && in_bin != first) {
        in_bin = in_bin->next_in_bin;
    }
    CHECK(in_bin == first && *first->link_in_bin == first);
}

static void check_arena(const gm_pool *pool, const gm_arena *arena, tally *seen) {
    uint64_t at = arena->base;
    const gm_span *before = NULL;
    for (gm_span *span = arena->first; span; before = span, span = span->after) {
        CHECK(span->ptr == at && span->before == before && span->arena == arena);
        CHECK(span->bytes > 0 && span->bytes % GM_BLOCK_ALIGNMENT == 0);
        at += span->bytes;
        seen->fenced_spans += span->fence != NULL;
        if (!span->free) {
            CHECK(span->fence == NULL);
            CHECK(gm_pool_is_usable(pool, (gm_place){span, span->ptr, span->bytes}));
            seen->block_bytes += span->bytes;
        } else if (before == NULL || !before->free) {
            check_hole(pool, span);
            seen->holes++;
        }
    }
    CHECK(at == arena->base + arena->bytes);
    CHECK(arena->usable_bytes <= arena->bytes);
    CHECK(arena->usable_bytes == 0 ||
          gm_pool_is_usable(pool, (gm_place){arena->first, arena->base, arena->usable_bytes}));
    uint64_t pages = arena->bytes >> pool->page_shift;
    seen->reserved_bytes +=
        (arena->mapped ? gm_bits_count(arena->mapped, 0, pages) : pages) * pool->page_bytes;
}

static uint64_t count_binned(const gm_bins *bins) {
    uint64_t holes = 0;
    uint64_t largest_so_far = 0;
    for (unsigned bin = 0; bin < GM_COUNT(bins->heads); bin++) {
        unsigned group = bin / GM_BINS_IN_GROUP;
        CHECK((bins->bins_in_use[group] >> bin % GM_BINS_IN_GROUP & 1) == !!bins->heads[bin]);
        CHECK((bins->groups_in_use >> group & 1) == !!bins->bins_in_use[group]);
        uint64_t largest_below = largest_so_far;
        for (const gm_span *hole = bins->heads[bin]; hole; hole = hole->next_in_bin, holes++) {
            CHECK(hole->hole_bytes > largest_below);
            largest_so_far = gm_max(largest_so_far, hole->hole_bytes);
        }
    }
    return holes;
}

static uint64_t count_fenced(const gm_pool *pool) {
    uint64_t spans = 0;
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&pool->fences, entry));) {
        const gm_fence *fence = entry->pointer;
        CHECK(fence->span_count > 0 || fence == pool->recent);
        spans += fence->span_count;
    }
    return spans;
}

void check_pool_invariants(const gm_pool *pool) {
    tally seen = {.reserved_bytes = pool->loose_pages.count * pool->page_bytes};
    for (const gm_arena *arena = pool->arenas; arena; arena = arena->next) {
        check_arena(pool, arena, &seen);
    }
    CHECK(seen.holes == count_binned(&pool->bins));
    CHECK(seen.fenced_spans == count_fenced(pool));
    CHECK(seen.block_bytes == pool->block_bytes);
    CHECK(seen.reserved_bytes == pool->base.stack->reserved_bytes);
    CHECK(seen.reserved_bytes <= pool->base.stack->limit);
}
