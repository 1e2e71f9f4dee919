/* A PyTorch memory snapshot has the allocator's final state and the newest of its events. What came
 * before the first event, both blocks and reserved bytes, is worked out from the two. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/locate.h"
#include "trace/readers.h"
#include "trace/snapshot_data.h"

typedef struct {
    gm_builder *builder;
    gm_snapshot_data data;
    gm_map last_actions; /* an address, to the last thing that the events did there */
    gm_snapshot_events early_blocks;
    uint64_t reserved_bytes;
    bool knows_reserved_bytes;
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
        self->builder->oddities[GM_ODD_LATE_BLOCK] += last && last->number == GM_SNAPSHOT_FREE;
    }
    return true;
}

static int compare_addresses(const void *left, const void *right) {
    const gm_snapshot_event *a = left;
    const gm_snapshot_event *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static gm_kind allocate_early_blocks(reader *self, gm_error *error) {
    gm_snapshot_events *blocks = &self->early_blocks;
    if (!find_early_blocks(self)) {
        return gm_fail_host_memory(error);
    }
    if (blocks->count == 0) {
        return GM_OK;
    }
    uint32_t fallback;
    GM_TRY(gm_builder_tag(self->builder, GM_TEXT("before recording"), &fallback, error));
    qsort(blocks->items, blocks->count, sizeof *blocks->items, compare_addresses);
    for (size_t i = 0; i < blocks->count; i++) {
        const gm_snapshot_event *block = &blocks->items[i];
        gm_recorded_request request = block->request;
        request.tag = request.tag == GM_UNTAGGED ? fallback : request.tag;
        gm_kind kind = gm_builder_allocate_at(self->builder, block->address, request, error);
        GM_TRY(at_event(kind, block, error));
    }
    if (self->data.events.count > 0) {
        self->builder->oddities[GM_ODD_EARLY_BLOCK] = self->builder->trace->blocks.count;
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

static gm_kind refuse(reader *self, const gm_snapshot_event *event, gm_error *error) {
    GM_TRY(gm_builder_refuse(self->builder, event->request, true, error));
    gm_trace_refusal *refusal = &self->builder->trace->refusal;
    refusal->has_reserved_bytes = self->knows_reserved_bytes;
    refusal->reserved_bytes = self->reserved_bytes;
    refusal->has_device_free_bytes = event->has_device_free_bytes;
    refusal->device_free_bytes = gm_min(event->device_free_bytes, GM_SIZE_MAX);
    return GM_OK;
}

static gm_kind apply(reader *self, const gm_snapshot_event *event, gm_error *error) {
    switch ((gm_snapshot_action)event->action) {
    case GM_SNAPSHOT_ALLOCATE:
        return gm_builder_allocate_at(self->builder, event->address, event->request, error);
    case GM_SNAPSHOT_FREE:
        return gm_builder_deallocate_at(self->builder, event->address, NULL, error);
    case GM_SNAPSHOT_OUT_OF_MEMORY:
        return refuse(self, event, error);
    case GM_SNAPSHOT_RESERVE:
        return reserve(self, event->request.bytes, error);
    case GM_SNAPSHOT_RELEASE:
        /* The rewind began high enough for every release. */
        self->reserved_bytes -= event->request.bytes;
        break;
    case GM_SNAPSHOT_IGNORED:
        break;
    }
    return GM_OK;
}

static gm_kind note_reserved_bytes(reader *self, gm_error *error) {
    gm_trace *trace = self->builder->trace;
    return self->knows_reserved_bytes ? gm_steps_add(&trace->recorded.reserved, trace->events.count,
                                                     self->reserved_bytes, error)
                                      : GM_OK;
}

static gm_kind add_events(reader *self, gm_error *error) {
    GM_TRY(rewind_reserved_bytes(self, error));
    GM_TRY(note_reserved_bytes(self, error));
    GM_TRY(allocate_early_blocks(self, error));
    for (size_t i = 0; i < self->data.events.count; i++) {
        const gm_snapshot_event *event = &self->data.events.items[i];
        GM_TRY(at_event(apply(self, event, error), event, error));
        GM_TRY(note_reserved_bytes(self, error));
    }
    if (self->data.events.count == 0) {
        return gm_builder_note(self->builder, error,
                               "The snapshot has no events, so this is its final state and not its "
                               "peak. Call torch.cuda.memory._record_memory_history() first.");
    }
    if (self->reserved_bytes != self->data.final_reserved_bytes) {
        return gm_builder_note(self->builder, error,
                               "The events reserve more than the snapshot's segments hold; "
                               "PyTorch's reserved bytes come from the events.");
    }
    return GM_OK;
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
        kind = add_events(&self, error);
    }
    free(self.data.events.items);
    free(self.data.final_blocks.items);
    free(self.early_blocks.items);
    gm_map_free(&self.last_actions);
    return kind;
}
