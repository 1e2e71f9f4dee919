#include "trace/builder.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/size.h"
#include "format/scan.h"

/* What `addresses` holds. A new entry is zero. */
enum {
    ADDRESS_UNSEEN,
    ADDRESS_FREED,
    ADDRESS_OF_EMPTY_REQUEST,
    ADDRESS_OF_BLOCK /* plus the block's index */
};

/* A note reads: the verb, the count, the noun with any plural s, the rest. */
static const struct {
    const char *verb;
    const char *noun;
    const char *rest;
} oddity_words[GM_ANOMALY_COUNT] = {
    [GM_ANOMALY_EMPTY_REQUEST] = {"Skipped", "request", "for 0 bytes"},
    [GM_ANOMALY_EMPTY_LIFETIME] = {"Skipped", "buffer", "whose lower and upper are equal"},
    [GM_ANOMALY_REPEATED_ID] = {"Kept", "buffer", "with the id of an earlier one"},
    [GM_ANOMALY_GAPS] = {"Ignored the gaps of", "buffer", "and counted the whole lifetime"},
    [GM_ANOMALY_UNKNOWN_FREE] = {"Skipped", "free",
                                 "of memory allocated before the log began; the true peak may be "
                                 "higher"},
    [GM_ANOMALY_FREE_SIZE] = {"Found", "free", "with another size than was allocated"},
    [GM_ANOMALY_FREE_STREAM] = {"Moved", "free", "to the stream that the block was allocated on"},
    [GM_ANOMALY_REFUSED_REQUEST] = {"Skipped", "request",
                                    "refused for another reason than OutOfMemory"},
    [GM_ANOMALY_RETRIED_REQUEST] = {"Skipped", "request",
                                    "refused at first but granted on a retry"},
    [GM_ANOMALY_REFUSED_FREE] = {"Skipped", "free", "that the resource refused as UseAfterFree"},
    [GM_ANOMALY_UNKNOWN_ACTION] = {"Skipped", "event", "with an unknown action"},
    [GM_ANOMALY_EARLY_BLOCK] =
        {"Began with", "block",
         "allocated before the first recorded event; an earlier peak would not show"},
    [GM_ANOMALY_LATE_BLOCK] = {"Left out", "block", "allocated after the last recorded event"},
    [GM_ANOMALY_UNPAIRED] = {"Found", "event", "whose allocation or free was not recorded"},
};

gm_kind gm_builder_init(gm_builder *builder, int64_t wanted_gpu, gm_error *error) {
    *builder = (gm_builder){.trace = calloc(1, sizeof(gm_trace)), .wanted_gpu = wanted_gpu};
    if (builder->trace == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_refcount_init(&builder->trace->refs);
    builder->trace->gpu = -1;
    uint32_t untagged;
    return gm_builder_tag(builder, GM_TEXT("untagged"), &untagged, error);
}

void gm_builder_free(gm_builder *builder) {
    if (builder->trace != NULL) {
        gm_trace_release(builder->trace);
    }
    gm_map_free(&builder->tags);
    gm_map_free(&builder->streams);
    gm_map_free(&builder->addresses);
    gm_map_free(&builder->frames);
}

gm_kind gm_builder_note(gm_builder *builder, gm_error *error, const char *format, ...) {
    gm_trace_note note;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.text, sizeof note.text, format, arguments);
    va_end(arguments);
    return GM_ARRAY_PUSH(&builder->trace->notes, note) ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_builder_note_cut(gm_builder *builder, size_t line, gm_error *error) {
    if (line == 0) {
        return GM_OK;
    }
    return gm_builder_note(builder, error,
                           "Skipped the last row, at line %zu, where the log is cut short; the "
                           "true peak may be higher.",
                           line);
}

gm_kind gm_builder_note_open_end(gm_builder *builder, const char *column, gm_text value,
                                 gm_error *error) {
    return gm_builder_note(builder, error,
                           "The last line has no line ending; if the file was cut short, its %s "
                           "of %s may lack digits.",
                           column, GM_EXCERPT(gm_text_trim(value)));
}

gm_kind gm_builder_finish(gm_builder *builder, gm_trace **out, gm_error *error) {
    if (builder->wanted_gpu > 0 && builder->trace->gpu < 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "there is no GPU %" PRId64 " in this trace, which names no GPU",
                       builder->wanted_gpu);
    }
    for (size_t i = 0; i < GM_ANOMALY_COUNT; i++) {
        uint64_t count = builder->anomalies[i];
        if (count > 0) {
            GM_TRY(gm_builder_note(builder, error, "%s %" PRIu64 " %s%s %s.", oddity_words[i].verb,
                                   count, oddity_words[i].noun, count == 1 ? "" : "s",
                                   oddity_words[i].rest));
        }
    }
    gm_trace_retain(builder->trace);
    *out = builder->trace;
    return GM_OK;
}

