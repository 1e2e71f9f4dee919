/* Written by hand rather than with printf or Jansson, which cost ten times the allocation that is
 * being logged. */
#include "log/encode.h"

#include <endian.h>
#include <string.h>

/* Under -std=c11 the compiler does not know mempcpy, and would call it for each comma. */
static inline char *put(char *to, const char *string) {
    size_t length = strlen(string);
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): a line ends in no NUL. */
    return (char *)memcpy(to, string, length) + length;
}

#define EIGHT_DIGITS UINT64_C(100000000)
#define IN_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* The digits of a number below 10^8, one in each byte from the lowest. Each step divides all the
 * word's parts at once, by a multiplication that is exact in their range. */
static inline uint64_t spread_digits(uint64_t value) {
    uint64_t halves = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = halves * 10486 >> 20 & UINT64_C(0x0000007F0000007F);
    uint64_t pairs = hundreds | (halves - 100 * hundreds) << 16;
    uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000F000F000F000F);
    return tens | (pairs - 10 * tens) << 8;
}

/* Writes eight bytes, from the lowest, of which `count` matter. */
static inline char *put_word(char *to, uint64_t bytes, unsigned count) {
    bytes = htole64(bytes);
    memcpy(to, &bytes, sizeof bytes);
    return to + count;
}

static inline char *put_decimal(char *to, uint64_t value) {
    if (value < 10) {
        return put_word(to, '0' + value, 1);
    }
    uint64_t groups[2];
    size_t count = 0;
    for (; value >= EIGHT_DIGITS; value /= EIGHT_DIGITS) {
        groups[count++] = value % EIGHT_DIGITS;
    }
    uint64_t digits = spread_digits(value);
    unsigned zeros = (unsigned)__builtin_ctzll(digits) / 8;
    to = put_word(to, (digits + IN_EACH_BYTE('0')) >> 8 * zeros, 8 - zeros);
    while (count > 0) {
        to = put_word(to, spread_digits(groups[--count]) + IN_EACH_BYTE('0'), 8);
    }
    return to;
}

/* The last `count` hexadecimal digits of a 32-bit number. */
static inline char *put_hex(char *to, uint64_t value, unsigned count) {
    value = (value | value << 16) & UINT64_C(0x0000FFFF0000FFFF);
    value = (value | value << 8) & UINT64_C(0x00FF00FF00FF00FF);
    value = __builtin_bswap64((value | value << 4) & IN_EACH_BYTE(15));
    uint64_t letters = (value + IN_EACH_BYTE(6)) >> 4 & IN_EACH_BYTE(1);
    value += IN_EACH_BYTE('0') + letters * ('a' - '0' - 10);
    return put_word(to, value >> 8 * (8 - count), count);
}

static char *put_address(char *to, uint64_t value) {
    unsigned count = 16 - (unsigned)__builtin_clzll(value) / 4;
    to = put(to, "0x");
    if (count > 8) {
        to = put_hex(to, value >> 32, count - 8);
        count = 8;
    }
    return put_hex(to, (uint32_t)value, count);
}

static char *put_hex_byte(char *to, char byte) {
    return put_hex(to, (unsigned char)byte, 2);
}

/* For a short text whose length the compiler cannot know, a loop beats two calls. */
static char *put_name(char *to, const char *name) {
    while (*name) {
        *to++ = *name++;
    }
    return to;
}

/* A spreadsheet would run these as formulas. The apostrophe that stops it is on the list too, so
 * that a reader can tell ours from the tag's own. */
static bool needs_apostrophe(char first) {
    return first != '\0' && first <= '@' && strchr("=+-@\t\r'", first) != NULL;
}

/* Whether any of eight bytes is a semicolon, or at most a comma, as all that need quotes are. */
static bool may_need_quotes(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t borrows =
        (word - IN_EACH_BYTE(',' + 1)) | ((word ^ IN_EACH_BYTE(';')) - IN_EACH_BYTE(1));
    return (borrows & ~word & IN_EACH_BYTE(0x80)) != 0;
}

static bool needs_quotes(gm_text text) {
    size_t i = 0;
    while (i + 8 <= text.length && !may_need_quotes(text.data + i)) {
        i += 8;
    }
    for (; i < text.length; i++) {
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

static char *put_stamp(char *to, const gm_record *record, gm_csv_stamp *last) {
    if (last->length == 0 || last->timestamp_nanos != record->timestamp_nanos ||
        last->thread_id != record->thread_id) {
        char *end = put(put_decimal(last->text, record->timestamp_nanos), ",");
        end = put(put_decimal(end, record->thread_id), ",");
        last->timestamp_nanos = record->timestamp_nanos;
        last->thread_id = record->thread_id;
        last->length = (uint32_t)(end - last->text);
    }
    memcpy(to, last->text, sizeof last->text);
    return to + last->length;
}

/* Where the compiler knows the name, it is one or two stores. */
static char *put_action(char *to, gm_action action) {
    switch (action) {
    case GM_ACTION_ALLOCATE:
        return put(to, gm_action_name(GM_ACTION_ALLOCATE));
    case GM_ACTION_DEALLOCATE:
        return put(to, gm_action_name(GM_ACTION_DEALLOCATE));
    default:
        return put_name(to, gm_action_name(action));
    }
}

char *gm_encode_csv(const gm_record *record, gm_csv_stamp *last, char *to) {
    bool has_block = record->action != GM_ACTION_REAP_PENDING;
    to = put(put_decimal(to, record->order_counter), ",");
    to = put_stamp(to, record, last);
    to = put(put_action(to, record->action), ",");
    to = put(put_decimal(to, (uint64_t)record->device_ordinal), ",");
    to = put(has_block ? put_decimal(to, record->stream_id) : to, ",");
    to = put(record->ptr ? put_address(to, record->ptr) : to, ",");
    to = put(has_block ? put_decimal(to, record->bytes) : to, ",");
    to = put(record->generation ? put_decimal(to, record->generation) : to, ",");
    to = put(put_csv_text(to, record->tag), ",");
    to = put(put_name(to, gm_kind_name(record->result)), ",");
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
