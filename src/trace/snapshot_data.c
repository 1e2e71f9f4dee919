#include "trace/snapshot_data.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/locate.h"
#include "format/scan.h"

typedef const gm_pickle_value *value;

typedef struct {
    const gm_pickle *pickle;
    gm_builder *builder;
    gm_snapshot_data *data;
    gm_error *error;
    gm_frames frames;
    gm_map activity;
    gm_map pools; /* both halves of a private pool's id, to its index plus one */
    size_t blocks_seen;
    uint32_t offset; /* of the record being read */
} reader;

static const struct {
    const char *name;
    gm_snapshot_action action;
} actions[] = {
    {"alloc", GM_SNAPSHOT_ALLOCATE},
    {"free_completed", GM_SNAPSHOT_FREE},
    {"free_requested", GM_SNAPSHOT_FREE_REQUEST},
    {"free", GM_SNAPSHOT_FREE},
    {"segment_alloc", GM_SNAPSHOT_RESERVE},
    {"segment_map", GM_SNAPSHOT_RESERVE},
    {"segment_free", GM_SNAPSHOT_RELEASE},
    {"segment_unmap", GM_SNAPSHOT_RELEASE},
    {"oom", GM_SNAPSHOT_OUT_OF_MEMORY},
    {"snapshot", GM_SNAPSHOT_IGNORED},
    {"annotate", GM_SNAPSHOT_IGNORED},
};

static value field(const reader *self, value record, const char *key) {
    return gm_pickle_get(self->pickle, record, gm_text_of(key));
}

static bool has(const reader *self, value record, const char *key) {
    return field(self, record, key)->type != GM_PICKLE_NONE;
}

static gm_kind enter(reader *self, value record, const char *what) {
    self->offset = record->offset;
    if (!gm_is_snapshot_record(record)) {
        return gm_fail(self->error, GM_CORRUPT, "%s is not a dict of named fields", what);
    }
    return GM_OK;
}

static gm_kind convert_number(reader *self, value found, const char *key, uint64_t *number) {
    if (found->type == GM_PICKLE_UNSIGNED) {
        *number = found->integer;
        return GM_OK;
    }
    const char *problem = found->type == GM_PICKLE_NONE       ? "is missing"
                          : found->type == GM_PICKLE_NEGATIVE ? "is negative"
                          : found->type == GM_PICKLE_HUGE     ? "is too large"
                                                              : "is not an integer";
    return gm_fail(self->error, GM_CORRUPT, "%s %s", key, problem);
}

static gm_kind read_number(reader *self, value record, const char *key, uint64_t *number) {
    return convert_number(self, field(self, record, key), key, number);
}

/* Leaves `number` alone if the record lacks the key. */
static gm_kind read_optional(reader *self, value record, const char *key, uint64_t *number) {
    value found = field(self, record, key);
    return found->type == GM_PICKLE_NONE ? GM_OK : convert_number(self, found, key, number);
}

/* An address or a stream is a pointer, which PyTorch sometimes writes as a signed number. */
static gm_kind read_pointer(reader *self, value record, const char *key, bool required,
                            uint64_t *pointer) {
    value found = field(self, record, key);
    if (found->type == GM_PICKLE_NEGATIVE) {
        *pointer = found->integer;
        return GM_OK;
    }
    bool skipped = found->type == GM_PICKLE_NONE && !required;
    return skipped ? GM_OK : convert_number(self, found, key, pointer);
}

/* None serves as an empty list. */
static gm_kind check_list(reader *self, value list, const char *what) {
    if (list->type != GM_PICKLE_NONE && !gm_pickle_is_sequence(list)) {
        self->offset = list->offset;
        return gm_fail(self->error, GM_CORRUPT, "%s is not a list", what);
    }
    return GM_OK;
}

static gm_kind read_action(reader *self, value record, gm_snapshot_action *action) {
    gm_text name = gm_pickle_text(self->pickle, field(self, record, "action"));
    if (name.length == 0) {
        return gm_fail(self->error, GM_CORRUPT, "an event has no action");
    }
    for (size_t i = 0; i < GM_COUNT(actions); i++) {
        if (gm_text_equals(name, actions[i].name)) {
            *action = actions[i].action;
            return GM_OK;
        }
    }
    self->builder->anomalies[GM_ANOMALY_UNKNOWN_ACTION]++;
    *action = GM_SNAPSHOT_IGNORED;
    return GM_OK;
}

