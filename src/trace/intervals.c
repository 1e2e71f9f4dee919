/* MiniMalloc's interval files: one row a buffer, which lives in [lower, upper). The older header
 * has start and end, and there the buffer is still live at `end`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "format/locate.h"
#include "format/scan.h"
#include "trace/readers.h"

enum {
    LOWER,
    UPPER,
    SIZE,
    ID,
    GAPS
};

const gm_schema gm_intervals_schema = {
    .title = "an interval file",
    .required = 3,
    .columns =
        {[LOWER] = "lower", [UPPER] = "upper", [SIZE] = "size", [ID] = "id", [GAPS] = "gaps"},
    .aliases = {[LOWER] = {"start", "begin"}, [UPPER] = {"end"}, [ID] = {"buffer_id", "buffer"}},
};

typedef struct {
    gm_recorded_request request;
    size_t line;
    uint32_t block; /* once it is allocated */
} buffer;

typedef struct {
    int64_t time;
    size_t buffer;
} moment;

typedef struct {
    gm_builder *builder;
    GM_ARRAY(buffer) buffers;
    GM_ARRAY(moment) starts;
    GM_ARRAY(moment) ends;
    uint64_t sum_of_sizes;
    bool includes_end;
} reader;

/* The id is the only name that a buffer has. */
static gm_kind read_tag(gm_builder *builder, const gm_table *table, uint32_t *tag,
                        gm_error *error) {
    gm_text id = gm_text_trim(gm_table_text(table, ID));
    if (id.length == 0) {
        *tag = GM_UNTAGGED;
        return GM_OK;
    }
    char text[256];
    snprintf(text, sizeof text, "buffer %.*s", (int)gm_text_prefix(id, 240), id.data);
    size_t known = builder->trace->tag_ends.count;
    GM_TRY(gm_builder_tag(builder, gm_text_of(text), tag, error));
    builder->anomalies[GM_ANOMALY_REPEATED_ID] += *tag < known;
    return GM_OK;
}

/* A spreadsheet's row of totals would pass for one huge buffer. */
static bool is_total(const reader *self, const gm_table *table, uint64_t size) {
    gm_text id = gm_text_trim(gm_table_text(table, ID));
    return size == self->sum_of_sizes && self->buffers.count > 1 &&
           (gm_text_equals_folded(id, "total") || gm_text_equals_folded(id, "sum"));
}

static gm_kind read_row(const gm_table *table, void *context, gm_error *error) {
    reader *self = context;
    buffer row = {.line = table->csv.line};
    moment start = {.buffer = self->buffers.count};
    moment end = start;
    GM_TRY(gm_table_unsigned(table, SIZE, &row.request.bytes, error));
    if (is_total(self, table, row.request.bytes)) {
        return gm_builder_note(self->builder, error, "Skipped a row of totals.");
    }
    self->sum_of_sizes += row.request.bytes;
    GM_TRY(gm_table_signed(table, LOWER, &start.time, error));
    GM_TRY(gm_table_signed(table, UPPER, &end.time, error));
    if (end.time < start.time) {
        return gm_fail(error, GM_CORRUPT, "%s %" PRId64 " is below %s %" PRId64,
                       table->names[UPPER], end.time, table->names[LOWER], start.time);
    }
    if (gm_table_ends_in(table, SIZE)) {
        GM_TRY(gm_builder_note_open_end(self->builder, "size", gm_table_text(table, SIZE), error));
    }
    self->builder->anomalies[GM_ANOMALY_GAPS] += !gm_table_is_blank(table, GAPS);
    if (row.request.bytes == 0 || (end.time == start.time && !self->includes_end)) {
        self->builder
            ->anomalies[row.request.bytes ? GM_ANOMALY_EMPTY_LIFETIME : GM_ANOMALY_EMPTY_REQUEST]++;
        return GM_OK;
    }
    GM_TRY(read_tag(self->builder, table, &row.request.tag, error));
    if (!GM_ARRAY_PUSH(&self->buffers, row) || !GM_ARRAY_PUSH(&self->starts, start) ||
        !GM_ARRAY_PUSH(&self->ends, end)) {
        return gm_fail_host_memory(error);
    }
    return GM_OK;
}

static int compare_moments(const void *left, const void *right) {
    const moment *a = left;
    const moment *b = right;
    if (a->time != b->time) {
        return a->time < b->time ? -1 : 1;
    }
    return (a->buffer > b->buffer) - (a->buffer < b->buffer);
}

static gm_kind add_events(reader *self, gm_error *error) {
    size_t count = self->buffers.count;
    if (count == 0) {
        return GM_OK;
    }
    const moment *starts = self->starts.items;
    const moment *ends = self->ends.items;
    qsort(self->starts.items, count, sizeof(moment), compare_moments);
    qsort(self->ends.items, count, sizeof(moment), compare_moments);
    for (size_t started = 0, ended = 0; ended < count;) {
        /* At one time, frees come first, unless a lifetime includes its end. */
        if (started < count && (self->includes_end ? starts[started].time <= ends[ended].time
                                                   : starts[started].time < ends[ended].time)) {
            buffer *row = &self->buffers.items[starts[started++].buffer];
            gm_kind kind = gm_builder_allocate(self->builder, row->request, &row->block, error);
            GM_TRY(gm_at_line(kind, row->line, error));
        } else {
            const buffer *row = &self->buffers.items[ends[ended++].buffer];
            GM_TRY(gm_builder_deallocate(self->builder, row->block, error));
        }
    }
    return GM_OK;
}

gm_kind gm_read_intervals(gm_builder *builder, gm_table *table, gm_error *error) {
    builder->trace->format = "intervals";
    reader self = {.builder = builder, .includes_end = strcmp(table->names[UPPER], "end") == 0};
    /* Many other tables have a start, an end and a size, such as lists of address ranges. */
    if (self.includes_end && !gm_table_has(table, ID)) {
        return gm_fail(error, GM_CORRUPT,
                       "line %zu: the header of %s with an end needs a column named buffer_id",
                       table->csv.line, table->schema->title);
    }
    gm_kind kind = gm_table_each(table, read_row, &self, error);
    if (kind == GM_OK) {
        kind = add_events(&self, error);
    }
    free(self.buffers.items);
    free(self.starts.items);
    free(self.ends.items);
    return kind;
}
