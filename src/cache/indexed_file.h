/* The key-value cache's file, and an index of it. Readers take no lock: a record's checksum tells
 * whether it is whole. A handle belongs to one thread at a time. */
#pragma once

#include "base/map.h"
#include "base/random.h"
#include "cache/record.h"
#include "cache/shared_file.h"

typedef struct {
    gm_shared_file file;
    gm_cursor cursor;   /* after the last good record in the index */
    gm_map index;       /* from a key's hash to its latest record's offset */
    uint64_t hash_seed; /* random, so that no choice of keys collides */
    uint64_t restarts;  /* of the index */
    gm_random nonces;
    gm_error header_error; /* why the file's contents forbid writing to it; GM_OK if they do not */
    gm_cache_reader reader;
    gm_buffer scratch;
} gm_indexed_file;

/* As gm_shared_file_open. */
gm_kind gm_indexed_file_open(gm_indexed_file *indexed, const char *path, uint64_t timeout_nanos,
                             gm_error *error);
void gm_indexed_file_close(gm_indexed_file *indexed);

/* Why it cannot be written, as last seen, or NULL. */
const gm_error *gm_indexed_file_write_error(const gm_indexed_file *indexed);

/* Fails with that trouble, if there is any. */
gm_kind gm_indexed_file_check_writable(const gm_indexed_file *indexed, gm_error *error);

uint64_t gm_indexed_file_hash(const gm_indexed_file *indexed, gm_text key);

/* Brings the index up to date with the file, as last looked at or locked. */
gm_kind gm_indexed_file_catch_up(gm_indexed_file *indexed, gm_error *error);

/* The indexed record with this hash, good until the next call; whole.data is NULL if none. */
gm_kind gm_indexed_file_find(gm_indexed_file *indexed, uint64_t hash, gm_cache_record *record,
                             gm_error *error);

gm_kind gm_indexed_file_append(gm_indexed_file *indexed, gm_text key, gm_text value,
                               gm_error *error);

/* The reader, set to the file as last seen. */
gm_cache_reader *gm_indexed_file_reader(gm_indexed_file *indexed, size_t read_ahead);

/* The index's entries from an offset on, in order, for the caller to free. NULL if the host is out
 * of memory. */
gm_map_entry *gm_indexed_file_entries(const gm_indexed_file *indexed, uint64_t from, size_t *count);

/* compact.c */

gm_kind gm_indexed_file_compact(gm_indexed_file *indexed, gm_error *error);
