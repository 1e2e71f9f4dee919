#include "trace/log_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/locate.h"
#include "format/scan.h"

const char *const gm_log_number_names[GM_LOG_NUMBER_COUNT] = {
    [GM_LOG_BYTES] = "bytes",
    [GM_LOG_PTR] = "ptr",
    [GM_LOG_GENERATION] = "generation",
    [GM_LOG_STREAM_ID] = "stream_id",
    [GM_LOG_ORDER_COUNTER] = "order_counter",
    [GM_LOG_DEVICE_ORDINAL] = "device_ordinal",
};

enum {
    SMALLEST_REDZONE = 256
};

typedef enum {
    NOTHING,
    ALLOCATED,
    FREED,
    FREED_UNKNOWN_BLOCK,
    OUT_OF_MEMORY,
    RETRIED_REQUEST,
    REFUSED_REQUEST,
    REFUSED_FREE
} outcome;

typedef struct gm_log_entry {
    gm_recorded_request request;
    uint64_t order;
    uint64_t time;
    uint64_t address;
    uint64_t generation;
    uint64_t gpu;
    size_t line;
    outcome outcome;
    gm_kind result;
    bool has_generation;
    bool describes_block; /* a free that gives the size and the stream */

    /* Of an allocation. */
    uint32_t loggers; /* that have recorded it */
    uint32_t copies;  /* of those, how many under this generation */
    uint32_t frees;   /* recorded under this generation so far */
} entry;

static gm_kind read_result(gm_text text, gm_kind *result, gm_error *error) {
    for (gm_kind kind = GM_OK; kind < GM_KIND_COUNT; kind++) {
        if (text.length == 0 || gm_text_equals_folded(text, gm_kind_name(kind))) {
            *result = kind;
            return GM_OK;
        }
    }
    return gm_fail(error, GM_CORRUPT, "result \"%s\" is neither Ok nor a kind of error",
                   GM_EXCERPT(text));
}

static gm_kind read_outcome(const gm_log_row *row, gm_kind result, outcome *out, gm_error *error) {
    gm_text action = gm_text_trim(row->action);
    if (gm_text_equals_folded(action, "allocate")) {
        *out = result == GM_OK              ? ALLOCATED
               : result == GM_OUT_OF_MEMORY ? OUT_OF_MEMORY
                                            : REFUSED_REQUEST;
    } else if (gm_text_equals_folded(action, "deallocate")) {
        /* Any other failure, such as a damaged canary, still ends the block. */
        *out = result == GM_USE_AFTER_FREE ? REFUSED_FREE : FREED;
    } else if (gm_text_equals_folded(action, "reap_pending")) {
        *out = NOTHING;
    } else {
        return gm_fail(error, GM_CORRUPT,
                       "action \"%s\" is not allocate, deallocate or reap_pending",
                       GM_EXCERPT(action));
    }
    return GM_OK;
}

static gm_kind check_fields(const gm_log_reader *log, const gm_log_row *row, outcome what,
                            gm_error *error) {
    const bool *has = row->has;
    if ((what == ALLOCATED || what == OUT_OF_MEMORY) && !has[GM_LOG_BYTES]) {
        return gm_fail(error, GM_CORRUPT, "the record has no bytes");
    }
    if ((what == ALLOCATED || what == FREED) && !has[GM_LOG_PTR] && !has[GM_LOG_GENERATION]) {
        return gm_fail(error, GM_CORRUPT, "the record has neither a ptr nor a generation");
    }
    if (log->entries.count > 0 && has[GM_LOG_ORDER_COUNTER] != log->numbered) {
        return gm_fail(error, GM_CORRUPT, "only some of the records have an order_counter");
    }
    if (row->numbers[GM_LOG_DEVICE_ORDINAL] > INT32_MAX) {
        return gm_fail(error, GM_CORRUPT, "device_ordinal %" PRIu64 " is too large",
                       row->numbers[GM_LOG_DEVICE_ORDINAL]);
    }
    return GM_OK;
}

gm_kind gm_log_reader_add(gm_log_reader *log, const gm_log_row *row, gm_error *error) {
    const uint64_t *numbers = row->numbers;
    entry made = {
        .request = {.bytes = numbers[GM_LOG_BYTES], .stream_id = numbers[GM_LOG_STREAM_ID]},
        .order = row->has[GM_LOG_ORDER_COUNTER] ? numbers[GM_LOG_ORDER_COUNTER] : row->line,
        .address = numbers[row->has[GM_LOG_PTR] ? GM_LOG_PTR : GM_LOG_GENERATION],
        .generation = numbers[GM_LOG_GENERATION],
        .gpu = numbers[GM_LOG_DEVICE_ORDINAL],
        .time = row->time,
        .line = row->line,
        .has_generation = row->has[GM_LOG_GENERATION],
        .describes_block = row->has[GM_LOG_BYTES] && row->has[GM_LOG_STREAM_ID],
    };
    GM_TRY(read_result(gm_text_trim(row->result), &made.result, error));
    GM_TRY(read_outcome(row, made.result, &made.outcome, error));
    if (made.outcome == NOTHING) {
        return GM_OK;
    }
    GM_TRY(check_fields(log, row, made.outcome, error));
    log->numbered = row->has[GM_LOG_ORDER_COUNTER];
    log->names_gpus |= row->has[GM_LOG_DEVICE_ORDINAL];
    if ((made.outcome != FREED || made.result != GM_OK) && row->tag.data != NULL) {
        GM_TRY(gm_builder_tag(log->builder, row->tag, &made.request.tag, error));
    }
    gm_map_entry *records = gm_map_insert(&log->activity, made.gpu);
    if (records == NULL || !GM_ARRAY_PUSH(&log->entries, made)) {
        return gm_fail_host_memory(error);
    }
    records->number++;
    return GM_OK;
}

