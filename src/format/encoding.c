#include "format/encoding.h"

#include <stdint.h>

#include "base/size.h"
#include "format/scan.h"

#define UTF8_MARK GM_TEXT("\xEF\xBB\xBF")
#define UTF16_LITTLE_MARK GM_TEXT("\xFF\xFE")
#define UTF16_BIG_MARK GM_TEXT("\xFE\xFF")
#define UTF32_LITTLE_MARK GM_TEXT("\xFF\xFE\0\0")

static bool is_utf16(gm_text bytes) {
    return gm_text_starts_with(bytes, UTF16_BIG_MARK) ||
           (gm_text_starts_with(bytes, UTF16_LITTLE_MARK) &&
            !gm_text_starts_with(bytes, UTF32_LITTLE_MARK));
}

bool gm_looks_like_text(gm_text start) {
    /* Only the very start counts: a field further on may hold any byte. */
    start.length = gm_min(start.length, 12);
    return is_utf16(start) || gm_text_find(start, GM_TEXT("\0")) == NULL;
}

static uint32_t unit_at(gm_text bytes, size_t offset) {
    bool big_endian = bytes.data[0] == UTF16_BIG_MARK.data[0];
    uint32_t first = (unsigned char)bytes.data[offset];
    uint32_t second = (unsigned char)bytes.data[offset + 1];
    return big_endian ? first << 8 | second : second << 8 | first;
}

static bool append_character(gm_buffer *storage, uint32_t point) {
    static const unsigned char leads[] = {0, 0x00, 0xC0, 0xE0, 0xF0};
    size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    unsigned char encoded[4];
    for (size_t i = length - 1; i > 0; i--) {
        encoded[i] = (unsigned char)(0x80 | (point & 0x3F));
        point >>= 6;
    }
    encoded[0] = (unsigned char)(leads[length] | point);
    return gm_buffer_append(storage, encoded, length);
}

static gm_kind decode_utf16(gm_text bytes, gm_buffer *storage, gm_error *error) {
    if (bytes.length % 2 != 0) {
        return gm_fail(error, GM_CORRUPT, "offset %zu: the file ends inside a UTF-16 character",
                       bytes.length - 1);
    }
    if (!GM_ARRAY_RESERVE(storage, bytes.length / 2)) {
        return gm_fail_host_memory(error);
    }
    for (size_t at = 2; at < bytes.length; at += 2) {
        uint32_t point = unit_at(bytes, at);
        if (point >= 0xD800 && point <= 0xDFFF) {
            uint32_t low = at + 2 < bytes.length ? unit_at(bytes, at + 2) : 0;
            if (point >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) {
                return gm_fail(error, GM_CORRUPT, "offset %zu: half of a UTF-16 character", at);
            }
            point = 0x10000 + ((point - 0xD800) << 10) + (low - 0xDC00);
            at += 2;
        }
        if (!append_character(storage, point)) {
            return gm_fail_host_memory(error);
        }
    }
    return GM_OK;
}

gm_kind gm_decode_text(gm_text bytes, gm_buffer *storage, gm_text *text, gm_error *error) {
    if (is_utf16(bytes)) {
        GM_TRY(decode_utf16(bytes, storage, error));
        bytes = (gm_text){storage->items, storage->count};
    }
    /* A tool that takes the mark for text writes a second one in front of it. */
    while (gm_text_starts_with(bytes, UTF8_MARK)) {
        bytes = gm_text_from(bytes, UTF8_MARK.length);
    }
    *text = bytes;
    return GM_OK;
}
