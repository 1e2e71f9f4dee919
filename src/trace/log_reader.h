/* Turns the records of gpumem's own logs into a trace. log_csv.c and log_jsonl.c parse their
 * formats into gm_log_row, and this module interprets the rows. */
#pragma once

#include "trace/builder.h"

/* The numeric fields that a replay needs. */
typedef enum {
    GM_LOG_BYTES,
    GM_LOG_PTR,
    GM_LOG_GENERATION,
    GM_LOG_STREAM_ID,
    GM_LOG_ORDER_COUNTER,
    GM_LOG_DEVICE_ORDINAL,
    GM_LOG_NUMBER_COUNT
} gm_log_number;

extern const char *const gm_log_number_names[GM_LOG_NUMBER_COUNT];

/* One record as the file has it. Its strings need only be valid during gm_log_reader_add. */
typedef struct {
    size_t line;
    uint64_t time; /* timestamp_nanos; 0 if it is absent or unreadable, since no replay needs it */
    gm_text action;
    gm_text result; /* empty means Ok */
    gm_text tag;    /* NULL data if there is none */
    uint64_t numbers[GM_LOG_NUMBER_COUNT];
    bool has[GM_LOG_NUMBER_COUNT];
} gm_log_row;

/* The caller sets the first two fields and zeroes the rest. */
typedef struct {
    gm_builder *builder;
    bool keeps_orders; /* whether to fill the trace's `orders` */
    GM_ARRAY(struct gm_log_entry) entries;
    gm_map activity; /* a GPU, to its number of records */
    bool names_gpus; /* whether any record has a device_ordinal */
    bool numbered;   /* whether the records have an order_counter */
} gm_log_reader;

/* On failure, the caller adds the line number to the message. */
gm_kind gm_log_reader_add(gm_log_reader *log, const gm_log_row *row, gm_error *error);

/* Sorts the records and gives them to the builder. */
gm_kind gm_log_reader_finish(gm_log_reader *log, gm_error *error);

void gm_log_reader_free(gm_log_reader *log);
