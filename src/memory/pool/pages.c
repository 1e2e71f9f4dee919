/* Physical pages under the pool's address space. A page is idle when it lies wholly in a hole, so
 * the warm path keeps no count for it. */
#include <stdlib.h>

#include "base/bits.h"
#include "memory/pool/pool.h"

/* Address space is cheap, but each page of it has a table entry in the host. */
#define LARGEST_USUAL_ARENA (1024 * GM_GIB)

enum {
    MOVES_BETWEEN_ASKING = 16, /* a card that has refused a page */
    HOLES_SEARCHED = 64,       /* for a place whose pages are present */

    /* A block that holds one more page brings the pool nearer to refusing a request, so that must
     * save more than this many moves. */
    MOVES_WORTH_A_PAGE = 2,

    /* Best fit packs up to 0.7% tighter on our traces. So a pool keeps to it once a move has left
     * less than this share of its pages idle. */
    SPARE_SHARE = 64
};

/* Pages [first, end) of an arena. */
typedef struct {
    gm_arena *arena;
    uint64_t first;
    uint64_t end;
} page_range;

static uint64_t page_of(const gm_pool *pool, const gm_arena *arena, uint64_t ptr) {
    return (ptr - arena->base) >> pool->page_shift;
}

static uint64_t address_of(const gm_pool *pool, const gm_arena *arena, uint64_t page) {
    return arena->base + (page << pool->page_shift);
}

static page_range pages_under(const gm_pool *pool, gm_place place) {
    gm_arena *arena = place.hole->arena;
    return (page_range){arena, page_of(pool, arena, place.ptr),
                        page_of(pool, arena, place.ptr + place.bytes - 1) + 1};
}

static page_range pages_within(const gm_pool *pool, const gm_span *hole) {
    return (page_range){hole->arena, page_of(pool, hole->arena, hole->ptr + pool->page_bytes - 1),
                        page_of(pool, hole->arena, hole->ptr + hole->hole_bytes)};
}

static page_range overlap(page_range a, page_range b) {
    uint64_t first = gm_max(a.first, b.first);
    uint64_t end = a.arena == b.arena ? gm_min(a.end, b.end) : 0;
    return (page_range){a.arena, first, gm_max(first, end)};
}

static uint64_t mapped_in(page_range range) {
    return gm_bits_count(range.arena->mapped, range.first, range.end);
}

static uint64_t missing_in(page_range range) {
    return range.end - range.first - mapped_in(range);
}

/* Leaves out the far end of the arena, which is long and has never been mapped. */
static page_range idle_pages(const gm_pool *pool, const gm_span *hole) {
    return overlap(pages_within(pool, hole),
                   (page_range){hole->arena, 0, hole->arena->physical.capacity});
}

bool gm_pool_is_usable(const gm_pool *pool, gm_place place) {
    page_range range = pages_under(pool, place);
    return range.arena->usable == NULL ||
           gm_bits_all(range.arena->usable, range.first, range.end - 1);
}

uint64_t gm_pool_pages_pinned_by(const gm_pool *pool, gm_place place) {
    page_range pinned = overlap(pages_under(pool, place), pages_within(pool, place.hole));
    return pinned.end - pinned.first;
}

static gm_arena *new_arena(const gm_pool *pool, uint64_t bytes) {
    uint64_t pages = bytes >> pool->page_shift;
    uint64_t words = gm_bits_words(pages);
    gm_arena *arena = calloc(1, sizeof *arena + 2 * words * sizeof(uint64_t));
    if (arena) {
        arena->bytes = bytes;
        arena->mapped = (uint64_t *)(arena + 1);
        arena->usable = arena->mapped + words;
    }
    return arena;
}

