/* A key-value cache in a file that processes share. A handle belongs to one thread at a time. */
#pragma once

#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

typedef struct gm_cache gm_cache;

/* Fails only for want of host memory. */
gm_kind gm_cache_open(const char *path, uint64_t timeout_nanos, gm_cache **out, gm_error *error);
void gm_cache_close(gm_cache *cache);

const char *gm_cache_path(const gm_cache *cache);

/* Why the file cannot be written, as last seen, or NULL. gm_cache_refresh looks again. */
const gm_error *gm_cache_trouble(const gm_cache *cache);
gm_kind gm_cache_refresh(gm_cache *cache, gm_error *error);

/* The texts last until the next call on the cache. NULL data means that there is no such entry. */
typedef struct {
    gm_text key;
    gm_text value;
} gm_cache_entry;

gm_kind gm_cache_get(gm_cache *cache, gm_text key, gm_cache_entry *entry, gm_error *error);

/* Succeeds only if the entry is in the file. Otherwise this handle keeps it in memory, unless it is
 * too large, the host is out of memory or the file cannot be read. */
gm_kind gm_cache_put(gm_cache *cache, gm_text key, gm_text value, gm_error *error);

gm_kind gm_cache_count(gm_cache *cache, size_t *count, gm_error *error);
gm_kind gm_cache_compact(gm_cache *cache, gm_error *error);

/* A hash for each key, the oldest put first, for the caller to free. A hash stays good through
 * later puts and compactions. */
gm_kind gm_cache_list(gm_cache *cache, uint64_t **hashes, size_t *count, gm_error *error);
gm_kind gm_cache_redeem(gm_cache *cache, uint64_t hash, gm_cache_entry *entry, gm_error *error);
