/* The inside of the stream-ordered pool. Its stack's lock guards all of it.
 *
 * Placement (spans.c) is best fit over reserved address space, the same however many streams there
 * are. Physical pages (pages.c) are mapped when a block first needs them and unmapped only under
 * pressure, so a gap between blocks costs addresses but not memory. Without virtual memory, each
 * arena is one ordinary allocation (segments.c).
 *
 * Placement alone is not enough: best fit needs up to 1.12 times the live bytes on our real traces.
 * It takes the tightest of at most eight holes from two-level bins, so its time is constant, and
 * all its metadata is on the host. Address space is reserved twice the capacity at a time.
 *
 * The default page size is chosen at the first allocation, and again after a trim that empties the
 * pool. When the limit or the card allows no new page, a block goes where the fewest pages are
 * missing, and the highest idle pages move there. Best fit packs a little tighter, so the pool
 * returns to it once a move leaves under 1/64 of the pages idle. A full card is asked again after
 * 16 moves, or when the idle pages are too few. A request that fails unmaps nothing of its pool.
 *
 * Neighbouring free spans are one hole whichever streams freed them. Taking another stream's memory
 * ties the two together, so a stream gets its own when that fits as well, or when the pool is under
 * an eighth full. The pool never grows to avoid a wait.
 *
 * The stream rules (fences.c):
 * - A free span remembers the stream that freed it, whose queued work may still touch it.
 * - That stream may reuse it at once.
 * - Another stream first waits for an event on it. The event is recorded only then.
 * - The host waits for that event before the span's memory goes back to the driver. */
#pragma once

#include "base/map.h"
#include "base/size.h"
#include "memory/layer.h"

/* A range of addresses from the provider. */
typedef struct gm_arena {
    struct gm_arena *next;
    uint64_t base;
    uint64_t bytes;
    struct gm_span *first;

    /* By page; NULL in a segment. A page is mapped but not usable if granting access failed. */
    GM_ARRAY(gm_page) physical; /* with room as far as pages have been mapped */
    uint64_t *mapped;
    uint64_t *usable;
    uint64_t usable_bytes; /* from the base, with no page among them that is not usable */
} gm_arena;

enum {
    GM_FENCE_HINTS = 8
};

/* Tracks one stream whose queued work may still touch spans that it freed. Ticks count frees. */
typedef struct gm_fence {
    gm_stream *stream;
    uint64_t span_count;
    uint64_t frees;
    struct gm_span *hints[GM_FENCE_HINTS]; /* its latest spans, which may since have been reused */
    gm_event event;
    uint64_t recorded_tick; /* the event follows the frees up to this one */
    uint64_t settled_tick;  /* and the host has waited for those up to this one */
    uint64_t last_waiter;   /* 1 + the id of a stream that waits for the current event */
    struct gm_fence *next_spare;
} gm_fence;

/* Spans tile an arena. Each is one block, or free. A hole is a whole run of free spans; they stay
 * apart only where their fences differ, so that merging never makes a stream wait.
 *
 * With many blocks the time goes to cache misses. So what a neighbour reads lies in one half of a
 * cache line, and what a bin's list reads in another. */
typedef struct gm_span {
    _Alignas(32) struct gm_span *before;
    struct gm_span *after;
    uint64_t bytes;
    bool free;
    unsigned bin; /* this and the three after ptr are of a hole's first span */

    uint64_t ptr;
    uint64_t hole_bytes;
    struct gm_span *next_in_bin;
    struct gm_span **link_in_bin;

    struct gm_span *other_end; /* of a hole's first span and its last */
    gm_arena *arena;

    /* Of a free span. Without a fence, no queued work can touch it. */
    gm_fence *fence;
    uint64_t tick;
} gm_span;

/* Holes by size: a group for each power of two, each cut into equal bins. */
enum {
    GM_BIN_BITS = 5,
    GM_BINS_IN_GROUP = 1 << GM_BIN_BITS,
    GM_BIN_GROUPS = 52
};

typedef struct {
    uint64_t groups_in_use;
    uint32_t bins_in_use[GM_BIN_GROUPS];
    gm_span *heads[GM_BIN_GROUPS * GM_BINS_IN_GROUP];
} gm_bins;

typedef struct {
    gm_resource base;
    gm_device *device;
    const gm_provider *provider;
    const gm_paging *paging; /* the provider's; NULL if the pool grows by segments */
    uint64_t granularity;    /* of mappings; a reservation's default alignment may be less */
    uint64_t page_bytes;
    unsigned page_shift;
    bool chooses_page;    /* again whenever it starts from no memory */
    uint64_t block_bytes; /* the total of the live blocks, after rounding */
    uint64_t tick;

    gm_arena *arenas;
    gm_span *spare_spans;
    size_t spare_span_count;
    struct gm_span_slab *span_slabs;

    gm_map fences;    /* by stream id */
    gm_fence *recent; /* of the last free; kept even without spans, for the fast path */
    gm_fence *spare_fences;

    gm_block *first_delayed; /* a list of pending blocks, oldest first */
    gm_block *last_delayed;

    GM_ARRAY(gm_page) loose_pages; /* reserved but mapped nowhere */
    unsigned moves_before_asking;  /* for a new page again; 0 unless the last one was refused */
    bool is_cramped; /* it has nearly run out of idle pages since its size last changed */
    gm_bins bins;
} gm_pool;