static int compare_entries(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    if (a->order != b->order) {
        return a->order < b->order ? -1 : 1;
    }
    return (a->line > b->line) - (a->line < b->line);
}

static bool is_sorted(const gm_log_reader *log) {
    for (size_t i = 1; i < log->entries.count; i++) {
        if (log->entries.items[i - 1].order >= log->entries.items[i].order) {
            return false;
        }
    }
    return true;
}

static gm_kind sort_entries(gm_log_reader *log, gm_error *error) {
    if (is_sorted(log)) {
        return GM_OK;
    }
    entry *entries = log->entries.items;
    qsort(entries, log->entries.count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < log->entries.count; i++) {
        if (entries[i].order == entries[i - 1].order) {
            return gm_fail(error, GM_CORRUPT,
                           "line %zu: order_counter %" PRIu64 " is also that of line %zu",
                           entries[i].line, entries[i].order, entries[i - 1].line);
        }
    }
    return GM_OK;
}

static void keep_one_gpu(gm_log_reader *log) {
    size_t kept = 0;
    for (size_t i = 0; i < log->entries.count; i++) {
        if (log->entries.items[i].gpu == (uint64_t)log->builder->trace->gpu) {
            log->entries.items[kept++] = log->entries.items[i];
        }
    }
    log->entries.count = kept;
}

static gm_kind match_free(entry *record, entry *allocation, gm_error *error) {
    if (allocation == NULL) {
        record->outcome = FREED_UNKNOWN_BLOCK;
        return GM_OK;
    }
    if (++allocation->frees > allocation->copies) {
        return gm_fail(error, GM_CORRUPT, "line %zu: the block of line %zu is freed twice",
                       record->line, allocation->line);
    }
    record->address = allocation->address;
    record->outcome = allocation->frees == 1 && allocation->outcome == ALLOCATED ? FREED : NOTHING;
    return GM_OK;
}

typedef struct {
    gm_map by_generation; /* to the newest allocation */
    gm_map by_centre;     /* likewise, by twice the address of a block's middle */
    uint32_t depth;       /* the most loggers that any block went through */
} matcher;

static bool is_live(const entry *allocation) {
    return allocation != NULL && allocation->frees == 0;
}

/* Nested loggers each record a block. The outermost saw what the program asked for, and its records
 * are the last allocation and the first free. Their copies share a generation, unless a guard lies
 * between them: its block is a new one, in the middle of a larger one. */
static gm_kind match_allocation(matcher *self, entry *record, gm_error *error) {
    gm_map_entry *same = gm_map_insert(&self->by_generation, record->generation);
    gm_map_entry *around =
        gm_map_insert(&self->by_centre, 2 * record->address + record->request.bytes);
    if (same == NULL || around == NULL) {
        return gm_fail_host_memory(error);
    }
    entry *copy = same->pointer;
    entry *padded = around->pointer;
    record->copies = 1;
    record->loggers = 1;
    if (is_live(copy)) {
        copy->outcome = NOTHING;
        record->copies += copy->copies;
        record->loggers += copy->loggers;
    } else if (is_live(padded) && padded->address + SMALLEST_REDZONE <= record->address &&
               padded->request.tag == record->request.tag) {
        padded->outcome = NOTHING;
        record->loggers += padded->loggers;
    }
    self->depth = (uint32_t)gm_max(self->depth, record->loggers);
    same->pointer = record;
    around->pointer = record;
    return GM_OK;
}

/* Pairs each free with the allocation of its generation. */
static gm_kind match_generations(gm_log_reader *log, matcher *self, gm_error *error) {
    for (size_t i = 0; i < log->entries.count; i++) {
        entry *record = &log->entries.items[i];
        if (record->has_generation && record->outcome == ALLOCATED) {
            GM_TRY(match_allocation(self, record, error));
        } else if (record->has_generation && record->outcome == FREED) {
            entry *allocation = gm_map_pointer(&self->by_generation, record->generation);
            GM_TRY(match_free(record, allocation, error));
        }
    }
    return GM_OK;
}

static bool is_same_request(gm_recorded_request a, gm_recorded_request b) {
    return a.bytes == b.bytes && a.tag == b.tag;
}

