/* Which addresses are free: spans, the holes they form, and the bins that find a hole by size. */
#include <stdlib.h>

#include "memory/pool/pool.h"

enum {
    CANDIDATES = 8, /* enough to match a true best fit on real traces */
    SLAB_SPANS = 128,
    SPANS_PER_ALLOCATION = 3 /* a new arena, and a cut at each end */
};

typedef struct gm_span_slab {
    struct gm_span_slab *next;
    gm_span spans[SLAB_SPANS];
} span_slab;

static void spare(gm_pool *pool, gm_span *span) {
    span->after = pool->spare_spans;
    pool->spare_spans = span;
    pool->spare_span_count++;
}

bool gm_pool_reserve_spans(gm_pool *pool) {
    if (pool->spare_span_count >= SPANS_PER_ALLOCATION) {
        return true;
    }
    span_slab *slab = aligned_alloc(_Alignof(span_slab), sizeof *slab);
    if (slab == NULL) {
        return false;
    }
    slab->next = pool->span_slabs;
    pool->span_slabs = slab;
    for (size_t i = SLAB_SPANS; i-- > 0;) {
        spare(pool, &slab->spans[i]);
    }
    return true;
}

static gm_span *new_span(gm_pool *pool) {
    assert(pool->spare_span_count > 0);
    gm_span *span = pool->spare_spans;
    pool->spare_spans = span->after;
    pool->spare_span_count--;
    return span;
}

void gm_pool_free_spans(gm_pool *pool) {
    while (pool->span_slabs) {
        span_slab *slab = pool->span_slabs;
        pool->span_slabs = slab->next;
        free(slab);
    }
}

static unsigned bin_of(uint64_t bytes) {
    uint64_t units = bytes / GM_BLOCK_ALIGNMENT;
    unsigned shift = 63U - (unsigned)__builtin_clzll(units | GM_BINS_IN_GROUP) - GM_BIN_BITS;
    return shift * GM_BINS_IN_GROUP + (unsigned)(units >> shift);
}

static inline void add_hole(gm_bins *bins, gm_span *first, gm_span *last) {
    first->other_end = last;
    last->other_end = first;
    first->hole_bytes = last->ptr + last->bytes - first->ptr;
    unsigned bin = bin_of(first->hole_bytes);
    first->bin = bin;
    first->link_in_bin = &bins->heads[bin];
    first->next_in_bin = bins->heads[bin];
    if (first->next_in_bin) {
        first->next_in_bin->link_in_bin = &first->next_in_bin;
    }
    bins->heads[bin] = first;
    bins->bins_in_use[bin / GM_BINS_IN_GROUP] |= 1U << bin % GM_BINS_IN_GROUP;
    bins->groups_in_use |= UINT64_C(1) << bin / GM_BINS_IN_GROUP;
}

static inline void remove_hole(gm_bins *bins, gm_span *first) {
    *first->link_in_bin = first->next_in_bin;
    if (first->next_in_bin) {
        first->next_in_bin->link_in_bin = first->link_in_bin;
    }
    unsigned group = first->bin / GM_BINS_IN_GROUP;
    uint32_t emptied = bins->heads[first->bin] == NULL;
    bins->bins_in_use[group] &= ~(emptied << first->bin % GM_BINS_IN_GROUP);
    bins->groups_in_use &= ~((uint64_t)(bins->bins_in_use[group] == 0) << group);
}

/* The head of the first bin in use above `bin`, or NULL. */
static gm_span *head_above(const gm_bins *bins, unsigned bin) {
    unsigned group = bin / GM_BINS_IN_GROUP;
    uint32_t in_group = bins->bins_in_use[group] & ~1U << bin % GM_BINS_IN_GROUP;
    if (in_group == 0) {
        uint64_t groups = bins->groups_in_use & ~UINT64_C(1) << group;
        if (groups == 0) {
            return NULL;
        }
        group = (unsigned)__builtin_ctzll(groups);
        in_group = bins->bins_in_use[group];
    }
    return bins->heads[group * GM_BINS_IN_GROUP + (unsigned)__builtin_ctz(in_group)];
}

static gm_span *tightest(gm_span *hole, uint64_t bytes) {
    gm_span *best = NULL;
    for (int seen = 0; hole && seen < CANDIDATES; hole = hole->next_in_bin, seen++) {
        if (hole->hole_bytes >= bytes &&
            (best == NULL || hole->hole_bytes < best->hole_bytes ||
             (hole->hole_bytes == best->hole_bytes && hole->ptr < best->ptr))) {
            best = hole;
        }
    }
    return best;
}

gm_span *gm_pool_best_hole(const gm_pool *pool, uint64_t bytes) {
    unsigned bin = bin_of(bytes);
    gm_span *hole = tightest(pool->bins.heads[bin], bytes);
    return hole ? hole : tightest(head_above(&pool->bins, bin), bytes);
}

gm_span *gm_pool_next_hole(const gm_pool *pool, const gm_span *previous, uint64_t bytes) {
    unsigned bin = previous ? previous->bin : bin_of(bytes);
    gm_span *hole = previous ? previous->next_in_bin : pool->bins.heads[bin];
    while (hole && hole->hole_bytes < bytes) {
        hole = hole->next_in_bin;
    }
    return hole ? hole : head_above(&pool->bins, bin);
}

static inline void attach_fence(gm_span *span, gm_fence *fence) {
    span->fence = fence;
    if (fence) {
        fence->span_count++;
    }
}

static inline void detach_fence(gm_pool *pool, gm_span *span) {
    gm_fence *fence = span->fence;
    span->fence = NULL;
    if (fence && --fence->span_count == 0 && fence != pool->recent) {
        gm_pool_end_fence(pool, fence);
    }
}