static gm_kind reserve(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error) {
    gm_arena *arena = new_arena(pool, bytes);
    if (arena == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind =
        pool->paging->reserve(pool->device, bytes, pool->granularity, &arena->base, error);
    if (kind != GM_OK) {
        free(arena);
        return kind;
    }
    *hole = gm_pool_add_arena(pool, arena);
    return GM_OK;
}

gm_kind gm_pool_reserve_arena(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error) {
    uint64_t least = gm_round_up(bytes, pool->page_bytes);
    uint64_t usual =
        gm_round_up(gm_min(2 * pool->base.capacity, LARGEST_USUAL_ARENA), pool->page_bytes);
    gm_kind kind = reserve(pool, gm_max(usual, least), hole, error);
    return kind == GM_OUT_OF_MEMORY && least < usual ? reserve(pool, least, hole, error) : kind;
}

/* Makes a mapped page loose. No queued work may touch it. */
static gm_kind unmap(gm_pool *pool, gm_arena *arena, uint64_t page, gm_error *error) {
    assert(gm_bit(arena->mapped, page) && pool->loose_pages.count < pool->loose_pages.capacity);
    GM_TRY(
        pool->paging->unmap(pool->device, address_of(pool, arena, page), pool->page_bytes, error));
    gm_bit_put(arena->mapped, page, false);
    gm_bit_put(arena->usable, page, false);
    arena->usable_bytes = gm_min(arena->usable_bytes, page << pool->page_shift);
    pool->loose_pages.items[pool->loose_pages.count++] = arena->physical.items[page];
    return GM_OK;
}

static gm_kind release_loose_pages(gm_pool *pool, size_t keep, gm_error *error) {
    while (pool->loose_pages.count > keep) {
        gm_page page = pool->loose_pages.items[pool->loose_pages.count - 1];
        GM_TRY(pool->paging->release(pool->device, page, error));
        pool->loose_pages.count--;
        pool->moves_before_asking = 0;
        pool->is_cramped = false;
        gm_stack_count_returned(pool->base.stack, pool->page_bytes);
    }
    return GM_OK;
}

static uint64_t evictable_in(const gm_pool *pool, const gm_span *hole, page_range spared) {
    page_range idle = idle_pages(pool, hole);
    return mapped_in(idle) - mapped_in(overlap(idle, spared));
}

/* Whether loose and idle pages are enough for the place, with `spare` left over. */
static bool can_supply(const gm_pool *pool, gm_place place, uint64_t spare) {
    page_range range = pages_under(pool, place);
    uint64_t wanted = missing_in(range) + spare;
    uint64_t count = pool->loose_pages.count;
    for (gm_span *hole = NULL;
         count < wanted && (hole = gm_pool_next_hole(pool, hole, pool->page_bytes));) {
        count += evictable_in(pool, hole, range);
    }
    return count >= wanted;
}

static gm_span *highest_evictable(const gm_pool *pool, page_range spared) {
    gm_span *highest = NULL;
    for (gm_span *hole = NULL; (hole = gm_pool_next_hole(pool, hole, pool->page_bytes));) {
        if ((!highest || hole->ptr > highest->ptr) && evictable_in(pool, hole, spared) > 0) {
            highest = hole;
        }
    }
    return highest;
}

/* Unmaps the hole's idle pages from the top, until `wanted` are loose. */
static gm_kind evict_from(gm_pool *pool, gm_span *hole, page_range spared, uint64_t wanted,
                          gm_error *error) {
    page_range idle = idle_pages(pool, hole);
    page_range kept = overlap(idle, spared);
    for (uint64_t page = idle.end; page-- > idle.first && pool->loose_pages.count < wanted;) {
        if (gm_bit(idle.arena->mapped, page) && (page < kept.first || page >= kept.end)) {
            gm_place place = {hole, address_of(pool, idle.arena, page), pool->page_bytes};
            GM_TRY(gm_pool_wait_for(pool, place, NULL, error));
            GM_TRY(unmap(pool, idle.arena, page, error));
        }
    }
    return GM_OK;
}

static gm_kind create_pages(gm_pool *pool, uint64_t wanted, gm_error *error) {
    gm_stack *stack = pool->base.stack;
    while (pool->loose_pages.count < wanted) {
        if (pool->page_bytes > stack->limit - stack->reserved_bytes) {
            return gm_pool_fail_at_limit(error);
        }
        /* Room for every page to come loose, so that giving them back needs no host memory. */
        uint64_t mapped = (stack->reserved_bytes >> pool->page_shift) - pool->loose_pages.count;
        if (!GM_ARRAY_RESERVE(&pool->loose_pages, mapped + 1)) {
            return gm_fail_host_memory(error);
        }
        gm_page *page = &pool->loose_pages.items[pool->loose_pages.count];
        GM_TRY(pool->paging->create(pool->device, pool->page_bytes, page, error));
        pool->loose_pages.count++;
        pool->is_cramped = false;
        gm_stack_count_reserved(stack, pool->page_bytes);
        assert(stack->reserved_bytes <= stack->limit);
    }
    return GM_OK;
}

/* The start of the next run of mapped pages after the one at `ptr`, or else the hole's end. */
static uint64_t next_run(const gm_pool *pool, const gm_span *hole, uint64_t ptr) {
    const gm_arena *arena = hole->arena;
    uint64_t end = idle_pages(pool, hole).end;
    uint64_t gap = gm_bits_find(arena->mapped, page_of(pool, arena, ptr), end, false);
    uint64_t run = gm_bits_find(arena->mapped, gap, end, true);
    return run < end ? address_of(pool, arena, run) : hole->ptr + hole->hole_bytes;
}

/* The place to which the fewest pages must move: `usual`, or the start of a hole or of a run. */
static gm_place cheapest_place(const gm_pool *pool, gm_place usual) {
    uint64_t usually_pinned = gm_pool_pages_pinned_by(pool, usual);
    uint64_t least = missing_in(pages_under(pool, usual));
    gm_place best = usual;
    gm_span *hole = gm_pool_next_hole(pool, NULL, usual.bytes);
    for (int seen = 0; hole && least > 0 && seen < HOLES_SEARCHED; seen++) {
        for (gm_place place = {hole, hole->ptr, usual.bytes};
             least > 0 && place.ptr + place.bytes <= hole->ptr + hole->hole_bytes;
             place.ptr = next_run(pool, hole, place.ptr)) {
            uint64_t pinned = gm_max(gm_pool_pages_pinned_by(pool, place), usually_pinned);
            uint64_t cost = missing_in(pages_under(pool, place)) +
                            MOVES_WORTH_A_PAGE * (pinned - usually_pinned);
            if (cost < least) {
                least = cost;
                best = place;
            }
        }
        hole = gm_pool_next_hole(pool, hole, usual.bytes);
    }
    return best;
}

/* Sees whether the block can do without new pages, and changes its place if that saves moves. */
static bool make_do(gm_pool *pool, gm_place *place) {
    if (!pool->is_cramped) {
        gm_place cheapest = cheapest_place(pool, *place);
        uint64_t spare = (pool->base.stack->reserved_bytes >> pool->page_shift) / SPARE_SHARE;
        if (gm_pool_is_usable(pool, cheapest) || can_supply(pool, cheapest, spare)) {
            *place = cheapest;
            return true;
        }
    }
    bool can = can_supply(pool, *place, 0);
    pool->is_cramped |= can;
    return can;
}

/* Makes sure that loose and idle pages are enough for the place, which it may change. New pages
 * come first, unless one was refused lately. */
static gm_kind find_pages(gm_pool *pool, gm_place *place, gm_error *error) {
    if (pool->moves_before_asking > 0 && make_do(pool, place)) {
        return GM_OK;
    }
    pool->moves_before_asking = 0;
    gm_kind kind = create_pages(pool, missing_in(pages_under(pool, *place)), error);
    if (kind == GM_OUT_OF_MEMORY && make_do(pool, place)) {
        pool->moves_before_asking = MOVES_BETWEEN_ASKING;
        return GM_OK;
    }
    return kind;
}

/* cuMemUnmap takes exactly what one cuMemMap mapped, so pages move one at a time. */
static gm_kind move_pages_to(gm_pool *pool, page_range range, gm_error *error) {
    gm_arena *arena = range.arena;
    if (!GM_ARRAY_RESERVE(&arena->physical, range.end)) {
        return gm_fail_host_memory(error);
    }
    uint64_t wanted = missing_in(range);
    if (pool->loose_pages.count < wanted) {
        pool->moves_before_asking--;
    }
    while (pool->loose_pages.count < wanted) {
        GM_TRY(evict_from(pool, highest_evictable(pool, range), range, wanted, error));
    }
    for (uint64_t page = range.first; page < range.end; page++) {
        if (!gm_bit(arena->mapped, page)) {
            gm_page physical = pool->loose_pages.items[pool->loose_pages.count - 1];
            GM_TRY(pool->paging->map(pool->device, address_of(pool, arena, page), pool->page_bytes,
                                     physical, error));
            pool->loose_pages.count--;
            arena->physical.items[page] = physical;
            gm_bit_put(arena->mapped, page, true);
        }
    }
    return GM_OK;
}

/* One call for each run of pages that lack access. The others may be in use, and are left alone. */
static gm_kind grant_access(gm_pool *pool, page_range range, gm_error *error) {
    const gm_arena *arena = range.arena;
    uint64_t first = gm_bits_find(arena->usable, range.first, range.end, false);
    while (first < range.end) {
        uint64_t end = gm_bits_find(arena->usable, first, range.end, true);
        GM_TRY(pool->paging->grant(pool->device, address_of(pool, arena, first),
                                   (end - first) << pool->page_shift, error));
        first = gm_bits_find(arena->usable, end, range.end, false);
    }
    return GM_OK;
}

/* Pages that are mapped but not usable were never handed out. Whatever cannot be undone here stays
 * counted as reserved, for the next allocation or trim. */
static void roll_back(gm_pool *pool, page_range range, size_t loose_before) {
    gm_error later;
    for (uint64_t page = range.first; page < range.end; page++) {
        if (gm_bit(range.arena->mapped, page) && !gm_bit(range.arena->usable, page)) {
            unmap(pool, range.arena, page, &later);
        }
    }
    release_loose_pages(pool, loose_before, &later);
}

gm_kind gm_pool_map(gm_pool *pool, gm_place *place, gm_error *error) {
    size_t loose_before = pool->loose_pages.count;
    gm_kind kind = find_pages(pool, place, error);
    page_range range = pages_under(pool, *place);
    kind = kind == GM_OK ? move_pages_to(pool, range, error) : kind;
    kind = kind == GM_OK ? grant_access(pool, range, error) : kind;
    if (kind != GM_OK) {
        roll_back(pool, range, loose_before);
        return kind;
    }
    for (uint64_t page = range.first; page < range.end; page++) {
        gm_bit_put(range.arena->usable, page, true);
    }
    gm_arena *arena = range.arena;
    while (arena->usable_bytes < arena->bytes &&
           gm_bit(arena->usable, arena->usable_bytes >> pool->page_shift)) {
        arena->usable_bytes += pool->page_bytes;
    }
    return GM_OK;
}

gm_kind gm_pool_trim_pages(gm_pool *pool, gm_error *error) {
    for (gm_span *hole = NULL; (hole = gm_pool_next_hole(pool, hole, pool->page_bytes));) {
        GM_TRY(evict_from(pool, hole, (page_range){0}, UINT64_MAX, error));
    }
    GM_TRY(release_loose_pages(pool, 0, error));
    for (gm_arena *arena = pool->arenas, *next; arena; arena = next) {
        next = arena->next;
        if (gm_arena_is_idle(arena)) {
            GM_TRY(pool->paging->unreserve(pool->device, arena->base, arena->bytes, error));
            gm_pool_remove_arena(pool, arena);
        }
    }
    return GM_OK;
}

void gm_pool_abandon_pages(gm_pool *pool) {
    for (const gm_arena *arena = pool->arenas; arena; arena = arena->next) {
        for (uint64_t page = 0; page < arena->bytes >> pool->page_shift; page++) {
            if (gm_bit(arena->mapped, page)) {
                pool->paging->abandon_page(pool->device, arena->physical.items[page],
                                           address_of(pool, arena, page), pool->page_bytes);
            }
        }
        pool->paging->abandon_addresses(pool->device, arena->base, arena->bytes);
    }
    for (size_t i = 0; i < pool->loose_pages.count; i++) {
        pool->paging->abandon_page(pool->device, pool->loose_pages.items[i], 0, 0);
    }
}