/* A place for a block, inside a hole. */
typedef struct {
    gm_span *hole;
    uint64_t ptr;
    uint64_t bytes;
} gm_place;

/* spans.c */

/* Reserves the spans that one allocation can need. False if the host is out of memory. */
bool gm_pool_reserve_spans(gm_pool *pool);

/* Links a new arena in as one hole, which it gives; and the reverse, for an arena with no block. */
gm_span *gm_pool_add_arena(gm_pool *pool, gm_arena *arena);
void gm_pool_remove_arena(gm_pool *pool, gm_arena *arena);

/* The tightest of a few holes of at least `bytes`, or NULL. Constant time. */
gm_span *gm_pool_best_hole(const gm_pool *pool, uint64_t bytes);

/* The hole after `previous` (the first if that is NULL) among those of at least `bytes`. */
gm_span *gm_pool_next_hole(const gm_pool *pool, const gm_span *previous, uint64_t bytes);

gm_span *gm_pool_take(gm_pool *pool, gm_place place);

/* The same for the usual place: at the start of a hole, and within its first span. */
gm_span *gm_pool_take_start(gm_pool *pool, gm_span *hole, uint64_t bytes);

/* `fence` is NULL if no work can still touch the span. */
void gm_pool_give(gm_pool *pool, gm_span *span, gm_fence *fence);

/* Detaches every span from its fence. The host must have waited for all the fences. */
void gm_pool_clear_fences(gm_pool *pool);

void gm_pool_free_spans(gm_pool *pool);

/* fences.c */

/* Makes the stream's fence the recent one. NULL if the host is out of memory. */
gm_fence *gm_pool_switch_fence(gm_pool *pool, gm_stream *stream);

/* Recycles a fence that has no spans, and releases its stream. */
void gm_pool_end_fence(gm_pool *pool, gm_fence *fence);

static inline bool gm_span_is_ready_for(const gm_span *span, const gm_stream *stream) {
    const gm_fence *fence = span->fence;
    return fence == NULL || fence->stream == stream || span->tick <= fence->settled_tick;
}

/* Makes `stream`, or the host if that is NULL, wait for the work that may touch the place. */
gm_kind gm_pool_wait_for(gm_pool *pool, gm_place place, gm_stream *stream, gm_error *error);

/* Waits for every fence, and ends them all. */
gm_kind gm_pool_settle(gm_pool *pool, gm_error *error);

void gm_pool_free_fences(gm_pool *pool);

/* delayed.c, for memory that the host can address */

gm_kind gm_pool_delay(gm_pool *pool, gm_block *block, gm_error *error);

/* Retires the delayed blocks whose work is over. It waits while more than `keep` bytes are left. */
gm_kind gm_pool_retire_delayed(gm_pool *pool, uint64_t keep, gm_error *error);

/* When there is no room, gm_pool_map and gm_pool_add_segment reserve nothing and give OutOfMemory.
 * Its driver_code is GM_CARD_IS_FULL, or this one if the pool is at its limit. */
enum {
    GM_AT_POOL_LIMIT = -1
};

/* pages.c */

gm_kind gm_pool_reserve_arena(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error);
bool gm_pool_is_usable(const gm_pool *pool, gm_place place);

/* Makes the place usable. If there is no room for new pages, it may choose another place, where
 * more are present. A request that cannot be met unmaps nothing. */
gm_kind gm_pool_map(gm_pool *pool, gm_place *place, gm_error *error);

/* The number of idle pages that a block at this place would occupy. */
uint64_t gm_pool_pages_pinned_by(const gm_pool *pool, gm_place place);

/* Releases every idle page, and the arenas that hold no block. */
gm_kind gm_pool_trim_pages(gm_pool *pool, gm_error *error);

/* For destroying a poisoned pool. Its pages outlive the context, so a recovery releases them. */
void gm_pool_abandon_pages(gm_pool *pool);

/* segments.c */

gm_kind gm_pool_add_segment(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error);
gm_kind gm_pool_trim_segments(gm_pool *pool, gm_error *error);

static inline bool gm_arena_is_idle(const gm_arena *arena) {
    return arena->first->free && arena->first->hole_bytes == arena->bytes;
}

static inline gm_kind gm_pool_fail_at_limit(gm_error *error) {
    gm_error_set(error, GM_OUT_OF_MEMORY, "the pool is at its limit");
    error->driver_code = GM_AT_POOL_LIMIT;
    return GM_OUT_OF_MEMORY;
}
