/* Fences order the reuse of free memory after the work of the stream that freed it. */
#include <stdlib.h>

#include "memory/pool/pool.h"

void gm_pool_end_fence(gm_pool *pool, gm_fence *fence) {
    assert(fence->span_count == 0);
    gm_map_remove(&pool->fences, fence->stream->id);
    gm_event_clear(pool->device, &fence->event);
    gm_stream_release(fence->stream);
    fence->next_spare = pool->spare_fences;
    pool->spare_fences = fence;
    pool->recent = pool->recent == fence ? NULL : pool->recent;
}

static gm_fence *new_fence(gm_pool *pool, gm_stream *stream) {
    if (pool->spare_fences == NULL) {
        pool->spare_fences = calloc(1, sizeof(gm_fence));
    }
    gm_fence *fence = pool->spare_fences;
    gm_map_entry *entry = fence ? gm_map_insert(&pool->fences, stream->id) : NULL;
    if (entry == NULL) {
        return NULL;
    }
    pool->spare_fences = fence->next_spare;
    *fence = (gm_fence){.stream = stream};
    gm_stream_retain(stream);
    entry->pointer = fence;
    return fence;
}

gm_fence *gm_pool_switch_fence(gm_pool *pool, gm_stream *stream) {
    if (pool->recent && pool->recent->span_count == 0) {
        gm_pool_end_fence(pool, pool->recent);
    }
    gm_fence *fence = gm_map_pointer(&pool->fences, stream->id);
    pool->recent = fence ? fence : new_fence(pool, stream);
    return pool->recent;
}

static gm_kind wait_for_fence(gm_pool *pool, gm_fence *fence, uint64_t tick, gm_stream *stream,
                              gm_error *error) {
    if (fence->recorded_tick < tick) {
        GM_TRY(gm_event_record(&fence->event, fence->stream, error));
        fence->recorded_tick = pool->tick;
        fence->last_waiter = 0;
    }
    if (stream == NULL) {
        GM_TRY(gm_event_synchronize(pool->device, &fence->event, error));
        fence->settled_tick = fence->recorded_tick;
    } else if (fence->last_waiter != stream->id + 1) {
        GM_TRY(gm_stream_wait(stream, &fence->event, error));
        fence->last_waiter = stream->id + 1;
    }
    return GM_OK;
}

gm_kind gm_pool_wait_for(gm_pool *pool, gm_place place, gm_stream *stream, gm_error *error) {
    uint64_t end = place.ptr + place.bytes;
    for (const gm_span *span = place.hole; span && span->ptr < end; span = span->after) {
        if (span->ptr + span->bytes > place.ptr && !gm_span_is_ready_for(span, stream)) {
            /* The program cannot rely on this wait, so the race checks must not count it. */
            gm_observer_hide();
            gm_kind kind = wait_for_fence(pool, span->fence, span->tick, stream, error);
            gm_observer_unhide();
            GM_TRY(kind);
        }
    }
    return GM_OK;
}

static void end_all_fences(gm_pool *pool) {
    if (pool->recent && pool->recent->span_count == 0) {
        gm_pool_end_fence(pool, pool->recent);
    }
    /* With no recent fence, each ends with its last span, and the search stops at the last one. */
    pool->recent = NULL;
    gm_pool_clear_fences(pool);
    /* Shrink the map, or one burst of streams would slow down every later gm_pool_settle. */
    gm_map_free(&pool->fences);
}

gm_kind gm_pool_settle(gm_pool *pool, gm_error *error) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&pool->fences, entry));) {
        gm_fence *fence = entry->pointer;
        if (fence->span_count > 0) {
            GM_TRY(wait_for_fence(pool, fence, pool->tick, NULL, error));
        }
    }
    end_all_fences(pool);
    return GM_OK;
}

void gm_pool_free_fences(gm_pool *pool) {
    end_all_fences(pool);
    while (pool->spare_fences) {
        gm_fence *fence = pool->spare_fences;
        pool->spare_fences = fence->next_spare;
        free(fence);
    }
}
