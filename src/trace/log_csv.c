/* The rows of a log that gpumem.sink.csv wrote. */
#include "format/number.h"
#include "format/scan.h"
#include "trace/log_reader.h"
#include "trace/readers.h"

enum {
    ACTION,
    FIRST_NUMBER,
    BYTES = FIRST_NUMBER + GM_LOG_BYTES,
    TAG = FIRST_NUMBER + GM_LOG_NUMBER_COUNT,
    RESULT,
    COLLECTED,
    TIMESTAMP
};

static bool ends_in_start_of(const gm_table *table, size_t column, const char *word) {
    gm_text field = gm_table_text(table, column);
    return gm_table_ends_in(table, column) && field.length < strlen(word) &&
           gm_text_starts_with(gm_text_of(word), field);
}

static bool ends_in_requested_size(const gm_table *table) {
    return gm_table_ends_in(table, BYTES) &&
           gm_text_equals_folded(gm_text_trim(gm_table_text(table, ACTION)), "allocate");
}

/* The sink's last column is `collected`. Other writers may end their rows with another. */
static bool ends_in_cut_field(const gm_table *table) {
    bool is_cut = ends_in_start_of(table, COLLECTED, "true") ||
                  ends_in_start_of(table, COLLECTED, "false") ||
                  (ends_in_requested_size(table) && gm_table_is_blank(table, BYTES));
    for (gm_kind kind = GM_OK; kind < GM_KIND_COUNT && !gm_table_is_blank(table, RESULT); kind++) {
        is_cut |= ends_in_start_of(table, RESULT, gm_kind_name(kind));
    }
    return is_cut;
}

const gm_schema gm_log_schema = {
    .title = "a gpumem log",
    .required = 3,
    .columns =
        {
            [ACTION] = "action",
            [BYTES] = "bytes",
            [FIRST_NUMBER + GM_LOG_PTR] = "ptr",
            [FIRST_NUMBER + GM_LOG_GENERATION] = "generation",
            [FIRST_NUMBER + GM_LOG_STREAM_ID] = "stream_id",
            [FIRST_NUMBER + GM_LOG_ORDER_COUNTER] = "order_counter",
            [FIRST_NUMBER + GM_LOG_DEVICE_ORDINAL] = "device_ordinal",
            [TAG] = "tag",
            [RESULT] = "result",
            [COLLECTED] = "collected",
            [TIMESTAMP] = "timestamp_nanos",
        },
    .ends_in_cut_field = ends_in_cut_field,
};

/* The sink puts an apostrophe before whatever a spreadsheet would take for a formula. */
static gm_text unguard(gm_text text) {
    static const char guarded[] = {'=', '+', '-', '@', '\t', '\r', '\''};
    if (text.length > 1 && text.data[0] == '\'' && memchr(guarded, text.data[1], sizeof guarded)) {
        return gm_text_from(text, 1);
    }
    return text;
}

static gm_kind read_row(const gm_table *table, void *context, gm_error *error) {
    gm_log_reader *log = context;
    gm_log_row row = {
        .line = table->csv.line,
        .action = gm_table_text(table, ACTION),
        .result = gm_table_text(table, RESULT),
    };
    if (gm_parse_unsigned(gm_table_text(table, TIMESTAMP), false, &row.time) != NULL) {
        row.time = 0;
    }
    if (gm_table_has(table, TAG)) {
        row.tag = unguard(gm_table_text(table, TAG));
    }
    for (size_t i = 0; i < GM_LOG_NUMBER_COUNT; i++) {
        row.has[i] = !gm_table_is_blank(table, FIRST_NUMBER + i);
        if (row.has[i]) {
            GM_TRY(gm_table_unsigned(table, FIRST_NUMBER + i, &row.numbers[i], error));
        }
    }
    if (ends_in_requested_size(table)) {
        GM_TRY(gm_builder_note_open_end(log->builder, "size", gm_table_text(table, BYTES), error));
    }
    return gm_log_reader_add(log, &row, error);
}

gm_kind gm_read_log_csv(gm_builder *builder, gm_table *table, gm_error *error) {
    gm_log_reader log = {.builder = builder};
    gm_kind kind = gm_table_each(table, read_row, &log, error);
    if (kind == GM_OK) {
        kind = gm_log_reader_finish(&log, error);
    }
    gm_log_reader_free(&log);
    return kind;
}