typedef struct {
    char text[120];
} gpu_list;

/* "0, 1, 3", in rising order and cut short if there are many. */
static gpu_list list_gpus(const gm_map *activity) {
    gpu_list list = {""};
    size_t used = 0;
    uint64_t from = 0;
    for (size_t listed = 0; listed < activity->count && used + 32 < sizeof list.text; listed++) {
        uint64_t least = UINT64_MAX;
        for (const gm_map_entry *gpu = NULL; (gpu = gm_map_next(activity, gpu)) != NULL;) {
            least = gpu->key >= from ? gm_min(least, gpu->key) : least;
        }
        int length = snprintf(list.text + used, sizeof list.text - used, "%" PRIu64 "%s", least,
                              listed + 1 < activity->count ? ", ..." : "");
        used += (size_t)length - (listed + 1 < activity->count ? strlen("...") : 0);
        from = least + 1;
    }
    return list;
}

static const gm_map_entry *busiest(const gm_map *activity) {
    const gm_map_entry *best = gm_map_next(activity, NULL);
    for (const gm_map_entry *gpu = best; gpu != NULL; gpu = gm_map_next(activity, gpu)) {
        if (gpu->number > best->number || (gpu->number == best->number && gpu->key < best->key)) {
            best = gpu;
        }
    }
    return best;
}

gm_kind gm_builder_choose_gpu(gm_builder *builder, const gm_map *activity, gm_error *error) {
    if (activity->count == 0) {
        return GM_OK;
    }
    int64_t wanted = builder->wanted_gpu;
    const gm_map_entry *gpu =
        wanted < 0 ? busiest(activity) : gm_map_find(activity, (uint64_t)wanted);
    if (gpu == NULL) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "there is no GPU %" PRId64 " in this trace, only %s", wanted,
                       list_gpus(activity).text);
    }
    builder->trace->gpu = (int64_t)gpu->key;
    if (activity->count == 1) {
        return GM_OK;
    }
    return gm_builder_note(builder, error, "The file has GPUs %s; this is GPU %" PRIu64 " alone.",
                           list_gpus(activity).text, gpu->key);
}

static gm_kind check_count(size_t count, const char *what, gm_error *error) {
    if (count >= UINT32_MAX) {
        return gm_fail(error, GM_UNSUPPORTED, "the trace has 2^32 %s or more", what);
    }
    return GM_OK;
}

gm_kind gm_builder_tag(gm_builder *builder, gm_text text, uint32_t *tag, gm_error *error) {
    gm_trace *trace = builder->trace;
    /* Texts whose hashes collide take the keys that follow. */
    uint64_t key = gm_hash(text, 0);
    for (const gm_map_entry *entry; (entry = gm_map_find(&builder->tags, key)) != NULL; key++) {
        *tag = (uint32_t)entry->number;
        gm_text known = gm_trace_tag(trace, *tag);
        if (known.length == text.length && gm_text_starts_with(known, text)) {
            return GM_OK;
        }
    }
    GM_TRY(check_count(trace->tag_ends.count, "tags", error));
    *tag = (uint32_t)trace->tag_ends.count;
    gm_map_entry *entry = gm_map_insert(&builder->tags, key);
    if (entry == NULL || !gm_buffer_append(&trace->tag_text, text.data, text.length) ||
        !GM_ARRAY_PUSH(&trace->tag_ends, trace->tag_text.count)) {
        return gm_fail_host_memory(error);
    }
    entry->number = *tag;
    return GM_OK;
}

