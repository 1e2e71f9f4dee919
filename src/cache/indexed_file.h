/* The key-value cache's append-only file, with an index of it in memory. Writers hold the file's
 * lock. Readers take no lock, because a record's checksum shows whether it is complete. A handle
 * belongs to one thread at a time. */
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
    uint64_t restarts;  /* how often the index has been rebuilt */
    gm_random nonces;
    gm_error header_error; /* why the header forbids writing; GM_OK if it does not */
    gm_cache_reader reader;
    gm_buffer scratch;
} gm_indexed_file;

/* Fails only if the host is out of memory. The struct must not move afterwards. */
gm_kind gm_indexed_file_open(gm_indexed_file *indexed, const char *path, uint64_t timeout_nanos,
                             gm_error *error);
void gm_indexed_file_close(gm_indexed_file *indexed);

/* Returns why the file could not be written when it was last checked, or NULL if it could. */
const gm_error *gm_indexed_file_write_error(const gm_indexed_file *indexed);

/* Fails with that error, if there is one. */
gm_kind gm_indexed_file_check_writable(const gm_indexed_file *indexed, gm_error *error);

uint64_t gm_indexed_file_hash(const gm_indexed_file *indexed, gm_text key);

/* Indexes the records up to the size that the last gm_shared_file_refresh or lock found. */
gm_kind gm_indexed_file_catch_up(gm_indexed_file *indexed, gm_error *error);

/* Finds the latest record whose key has this hash. It is valid until the next call, and its
 * whole.data is NULL if there is none. */
gm_kind gm_indexed_file_find(gm_indexed_file *indexed, uint64_t hash, gm_cache_record *record,
                             gm_error *error);

gm_kind gm_indexed_file_append(gm_indexed_file *indexed, gm_text key, gm_text value,
                               gm_error *error);

/* Resets the reader to the file's last known size, and returns it. */
gm_cache_reader *gm_indexed_file_reader(gm_indexed_file *indexed, size_t read_ahead);

/* Returns the index's entries whose offset is at least `from`, sorted by offset, in an array that
 * the caller frees. Returns NULL if the host is out of memory. */
gm_map_entry *gm_indexed_file_entries(const gm_indexed_file *indexed, uint64_t from, size_t *count);

/* compact.c */

gm_kind gm_indexed_file_compact(gm_indexed_file *indexed, gm_error *error);
