/* A PyTorch memory snapshot has the allocator's final state and the newest of its events. What came
 * before the first event, both blocks and reserved bytes, is worked out from the two. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/locate.h"
#include "trace/readers.h"
#include "trace/snapshot_pools.h"
#include "trace/snapshot_skips.h"

typedef struct {
    gm_builder *builder;
    gm_snapshot_data data;
    gm_map last_actions; /* an address, to the last thing that the events did there */
    gm_snapshot_events early_blocks;
    uint64_t reserved_bytes;
    bool knows_reserved_bytes;
    uint64_t early_reserved_bytes; /* by work from before the first event */
    uint64_t private_bytes;
    bool misses_capture; /* the events do not show how the private pools came to be */
    const gm_snapshot_event *fatal_refusal; /* NULL if there is none */
} reader;

static gm_kind at_event(gm_kind kind, const gm_snapshot_event *event, gm_error *error) {
    if (kind != GM_OK) {
        gm_error_locate(error, "offset %" PRIu32, event->offset);
    }
    return kind;
}

/* A block came before the events if the first event at its address frees it, or if it is live at
 * the end and no event has its address. */
static bool find_early_blocks(reader *self) {
    for (size_t i = 0; i < self->data.events.count; i++) {
        const gm_snapshot_event *event = &self->data.events.items[i];
        if (event->action != GM_SNAPSHOT_ALLOCATE && event->action != GM_SNAPSHOT_FREE) {
            continue;
        }
        size_t known = self->last_actions.count;
        gm_map_entry *last = gm_map_insert(&self->last_actions, event->address);
        bool is_early = self->last_actions.count > known && event->action == GM_SNAPSHOT_FREE;
        if (last == NULL || (is_early && !GM_ARRAY_PUSH(&self->early_blocks, *event))) {
            return false;
        }
        last->number = event->action;
    }
    for (size_t i = 0; i < self->data.final_blocks.count; i++) {
        const gm_snapshot_event *block = &self->data.final_blocks.items[i];
        const gm_map_entry *last = gm_map_find(&self->last_actions, block->address);
        if (last == NULL && !GM_ARRAY_PUSH(&self->early_blocks, *block)) {
            return false;
        }
        self->builder->anomalies[GM_ANOMALY_LATE_BLOCK] += last && last->number == GM_SNAPSHOT_FREE;
    }
    return true;
}

static gm_kind allocate_early_blocks(reader *self, gm_error *error) {
    gm_snapshot_events *blocks = &self->early_blocks;
    if (blocks->count == 0) {
        return GM_OK;
    }
    uint32_t fallback;
    GM_TRY(gm_builder_tag(self->builder, GM_TEXT("before recording"), &fallback, error));
    qsort(blocks->items, blocks->count, sizeof *blocks->items, gm_compare_snapshot_addresses);
    for (size_t i = 0; i < blocks->count; i++) {
        const gm_snapshot_event *block = &blocks->items[i];
        gm_recorded_request request = block->request;
        request.tag = request.tag == GM_UNTAGGED ? fallback : request.tag;
        request.clue = request.stack == GM_NO_STACK ? GM_CLUE_EARLY : request.clue;
        gm_kind kind = gm_builder_allocate_at(self->builder, block->address, request, error);
        GM_TRY(at_event(kind, block, error));
    }
    if (self->data.counts[GM_SNAPSHOT_ALLOCATE] > 0 && self->builder->trace->incomplete == NULL) {
        self->builder->anomalies[GM_ANOMALY_EARLY_BLOCK] = self->builder->trace->blocks.count;
    }
    return GM_OK;
}

/* Rewinds the reserved bytes to the first event. If the events reserve more than the segments have,
 * the segments are incomplete, and the least start that the events allow is taken. */
static gm_kind rewind_reserved_bytes(reader *self, gm_error *error) {
    uint64_t reserved = self->data.final_reserved_bytes;
    self->knows_reserved_bytes = reserved > 0;
    for (size_t i = self->data.events.count; i > 0; i--) {
        const gm_snapshot_event *event = &self->data.events.items[i - 1];
        if (event->action != GM_SNAPSHOT_RESERVE && event->action != GM_SNAPSHOT_RELEASE) {
            continue;
        }
        self->knows_reserved_bytes = true;
        if (event->action == GM_SNAPSHOT_RESERVE) {
            reserved -= gm_min(reserved, event->request.bytes);
        } else if (event->request.bytes <= GM_SIZE_MAX - reserved) {
            reserved += event->request.bytes;
        } else {
            return at_event(gm_fail(error, GM_CORRUPT, "size is too large"), event, error);
        }
    }
    self->reserved_bytes = reserved;
    self->builder->trace->recorded_peak_reserved_bytes = reserved;
    return GM_OK;
}

