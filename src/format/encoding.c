#include "format/encoding.h"

#include <errno.h>
#include <iconv.h>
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

static gm_kind decode_utf16(gm_text bytes, gm_buffer *storage, gm_error *error) {
    /* Two bytes become at most three. */
    if (!GM_ARRAY_RESERVE(storage, bytes.length / 2 * 3)) {
        return gm_fail_host_memory(error);
    }
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return gm_fail_system(error, errno, "cannot convert it from UTF-16");
    }
    char *from = (char *)bytes.data;
    char *to = storage->items;
    size_t unread = bytes.length;
    size_t room = storage->capacity;
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    storage->count = storage->capacity - room;
    if (unread > 0) {
        return gm_fail(error, GM_CORRUPT, "offset %zu: a part of a UTF-16 character",
                       bytes.length - unread);
    }
    return GM_OK;
}

gm_kind gm_decode_text(gm_text bytes, gm_buffer *storage, gm_text *text, gm_error *error) {
    if (is_utf16(bytes)) {
        GM_TRY(decode_utf16(bytes, storage, error));
        bytes = (gm_text){storage->items, storage->count};
    }
    *text = gm_text_starts_with(bytes, UTF8_MARK) ? gm_text_from(bytes, UTF8_MARK.length) : bytes;
    return GM_OK;
}