gm_kind gm_builder_call(gm_builder *builder, uint32_t name, uint32_t *stack, gm_error *error) {
    gm_trace *trace = builder->trace;
    GM_TRY(check_count(trace->frames.count, "frames", error));
    gm_map_entry *entry = gm_map_insert(&builder->frames, (uint64_t)*stack << 32 | name);
    if (entry == NULL ||
        (entry->number == 0 && !GM_ARRAY_PUSH(&trace->frames, (gm_trace_frame){*stack, name}))) {
        return gm_fail_host_memory(error);
    }
    entry->number = entry->number ? entry->number : trace->frames.count;
    *stack = (uint32_t)entry->number;
    return GM_OK;
}

static gm_kind find_stream(gm_builder *builder, uint64_t id, uint32_t *stream, gm_error *error) {
    gm_map_entry *entry = gm_map_insert(&builder->streams, id);
    if (entry == NULL) {
        return gm_fail_host_memory(error);
    }
    if (entry->number == 0) {
        if (!GM_ARRAY_PUSH(&builder->trace->streams, (gm_trace_stream){.id = id})) {
            return gm_fail_host_memory(error);
        }
        entry->number = builder->trace->streams.count;
    }
    *stream = (uint32_t)(entry->number - 1);
    return GM_OK;
}

/* Events before the first that has a time take that time, and a clock that goes back stands still.
 */
static gm_kind add_event(gm_builder *builder, gm_trace_event event, gm_error *error) {
    gm_trace *trace = builder->trace;
    size_t timed = trace->times.count;
    uint64_t time = gm_max(builder->now, timed > 0 ? trace->times.items[timed - 1] : 0);
    while (time > 0 && trace->times.count <= trace->events.count) {
        if (!GM_ARRAY_PUSH(&trace->times, time)) {
            return gm_fail_host_memory(error);
        }
    }
    trace->streams.items[trace->blocks.items[event.block].stream].last_event = trace->events.count;
    return GM_ARRAY_PUSH(&trace->events, event) ? GM_OK : gm_fail_host_memory(error);
}

static gm_kind check_size(const gm_builder *builder, uint64_t bytes, gm_error *error) {
    if (bytes > GM_SIZE_MAX - builder->live_bytes) {
        return gm_fail(error, GM_CORRUPT,
                       "a size of %" PRIu64 " is too large: 2^63 bytes or more would be live",
                       bytes);
    }
    return GM_OK;
}

static gm_kind add_block(gm_builder *builder, gm_recorded_request request, uint32_t *block,
                         gm_error *error) {
    gm_trace *trace = builder->trace;
    GM_TRY(check_size(builder, request.bytes, error));
    GM_TRY(check_count(trace->blocks.count, "allocations", error));
    gm_trace_block made = {.bytes = request.bytes,
                           .tag = request.tag,
                           .stack = request.stack,
                           .made_in = request.clue};
    GM_TRY(find_stream(builder, request.stream_id, &made.stream, error));
    *block = (uint32_t)trace->blocks.count;
    if (!GM_ARRAY_PUSH(&trace->blocks, made) ||
        (trace->private_pools.count > 0 && !GM_ARRAY_PUSH(&trace->block_pools, request.pool))) {
        return gm_fail_host_memory(error);
    }
    GM_TRY(add_event(builder, (gm_trace_event){.block = *block}, error));
    builder->live_bytes += request.bytes;
    if (builder->live_bytes > trace->peak_live_bytes) {
        trace->peak_live_bytes = builder->live_bytes;
        trace->peak_event = trace->events.count;
    }
    return GM_OK;
}

gm_kind gm_builder_allocate(gm_builder *builder, gm_recorded_request request, uint32_t *block,
                            gm_error *error) {
    gm_trace *trace = builder->trace;
    GM_TRY(add_block(builder, request, block, error));
    trace->recorded_peak_live_bytes = gm_max(trace->recorded_peak_live_bytes, builder->live_bytes);
    trace->refusal.survived = true;
    return GM_OK;
}

gm_kind gm_builder_deallocate(gm_builder *builder, uint32_t block, gm_error *error) {
    assert(block < builder->trace->blocks.count);
    builder->live_bytes -= builder->trace->blocks.items[block].bytes;
    builder->trace->blocks.items[block].freed_in = builder->freed_in;
    return add_event(builder, (gm_trace_event){.block = block, .is_free = true}, error);
}

