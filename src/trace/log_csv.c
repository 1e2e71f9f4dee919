/* The rows of a log that gpumem.sink.csv wrote. */
#include "format/scan.h"
#include "trace/log.h"
#include "trace/readers.h"

enum {
    ACTION,
    FIRST_NUMBER,
    TAG = FIRST_NUMBER + GM_LOG_NUMBER_COUNT,
    RESULT,
    COLLECTED
};

const gm_schema gm_log_schema = {
    .title = "a gpumem log",
    .required = 3,
    .columns =
        {
            [ACTION] = "action",
            [FIRST_NUMBER + GM_LOG_BYTES] = "bytes",
            [FIRST_NUMBER + GM_LOG_PTR] = "ptr",
            [FIRST_NUMBER + GM_LOG_GENERATION] = "generation",
            [FIRST_NUMBER + GM_LOG_STREAM_ID] = "stream_id",
            [FIRST_NUMBER + GM_LOG_ORDER_COUNTER] = "order_counter",
            [FIRST_NUMBER + GM_LOG_DEVICE_ORDINAL] = "device_ordinal",
            [TAG] = "tag",
            [RESULT] = "result",
            [COLLECTED] = "collected",
        },
};

/* The sink puts an apostrophe before whatever a spreadsheet would take for a formula. */
static gm_text unguard(gm_text text) {
    static const char guarded[] = {'=', '+', '-', '@', '\t', '\r', '\''};
    if (text.length > 1 && text.data[0] == '\'' && memchr(guarded, text.data[1], sizeof guarded)) {
        return gm_text_from(text, 1);
    }
    return text;
}

/* A replay has no use for this column, and spreadsheets translate its words. But it is the last, so
 * the start of a word at the end of the file shows that the rest of the log is lost. */
static bool is_cut_short(const gm_table *table) {
    gm_text word = gm_table_text(table, COLLECTED);
    return gm_table_ends_in(table, COLLECTED) && word.length > 0 &&
           (gm_text_starts_with(GM_TEXT("tru"), word) ||
            gm_text_starts_with(GM_TEXT("fals"), word));
}

static gm_kind read_row(const gm_table *table, void *log, gm_error *error) {
    if (is_cut_short(table)) {
        return gm_fail(error, GM_CORRUPT, "the file ends inside a field; was it cut short?");
    }
    gm_log_row row = {
        .line = table->csv.line,
        .action = gm_table_text(table, ACTION),
        .result = gm_table_text(table, RESULT),
    };
    if (gm_table_has(table, TAG)) {
        row.tag = unguard(gm_table_text(table, TAG));
    }
    for (size_t i = 0; i < GM_LOG_NUMBER_COUNT; i++) {
        row.has[i] = !gm_table_is_blank(table, FIRST_NUMBER + i);
        if (row.has[i]) {
            GM_TRY(gm_table_unsigned(table, FIRST_NUMBER + i, &row.numbers[i], error));
        }
    }
    return gm_log_add(log, &row, error);
}

gm_kind gm_read_log_csv(gm_builder *builder, gm_table *table, gm_error *error) {
    gm_log log = {.builder = builder};
    gm_kind kind = gm_table_each(table, read_row, &log, error);
    if (kind == GM_OK) {
        kind = gm_log_finish(&log, error);
    }
    gm_log_free(&log);
    return kind;
}