static gm_kind reserve(reader *self, uint64_t bytes, gm_error *error) {
    if (bytes > GM_SIZE_MAX - self->reserved_bytes) {
        return gm_fail(error, GM_CORRUPT, "size is too large");
    }
    self->reserved_bytes += bytes;
    uint64_t *peak = &self->builder->trace->recorded_peak_reserved_bytes;
    *peak = gm_max(*peak, self->reserved_bytes);
    return GM_OK;
}

/* A job that allocates again has caught the error and done without, as cuDNN does with a workspace
 * that is too large. Only a refusal that nothing follows shows memory that the job needed. */
static const gm_snapshot_event *find_fatal_refusal(const gm_snapshot_events *events) {
    for (size_t i = events->count; i > 0 && events->items[i - 1].action != GM_SNAPSHOT_ALLOCATE;
         i--) {
        if (events->items[i - 1].action == GM_SNAPSHOT_OUT_OF_MEMORY) {
            return &events->items[i - 1];
        }
    }
    return NULL;
}

static gm_kind refuse(reader *self, const gm_snapshot_event *event, gm_error *error) {
    GM_TRY(gm_builder_refuse(self->builder, event->request, event == self->fatal_refusal, error));
    gm_trace_refusal *refusal = &self->builder->trace->refusal;
    refusal->has_reserved_bytes = self->knows_reserved_bytes;
    refusal->reserved_bytes = self->reserved_bytes;
    refusal->has_device_free_bytes = event->has_device_free_bytes;
    refusal->device_free_bytes = gm_min(event->device_free_bytes, GM_SIZE_MAX);
    return GM_OK;
}

static gm_kind note_segment(reader *self, const gm_snapshot_event *event, gm_error *error) {
    gm_trace *trace = self->builder->trace;
    gm_trace_segment segment = {trace->events.count,
                                event->address,
                                event->request.bytes,
                                event->request.stream_id,
                                event->request.pool,
                                event->action == GM_SNAPSHOT_RESERVE ? GM_SEGMENT_RESERVED
                                : event->empties_cache               ? GM_SEGMENT_EMPTIED
                                                                     : GM_SEGMENT_RELEASED};
    self->private_bytes = event->private_bytes;
    return GM_ARRAY_PUSH(&trace->segments, segment) ? GM_OK : gm_fail_host_memory(error);
}

static gm_kind apply(reader *self, const gm_snapshot_event *event, gm_error *error) {
    self->builder->now = event->time;
    self->builder->freed_in = event->freed_in;
    switch ((gm_snapshot_action)event->action) {
    case GM_SNAPSHOT_ALLOCATE:
        return gm_builder_allocate_at(self->builder, event->address, event->request, error);
    case GM_SNAPSHOT_FREE:
        return gm_builder_deallocate_at(self->builder, event->address, NULL, error);
    case GM_SNAPSHOT_OUT_OF_MEMORY:
        return refuse(self, event, error);
    case GM_SNAPSHOT_RESERVE:
        GM_TRY(reserve(self, event->request.bytes, error));
        return note_segment(self, event, error);
    case GM_SNAPSHOT_RELEASE:
        /* The rewind began high enough for every release. */
        self->reserved_bytes -= event->request.bytes;
        return note_segment(self, event, error);
    case GM_SNAPSHOT_FREE_REQUEST:
    case GM_SNAPSHOT_IGNORED:
        break;
    }
    return GM_OK;
}

static gm_kind note_reserved_bytes(reader *self, gm_error *error) {
    gm_trace *trace = self->builder->trace;
    if (trace->private_pools.count > 0) {
        GM_TRY(
            gm_steps_add(&trace->private_bytes, trace->events.count, self->private_bytes, error));
    }
    return self->knows_reserved_bytes ? gm_steps_add(&trace->recorded.reserved, trace->events.count,
                                                     self->reserved_bytes, error)
                                      : GM_OK;
}

static gm_kind add_events(reader *self, gm_error *error) {
    self->fatal_refusal = find_fatal_refusal(&self->data.events);
    GM_TRY(note_reserved_bytes(self, error));
    GM_TRY(allocate_early_blocks(self, error));
    self->builder->trace->early_blocks = self->builder->trace->blocks.count;
    for (size_t i = 0; i < self->data.events.count; i++) {
        const gm_snapshot_event *event = &self->data.events.items[i];
        GM_TRY(at_event(apply(self, event, error), event, error));
        GM_TRY(note_reserved_bytes(self, error));
    }
    return GM_OK;
}

/* `skips_allocs` says that no segment_alloc was recorded. Where one kind of segment event is there
 * without the other, adding them up would count segments that never existed together. */
