/* The key-value cache's file format, version 1. docs/formats.md describes it. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

#define GM_CACHE_HEADER GM_TEXT("gpumemkv\1\0\0\0")

enum {
    GM_CACHE_HEAD_BYTES = 16,
    GM_CACHE_TAIL_BYTES = 12,
    GM_CACHE_MOST_BYTES = 1 << 30 /* of a key and its value */
};

typedef enum {
    GM_HEADER_OURS,
    GM_HEADER_UNFINISHED,   /* the file is empty, or ends inside the header */
    GM_HEADER_ZEROS,        /* ours only if a whole record ends the file */
    GM_HEADER_PERHAPS_OURS, /* one bit from our version: ours if its records are */
    GM_HEADER_OTHER_VERSION,
    GM_HEADER_FOREIGN
} gm_header_kind;

/* Judges a file by its first bytes. */
gm_header_kind gm_cache_classify_header(gm_text start, uint32_t *version);

typedef struct {
    uint64_t offset;
    gm_text whole;
    gm_text key;
    gm_text value;
} gm_cache_record;

/* Appends a record that is valid at `offset` alone. False if the host is out of memory. */
bool gm_cache_encode(gm_buffer *to, uint64_t offset, uint32_t nonce, gm_text key, gm_text value);

/* Reads records from bytes that may be damaged, and may change meanwhile. Set the first four
 * fields and zero the rest; free(window.items) ends it. */
typedef struct {
    gm_kind (*read)(const void *source, uint64_t offset, void *data, size_t *length,
                    gm_error *error);
    const void *source;
    uint64_t size;
    size_t read_ahead;

    gm_buffer window;
    uint64_t window_offset;
} gm_cache_reader;

/* A record's texts last until the reader's next call. Where there is none, whole.data is NULL. */

gm_kind gm_cache_read_at(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                         gm_error *error);

/* The first good record at or after `offset`, past any damage. */
gm_kind gm_cache_read_next(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                           gm_error *error);

/* Whether a record's head follows the header. Its checksum holds for this version alone. */
gm_kind gm_cache_starts_whole(gm_cache_reader *reader, bool *whole, gm_error *error);

/* Whether the bytes end where a record does. Only its two ends are read. */
gm_kind gm_cache_ends_whole(gm_cache_reader *reader, bool *whole, gm_error *error);
