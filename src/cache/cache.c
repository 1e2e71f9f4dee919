#include "cache/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "cache/indexed_file.h"

typedef struct {
    size_t key_length;
    size_t value_length;
    uint64_t identity; /* with the size, how much of which file had been read at the put */
    uint64_t size;
    char bytes[];
} unsaved_entry;

/* `unsaved` maps a key's hash to the entry of a put that did not reach the file. */
struct gm_cache {
    gm_indexed_file indexed;
    gm_map unsaved;
};

gm_kind gm_cache_refresh(gm_cache *cache, gm_error *error) {
    gm_shared_file_refresh(&cache->indexed.file, false);
    return gm_indexed_file_catch_up(&cache->indexed, error);
}

gm_kind gm_cache_open(const char *path, uint64_t timeout_nanos, gm_cache **out, gm_error *error) {
    gm_cache *cache = calloc(1, sizeof *cache);
    if (cache == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_indexed_file_open(&cache->indexed, path, timeout_nanos, error);
    if (kind != GM_OK) {
        gm_cache_close(cache);
        return kind;
    }
    gm_error ignored; /* the first call will fail in the same way */
    gm_indexed_file_catch_up(&cache->indexed, &ignored);
    *out = cache;
    return GM_OK;
}

void gm_cache_close(gm_cache *cache) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&cache->unsaved, entry));) {
        free(entry->pointer);
    }
    gm_map_free(&cache->unsaved);
    gm_indexed_file_close(&cache->indexed);
    free(cache);
}

const char *gm_cache_path(const gm_cache *cache) {
    return cache->indexed.file.path;
}

const gm_error *gm_cache_write_error(const gm_cache *cache) {
    return gm_indexed_file_write_error(&cache->indexed);
}

gm_kind gm_cache_get_by_hash(gm_cache *cache, uint64_t hash, gm_cache_entry *entry,
                             gm_error *error) {
    gm_cache_record record;
    GM_TRY(gm_cache_refresh(cache, error));
    GM_TRY(gm_indexed_file_find(&cache->indexed, hash, &record, error));
    *entry = (gm_cache_entry){record.key, record.value};
    const unsaved_entry *unsaved = gm_map_pointer(&cache->unsaved, hash);
    bool is_outdated =
        unsaved && record.whole.data &&
        (unsaved->identity != cache->indexed.file.identity || record.offset >= unsaved->size);
    if (unsaved && !is_outdated) {
        entry->key = (gm_text){unsaved->bytes, unsaved->key_length};
        entry->value = (gm_text){unsaved->bytes + unsaved->key_length, unsaved->value_length};
    }
    return GM_OK;
}

gm_kind gm_cache_get(gm_cache *cache, gm_text key, gm_cache_entry *entry, gm_error *error) {
    GM_TRY(gm_cache_get_by_hash(cache, gm_indexed_file_hash(&cache->indexed, key), entry, error));
    if (entry->key.data &&
        (entry->key.length != key.length || memcmp(entry->key.data, key.data, key.length) != 0)) {
        *entry = (gm_cache_entry){0};
    }
    return GM_OK;
}

static gm_kind keep_unsaved(gm_cache *cache, gm_text key, gm_text value, gm_error *error) {
    /* Whatever lies beyond the cursor will count as newer than this put. */
    GM_TRY(gm_cache_refresh(cache, error));
    unsaved_entry *copy = malloc(sizeof *copy + key.length + value.length);
    gm_map_entry *entry =
        copy ? gm_map_insert(&cache->unsaved, gm_indexed_file_hash(&cache->indexed, key)) : NULL;
    if (entry == NULL) {
        free(copy);
        return gm_fail_host_memory(error);
    }
    *copy = (unsaved_entry){key.length, value.length, cache->indexed.file.identity,
                            cache->indexed.cursor.offset};
    memcpy(mempcpy(copy->bytes, key.data, key.length), value.data, value.length);
    free(entry->pointer);
    entry->pointer = copy;
    return GM_OK;
}

gm_kind gm_cache_put(gm_cache *cache, gm_text key, gm_text value, gm_error *error) {
    if (key.length + value.length > GM_CACHE_MOST_BYTES) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a key and its value have %s; the limit is %s",
                       GM_SIZE(key.length + value.length), GM_SIZE(GM_CACHE_MOST_BYTES));
    }
    gm_kind kind = gm_indexed_file_append(&cache->indexed, key, value, error);
    if (kind != GM_OK) {
        GM_TRY(keep_unsaved(cache, key, value, error));
        return kind;
    }
    if (cache->unsaved.count > 0) {
        uint64_t hash = gm_indexed_file_hash(&cache->indexed, key);
        free(gm_map_pointer(&cache->unsaved, hash));
        gm_map_remove(&cache->unsaved, hash);
    }
    return GM_OK;
}

/* Counts the keys that are in memory alone, and lists them if `hashes` is not NULL. */
static size_t list_unsaved(const gm_cache *cache, uint64_t *hashes) {
    size_t count = 0;
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&cache->unsaved, entry));) {
        if (gm_map_find(&cache->indexed.index, entry->key) == NULL) {
            if (hashes) {
                hashes[count] = entry->key;
            }
            count++;
        }
    }
    return count;
}

gm_kind gm_cache_count(gm_cache *cache, size_t *count, gm_error *error) {
    GM_TRY(gm_cache_refresh(cache, error));
    *count = cache->indexed.index.count + list_unsaved(cache, NULL);
    return GM_OK;
}

gm_kind gm_cache_list(gm_cache *cache, uint64_t **hashes, size_t *count, gm_error *error) {
    GM_TRY(gm_cache_count(cache, count, error));
    size_t saved;
    gm_map_entry *entries = gm_indexed_file_entries(&cache->indexed, 0, &saved);
    *hashes = entries ? malloc((*count + 1) * sizeof **hashes) : NULL;
    if (*hashes) {
        for (size_t i = 0; i < saved; i++) {
            (*hashes)[i] = entries[i].key;
        }
        list_unsaved(cache, *hashes + saved);
    }
    free(entries);
    return *hashes ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_cache_compact(gm_cache *cache, gm_error *error) {
    return gm_indexed_file_compact(&cache->indexed, error);
}
