/* The pool's resource interface: choosing a place for a block, and growing when none fits. */
#include "memory/pool/pool.h"

#include <stdlib.h>

enum {
    LONGEST_WALK = 16
};

#define SMALL_PAGE (2 * GM_MIB)
#define LARGE_PAGE (8 * GM_MIB)
#define ROOM_FOR_LARGE_PAGES (8 * GM_GIB)
#define LARGEST_PAGE GM_GIB

/* A host that runs further ahead of its copies than this is made to wait. */
#define MOST_DELAYED (256 * GM_MIB)

/* The first span of the span's hole, if that is near. */
static gm_span *hole_of(gm_span *span) {
    for (int steps = 0; steps < LONGEST_WALK; steps++, span = span->before) {
        if (span->before == NULL || !span->before->free) {
            return span;
        }
    }
    return NULL;
}

/* Taking another stream's memory ties the two streams together, so memory that this stream freed
 * lately wins if it fits as well. A looser fit strands parts of pages, which only a pool that is
 * nearly empty can afford: at an eighth full it costs about 0.1% of the card on traces with ten
 * streams, at half full over 1%. */
static void prefer_own_memory(gm_pool *pool, const gm_stream *stream, gm_place *place) {
    const gm_fence *fence = gm_map_pointer(&pool->fences, stream->id);
    bool roomy = pool->block_bytes + place->bytes <= pool->base.capacity / 8;
    gm_span *best = NULL;
    for (size_t i = 0; fence && i < GM_FENCE_HINTS; i++) {
        gm_span *span = fence->hints[i];
        if (span && span->fence == fence && span->bytes >= place->bytes &&
            (best == NULL || span->bytes < best->bytes)) {
            best = span;
        }
    }
    gm_span *hole = best ? hole_of(best) : NULL;
    if (hole && (roomy || (hole == best && hole->bin == place->hole->bin))) {
        place->hole = hole;
        place->ptr = best->ptr;
    }
}

/* Moves the place to the end of any hole where it shares more of its pages with its neighbours. */
static bool find_place_on_fewer_pages(const gm_pool *pool, gm_place *place) {
    uint64_t was = gm_pool_pages_pinned_by(pool, *place);
    uint64_t least = was;
    for (gm_span *hole = NULL; (hole = gm_pool_next_hole(pool, hole, place->bytes));) {
        uint64_t ends[] = {hole->ptr, hole->ptr + hole->hole_bytes - place->bytes};
        for (size_t i = 0; i < GM_COUNT(ends); i++) {
            gm_place other = {hole, ends[i], place->bytes};
            uint64_t pinned = gm_pool_pages_pinned_by(pool, other);
            if (pinned < least) {
                least = pinned;
                *place = other;
            }
        }
    }
    return least < was;
}

/* Small pages waste less, and large ones cost fewer driver calls. */
static uint64_t default_page(uint64_t room, uint64_t granularity) {
    return gm_max(room < ROOM_FOR_LARGE_PAGES ? SMALL_PAGE : LARGE_PAGE, granularity);
}

static void set_page(gm_pool *pool, uint64_t bytes) {
    pool->page_bytes = bytes;
    pool->page_shift = (unsigned)__builtin_ctzll(bytes);
}

/* Others may have filled the card since the pool was made. */
static gm_kind fit_page_to_card(gm_pool *pool, gm_error *error) {
    assert(pool->base.stack->reserved_bytes == 0);
    uint64_t free_bytes = 0;
    GM_TRY(pool->paging->free_bytes(pool->device, &free_bytes, error));
    set_page(pool, default_page(gm_min(pool->base.capacity, free_bytes), pool->granularity));
    return GM_OK;
}

static gm_kind grow(gm_pool *pool, gm_place *place, gm_error *error) {
    if (pool->chooses_page && pool->arenas == NULL) {
        GM_TRY(fit_page_to_card(pool, error));
    }
    if (place->hole == NULL) {
        GM_TRY(pool->paging ? gm_pool_reserve_arena(pool, place->bytes, &place->hole, error)
                            : gm_pool_add_segment(pool, place->bytes, &place->hole, error));
        place->ptr = place->hole->ptr;
    }
    if (pool->paging) {
        gm_kind kind = gm_pool_map(pool, place, error);
        if (kind == GM_OUT_OF_MEMORY && find_place_on_fewer_pages(pool, place)) {
            kind = gm_pool_map(pool, place, error);
        }
        GM_TRY(kind);
    }
    gm_stack *stack = pool->base.stack;
    stack->peak_reserved_bytes = gm_max(stack->peak_reserved_bytes, stack->reserved_bytes);
    return GM_OK;
}

