/* Growth by whole segments, for a provider that has no pages. */
#include <stdlib.h>

#include "memory/pool/pool.h"

enum {
    USUAL_PAGES = 16
};

static gm_kind add(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error) {
    gm_stack *stack = pool->base.stack;
    if (bytes > stack->limit - stack->reserved_bytes) {
        return gm_pool_fail_at_limit(error);
    }
    gm_arena *arena = calloc(1, sizeof *arena);
    if (arena == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = pool->provider->allocate(pool->device, bytes, &arena->base, error);
    if (kind != GM_OK) {
        free(arena);
        return kind;
    }
    arena->bytes = bytes;
    arena->usable_bytes = bytes;
    gm_stack_count_reserved(stack, bytes);
    *hole = gm_pool_add_arena(pool, arena);
    return GM_OK;
}

gm_kind gm_pool_add_segment(gm_pool *pool, uint64_t bytes, gm_span **hole, gm_error *error) {
    uint64_t least = gm_round_up(bytes, pool->page_bytes);
    gm_kind kind = add(pool, gm_max(least, USUAL_PAGES * pool->page_bytes), hole, error);
    if (kind != GM_OUT_OF_MEMORY) {
        return kind;
    }
    *hole = gm_pool_next_hole(pool, NULL, bytes);
    if (*hole) {
        return GM_OK;
    }
    GM_TRY(gm_pool_trim_segments(pool, error));
    return add(pool, least, hole, error);
}

gm_kind gm_pool_trim_segments(gm_pool *pool, gm_error *error) {
    for (gm_arena *arena = pool->arenas, *next; arena; arena = next) {
        next = arena->next;
        if (gm_arena_is_idle(arena)) {
            gm_place whole = {arena->first, arena->base, arena->bytes};
            GM_TRY(gm_pool_wait_for(pool, whole, NULL, error));
            GM_TRY(pool->provider->free(pool->device, arena->base, error));
            gm_stack_count_returned(pool->base.stack, arena->bytes);
            gm_pool_remove_arena(pool, arena);
        }
    }
    return GM_OK;
}
