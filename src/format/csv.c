#include "format/csv.h"

#include <stdlib.h>

#include "format/scan.h"

static bool ends_field(const gm_csv *csv, char byte) {
    return byte == csv->delimiter || byte == '\n' || byte == '\r';
}

static gm_text skip_spaces(gm_text text) {
    while (text.length > 0 && text.data[0] == ' ') {
        text = gm_text_from(text, 1);
    }
    return text;
}

static gm_text take_plain_field(gm_csv *csv) {
    gm_text field = {csv->rest.data, 0};
    while (field.length < csv->rest.length && !ends_field(csv, field.data[field.length])) {
        field.length++;
    }
    csv->rest = gm_text_from(csv->rest, field.length);
    return csv->padded ? gm_text_trim(field) : field;
}

/* `text` starts after the opening quote. Doubled quotes stay in the field for now. */
static gm_kind take_quoted_field(gm_csv *csv, gm_text text, gm_text *field, gm_error *error) {
    size_t first_line = csv->next_line;
    bool escaped = false;
    size_t at = 0;
    for (; at < text.length; at++) {
        char byte = text.data[at];
        bool has_next = at + 1 < text.length;
        if (byte == '"') {
            if (!has_next || text.data[at + 1] != '"') {
                break;
            }
            escaped = true;
            at++;
        } else if (byte == '\n' || (byte == '\r' && has_next && text.data[at + 1] != '\n')) {
            csv->next_line++;
        }
    }
    csv->unclosed = at == text.length;
    if (csv->unclosed) {
        return gm_fail(error, GM_CORRUPT, "line %zu: a quote is never closed", first_line);
    }
    *field = (gm_text){text.data, at};
    csv->rest = skip_spaces(gm_text_from(text, at + 1));
    if (csv->rest.length > 0 && !ends_field(csv, csv->rest.data[0])) {
        return gm_fail(error, GM_CORRUPT, "line %zu: text follows a field's closing quote",
                       first_line);
    }
    if (escaped && !GM_ARRAY_PUSH(&csv->escaped, csv->fields.count)) {
        return gm_fail_host_memory(error);
    }
    return GM_OK;
}

static gm_kind take_field(gm_csv *csv, gm_error *error) {
    gm_text start = skip_spaces(csv->rest);
    gm_text field;
    if (start.length > 0 && start.data[0] == '"') {
        GM_TRY(take_quoted_field(csv, gm_text_from(start, 1), &field, error));
    } else {
        field = take_plain_field(csv);
    }
    return GM_ARRAY_PUSH(&csv->fields, field) ? GM_OK : gm_fail_host_memory(error);
}

/* Done for the whole row at once, so that the buffer cannot move under an earlier field. */
static gm_kind unescape_fields(gm_csv *csv, size_t row_length, gm_error *error) {
    if (!GM_ARRAY_RESERVE(&csv->unescaped, row_length)) {
        return gm_fail_host_memory(error);
    }
    char *to = csv->unescaped.items;
    for (size_t i = 0; i < csv->escaped.count; i++) {
        gm_text *field = &csv->fields.items[csv->escaped.items[i]];
        const char *start = to;
        for (size_t at = 0; at < field->length; at += field->data[at] == '"' ? 2 : 1) {
            *to++ = field->data[at];
        }
        *field = (gm_text){start, (size_t)(to - start)};
    }
    return GM_OK;
}

gm_kind gm_csv_read_row(gm_csv *csv, gm_error *error) {
    size_t length_before = csv->rest.length;
    csv->fields.count = 0;
    csv->escaped.count = 0;
    csv->unclosed = false;
    csv->line = csv->next_line;
    GM_TRY(take_field(csv, error));
    while (csv->rest.length > 0 && csv->rest.data[0] == csv->delimiter) {
        csv->rest = gm_text_from(csv->rest, 1);
        GM_TRY(take_field(csv, error));
    }
    csv->terminated = csv->rest.length > 0;
    gm_text_take_line(&csv->rest);
    csv->next_line++;
    if (csv->escaped.count == 0) {
        return GM_OK;
    }
    return unescape_fields(csv, length_before - csv->rest.length, error);
}

void gm_csv_free(gm_csv *csv) {
    free(csv->fields.items);
    free(csv->escaped.items);
    free(csv->unescaped.items);
    *csv = (gm_csv){0};
}
