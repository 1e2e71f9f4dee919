/* The final segments name their pools, so this starts from them and undoes the events one by one.
 *
 * Only recent versions of PyTorch name the pool in an event. With others, a segment that was given
 * back before the snapshot counts as private if graphs were captured on its stream. That errs
 * towards a larger card. */
#include "trace/snapshot_pools.h"

#include <search.h>
#include <stdlib.h>

#include "base/size.h"

typedef struct {
    uint64_t start;
    uint64_t end;
    uint64_t stream_id;
    uint32_t pool; /* an index plus one, or GM_NO_POOL */
} range;

typedef struct {
    gm_trace *trace;
    void *ranges;           /* a tsearch tree of the reserved memory; no two overlap */
    gm_map held;            /* a pool, to its bytes in `ranges` */
    uint64_t total;         /* of the private ones */
    gm_map capture_streams; /* a set */
    uint32_t nameless_pool; /* 0 until one is needed */
} finder;

/* Ranges that overlap are equal, so a search finds any that overlaps its key. */
static int compare_ranges(const void *left, const void *right) {
    const range *a = left;
    const range *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static range range_of(const gm_snapshot_event *event) {
    uint64_t bytes = gm_min(event->request.bytes, UINT64_MAX - event->address);
    return (range){event->address, event->address + bytes, event->request.stream_id,
                   event->request.pool};
}

static range *find(const finder *self, range wanted) {
    void *node = wanted.start < wanted.end ? tfind(&wanted, &self->ranges, compare_ranges) : NULL;
    return node ? *(range **)node : NULL;
}

/* `added` overlaps nothing. These three give false if the host is out of memory. */
static bool add(finder *self, range added) {
    if (added.start >= added.end) {
        return true;
    }
    gm_map_entry *held = gm_map_insert(&self->held, added.pool);
    range *copy = held ? malloc(sizeof *copy) : NULL;
    if (copy == NULL) {
        return false;
    }
    *copy = added;
    if (tsearch(copy, &self->ranges, compare_ranges) == NULL) {
        free(copy);
        return false;
    }
    if (added.pool == GM_NO_POOL) {
        return true;
    }
    self->total += added.end - added.start;
    held->number += added.end - added.start;
    uint64_t *peak = &self->trace->private_pools.items[added.pool - 1].peak_bytes;
    *peak = gm_max(*peak, gm_min(held->number, GM_SIZE_MAX));
    return true;
}

/* An expandable segment is mapped in pieces, so a part of a range may go. */
static bool cut(finder *self, range gone) {
    for (range *found; (found = find(self, gone)) != NULL;) {
        range below = *found;
        range above = *found;
        if (found->pool != GM_NO_POOL) {
            self->total -= found->end - found->start;
            gm_map_find(&self->held, found->pool)->number -= found->end - found->start;
        }
        tdelete(found, &self->ranges, compare_ranges);
        free(found);
        below.end = gone.start;
        above.start = gone.end;
        if (!add(self, below) || !add(self, above)) {
            return false;
        }
    }
    return true;
}

static bool is_private(uint32_t pool) {
    return pool != GM_NO_POOL && pool != GM_POOL_NOT_GIVEN;
}

static bool restore(finder *self, gm_snapshot_event *segment) {
    range restored = range_of(segment);
    if (restored.pool == GM_POOL_NOT_GIVEN && segment->action == GM_SNAPSHOT_RELEASE &&
        gm_map_find(&self->capture_streams, restored.stream_id) != NULL) {
        if (self->nameless_pool == 0) {
            if (!GM_ARRAY_PUSH(&self->trace->private_pools, (gm_private_pool){0})) {
                return false;
            }
            self->nameless_pool = (uint32_t)self->trace->private_pools.count;
        }
        restored.pool = self->nameless_pool;
    }
    segment->request.pool = restored.pool = is_private(restored.pool) ? restored.pool : GM_NO_POOL;
    return cut(self, restored) && add(self, restored);
}

/* No graph can be captured on the default stream. */
static bool find_capture_streams(finder *self, const gm_snapshot_events *segments) {
    for (size_t i = 0; i < segments->count; i++) {
        const gm_snapshot_event *segment = &segments->items[i];
        if ((is_private(segment->request.pool) || segment->begins_capture) &&
            segment->request.stream_id != 0 &&
            gm_map_insert(&self->capture_streams, segment->request.stream_id) == NULL) {
            return false;
        }
    }
    return true;
}

static void mark_block(const finder *self, gm_snapshot_event *block) {
    const range *home = find(self, range_of(block));
    if (home != NULL && home->stream_id == block->request.stream_id) {
        block->request.pool = home->pool;
    }
}

static bool undo(finder *self, gm_snapshot_event *event) {
    if (event->action == GM_SNAPSHOT_ALLOCATE) {
        mark_block(self, event);
    } else if (event->action == GM_SNAPSHOT_RESERVE || event->action == GM_SNAPSHOT_RELEASE) {
        uint64_t after = gm_min(self->total, GM_SIZE_MAX);
        bool fits = event->action == GM_SNAPSHOT_RESERVE ? cut(self, range_of(event))
                                                         : restore(self, event);
        event->private_bytes = after;
        return fits;
    }
    return true;
}

static bool rewind_events(finder *self, gm_snapshot_data *data) {
    bool fits = find_capture_streams(self, &data->final_segments) &&
                find_capture_streams(self, &data->events);
    for (size_t i = 0; i < data->final_segments.count && fits; i++) {
        fits = restore(self, &data->final_segments.items[i]);
    }
    for (size_t i = data->events.count; i > 0 && fits; i--) {
        fits = undo(self, &data->events.items[i - 1]);
    }
    return fits;
}

/* Empties the tree. A key that overlaps everything finds the root, so this descends from there. */
static bool take_early_segments(finder *self) {
    for (range *lowest; (lowest = find(self, (range){0, UINT64_MAX, 0, 0}));) {
        for (range *lower; (lower = find(self, (range){0, lowest->start, 0, 0}));) {
            lowest = lower;
        }
        gm_trace_segment segment = {0,
                                    lowest->start,
                                    lowest->end - lowest->start,
                                    lowest->stream_id,
                                    lowest->pool,
                                    GM_SEGMENT_EARLY};
        if (!GM_ARRAY_PUSH(&self->trace->segments, segment) || !cut(self, *lowest)) {
            return false;
        }
    }
    return true;
}

gm_kind gm_snapshot_find_private(gm_trace *trace, gm_snapshot_data *data,
                                 gm_snapshot_events *early_blocks, uint64_t *early_bytes,
                                 gm_error *error) {
    finder self = {.trace = trace};
    bool fits = rewind_events(&self, data);
    for (size_t i = 0; i < early_blocks->count; i++) {
        mark_block(&self, &early_blocks->items[i]);
    }
    *early_bytes = gm_min(self.total, GM_SIZE_MAX);
    fits = fits && take_early_segments(&self);
    tdestroy(self.ranges, free);
    gm_map_free(&self.held);
    gm_map_free(&self.capture_streams);
    return fits ? GM_OK : gm_fail_host_memory(error);
}