/* A pool's id is a pair of counters, and (0, 0) is the pool that everything shares. */
static gm_kind read_pool(reader *self, value record, const char *key, uint32_t *pool) {
    value id = field(self, record, key);
    *pool = id->type == GM_PICKLE_NONE ? GM_POOL_NOT_GIVEN : GM_NO_POOL;
    if (id->type == GM_PICKLE_NONE) {
        return GM_OK;
    }
    if (gm_pickle_length(id) != 2) {
        return gm_fail(self->error, GM_CORRUPT, "%s is not a pair", key);
    }
    gm_private_pool found = {.has_id = true};
    GM_TRY(convert_number(self, gm_pickle_item(self->pickle, id, 0), key, &found.id[0]));
    GM_TRY(convert_number(self, gm_pickle_item(self->pickle, id, 1), key, &found.id[1]));
    if (found.id[0] == 0 && found.id[1] == 0) {
        return GM_OK;
    }
    gm_trace *trace = self->builder->trace;
    gm_map_entry *entry = gm_map_insert(&self->pools, found.id[0] << 32 ^ found.id[1]);
    if (entry == NULL || (entry->number == 0 && !GM_ARRAY_PUSH(&trace->private_pools, found))) {
        return gm_fail_host_memory(self->error);
    }
    entry->number = entry->number ? entry->number : trace->private_pools.count;
    *pool = (uint32_t)entry->number;
    return GM_OK;
}

static gm_kind read_segment_event(reader *self, value record, gm_snapshot_event *event) {
    GM_TRY(read_pointer(self, record, "addr", false, &event->address));
    value stack = field(self, record, "frames");
    event->begins_capture = event->request.stream_id != 0 &&
                            gm_frames_are_in(self->pickle, stack, GM_TEXT("capture_begin"));
    event->empties_cache = event->action == GM_SNAPSHOT_RELEASE &&
                           (gm_frames_are_in(self->pickle, stack, GM_TEXT("empty_cache")) ||
                            gm_frames_are_in(self->pickle, stack, GM_TEXT("emptyCache")));
    self->builder->trace->is_expandable |=
        gm_text_equals(gm_pickle_text(self->pickle, field(self, record, "action")), "segment_map");
    return read_pool(self, record, "pool_id", &event->request.pool);
}

static gm_kind read_event(reader *self, value record) {
    gm_snapshot_action action;
    GM_TRY(enter(self, record, "an event"));
    GM_TRY(read_action(self, record, &action));
    if (action == GM_SNAPSHOT_IGNORED ||
        (action == GM_SNAPSHOT_FREE_REQUEST && self->data->counts[GM_SNAPSHOT_FREE] > 0)) {
        return GM_OK;
    }
    gm_snapshot_event event = {.offset = record->offset, .action = (uint8_t)action};
    GM_TRY(read_number(self, record, "size", &event.request.bytes));
    GM_TRY(read_pointer(self, record, "stream", false, &event.request.stream_id));
    if (action == GM_SNAPSHOT_RESERVE || action == GM_SNAPSHOT_RELEASE) {
        GM_TRY(read_segment_event(self, record, &event));
    } else if (action != GM_SNAPSHOT_OUT_OF_MEMORY) {
        GM_TRY(read_pointer(self, record, "addr", true, &event.address));
    } else {
        event.has_device_free_bytes = has(self, record, "device_free");
        GM_TRY(read_optional(self, record, "device_free", &event.device_free_bytes));
    }
    value time = field(self, record, "time_us");
    event.time = time->type == GM_PICKLE_UNSIGNED ? time->integer * 1000 : 0;
    /* A free's frames may be those of the free itself, which do not name the holder. */
    value stack = field(self, record, "frames");
    if (action == GM_SNAPSHOT_ALLOCATE || action == GM_SNAPSHOT_OUT_OF_MEMORY) {
        GM_TRY(gm_frames_describe(&self->frames, stack, &event.request, self->error));
    } else {
        event.freed_in = (uint8_t)gm_frames_clue(&self->frames, stack);
    }
    self->data->counts[action]++;
    return GM_ARRAY_PUSH(&self->data->events, event) ? GM_OK : gm_fail_host_memory(self->error);
}

