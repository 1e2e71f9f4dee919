#include "trace/records.h"

#include "base/size.h"
#include "format/locate.h"
#include "trace/log_reader.h"

static gm_log_row row_of(const gm_record *record, size_t line) {
    return (gm_log_row){
        .line = line,
        .action = gm_text_of(gm_action_name(record->action)),
        .result = gm_text_of(gm_kind_name(record->result)),
        .tag = record->tag,
        .numbers = {[GM_LOG_BYTES] = record->bytes,
                    [GM_LOG_PTR] = record->ptr,
                    [GM_LOG_GENERATION] = record->generation,
                    [GM_LOG_STREAM_ID] = record->stream_id,
                    [GM_LOG_ORDER_COUNTER] = record->order_counter,
                    [GM_LOG_DEVICE_ORDINAL] = (uint64_t)record->device_ordinal},
        .has = {[GM_LOG_BYTES] = true,
                [GM_LOG_PTR] = record->ptr != 0,
                [GM_LOG_GENERATION] = record->generation != 0,
                [GM_LOG_STREAM_ID] = true,
                [GM_LOG_ORDER_COUNTER] = record->order_counter != 0,
                [GM_LOG_DEVICE_ORDINAL] = true},
    };
}

static gm_kind add_events(gm_log_reader *log, const gm_record *records, size_t count,
                          gm_error *error) {
    for (size_t i = 0; i < count; i++) {
        gm_log_row row = row_of(&records[i], i + 1);
        GM_TRY(gm_at_line(gm_log_reader_add(log, &row, error), row.line, error));
    }
    return gm_log_reader_finish(log, error);
}

typedef struct {
    gm_map last;     /* a stack, to the position of its last record */
    gm_map reserved; /* a stack, to its reserved bytes so far */
} stacks;

/* No record marks the end of a resource stack, so its bytes count only until its last record. */
static gm_kind add_reserved_bytes(gm_trace *trace, stacks *seen, const gm_record *records,
                                  size_t count, gm_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (records[i].stack == 0) {
            return GM_OK;
        }
        gm_map_entry *last = gm_map_insert(&seen->last, records[i].stack);
        if (last == NULL || gm_map_insert(&seen->reserved, records[i].stack) == NULL) {
            return gm_fail_host_memory(error);
        }
        last->number = i;
    }
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const gm_record *record = &records[i];
        /* A change that is not an event, such as a trim, appears at the next event. */
        size_t moment = gm_trace_events_until(trace, record->order_counter - 1) + 1;
        if (record->device_ordinal != trace->gpu || moment > trace->events.count) {
            continue;
        }
        uint64_t *reserved = &gm_map_find(&seen->reserved, record->stack)->number;
        total += record->reserved_bytes - *reserved;
        *reserved = record->reserved_bytes;
        GM_TRY(gm_steps_add(&trace->recorded.reserved, moment, total, error));
        trace->recorded_peak_reserved_bytes = gm_max(trace->recorded_peak_reserved_bytes, total);
        total -= gm_map_find(&seen->last, record->stack)->number == i ? *reserved : 0;
    }
    return GM_OK;
}

static gm_kind build(gm_log_reader *log, stacks *seen, const gm_record *records, size_t count,
                     gm_trace **out, gm_error *error) {
    GM_TRY(gm_builder_init(log->builder, GM_TRACE_BUSIEST_GPU, error));
    GM_TRY(add_events(log, records, count, error));
    GM_TRY(add_reserved_bytes(log->builder->trace, seen, records, count, error));
    return gm_builder_finish(log->builder, out, error);
}

gm_kind gm_trace_from_records(const gm_record *records, size_t count, gm_trace **out,
                              gm_error *error) {
    gm_builder builder;
    gm_log_reader log = {.builder = &builder, .keeps_orders = true};
    stacks seen = {0};
    gm_kind kind = build(&log, &seen, records, count, out, error);
    gm_map_free(&seen.last);
    gm_map_free(&seen.reserved);
    gm_log_reader_free(&log);
    gm_builder_free(&builder);
    return kind;
}
