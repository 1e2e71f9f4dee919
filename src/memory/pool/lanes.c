/* The streams that free memory was last used on, and waiting for them. */
#include <stdlib.h>

#include "memory/pool/pool.h"

void gm_pool_end_lane(gm_pool *pool, gm_lane *lane) {
    gm_map_remove(&pool->lanes, lane->stream->id);
    gm_event_clear(pool->device, &lane->event);
    gm_stream_release(lane->stream);
    lane->next_spare = pool->spare_lanes;
    pool->spare_lanes = lane;
    pool->recent = pool->recent == lane ? NULL : pool->recent;
}

static gm_lane *new_lane(gm_pool *pool, gm_stream *stream) {
    if (pool->spare_lanes == NULL) {
        pool->spare_lanes = calloc(1, sizeof(gm_lane));
    }
    gm_lane *lane = pool->spare_lanes;
    gm_map_entry *entry = lane ? gm_map_insert(&pool->lanes, stream->id) : NULL;
    if (entry == NULL) {
        return NULL;
    }
    pool->spare_lanes = lane->next_spare;
    *lane = (gm_lane){.stream = stream};
    gm_stream_retain(stream);
    entry->pointer = lane;
    return lane;
}

gm_lane *gm_pool_switch_lane(gm_pool *pool, gm_stream *stream) {
    if (pool->recent && pool->recent->span_count == 0) {
        gm_pool_end_lane(pool, pool->recent);
    }
    gm_lane *lane = gm_map_pointer(&pool->lanes, stream->id);
    pool->recent = lane ? lane : new_lane(pool, stream);
    return pool->recent;
}

static gm_kind wait_for_lane(gm_pool *pool, gm_lane *lane, uint64_t tick, gm_stream *stream,
                             gm_error *error) {
    if (lane->recorded_tick < tick) {
        GM_TRY(gm_event_record(&lane->event, lane->stream, error));
        lane->recorded_tick = pool->tick;
        lane->last_waiter = 0;
    }
    if (stream == NULL) {
        GM_TRY(gm_event_synchronize(pool->device, &lane->event, error));
        lane->settled_tick = lane->recorded_tick;
    } else if (lane->last_waiter != stream->id + 1) {
        GM_TRY(gm_stream_wait(stream, &lane->event, error));
        lane->last_waiter = stream->id + 1;
    }
    return GM_OK;
}

gm_kind gm_pool_wait_for(gm_pool *pool, gm_place place, gm_stream *stream, gm_error *error) {
    uint64_t end = place.ptr + place.bytes;
    for (const gm_span *span = place.hole; span && span->ptr < end; span = span->after) {
        if (span->ptr + span->bytes > place.ptr && !gm_span_is_ready_for(span, stream)) {
            /* No program can count on this wait, so it must excuse none of its races. */
            gm_observer_hide();
            gm_kind kind = wait_for_lane(pool, span->lane, span->tick, stream, error);
            gm_observer_unhide();
            GM_TRY(kind);
        }
    }
    return GM_OK;
}

static void end_all_lanes(gm_pool *pool) {
    if (pool->recent && pool->recent->span_count == 0) {
        gm_pool_end_lane(pool, pool->recent);
    }
    /* Now each lane ends with its last span, and the search for spans with the last lane. */
    pool->recent = NULL;
    gm_pool_clear_lanes(pool);
    /* Or every later settling would walk the room that a crowd of streams once needed. */
    gm_map_free(&pool->lanes);
}

gm_kind gm_pool_settle(gm_pool *pool, gm_error *error) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&pool->lanes, entry));) {
        gm_lane *lane = entry->pointer;
        if (lane->span_count > 0) {
            GM_TRY(wait_for_lane(pool, lane, pool->tick, NULL, error));
        }
    }
    end_all_lanes(pool);
    return GM_OK;
}

void gm_pool_free_lanes(gm_pool *pool) {
    end_all_lanes(pool);
    while (pool->spare_lanes) {
        gm_lane *lane = pool->spare_lanes;
        pool->spare_lanes = lane->next_spare;
        free(lane);
    }
}