static gm_kind refuse(const gm_pool *pool, uint64_t bytes, bool by_card, gm_error *error) {
    const gm_stack *stack = pool->base.stack;
    gm_error_set(error, GM_OUT_OF_MEMORY, "%s asked, with %s live and %s reserved %s %s of %s",
                 GM_SIZE(bytes), GM_SIZE(pool->base.stats.live_bytes),
                 GM_SIZE(stack->reserved_bytes), by_card ? "on" : "under",
                 by_card ? pool->provider->home : "a limit",
                 GM_SIZE(by_card ? pool->provider->capacity(pool->device) : stack->limit));
    error->driver_code = by_card ? GM_CARD_IS_FULL : 0;
    return GM_OUT_OF_MEMORY;
}

/* The driver may refuse while most of the card is free, so its own message is kept. */
static gm_kind explain_refusal(const gm_pool *pool, uint64_t bytes, gm_error *error) {
    gm_error cause = *error;
    bool by_card = cause.driver_code != GM_AT_POOL_LIMIT;
    refuse(pool, bytes, by_card, error);
    if (by_card) {
        gm_error_append(error, ": %s", gm_error_detail(&cause));
    }
    return GM_OUT_OF_MEMORY;
}

/* Makes the place, which has no hole if none fits, one that the request's stream may use now. */
static gm_kind prepare_place(gm_pool *pool, const gm_request *request, gm_place *place,
                             gm_error *error) {
    const gm_span *hole = place->hole;
    if (hole && !gm_span_is_ready_for(hole, request->stream)) {
        prefer_own_memory(pool, request->stream, place);
    }
    if (hole == NULL || !gm_pool_is_usable(pool, *place)) {
        gm_kind kind = grow(pool, place, error);
        if (kind == GM_OUT_OF_MEMORY && error->driver_code != 0) {
            return explain_refusal(pool, request->bytes, error);
        }
        GM_TRY(kind);
    }
    bool is_ready = place->hole->bytes >= place->ptr + place->bytes - place->hole->ptr &&
                    gm_span_is_ready_for(place->hole, request->stream);
    return is_ready ? GM_OK : gm_pool_wait_for(pool, *place, request->stream, error);
}

/* Out of line, so that the warm path keeps its values in registers. */
__attribute__((noinline)) static gm_kind take_anywhere(gm_pool *pool, const gm_request *request,
                                                       gm_span *hole, gm_block *block,
                                                       gm_error *error) {
    gm_place place = {hole, hole ? hole->ptr : 0, gm_round_up(request->bytes, GM_BLOCK_ALIGNMENT)};
    GM_TRY(prepare_place(pool, request, &place, error));
    block->detail = gm_pool_take(pool, place);
    return GM_OK;
}

