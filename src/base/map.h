/* A hash map from 64-bit keys to a number or a pointer. All zeros is an empty map. It has no lock,
 * and never shrinks, so a map that has been as full before allocates nothing. */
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

/* An entry stays valid until the next insert or remove. NULL if the key is absent. */
gm_map_entry *gm_map_find(const gm_map *map, uint64_t key);

/* The key's entry, made with a zero value if absent. NULL if the host is out of memory. */
gm_map_entry *gm_map_insert(gm_map *map, uint64_t key);

/* Gives each key its number, in order. For a few dozen keys of a large map this beats inserting
 * them one by one, as their cache misses overlap. False, and none is set, if the host is out of
 * memory. */
bool gm_map_set_numbers(gm_map *map, const gm_map_entry *entries, size_t count);

void gm_map_remove(gm_map *map, uint64_t key);

/* The entry after `previous`, or the first if that is NULL, in no particular order. */
gm_map_entry *gm_map_next(const gm_map *map, const gm_map_entry *previous);

void gm_map_free(gm_map *map);

static inline void *gm_map_pointer(const gm_map *map, uint64_t key) {
    const gm_map_entry *entry = gm_map_find(map, key);
    return entry ? entry->pointer : NULL;
}
