#include "log/encode.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A spreadsheet would run a field that starts with one of these as a formula. The apostrophe that
 * prevents it is on the list too, so that a reader can tell ours from the tag's own. */
static bool needs_apostrophe(char first) {
    return gm_is_one_of(first, "=+-@\t\r'");
}

static bool needs_quotes(gm_text text) {
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.data[i];
        if (byte == ',' || byte == ';' || byte == '"' || (unsigned char)byte < ' ') {
            return true;
        }
    }
    return text.data[0] == ' ' || text.data[text.length - 1] == ' ';
}

static char *put_csv_text(char *to, gm_text text) {
    if (text.length == 0) {
        return to;
    }
    bool quoted = needs_quotes(text);
    if (quoted) {
        *to++ = '"';
    }
    if (needs_apostrophe(text.data[0])) {
        *to++ = '\'';
    }
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '"') {
            *to++ = '"';
        }
        *to++ = text.data[i];
    }
    return quoted ? stpcpy(to, "\"") : to;
}

char *gm_encode_csv(const gm_record *record, char *to) {
    to += sprintf(to, "%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%s,%d,", record->order_counter,
                  record->timestamp_nanos, record->thread_id, gm_action_name(record->action),
                  record->device_ordinal);
    if (record->action == GM_ACTION_REAP_PENDING) {
        to = stpcpy(to, ",,,,");
    } else {
        /* With a precision of 0, an absent pointer or generation, which is zero, prints nothing. */
        to += sprintf(to, "%" PRIu64 ",%#.0" PRIx64 ",%" PRIu64 ",%.0" PRIu64 ",",
                      record->stream_id, record->ptr, record->bytes, record->generation);
    }
    to = put_csv_text(to, record->tag);
    to += sprintf(to, ",%s,", gm_kind_name(record->result));
    to = put_csv_text(to, record->message);
    return stpcpy(to, record->collected ? ",true\n" : ",false\n");
}

/* Jansson cannot write this, since it refuses bytes that are not UTF-8. Those are replaced here,
 * and then `*exact` is cleared. */
static char *put_json_text(char *to, gm_text text, bool *exact) {
    *to++ = '"';
    for (size_t i = 0, length; i < text.length; i += length) {
        char byte = text.data[i];
        length = gm_text_character((gm_text){text.data + i, text.length - i});
        if (length == 0) {
            to = stpcpy(to, "\\ufffd");
            *exact = false;
            length = 1;
        } else if ((unsigned char)byte < ' ') {
            to += sprintf(to, "\\u%04x", (unsigned char)byte);
        } else {
            to = byte == '"' || byte == '\\' ? stpcpy(to, "\\") : to;
            to = mempcpy(to, text.data + i, length);
        }
    }
    return stpcpy(to, "\"");
}

static char *put_json_block(char *to, const gm_record *record) {
    to += sprintf(to, ",\"stream_id\":%" PRIu64, record->stream_id);
    if (record->ptr) {
        to += sprintf(to, ",\"ptr\":%" PRIu64, record->ptr);
    }
    to += sprintf(to, ",\"bytes\":%" PRIu64, record->bytes);
    if (record->generation) {
        to += sprintf(to, ",\"generation\":%" PRIu64, record->generation);
    }
    bool exact = true;
    to = put_json_text(stpcpy(to, ",\"tag\":"), record->tag, &exact);
    if (!exact) {
        to = stpcpy(to, ",\"tag_hex\":\"");
        for (size_t i = 0; i < record->tag.length; i++) {
            to += sprintf(to, "%02x", (unsigned char)record->tag.data[i]);
        }
        to = stpcpy(to, "\"");
    }
    return to;
}

char *gm_encode_jsonl(const gm_record *record, char *to) {
    to += sprintf(to,
                  "{\"order_counter\":%" PRIu64 ",\"timestamp_nanos\":%" PRIu64
                  ",\"thread_id\":%" PRIu32 ",\"action\":\"%s\",\"device_ordinal\":%d",
                  record->order_counter, record->timestamp_nanos, record->thread_id,
                  gm_action_name(record->action), record->device_ordinal);
    if (record->action != GM_ACTION_REAP_PENDING) {
        to = put_json_block(to, record);
    }
    to += sprintf(to, ",\"result\":\"%s\"", gm_kind_name(record->result));
    if (record->message.data) {
        bool exact = true;
        to = put_json_text(stpcpy(to, ",\"message\":"), record->message, &exact);
    }
    return stpcpy(to, record->collected ? ",\"collected\":true}\n" : "}\n");
}