/* Before PyTorch 2.1 a block has no address, and keeps its request and frames in a history.
 * `next` has the segment's stream and the address after the block before. */
static gm_kind read_block(reader *self, value record, gm_snapshot_event *next) {
    GM_TRY(enter(self, record, "a block"));
    uint64_t size;
    GM_TRY(read_number(self, record, "size", &size));
    GM_TRY(read_pointer(self, record, "address", false, &next->address));
    gm_snapshot_event block = *next;
    next->address += size;
    gm_text state = gm_pickle_text(self->pickle, field(self, record, "state"));
    if (gm_text_equals(state, "inactive")) {
        self->data->has_idle_blocks = true;
        return GM_OK;
    }
    if (!gm_text_starts_with(state, GM_TEXT("active"))) {
        return gm_fail(self->error, GM_CORRUPT, "a block's state \"%s\" is unknown",
                       GM_EXCERPT(state));
    }
    block.offset = record->offset;
    block.request.bytes = size;
    value history = field(self, record, "history");
    value origin = record;
    if (gm_pickle_length(history) > 0) {
        origin = gm_pickle_item(self->pickle, history, 0);
        GM_TRY(enter(self, origin, "a block's history"));
        GM_TRY(read_optional(self, origin, "real_size", &block.request.bytes));
    }
    GM_TRY(read_optional(self, record, "requested_size", &block.request.bytes));
    GM_TRY(gm_frames_describe(&self->frames, field(self, origin, "frames"), &block.request,
                              self->error));
    return GM_ARRAY_PUSH(&self->data->final_blocks, block) ? GM_OK
                                                           : gm_fail_host_memory(self->error);
}

static gm_kind read_segment(reader *self, value record) {
    gm_snapshot_event next = {.action = GM_SNAPSHOT_ALLOCATE};
    uint64_t size;
    GM_TRY(read_number(self, record, "total_size", &size));
    GM_TRY(read_pointer(self, record, "address", false, &next.address));
    GM_TRY(read_pointer(self, record, "stream", false, &next.request.stream_id));
    if (size > GM_SIZE_MAX - self->data->final_reserved_bytes) {
        return gm_fail(self->error, GM_CORRUPT, "total_size is too large");
    }
    self->data->final_reserved_bytes += size;
    value expands = field(self, record, "is_expandable");
    self->builder->trace->is_expandable |= expands->type == GM_PICKLE_BOOLEAN && expands->integer;
    gm_snapshot_event segment = next;
    segment.request.bytes = size;
    GM_TRY(read_pool(self, record, "segment_pool_id", &segment.request.pool));
    if (!GM_ARRAY_PUSH(&self->data->final_segments, segment)) {
        return gm_fail_host_memory(self->error);
    }
    value blocks = field(self, record, "blocks");
    GM_TRY(check_list(self, blocks, "blocks"));
    /* Only lists that segments share could add up to more items than the pickle has. */
    self->blocks_seen += gm_pickle_length(blocks);
    if (self->blocks_seen > self->pickle->items.count) {
        return gm_fail(self->error, GM_CORRUPT, "several segments claim the same blocks");
    }
    for (size_t i = 0; i < gm_pickle_length(blocks); i++) {
        GM_TRY(read_block(self, gm_pickle_item(self->pickle, blocks, i), &next));
    }
    return GM_OK;
}

static gm_kind read_device(reader *self, value segment, uint64_t *gpu) {
    *gpu = 0;
    GM_TRY(enter(self, segment, "a segment"));
    GM_TRY(read_optional(self, segment, "device", gpu));
    return *gpu > INT32_MAX ? gm_fail(self->error, GM_CORRUPT, "device is too large") : GM_OK;
}

