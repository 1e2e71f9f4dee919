/* A key-value cache in a file that processes share. A handle belongs to one thread at a time. */
#pragma once

#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

typedef struct gm_cache gm_cache;

/* Fails only if the host is out of memory. */
gm_kind gm_cache_open(const char *path, uint64_t timeout_nanos, gm_cache **out, gm_error *error);
void gm_cache_close(gm_cache *cache);

const char *gm_cache_path(const gm_cache *cache);

/* Returns why the file could not be written when it was last checked, or NULL if it could.
 * gm_cache_refresh checks again. */
const gm_error *gm_cache_write_error(const gm_cache *cache);
gm_kind gm_cache_refresh(gm_cache *cache, gm_error *error);

/* The strings are valid until the next call on the cache. Their data is NULL if there is no such
 * entry. */
typedef struct {
    gm_text key;
    gm_text value;
} gm_cache_entry;

gm_kind gm_cache_get(gm_cache *cache, gm_text key, gm_cache_entry *entry, gm_error *error);

/* Succeeds only if the entry reaches the file. After a failure this handle keeps the entry in
 * memory, unless it is too large, the host is out of memory or the file cannot be read. */
gm_kind gm_cache_put(gm_cache *cache, gm_text key, gm_text value, gm_error *error);

gm_kind gm_cache_count(gm_cache *cache, size_t *count, gm_error *error);
gm_kind gm_cache_compact(gm_cache *cache, gm_error *error);

/* Lists the hash of each key, from the oldest put to the newest, in an array that the caller frees.
 * gm_cache_get_by_hash finds an entry by such a hash, even after later puts and compactions. */
gm_kind gm_cache_list(gm_cache *cache, uint64_t **hashes, size_t *count, gm_error *error);
gm_kind gm_cache_get_by_hash(gm_cache *cache, uint64_t hash, gm_cache_entry *entry,
                             gm_error *error);