/* Splits the first `bytes` off a free span, and returns them as a span without a fence. */
static inline gm_span *cut_front(gm_pool *pool, gm_span *span, uint64_t bytes) {
    gm_span *front = new_span(pool);
    front->ptr = span->ptr;
    front->bytes = bytes;
    front->arena = span->arena;
    front->fence = NULL;
    front->before = span->before;
    front->after = span;
    *(span->before ? &span->before->after : &span->arena->first) = front;
    span->before = front;
    span->ptr += bytes;
    span->bytes -= bytes;
    return front;
}

static inline void merge_next(gm_pool *pool, gm_span *span) {
    gm_span *next = span->after;
    assert(next->ptr == span->ptr + span->bytes && next->arena == span->arena);
    detach_fence(pool, next);
    span->bytes += next->bytes;
    span->after = next->after;
    if (next->after) {
        next->after->before = span;
    }
    spare(pool, next);
}

/* Makes what lies before the place a hole of its own, and gives the span that starts the place. */
static gm_span *leave_front(gm_pool *pool, gm_place place) {
    gm_span *first = place.hole;
    gm_span *span = first;
    while (span->ptr + span->bytes <= place.ptr) {
        span = span->after;
    }
    if (span->ptr < place.ptr) {
        gm_span *front = cut_front(pool, span, place.ptr - span->ptr);
        front->free = true;
        front->tick = span->tick;
        attach_fence(front, span->fence);
        first = span == first ? front : first;
    }
    add_hole(&pool->bins, first, span->before);
    return span;
}

gm_span *gm_pool_take_start(gm_pool *pool, gm_span *hole, uint64_t bytes) {
    assert(hole->free && bytes <= hole->bytes);
    remove_hole(&pool->bins, hole);
    gm_span *last = hole->other_end;
    gm_span *span = hole;
    if (hole->bytes == bytes) {
        detach_fence(pool, hole);
    } else {
        span = cut_front(pool, hole, bytes);
    }
    if (span != last) {
        add_hole(&pool->bins, span->after, last);
    }
    span->free = false;
    return span;
}

gm_span *gm_pool_take(gm_pool *pool, gm_place place) {
    assert(place.hole->free && place.ptr + place.bytes <= place.hole->ptr + place.hole->hole_bytes);
    gm_span *last = place.hole->other_end;
    remove_hole(&pool->bins, place.hole);
    gm_span *span = place.ptr == place.hole->ptr ? place.hole : leave_front(pool, place);
    if (span->bytes > place.bytes) {
        span = cut_front(pool, span, place.bytes);
    }
    detach_fence(pool, span);
    span->free = false;
    while (span->bytes < place.bytes) {
        if (span->after->bytes > place.bytes - span->bytes) {
            cut_front(pool, span->after, place.bytes - span->bytes);
        }
        merge_next(pool, span);
    }
    if (span->after && span->after->free) {
        add_hole(&pool->bins, span->after, last);
    }
    return span;
}

/* Both of its cache lines. It may be NULL. */
static inline void prefetch_span(const gm_span *span) {
    __builtin_prefetch(span, 1);
    __builtin_prefetch((const void *)((uintptr_t)span + sizeof *span - 1), 1);
}

void gm_pool_give(gm_pool *pool, gm_span *span, gm_fence *fence) {
    assert(!span->free && span->fence == NULL);
    gm_span *before = span->before;
    gm_span *after = span->after;
    prefetch_span(before);
    prefetch_span(after);
    gm_span *first = NULL;
    gm_span *last = NULL;
    if (after && after->free) {
        remove_hole(&pool->bins, after);
        last = after->other_end;
        if (after->fence == fence) {
            last = last == after ? NULL : last;
            merge_next(pool, span);
        }
    }
    if (before && before->free) {
        first = before->other_end;
        remove_hole(&pool->bins, first);
        if (before->fence == fence) {
            detach_fence(pool, before);
            merge_next(pool, before);
            span = before;
        }
    }
    span->free = true;
    span->tick = ++pool->tick;
    attach_fence(span, fence);
    if (fence) {
        fence->hints[fence->frees++ % GM_FENCE_HINTS] = span;
    }
    add_hole(&pool->bins, first ? first : span, last ? last : span);
}

static void make_one_span(gm_pool *pool, gm_span *hole) {
    while (hole->bytes < hole->hole_bytes) {
        merge_next(pool, hole);
    }
    detach_fence(pool, hole);
    hole->other_end = hole;
}

void gm_pool_clear_fences(gm_pool *pool) {
    for (gm_span *hole = NULL;
         pool->fences.count > 0 && (hole = gm_pool_next_hole(pool, hole, 0));) {
        make_one_span(pool, hole);
    }
}

gm_span *gm_pool_add_arena(gm_pool *pool, gm_arena *arena) {
    gm_span *span = new_span(pool);
    *span = (gm_span){.ptr = arena->base, .bytes = arena->bytes, .arena = arena, .free = true};
    add_hole(&pool->bins, span, span);
    arena->first = span;
    arena->next = pool->arenas;
    pool->arenas = arena;
    return span;
}

void gm_pool_remove_arena(gm_pool *pool, gm_arena *arena) {
    assert(gm_arena_is_idle(arena));
    gm_span *span = arena->first;
    remove_hole(&pool->bins, span);
    make_one_span(pool, span);
    spare(pool, span);
    gm_arena **link = &pool->arenas;
    while (*link != arena) {
        link = &(*link)->next;
    }
    *link = arena->next;
    free(arena->physical.items);
    free(arena);
}