static gm_kind check_reserved_bytes(reader *self, bool skips_allocs, gm_error *error) {
    gm_trace *trace = self->builder->trace;
    bool has_releases = self->data.counts[GM_SNAPSHOT_RELEASE] > 0;
    bool adds_up = self->reserved_bytes == self->data.final_reserved_bytes;
    bool skips_frees = !adds_up && !has_releases && self->data.final_segments.count > 0;
    bool skips_both = self->knows_reserved_bytes && self->data.has_idle_blocks &&
                      trace->recorded_peak_reserved_bytes < trace->recorded_peak_live_bytes;
    if ((skips_allocs && has_releases) || skips_frees || skips_both) {
        trace->recorded_peak_reserved_bytes = 0;
        trace->recorded.reserved.count = 0;
        trace->segments.count = 0;
        trace->refusal.has_reserved_bytes = false;
        trace->refusal.reserved_bytes = 0;
        return gm_builder_note(self->builder, error,
                               "Segment events are missing, as with skip_actions, so what PyTorch "
                               "reserved is not known.");
    }
    if (!adds_up) {
        return gm_builder_note(self->builder, error,
                               "The events reserve more than the snapshot's segments hold; "
                               "PyTorch's reserved bytes come from the events.");
    }
    return GM_OK;
}

/* Returns why the job's peak is unknown, or NULL if it is known. PyTorch keeps what it has
 * reserved, so the bytes reserved before the first event bound any earlier peak. A recording that
 * began late shows the job's peak if it comes close to that bound and is not very short. */
static const char *why_incomplete(const reader *self) {
    const gm_trace *trace = self->builder->trace;
    const gm_snapshot_data *data = &self->data;
    if (data->recorded_events == 0) {
        return "it has no events, only its final state";
    }
    if (self->builder->anomalies[GM_ANOMALY_LATE_BLOCK] > 0) {
        return "the job went on after the last event";
    }
    uint64_t early = self->early_reserved_bytes;
    uint64_t used = gm_trace_peak_needed_bytes(trace);
    bool is_far_below = early > used + used / 10 + GM_LARGEST_SHARED_SEGMENT + 2 * GM_MIB;
    bool is_short = data->counts[GM_SNAPSHOT_ALLOCATE] <= self->early_blocks.count &&
                    trace->recorded_peak_live_bytes <= early;
    bool is_glimpse = self->early_blocks.count > 0 && (is_short || data->recorded_events == 1);
    if (!is_far_below && !is_glimpse) {
        /* A capture empties PyTorch's cache, after which the reserved bytes bound nothing. */
        return self->misses_capture ? "the events do not show the capture of its CUDA graphs"
                                    : NULL;
    }
    if (data->recorded_events == 1) {
        return "it has a single event, which is all that _record_memory_history(True) keeps";
    }
    return is_far_below
               ? "PyTorch had reserved much more before the first event than the events use"
               : "it has too few events, as with a small max_entries";
}

static gm_kind build(reader *self, gm_error *error) {
    gm_trace *trace = self->builder->trace;
    GM_TRY(gm_snapshot_repair_skips(self->builder, &self->data, error));
    if (!find_early_blocks(self)) {
        return gm_fail_host_memory(error);
    }
    bool skips_allocs = false;
    if (self->early_blocks.count == 0) {
        GM_TRY(gm_snapshot_skips_segment_allocs(&self->data, &skips_allocs, error));
    }
    GM_TRY(rewind_reserved_bytes(self, error));
    self->early_reserved_bytes = skips_allocs ? 0 : self->reserved_bytes;
    GM_TRY(gm_snapshot_find_private(trace, &self->data, &self->early_blocks, &self->private_bytes,
                                    error));
    self->misses_capture = self->private_bytes > 0;
    /* Without segment_alloc events, every segment would seem to be early. */
    trace->segments.count = skips_allocs ? 0 : trace->segments.count;
    GM_TRY(add_events(self, error));
    GM_TRY(gm_trace_find_roles(trace, error));
    trace->incomplete = trace->incomplete ? trace->incomplete : why_incomplete(self);
    return check_reserved_bytes(self, skips_allocs, error);
}

static gm_kind extract(reader *self, gm_pickle *pickle, gm_text bytes, gm_error *error) {
    GM_TRY(gm_pickle_read(pickle, bytes, error));
    GM_TRY(gm_snapshot_extract(self->builder, pickle, &self->data, error));
    if (pickle->end < bytes.length) {
        return gm_builder_note(self->builder, error, "Ignored the %s after the end of the pickle.",
                               GM_SIZE(bytes.length - pickle->end));
    }
    return GM_OK;
}

gm_kind gm_read_snapshot(gm_builder *builder, gm_text bytes, gm_error *error) {
    builder->trace->format = "pytorch";
    reader self = {.builder = builder};
    gm_pickle pickle;
    gm_kind kind = extract(&self, &pickle, bytes, error);
    gm_pickle_free(&pickle);
    if (kind == GM_OK) {
        kind = build(&self, error);
    }
    gm_snapshot_data_free(&self.data);
    free(self.early_blocks.items);
    gm_map_free(&self.last_actions);
    return kind;
}
