#include "cache/record.h"

#include <endian.h>
#include <string.h>

#include "base/hash.h"
#include "base/size.h"

enum {
    MAGIC_BYTES = 8,
    VERSION = 1,
    FRAME_BYTES = GM_CACHE_HEAD_BYTES + GM_CACHE_TAIL_BYTES,
    CHECKED_HEAD_BYTES = 12
};

static uint32_t get32(const char *from) {
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return le32toh(value);
}

static char *put32(char *to, uint32_t value) {
    value = htole32(value);
    return mempcpy(to, &value, sizeof value);
}

static char *put_text(char *to, gm_text text) {
    return text.length > 0 ? mempcpy(to, text.data, text.length) : to;
}

/* The seed ties a record to its place, so that one inside another's value is not taken for real. */
static uint64_t checksum(const char *data, size_t length, uint64_t offset) {
    return gm_hash((gm_text){data, length}, (uint64_t)VERSION << 56 | offset);
}

gm_header_kind gm_cache_classify_header(gm_text start, uint32_t *version) {
    gm_text header = GM_CACHE_HEADER;
    if (start.length < header.length) {
        bool is_prefix = start.length == 0 || memcmp(start.data, header.data, start.length) == 0;
        return is_prefix ? GM_HEADER_UNFINISHED : GM_HEADER_FOREIGN;
    }
    if (get32(start.data) == 0 && get32(start.data + 4) == 0 &&
        get32(start.data + MAGIC_BYTES) == 0) {
        return GM_HEADER_ZEROS;
    }
    int flipped = 0;
    for (size_t i = 0; i < MAGIC_BYTES; i++) {
        flipped += __builtin_popcount((unsigned char)(start.data[i] ^ header.data[i]));
    }
    *version = get32(start.data + MAGIC_BYTES);
    if (flipped > 1) {
        return GM_HEADER_FOREIGN;
    }
    flipped = __builtin_popcount(*version ^ VERSION);
    return flipped == 0   ? GM_HEADER_OURS
           : flipped == 1 ? GM_HEADER_PERHAPS_OURS
                          : GM_HEADER_OTHER_VERSION;
}

bool gm_cache_encode(gm_buffer *to, uint64_t offset, uint32_t nonce, gm_text key, gm_text value) {
    size_t length = FRAME_BYTES + key.length + value.length;
    if (!GM_ARRAY_RESERVE(to, length)) {
        return false;
    }
    char *start = to->items + to->count;
    char *at = put32(put32(put32(start, (uint32_t)key.length), (uint32_t)value.length), nonce);
    at = put32(at, (uint32_t)checksum(start, CHECKED_HEAD_BYTES, offset));
    at = put32(put_text(put_text(at, key), value), (uint32_t)length);
    uint64_t sum = checksum(start, (size_t)(at - start), offset);
    put32(put32(at, (uint32_t)sum), (uint32_t)(sum >> 32));
    to->count += length;
    return true;
}

/* Sets `*data` to those bytes of the file, or to NULL if they extend past its end. */
static gm_kind view(gm_cache_reader *reader, uint64_t offset, size_t length, const char **data,
                    gm_error *error) {
    gm_buffer *window = &reader->window;
    *data = NULL;
    if (offset > reader->size || length > reader->size - offset) {
        return GM_OK;
    }
    if (offset < reader->window_offset || offset + length > reader->window_offset + window->count) {
        size_t wanted = gm_min(gm_max(length, reader->read_ahead), reader->size - offset);
        window->count = 0;
        if (!GM_ARRAY_RESERVE(window, wanted)) {
            return gm_fail_host_memory(error);
        }
        GM_TRY(reader->read(reader->source, offset, window->items, &wanted, error));
        window->count = wanted;
        reader->window_offset = offset;
        if (wanted < length) {
            reader->size = offset + wanted;
            return GM_OK;
        }
    }
    *data = window->items + (offset - reader->window_offset);
    return GM_OK;
}