/* Makes a span the block's detail. */
static gm_kind take_span(gm_pool *pool, const gm_request *request, gm_block *block,
                         gm_error *error) {
    uint64_t bytes = gm_round_up(request->bytes, GM_BLOCK_ALIGNMENT);
    if (bytes > pool->base.capacity - pool->block_bytes) {
        return refuse(pool, request->bytes, pool->base.capacity < pool->base.stack->limit, error);
    }
    gm_span *hole = gm_pool_best_hole(pool, bytes);
    if (hole && hole->bytes >= bytes && gm_span_is_ready_for(hole, request->stream) &&
        hole->ptr + bytes - hole->arena->base <= hole->arena->usable_bytes) {
        block->detail = gm_pool_take_start(pool, hole, bytes);
        return GM_OK;
    }
    return take_anywhere(pool, request, hole, block, error);
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    gm_pool *pool = (gm_pool *)base;
    if (base->stack->stranded) {
        gm_error ignored; /* they stay pending, and reap reports why */
        gm_layer_reclaim(base, GM_RECLAIM_PENDING, &ignored);
    }
    gm_block *block = gm_pool_reserve_spans(pool) ? gm_block_new(base, request) : NULL;
    if (block == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = take_span(pool, request, block, error);
    if (kind != GM_OK) {
        gm_block_recycle(block);
        return kind;
    }
    const gm_span *span = block->detail;
    pool->block_bytes += span->bytes;
    block->ptr = span->ptr;
    *out = block;
    return GM_OK;
}

static gm_kind allocate_for_host(gm_resource *base, const gm_request *request, gm_block **out,
                                 gm_error *error) {
    gm_pool *pool = (gm_pool *)base;
    /* The program cannot rely on these waits, so the race checks must not count them. */
    gm_observer_hide();
    gm_kind kind = gm_pool_retire_delayed(pool, MOST_DELAYED, error);
    gm_observer_unhide();
    kind = kind == GM_OK ? allocate(base, request, out, error) : kind;
    if (kind == GM_OUT_OF_MEMORY && pool->first_delayed) {
        GM_TRY(gm_layer_make_room(base, error));
        kind = allocate(base, request, out, error);
    }
    return kind;
}

static gm_kind deallocate_for_host(gm_resource *base, gm_block *block, gm_error *error) {
    return gm_pool_delay((gm_pool *)base, block, error);
}

/* If there is no host memory for a fence, a free waits for the stream instead. */
static gm_kind wait_instead(gm_stream *stream, gm_error *error) {
    gm_observer_hide();
    gm_kind kind = gm_stream_synchronize(stream, error);
    gm_observer_unhide();
    return kind;
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    gm_pool *pool = (gm_pool *)base;
    gm_fence *fence = pool->recent;
    if (fence == NULL || fence->stream != block->stream) {
        fence = gm_pool_switch_fence(pool, block->stream);
        if (fence == NULL) {
            GM_TRY(wait_instead(block->stream, error));
        }
    }
    gm_span *span = block->detail;
    pool->block_bytes -= span->bytes;
    gm_pool_give(pool, span, fence);
    gm_block_retire(block);
    return GM_OK;
}

static gm_kind release_idle(gm_resource *base, gm_error *error) {
    gm_pool *pool = (gm_pool *)base;
    GM_TRY(gm_pool_retire_delayed(pool, 0, error));
    return pool->paging ? gm_pool_trim_pages(pool, error) : gm_pool_trim_segments(pool, error);
}

static gm_kind reclaim(gm_resource *base, gm_reclaim depth, gm_error *error) {
    GM_TRY(gm_pool_retire_delayed((gm_pool *)base, 0, error));
    if (depth >= GM_RECLAIM_REAP) {
        GM_TRY(gm_pool_settle((gm_pool *)base, error));
    }
    return depth == GM_RECLAIM_TRIM ? release_idle(base, error) : GM_OK;
}

/* The core has trimmed the pool, so an arena is left only if the driver would not take it. */
static void finish(gm_resource *base) {
    gm_pool *pool = (gm_pool *)base;
    gm_pool_free_fences(pool);
    if (pool->paging && atomic_load(&pool->device->poisoned)) {
        gm_pool_abandon_pages(pool);
    }
    while (pool->arenas) {
        gm_arena *arena = pool->arenas;
        pool->arenas = arena->next;
        free(arena->physical.items);
        free(arena);
    }
    gm_pool_free_spans(pool);
    free(pool->loose_pages.items);
}

static const gm_layer_type pool_type = {.name = "pool",
                                        .allocate = allocate,
                                        .deallocate = deallocate,
                                        .reclaim = reclaim,
                                        .release_idle = release_idle,
                                        .finish = finish,
                                        .makes_blocks = true,
                                        .tracks_use = true};

static const gm_layer_type host_pool_type = {.name = "pool",
                                             .allocate = allocate_for_host,
                                             .deallocate = deallocate_for_host,
                                             .reclaim = reclaim,
                                             .release_idle = release_idle,
                                             .finish = finish,
                                             .makes_blocks = true,
                                             .tracks_use = true};

static gm_kind choose_page(uint64_t capacity, gm_pool_options options, uint64_t granularity,
                           uint64_t *page, gm_error *error) {
    *page = options.page_size;
    if (*page == 0) {
        /* Pinning is slow, and takes memory from the whole system, so such pools grow gently. */
        *page = options.memory == GM_MEMORY_DEVICE
                    ? default_page(gm_min(options.limit, capacity), granularity)
                    : SMALL_PAGE;
    }
    if ((*page & (*page - 1)) != 0 || *page < granularity || *page > LARGEST_PAGE) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "page_size must be a power of two from %s to %s, not %s",
                       GM_SIZE(granularity), GM_SIZE(LARGEST_PAGE), GM_SIZE(*page));
    }
    return GM_OK;
}

gm_kind gm_pool_create(gm_device *device, gm_pool_options options, gm_resource **out,
                       gm_error *error) {
    uint64_t page = 0;
    uint64_t granularity = options.memory == GM_MEMORY_DEVICE ? GM_BLOCK_ALIGNMENT : SMALL_PAGE;
    const gm_provider *provider;
    GM_TRY(gm_provider_for(device, options.memory, &provider, error));
    if (provider->paging) {
        GM_TRY(provider->paging->granularity(device, &granularity, error));
    }
    GM_TRY(choose_page(provider->capacity(device), options, granularity, &page, error));
    gm_pool *pool = gm_leaf_new(options.memory == GM_MEMORY_DEVICE ? &pool_type : &host_pool_type,
                                sizeof *pool, device, provider);
    if (pool == NULL) {
        return gm_fail_host_memory(error);
    }
    pool->device = device;
    pool->provider = provider;
    pool->paging = provider->paging;
    pool->granularity = granularity;
    set_page(pool, page);
    pool->chooses_page = pool->paging && options.page_size == 0 && page > SMALL_PAGE;
    pool->base.stack->limit = gm_round_up(options.limit, page);
    pool->base.capacity = gm_min(pool->base.stack->limit, pool->base.capacity);
    *out = &pool->base;
    return GM_OK;
}