gm_kind gm_builder_allocate_at(gm_builder *builder, uint64_t address, gm_recorded_request request,
                               gm_error *error) {
    gm_map_entry *entry = gm_map_insert(&builder->addresses, address);
    if (entry == NULL) {
        return gm_fail_host_memory(error);
    }
    bool is_live = entry->number >= ADDRESS_OF_BLOCK;
    if (request.bytes == 0) {
        builder->anomalies[GM_ANOMALY_EMPTY_REQUEST]++;
        entry->number = is_live ? entry->number : ADDRESS_OF_EMPTY_REQUEST;
        return GM_OK;
    }
    if (is_live) {
        return gm_fail(error, GM_CORRUPT, "address 0x%" PRIx64 " is allocated while it is live",
                       address);
    }
    uint32_t block;
    GM_TRY(gm_builder_allocate(builder, request, &block, error));
    entry->number = ADDRESS_OF_BLOCK + (uint64_t)block;
    return gm_layout_place(&builder->trace->recorded, block, address, error);
}

gm_kind gm_builder_deallocate_at(gm_builder *builder, uint64_t address,
                                 const gm_recorded_request *claimed, gm_error *error) {
    gm_map_entry *entry = gm_map_insert(&builder->addresses, address);
    if (entry == NULL) {
        return gm_fail_host_memory(error);
    }
    uint64_t found = entry->number;
    /* Empty requests may share an address, even with a real block, and NULL may be freed any number
     * of times. */
    if (found == ADDRESS_OF_EMPTY_REQUEST || (address == 0 && found < ADDRESS_OF_BLOCK) ||
        (claimed != NULL && claimed->bytes == 0 &&
         builder->anomalies[GM_ANOMALY_EMPTY_REQUEST] > 0)) {
        return GM_OK;
    }
    if (found == ADDRESS_FREED) {
        return gm_fail(error, GM_CORRUPT, "address 0x%" PRIx64 " is freed twice", address);
    }
    entry->number = ADDRESS_FREED;
    if (found == ADDRESS_UNSEEN) {
        builder->anomalies[GM_ANOMALY_UNKNOWN_FREE]++;
        return GM_OK;
    }
    uint32_t index = (uint32_t)(found - ADDRESS_OF_BLOCK);
    if (claimed != NULL) {
        const gm_trace_block *block = &builder->trace->blocks.items[index];
        builder->anomalies[GM_ANOMALY_FREE_SIZE] += claimed->bytes != block->bytes;
        builder->anomalies[GM_ANOMALY_FREE_STREAM] +=
            claimed->stream_id != builder->trace->streams.items[block->stream].id;
    }
    return gm_builder_deallocate(builder, index, error);
}

gm_kind gm_builder_note_failure(gm_builder *builder, gm_recorded_request request, gm_kind kind,
                                bool is_free, gm_error *error) {
    gm_trace *trace = builder->trace;
    gm_trace_failure made = {trace->events.count, gm_min(request.bytes, GM_SIZE_MAX), request.tag,
                             kind, is_free};
    if (trace->failures.count > 0) {
        /* Nested loggers each record the same failure. */
        const gm_trace_failure *last = &trace->failures.items[trace->failures.count - 1];
        if (last->event == made.event && last->bytes == made.bytes && last->tag == made.tag &&
            last->kind == made.kind) {
            return GM_OK;
        }
    }
    if (trace->failures.count == GM_TRACE_FAILURES_KEPT) {
        trace->failures.count--;
        trace->failures_omitted++;
    }
    return GM_ARRAY_PUSH(&trace->failures, made) ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_builder_refuse(gm_builder *builder, gm_recorded_request request, bool replayed,
                          gm_error *error) {
    gm_trace *trace = builder->trace;
    GM_TRY(gm_builder_note_failure(builder, request, GM_OUT_OF_MEMORY, false, error));
    trace->refusal = (gm_trace_refusal){
        .count = trace->refusal.count + 1,
        /* A negative size that became unsigned is a real way to run out of memory. */
        .bytes = gm_min(request.bytes, GM_SIZE_MAX),
        .stream_id = request.stream_id,
        .tag = request.tag,
        .event = trace->events.count,
        .replayed = replayed,
    };
    if (!replayed || request.bytes == 0) {
        return GM_OK;
    }
    uint32_t block;
    GM_TRY(add_block(builder, request, &block, error));
    return gm_builder_deallocate(builder, block, error);
}
