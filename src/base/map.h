/* A hash map from 64-bit keys to a number or a pointer. A zeroed map is empty. It has no lock. It
 * never shrinks, so refilling it to an earlier size allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
    bool used;
} gm_map_entry;

typedef struct {
    gm_map_entry *entries;
    size_t capacity; /* zero or a power of two */
    size_t count;
} gm_map;

/* Returns NULL if the key is absent. An entry stays valid until the next insert or remove. */
gm_map_entry *gm_map_find(const gm_map *map, uint64_t key);

/* Returns the key's entry, which is added with a zero value if it is absent. Returns NULL if the
 * host is out of memory. */
gm_map_entry *gm_map_insert(gm_map *map, uint64_t key);

/* Inserts the entries' keys and numbers, in order. For a few dozen keys in a large map this is
 * faster than separate inserts, because the cache misses overlap. Returns false and inserts none if
 * the host is out of memory. */
bool gm_map_set_numbers(gm_map *map, const gm_map_entry *entries, size_t count);

void gm_map_remove(gm_map *map, uint64_t key);

/* Iterates in no particular order. Pass NULL for the first entry; NULL follows the last. */
gm_map_entry *gm_map_next(const gm_map *map, const gm_map_entry *previous);

void gm_map_free(gm_map *map);

static inline void *gm_map_pointer(const gm_map *map, uint64_t key) {
    const gm_map_entry *entry = gm_map_find(map, key);
    return entry ? entry->pointer : NULL;
}
