#include "cache/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "cache/log.h"

typedef struct {
    size_t key_length;
    size_t value_length;
    uint64_t identity; /* with the size, how much of which file had been read at the put */
    uint64_t size;
    char bytes[];
} unsaved_entry;

/* A ticket is a key's hash. */
struct gm_cache {
    gm_cache_log log;
    gm_map unsaved;
};

gm_kind gm_cache_refresh(gm_cache *cache, gm_error *error) {
    gm_shared_file_look(&cache->log.file, false);
    return gm_cache_log_catch_up(&cache->log, error);
}

gm_kind gm_cache_open(const char *path, uint64_t timeout_nanos, gm_cache **out, gm_error *error) {
    gm_cache *cache = calloc(1, sizeof *cache);
    if (cache == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_cache_log_open(&cache->log, path, timeout_nanos, error);
    if (kind != GM_OK) {
        gm_cache_close(cache);
        return kind;
    }
    gm_error ignored; /* the first call will meet it again */
    gm_cache_log_catch_up(&cache->log, &ignored);
    *out = cache;
    return GM_OK;
}

void gm_cache_close(gm_cache *cache) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&cache->unsaved, entry));) {
        free(entry->pointer);
    }
    gm_map_free(&cache->unsaved);
    gm_cache_log_close(&cache->log);
    free(cache);
}

const char *gm_cache_path(const gm_cache *cache) {
    return cache->log.file.path;
}

const gm_error *gm_cache_trouble(const gm_cache *cache) {
    return gm_cache_log_trouble(&cache->log);
}

gm_kind gm_cache_redeem(gm_cache *cache, uint64_t ticket, gm_cache_entry *entry, gm_error *error) {
    gm_cache_record record;
    GM_TRY(gm_cache_refresh(cache, error));
    GM_TRY(gm_cache_log_find(&cache->log, ticket, &record, error));
    *entry = (gm_cache_entry){record.key, record.value};
    const unsaved_entry *unsaved = gm_map_pointer(&cache->unsaved, ticket);
    bool is_outdated =
        unsaved && record.whole.data &&
        (unsaved->identity != cache->log.file.identity || record.offset >= unsaved->size);
    if (unsaved && !is_outdated) {
        entry->key = (gm_text){unsaved->bytes, unsaved->key_length};
        entry->value = (gm_text){unsaved->bytes + unsaved->key_length, unsaved->value_length};
    }
    return GM_OK;
}

gm_kind gm_cache_get(gm_cache *cache, gm_text key, gm_cache_entry *entry, gm_error *error) {
    GM_TRY(gm_cache_redeem(cache, gm_cache_log_hash(&cache->log, key), entry, error));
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
        copy ? gm_map_insert(&cache->unsaved, gm_cache_log_hash(&cache->log, key)) : NULL;
    if (entry == NULL) {
        free(copy);
        return gm_fail_host_memory(error);
    }
    *copy = (unsaved_entry){key.length, value.length, cache->log.file.identity,
                            cache->log.cursor.offset};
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
    gm_kind kind = gm_cache_log_append(&cache->log, key, value, error);
    if (kind != GM_OK) {
        GM_TRY(keep_unsaved(cache, key, value, error));
        return kind;
    }
    if (cache->unsaved.count > 0) {
        uint64_t ticket = gm_cache_log_hash(&cache->log, key);
        free(gm_map_pointer(&cache->unsaved, ticket));
        gm_map_remove(&cache->unsaved, ticket);
    }
    return GM_OK;
}

/* Counts the keys that are in memory alone, and lists them if `tickets` is not NULL. */
static size_t list_unsaved(const gm_cache *cache, uint64_t *tickets) {
    size_t count = 0;
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&cache->unsaved, entry));) {
        if (gm_map_find(&cache->log.index, entry->key) == NULL) {
            if (tickets) {
                tickets[count] = entry->key;
            }
            count++;
        }
    }
    return count;
}

gm_kind gm_cache_count(gm_cache *cache, size_t *count, gm_error *error) {
    GM_TRY(gm_cache_refresh(cache, error));
    *count = cache->log.index.count + list_unsaved(cache, NULL);
    return GM_OK;
}

gm_kind gm_cache_list(gm_cache *cache, uint64_t **tickets, size_t *count, gm_error *error) {
    GM_TRY(gm_cache_count(cache, count, error));
    size_t saved;
    gm_map_entry *entries = gm_cache_log_entries(&cache->log, 0, &saved);
    *tickets = entries ? malloc((*count + 1) * sizeof **tickets) : NULL;
    if (*tickets) {
        for (size_t i = 0; i < saved; i++) {
            (*tickets)[i] = entries[i].key;
        }
        list_unsaved(cache, *tickets + saved);
    }
    free(entries);
    return *tickets ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_cache_compact(gm_cache *cache, gm_error *error) {
    return gm_cache_log_compact(&cache->log, error);
}
