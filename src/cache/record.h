/* The key-value cache's file format, version 1. docs/formats.md describes it.
 *
 * The checksum's seed has the offset, so a record that is copied into a value is not valid there.
 * The trailing length lets a writer check the last record without reading the file. The nonce makes
 * the last bytes unique, which tells a reader that the file was rewritten. */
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
    GM_HEADER_ZEROS,        /* ours only if the file ends with a complete record */
    GM_HEADER_PERHAPS_OURS, /* version is one bit off; ours if its records are valid */
    GM_HEADER_OTHER_VERSION,
    GM_HEADER_FOREIGN
} gm_header_kind;

/* Classifies a file by its first bytes. */
gm_header_kind gm_cache_classify_header(gm_text start, uint32_t *version);

typedef struct {
    uint64_t offset;
    gm_text whole;
    gm_text key;
    gm_text value;
} gm_cache_record;

/* Appends a record whose checksum is valid only at `offset` in the file. Returns false if the host
 * is out of memory. */
bool gm_cache_encode(gm_buffer *to, uint64_t offset, uint32_t nonce, gm_text key, gm_text value);

/* Reads records from bytes that may be damaged, or may change while they are read. The caller sets
 * the first four fields, zeroes the rest, and frees window.items at the end. */
typedef struct {
    gm_kind (*read)(const void *source, uint64_t offset, void *data, size_t *length,
                    gm_error *error);
    const void *source;
    uint64_t size;
    size_t read_ahead;

    gm_buffer window;
    uint64_t window_offset;
} gm_cache_reader;

/* A record's strings are valid until the reader's next call. If there is no record, whole.data is
 * NULL. */

gm_kind gm_cache_read_at(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                         gm_error *error);

/* Finds the first valid record at or after `offset`, skipping any damage. */
gm_kind gm_cache_read_next(gm_cache_reader *reader, uint64_t offset, gm_cache_record *record,
                           gm_error *error);

/* Checks whether a valid record head follows the file's header. A head's checksum is valid only in
 * this version of the format. */
gm_kind gm_cache_starts_whole(gm_cache_reader *reader, bool *whole, gm_error *error);

/* Checks whether the file ends where a record ends. It reads only that record's head and tail. */
gm_kind gm_cache_ends_whole(gm_cache_reader *reader, bool *whole, gm_error *error);
