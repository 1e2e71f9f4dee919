/* Open addressing with linear probing, at most half full. */
#include "base/map.h"

#include <assert.h>
#include <stdlib.h>

#include "base/random.h"

static size_t home(const gm_map *map, uint64_t key) {
    return gm_mix(key) & (map->capacity - 1);
}

static gm_map_entry *probe(const gm_map *map, uint64_t key) {
    assert(map->count < map->capacity);
    size_t at = home(map, key);
    while (map->entries[at].used && map->entries[at].key != key) {
        at = (at + 1) & (map->capacity - 1);
    }
    return &map->entries[at];
}

static bool grow(gm_map *map) {
    gm_map larger = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (larger.entries == NULL) {
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].used) {
            *probe(&larger, map->entries[i].key) = map->entries[i];
        }
    }
    free(map->entries);
    *map = larger;
    return true;
}

gm_map_entry *gm_map_find(const gm_map *map, uint64_t key) {
    if (map->count == 0) {
        return NULL;
    }
    gm_map_entry *entry = probe(map, key);
    return entry->used ? entry : NULL;
}

static bool make_room(gm_map *map, size_t extra) {
    while (map->count + extra > map->capacity / 2) {
        if (!grow(map)) {
            return false;
        }
    }
    return true;
}

static gm_map_entry *claim(gm_map *map, uint64_t key) {
    gm_map_entry *entry = probe(map, key);
    if (!entry->used) {
        *entry = (gm_map_entry){.key = key, .used = true};
        map->count++;
    }
    return entry;
}

gm_map_entry *gm_map_insert(gm_map *map, uint64_t key) {
    return make_room(map, 1) ? claim(map, key) : NULL;
}

bool gm_map_set_numbers(gm_map *map, const gm_map_entry *entries, size_t count) {
    if (!make_room(map, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(&map->entries[home(map, entries[i].key)], 1);
    }
    for (size_t i = 0; i < count; i++) {
        claim(map, entries[i].key)->number = entries[i].number;
    }
    return true;
}

void gm_map_remove(gm_map *map, uint64_t key) {
    gm_map_entry *entry = gm_map_find(map, key);
    if (entry == NULL) {
        return;
    }
    /* Close the gap with each later entry whose probe would otherwise stop at it. */
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(entry - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].used; at = (at + 1) & mask) {
        if (((at - home(map, map->entries[at].key)) & mask) >= ((at - gap) & mask)) {
            map->entries[gap] = map->entries[at];
            gap = at;
        }
    }
    map->entries[gap].used = false;
    map->count--;
}

gm_map_entry *gm_map_next(const gm_map *map, const gm_map_entry *previous) {
    for (size_t at = previous ? (size_t)(previous - map->entries) + 1 : 0; at < map->capacity;
         at++) {
        if (map->entries[at].used) {
            return &map->entries[at];
        }
    }
    return NULL;
}

void gm_map_free(gm_map *map) {
    free(map->entries);
    *map = (gm_map){0};
}
