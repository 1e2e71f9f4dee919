/* The lines of a log that gpumem.sink.jsonl wrote. */
#include <stdlib.h>

#include "format/json.h"
#include "format/locate.h"
#include "format/number.h"
#include "format/scan.h"
#include "trace/log_reader.h"
#include "trace/readers.h"

typedef struct {
    gm_log_reader log;
    gm_buffer tag; /* the present line's tag_hex, decoded */
} reader;

static gm_text string_of(const json_t *string) {
    return (gm_text){json_string_value(string), json_string_length(string)};
}

/* A data frame writes null where the sink leaves a key out. */
static const json_t *field_of(const json_t *record, const char *key) {
    const json_t *value = json_object_get(record, key);
    return json_is_null(value) ? NULL : value;
}

static const char *convert_number(const json_t *value, uint64_t *number) {
    if (json_is_string(value)) {
        return gm_parse_unsigned(string_of(value), false, number);
    }
    if (!json_is_number(value)) {
        return "is not a number";
    }
    double real = json_number_value(value);
    if (real < 0) {
        return "is negative";
    }
    if (json_is_integer(value)) {
        *number = (uint64_t)json_integer_value(value);
        return NULL;
    }
    if (real >= 0x1p53) {
        return "is too large to be exact as a float";
    }
    *number = (uint64_t)real;
    return (double)*number == real ? NULL : "is not a whole number";
}

static gm_kind read_numbers(const json_t *record, gm_log_row *row, gm_error *error) {
    for (size_t i = 0; i < GM_LOG_NUMBER_COUNT; i++) {
        const json_t *value = field_of(record, gm_log_number_names[i]);
        row->has[i] = value != NULL;
        const char *problem = value ? convert_number(value, &row->numbers[i]) : NULL;
        if (problem != NULL) {
            return gm_fail(error, GM_CORRUPT, "%s %s", gm_log_number_names[i], problem);
        }
    }
    return GM_OK;
}

/* Leaves `text` alone if the record lacks the key. */
static gm_kind read_string(const json_t *record, const char *key, gm_text *text, gm_error *error) {
    const json_t *value = field_of(record, key);
    if (value != NULL && !json_is_string(value)) {
        return gm_fail(error, GM_CORRUPT, "%s is not a string", key);
    }
    *text = value ? string_of(value) : *text;
    return GM_OK;
}

static gm_kind decode_tag(gm_buffer *storage, gm_text digits, gm_text *tag, gm_error *error) {
    storage->count = 0;
    for (size_t at = 0; at < digits.length; at += 2) {
        uint64_t byte;
        if (at + 1 == digits.length ||
            gm_parse_hexadecimal((gm_text){digits.data + at, 2}, &byte)) {
            return gm_fail(error, GM_CORRUPT, "tag_hex \"%s\" is not pairs of hexadecimal digits",
                           GM_EXCERPT(digits));
        }
        if (!GM_ARRAY_PUSH(storage, (char)byte)) {
            return gm_fail_host_memory(error);
        }
    }
    *tag = storage->count > 0 ? (gm_text){storage->items, storage->count} : GM_TEXT("");
    return GM_OK;
}

static gm_kind read_record(reader *self, const json_t *record, size_t line, gm_error *error) {
    gm_log_row row = {.line = line};
    gm_text tag_hex = {0};
    GM_TRY(read_string(record, "action", &row.action, error));
    if (row.action.data == NULL) {
        return gm_fail(error, GM_CORRUPT, "this JSON has no action, so it is no gpumem record");
    }
    GM_TRY(read_string(record, "result", &row.result, error));
    GM_TRY(read_string(record, "tag", &row.tag, error));
    GM_TRY(read_string(record, "tag_hex", &tag_hex, error));
    if (tag_hex.data != NULL) {
        GM_TRY(decode_tag(&self->tag, tag_hex, &row.tag, error));
    }
    if (convert_number(field_of(record, "timestamp_nanos"), &row.time) != NULL) {
        row.time = 0;
    }
    GM_TRY(read_numbers(record, &row, error));
    return gm_log_reader_add(&self->log, &row, error);
}

static bool is_start_of_record(gm_text text, const json_error_t *problem) {
    return text.data[0] == '{' && (text.data[text.length - 1] != '}' ||
                                   json_error_code(problem) == json_error_premature_end_of_input);
}

static gm_kind read_line(reader *self, gm_text text, size_t line, bool may_be_cut,
                         gm_error *error) {
    json_error_t problem;
    json_t *record;
    if (gm_json_read(text, &record, &problem) == GM_OUT_OF_MEMORY) {
        return gm_fail_host_memory(error);
    }
    if (record == NULL && may_be_cut && is_start_of_record(text, &problem)) {
        return gm_builder_note_cut(self->log.builder, line, error);
    }
    if (record == NULL) {
        return gm_fail(error, GM_CORRUPT, "not one whole JSON record: %s",
                       GM_EXCERPT(gm_text_of(problem.text)));
    }
    gm_kind kind = read_record(self, record, line, error);
    json_decref(record);
    return kind;
}

static gm_kind read_lines(reader *self, gm_text rest, gm_error *error) {
    for (size_t line = 1; rest.length > 0; line++) {
        size_t length_before = rest.length;
        gm_text text = gm_text_take_line(&rest);
        /* Until a record has been read, nothing shows that the file is a log. */
        bool may_be_cut = text.length == length_before && self->log.entries.count > 0;
        text = gm_text_trim(text);
        if (text.length > 0) {
            GM_TRY(gm_at_line(read_line(self, text, line, may_be_cut, error), line, error));
        }
    }
    return gm_log_reader_finish(&self->log, error);
}

gm_kind gm_read_log_jsonl(gm_builder *builder, gm_text text, gm_error *error) {
    reader self = {.log = {.builder = builder}};
    gm_kind kind = read_lines(&self, text, error);
    gm_log_reader_free(&self.log);
    free(self.tag.items);
    return kind;
}