static gm_kind add_activity(reader *self, uint64_t gpu, uint64_t amount) {
    gm_map_entry *entry = gm_map_insert(&self->activity, gpu);
    if (entry == NULL) {
        return gm_fail_host_memory(self->error);
    }
    entry->number += amount;
    return GM_OK;
}

/* Events count first; segments decide between GPUs that have equally many, or none. */
static gm_kind choose_gpu(reader *self, value traces, value segments) {
    for (size_t gpu = 0; gpu < gm_pickle_length(traces); gpu++) {
        value events = gm_pickle_item(self->pickle, traces, gpu);
        GM_TRY(check_list(self, events, "an item of device_traces"));
        if (gm_pickle_length(events) > 0) {
            GM_TRY(add_activity(self, gpu, (uint64_t)gm_pickle_length(events) << 32));
        }
    }
    for (size_t i = 0; i < gm_pickle_length(segments); i++) {
        uint64_t gpu;
        GM_TRY(read_device(self, gm_pickle_item(self->pickle, segments, i), &gpu));
        GM_TRY(add_activity(self, gpu, 1));
    }
    return gm_builder_choose_gpu(self->builder, &self->activity, self->error);
}

static gm_kind read_gpu(reader *self, value traces, value segments, uint64_t gpu) {
    for (size_t i = 0; i < gm_pickle_length(segments); i++) {
        value segment = gm_pickle_item(self->pickle, segments, i);
        uint64_t owner;
        GM_TRY(read_device(self, segment, &owner));
        if (owner == gpu) {
            GM_TRY(read_segment(self, segment));
        }
    }
    if (gpu < gm_pickle_length(traces)) {
        value events = gm_pickle_item(self->pickle, traces, gpu);
        self->data->recorded_events = gm_pickle_length(events);
        for (size_t i = 0; i < gm_pickle_length(events); i++) {
            GM_TRY(read_event(self, gm_pickle_item(self->pickle, events, i)));
        }
    }
    return GM_OK;
}

static void read_settings(reader *self, value settings) {
    gm_trace *trace = self->builder->trace;
    gm_text text = gm_pickle_text(self->pickle, field(self, settings, "PYTORCH_CUDA_ALLOC_CONF"));
    if (text.length < sizeof trace->settings) {
        memcpy(trace->settings, text.data, text.length);
    }
}

static gm_kind read_root(reader *self) {
    value root = gm_pickle_root(self->pickle);
    value traces = field(self, root, "device_traces");
    /* torch.cuda.memory_snapshot gives the segments alone. */
    value segments = gm_pickle_is_sequence(root) ? root : field(self, root, "segments");
    self->offset = root->offset;
    if (traces->type == GM_PICKLE_NONE && segments->type == GM_PICKLE_NONE) {
        return gm_fail(self->error, GM_CORRUPT,
                       "the pickle has neither segments nor device_traces, so it is no PyTorch "
                       "memory snapshot");
    }
    GM_TRY(check_list(self, traces, "device_traces"));
    GM_TRY(check_list(self, segments, "segments"));
    GM_TRY(gm_frames_init(&self->frames, self->pickle, self->builder, self->error));
    read_settings(self, field(self, root, "allocator_settings"));
    GM_TRY(choose_gpu(self, traces, segments));
    return read_gpu(self, traces, segments, (uint64_t)self->builder->trace->gpu);
}

gm_kind gm_snapshot_extract(gm_builder *builder, const gm_pickle *pickle, gm_snapshot_data *data,
                            gm_error *error) {
    reader self = {.pickle = pickle, .builder = builder, .data = data, .error = error};
    gm_kind kind = read_root(&self);
    if (kind == GM_CORRUPT) {
        gm_error_locate(error, "offset %" PRIu32, self.offset);
    }
    gm_frames_free(&self.frames);
    gm_map_free(&self.activity);
    gm_map_free(&self.pools);
    return kind;
}

int gm_compare_snapshot_addresses(const void *left, const void *right) {
    const gm_snapshot_event *a = left;
    const gm_snapshot_event *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

void gm_snapshot_data_free(gm_snapshot_data *data) {
    free(data->events.items);
    free(data->final_blocks.items);
    free(data->final_segments.items);
}
