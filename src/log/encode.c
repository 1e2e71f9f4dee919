/* Written by hand rather than with printf or Jansson, which cost ten times the allocation that is
 * being logged. */
#include "log/encode.h"

#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

static char *put(char *to, const char *string) {
    return mempcpy(to, string, strlen(string));
}

static char *put_decimal(char *to, uint64_t value) {
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    /* Twice the longest number, so that the copy below can have a fixed length. */
    char digits[40] = {0};
    char *end = digits + 20;
    char *first = end;
    for (; value >= 10; value /= 100) {
        first -= 2;
        memcpy(first, &pairs[value % 100 * 2], 2);
    }
    if (value > 0 || first == end) {
        *--first = (char)('0' + value);
    }
    memcpy(to, first, 20);
    return to + (end - first);
}

static char *put_address(char *to, uint64_t value) {
    to = put(to, "0x");
    for (int shift = (63 - __builtin_clzll(value)) & ~3; shift >= 0; shift -= 4) {
        *to++ = hex_digits[value >> shift & 15];
    }
    return to;
}

static char *put_hex_byte(char *to, char byte) {
    *to++ = hex_digits[(unsigned char)byte >> 4];
    *to++ = hex_digits[byte & 15];
    return to;
}

/* A spreadsheet would run these as formulas. The apostrophe that stops it is on the list too, so
 * that a reader can tell ours from the tag's own. */
static bool needs_apostrophe(char first) {
    return first != '\0' && strchr("=+-@\t\r'", first) != NULL;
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
    if (!quoted) {
        return mempcpy(to, text.data, text.length);
    }
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '"') {
            *to++ = '"';
        }
        *to++ = text.data[i];
    }
    return put(to, "\"");
}

char *gm_encode_csv(const gm_record *record, char *to) {
    bool has_block = record->action != GM_ACTION_REAP_PENDING;
    to = put(put_decimal(to, record->order_counter), ",");
    to = put(put_decimal(to, record->timestamp_nanos), ",");
    to = put(put_decimal(to, record->thread_id), ",");
    to = put(put(to, gm_action_name(record->action)), ",");
    to = put(put_decimal(to, (uint64_t)record->device_ordinal), ",");
    to = put(has_block ? put_decimal(to, record->stream_id) : to, ",");
    to = put(record->ptr ? put_address(to, record->ptr) : to, ",");
    to = put(has_block ? put_decimal(to, record->bytes) : to, ",");
    to = put(record->generation ? put_decimal(to, record->generation) : to, ",");
    to = put(put_csv_text(to, record->tag), ",");
    to = put(put(to, gm_kind_name(record->result)), ",");
    to = put_csv_text(to, record->message);
    return record->collected ? put(to, ",true\n") : put(to, ",false\n");
}

/* Clears `*exact` if bytes that are not UTF-8 had to be replaced. */
static char *put_json_text(char *to, gm_text text, bool *exact) {
    *to++ = '"';
    for (size_t i = 0, length; i < text.length; i += length) {
        char byte = text.data[i];
        length = gm_text_character((gm_text){text.data + i, text.length - i});
        if (length == 0) {
            to = put(to, "\\ufffd");
            *exact = false;
            length = 1;
        } else if ((unsigned char)byte < ' ') {
            to = put_hex_byte(put(to, "\\u00"), byte);
        } else {
            to = byte == '"' || byte == '\\' ? put(to, "\\") : to;
            to = mempcpy(to, text.data + i, length);
        }
    }
    return put(to, "\"");
}

static char *put_json_block(char *to, const gm_record *record) {
    to = put_decimal(put(to, ",\"stream_id\":"), record->stream_id);
    if (record->ptr) {
        to = put_decimal(put(to, ",\"ptr\":"), record->ptr);
    }
    to = put_decimal(put(to, ",\"bytes\":"), record->bytes);
    if (record->generation) {
        to = put_decimal(put(to, ",\"generation\":"), record->generation);
    }
    bool exact = true;
    to = put_json_text(put(to, ",\"tag\":"), record->tag, &exact);
    if (!exact) {
        to = put(to, ",\"tag_hex\":\"");
        for (size_t i = 0; i < record->tag.length; i++) {
            to = put_hex_byte(to, record->tag.data[i]);
        }
        to = put(to, "\"");
    }
    return to;
}

char *gm_encode_jsonl(const gm_record *record, char *to) {
    to = put_decimal(put(to, "{\"order_counter\":"), record->order_counter);
    to = put_decimal(put(to, ",\"timestamp_nanos\":"), record->timestamp_nanos);
    to = put_decimal(put(to, ",\"thread_id\":"), record->thread_id);
    to = put(put(to, ",\"action\":\""), gm_action_name(record->action));
    to = put_decimal(put(to, "\",\"device_ordinal\":"), (uint64_t)record->device_ordinal);
    if (record->action != GM_ACTION_REAP_PENDING) {
        to = put_json_block(to, record);
    }
    to = put(put(put(to, ",\"result\":\""), gm_kind_name(record->result)), "\"");
    if (record->message.data) {
        bool exact = true;
        to = put_json_text(put(to, ",\"message\":"), record->message, &exact);
    }
    return record->collected ? put(to, ",\"collected\":true}\n") : put(to, "}\n");
}