/* A failed allocation does not count as out of memory if the stream's next request is the same and
 * succeeds, as when allocate collects garbage and tries again. */
static gm_kind ignore_retried_refusals(gm_log_reader *log, gm_error *error) {
    gm_map next_request = {0}; /* by stream; NULL if that was refused too */
    gm_kind kind = GM_OK;
    for (size_t i = log->entries.count; i-- > 0 && kind == GM_OK;) {
        entry *record = &log->entries.items[i];
        if (record->outcome != ALLOCATED && record->outcome != OUT_OF_MEMORY) {
            continue;
        }
        gm_map_entry *slot = gm_map_insert(&next_request, record->request.stream_id);
        const entry *next = slot ? slot->pointer : NULL;
        if (slot == NULL) {
            kind = gm_fail_host_memory(error);
        } else if (record->outcome == ALLOCATED) {
            slot->pointer = record;
        } else if (next && is_same_request(next->request, record->request)) {
            record->outcome = RETRIED_REQUEST;
        } else {
            slot->pointer = NULL;
        }
    }
    gm_map_free(&next_request);
    return kind;
}

static gm_kind apply(gm_builder *builder, const entry *record, gm_error *error) {
    switch (record->outcome) {
    case ALLOCATED:
        return gm_builder_allocate_at(builder, record->address, record->request, error);
    case FREED:
        return gm_builder_deallocate_at(builder, record->address,
                                        record->describes_block ? &record->request : NULL, error);
    case OUT_OF_MEMORY:
        return gm_builder_refuse(builder, record->request, false, error);
    case FREED_UNKNOWN_BLOCK:
        builder->anomalies[GM_ANOMALY_UNKNOWN_FREE]++;
        break;
    case RETRIED_REQUEST:
        builder->anomalies[GM_ANOMALY_RETRIED_REQUEST]++;
        break;
    case REFUSED_REQUEST:
        builder->anomalies[GM_ANOMALY_REFUSED_REQUEST]++;
        break;
    case REFUSED_FREE:
        builder->anomalies[GM_ANOMALY_REFUSED_FREE]++;
        break;
    case NOTHING:
        break;
    }
    return GM_OK;
}

static gm_kind add_entry(gm_log_reader *log, const entry *record, gm_error *error) {
    gm_trace *trace = log->builder->trace;
    bool is_free = record->outcome == FREED || record->outcome == REFUSED_FREE;
    if (record->result != GM_OK && (is_free || record->outcome == REFUSED_REQUEST)) {
        GM_TRY(
            gm_builder_note_failure(log->builder, record->request, record->result, is_free, error));
    }
    log->builder->now = record->time;
    GM_TRY(apply(log->builder, record, error));
    if (log->keeps_orders && trace->orders.count < trace->events.count &&
        !GM_ARRAY_PUSH(&trace->orders, record->order)) {
        return gm_fail_host_memory(error);
    }
    return GM_OK;
}

/* A failed allocation has no generation by which to recognize its copies from nested loggers, so
 * each is assumed to have `depth` copies. */
static gm_kind discount_copies(gm_builder *builder, uint32_t depth, gm_error *error) {
    uint64_t *counts[] = {
        &builder->trace->refusal.count,
        &builder->anomalies[GM_ANOMALY_REFUSED_REQUEST],
        &builder->anomalies[GM_ANOMALY_RETRIED_REQUEST],
        &builder->anomalies[GM_ANOMALY_REFUSED_FREE],
        &builder->anomalies[GM_ANOMALY_UNKNOWN_FREE],
    };
    for (size_t i = 0; i < GM_COUNT(counts); i++) {
        *counts[i] = (*counts[i] + depth - 1) / depth;
    }
    return gm_builder_note(builder, error,
                           "%" PRIu32 " nested logging resources wrote this log; each block counts "
                           "once.",
                           depth);
}

gm_kind gm_log_reader_finish(gm_log_reader *log, gm_error *error) {
    gm_builder *builder = log->builder;
    builder->trace->format = "gpumem";
    if (log->names_gpus) {
        GM_TRY(gm_builder_choose_gpu(builder, &log->activity, error));
        keep_one_gpu(log);
    }
    GM_TRY(sort_entries(log, error));

    matcher matches = {.depth = 1};
    gm_kind kind = match_generations(log, &matches, error);
    gm_map_free(&matches.by_generation);
    gm_map_free(&matches.by_centre);
    GM_TRY(kind);
    GM_TRY(ignore_retried_refusals(log, error));

    for (size_t i = 0; i < log->entries.count; i++) {
        const entry *record = &log->entries.items[i];
        GM_TRY(gm_at_line(add_entry(log, record, error), record->line, error));
    }
    return matches.depth > 1 ? discount_copies(builder, matches.depth, error) : GM_OK;
}

void gm_log_reader_free(gm_log_reader *log) {
    free(log->entries.items);
    gm_map_free(&log->activity);
}
