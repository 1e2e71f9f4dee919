/* Physical pages under the pool's address space. A page is idle when it lies wholly in a hole, so
 * the warm path keeps no count for it. */
#include <stdlib.h>

#include "base/bits.h"
#include "memory/pool/pool.h"

/* Address space is cheap, but each page of it has a table entry in the host. */
#define LARGEST_USUAL_ARENA (1024 * GM_GIB)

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

static gm_kind release_loose_pages(gm_pool *pool, gm_error *error) {
    while (pool->loose_pages.count > 0) {
        gm_page page = pool->loose_pages.items[pool->loose_pages.count - 1];
        GM_TRY(pool->paging->release(pool->device, page, error));
        pool->loose_pages.count--;
        gm_stack_count_returned(pool->base.stack, pool->page_bytes);
    }
    return GM_OK;
}

static uint64_t evictable_in(const gm_pool *pool, const gm_span *hole, page_range spared) {
    page_range idle = pages_within(pool, hole);
    return mapped_in(idle) - mapped_in(overlap(idle, spared));
}

static uint64_t count_evictable(const gm_pool *pool, page_range spared) {
    uint64_t count = 0;
    for (gm_span *hole = NULL; (hole = gm_pool_next_hole(pool, hole, pool->page_bytes));) {
        count += evictable_in(pool, hole, spared);
    }
    return count;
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
    page_range idle = pages_within(pool, hole);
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
        if (stack->reserved_bytes >= pool->limit) {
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
        gm_stack_count_reserved(stack, pool->page_bytes);
        assert(stack->reserved_bytes <= pool->limit);
    }
    return GM_OK;
}

/* Makes `wanted` pages loose: new ones while there is room, then idle ones. Nothing is unmapped
 * for a request that cannot be met. */
static gm_kind gather_pages(gm_pool *pool, uint64_t wanted, page_range spared, gm_error *error) {
    gm_kind kind = create_pages(pool, wanted, error);
    if (kind != GM_OUT_OF_MEMORY ||
        pool->loose_pages.count + count_evictable(pool, spared) < wanted) {
        return kind;
    }
    while (pool->loose_pages.count < wanted) {
        GM_TRY(evict_from(pool, highest_evictable(pool, spared), spared, wanted, error));
    }
    return GM_OK;
}

static gm_kind map_loose_pages(gm_pool *pool, page_range range, gm_error *error) {
    gm_arena *arena = range.arena;
    for (uint64_t page = range.first; page < range.end; page++) {
        uint64_t ptr = address_of(pool, arena, page);
        if (!gm_bit(arena->mapped, page)) {
            gm_page physical = pool->loose_pages.items[pool->loose_pages.count - 1];
            GM_TRY(pool->paging->map(pool->device, ptr, pool->page_bytes, physical, error));
            pool->loose_pages.count--;
            arena->physical.items[page] = physical;
            gm_bit_put(arena->mapped, page, true);
        }
        if (!gm_bit(arena->usable, page)) {
            GM_TRY(pool->paging->grant(pool->device, ptr, pool->page_bytes, error));
        }
    }
    return GM_OK;
}

/* Pages that are mapped but not usable were never handed out. Whatever cannot be undone here stays
 * counted as reserved, for the next allocation or trim. */
static void roll_back(gm_pool *pool, page_range range) {
    gm_error later;
    for (uint64_t page = range.first; page < range.end; page++) {
        if (gm_bit(range.arena->mapped, page) && !gm_bit(range.arena->usable, page)) {
            unmap(pool, range.arena, page, &later);
        }
    }
    release_loose_pages(pool, &later);
}

gm_kind gm_pool_map(gm_pool *pool, gm_place place, gm_error *error) {
    page_range range = pages_under(pool, place);
    if (!GM_ARRAY_RESERVE(&range.arena->physical, range.end)) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gather_pages(pool, range.end - range.first - mapped_in(range), range, error);
    if (kind == GM_OK) {
        kind = map_loose_pages(pool, range, error);
    }
    if (kind != GM_OK) {
        roll_back(pool, range);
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
    GM_TRY(release_loose_pages(pool, error));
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