/* Returns the record's length, or 0 if there is no good head at the offset. */
static gm_kind read_head(gm_cache_reader *reader, uint64_t offset, size_t *length,
                         gm_error *error) {
    const char *head;
    GM_TRY(view(reader, offset, GM_CACHE_HEAD_BYTES, &head, error));
    uint64_t content = head ? (uint64_t)get32(head) + get32(head + 4) : UINT64_MAX;
    bool is_good =
        head && content <= GM_CACHE_MOST_BYTES &&
        get32(head + CHECKED_HEAD_BYTES) == (uint32_t)checksum(head, CHECKED_HEAD_BYTES, offset);
    *length = is_good ? FRAME_BYTES + content : 0;
    return GM_OK;
}

static gm_kind read_body(gm_cache_reader *reader, uint64_t offset, size_t length,
                         gm_cache_record *record, gm_error *error) {
    *record = (gm_cache_record){.offset = offset};
    const char *start = NULL;
    if (length > 0) {
        GM_TRY(view(reader, offset, length, &start, error));
    }
    if (start == NULL) {
        return GM_OK;
    }
    const char *stored = start + length - sizeof(uint64_t);
    uint64_t sum = checksum(start, (size_t)(stored - start), offset);
    /* The head may have been read again, and may have changed since it was checked. */
    uint64_t key_length = get32(start);
    uint64_t value_length = get32(start + 4);
    if (sum == ((uint64_t)get32(stored + 4) << 32 | get32(stored)) &&
        FRAME_BYTES + key_length + value_length == length) {
        record->whole = (gm_text){start, length};
        record->key = (gm_text){start + GM_CACHE_HEAD_BYTES, key_length};
        record->value = (gm_text){record->key.data + key_length, value_length};
    }
    return GM_OK;
}

gm_kind gm_cache_read_at(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                         gm_error *error) {
    size_t length;
    GM_TRY(read_head(reader, offset, &length, error));
    return read_body(reader, offset, length, record, error);
}

/* The length in a valid head is trusted. After an invalid head, every offset is tried and only a
 * complete record counts, because one head in four billion is valid by chance. */
static gm_kind search(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                      gm_error *error) {
    for (bool in_step = true; offset + FRAME_BYTES <= reader->size;) {
        size_t length;
        GM_TRY(read_head(reader, offset, &length, error));
        GM_TRY(read_body(reader, offset, length, record, error));
        if (record->whole.data) {
            break;
        }
        in_step = in_step && length > 0;
        offset += in_step ? length : 1;
    }
    return GM_OK;
}

gm_kind gm_cache_read_next(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                           gm_error *error) {
    GM_TRY(gm_cache_read_at(reader, offset, record, error));
    if (record->whole.data) {
        return GM_OK;
    }
    GM_TRY(search(reader, offset, record, error));
    if (record->whole.data == NULL) {
        return GM_OK;
    }
    /* What looked damaged may have been a torn tail, which a writer has since replaced. */
    uint64_t later = record->offset;
    reader->window.count = 0;
    GM_TRY(gm_cache_read_at(reader, offset, record, error));
    return record->whole.data ? GM_OK : gm_cache_read_at(reader, later, record, error);
}

gm_kind gm_cache_starts_whole(gm_cache_reader *reader, bool *whole, gm_error *error) {
    size_t length;
    GM_TRY(read_head(reader, GM_CACHE_HEADER.length, &length, error));
    *whole = length > 0;
    return GM_OK;
}

gm_kind gm_cache_ends_whole(gm_cache_reader *reader, bool *whole, gm_error *error) {
    uint64_t size = reader->size;
    uint64_t span = gm_min(size, gm_max(reader->read_ahead, FRAME_BYTES));
    const char *end = NULL;
    if (size >= GM_CACHE_HEADER.length + FRAME_BYTES) {
        GM_TRY(view(reader, size - span, span, &end, error));
    }
    size_t claimed = end ? get32(end + span - GM_CACHE_TAIL_BYTES) : 0;
    size_t length = 0;
    if (claimed > 0 && claimed <= size) {
        GM_TRY(read_head(reader, size - claimed, &length, error));
    }
    *whole = length > 0 && length == claimed;
    return GM_OK;
}
