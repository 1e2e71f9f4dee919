/* The map, the tree and the simulator's backing against plain arrays, under seeded operations. */
#include <string.h>

#include "base/map.h"
#include "base/random.h"
#include "base/size.h"
#include "base/tree.h"
#include "check.h"
#include "sim/backing.h"
#include "sim/ranges.h"

enum {
    KEYS = 300,
    STEPS = 20000
};

static void map_agrees_with_an_array(gm_random *random) {
    gm_map map = {0};
    uint64_t values[KEYS] = {0};
    size_t count = 0;
    for (uint64_t step = 1; step < STEPS; step++) {
        uint64_t key = gm_random_below(random, KEYS);
        const gm_map_entry *found = gm_map_find(&map, key);
        CHECK((found ? found->number : 0) == values[key]);
        count -= values[key] != 0;
        values[key] = gm_random_below(random, 2) ? step : 0;
        count += values[key] != 0;
        if (values[key]) {
            gm_map_insert(&map, key)->number = step;
        } else {
            gm_map_remove(&map, key);
        }
        CHECK(map.count == count);
    }
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&map, entry)); count--) {
        CHECK(entry->number == values[entry->key]);
    }
    CHECK(count == 0);
    gm_map_free(&map);
}

/* Batches of any length, from the empty map on, with keys that repeat inside one. */
static void map_keeps_the_last_number_of_a_batch(gm_random *random) {
    gm_map map = {0};
    uint64_t values[KEYS] = {0};
    size_t count = 0;
    for (size_t length = 0; length < KEYS; length += length * 4 + 1) {
        gm_map_entry batch[KEYS] = {0};
        for (size_t i = 0; i < length; i++) {
            uint64_t key = gm_random_below(random, KEYS);
            count += values[key] == 0;
            values[key] = length * KEYS + i;
            batch[i] = (gm_map_entry){.key = key, .number = values[key]};
        }
        CHECK(gm_map_set_numbers(&map, batch, length));
        CHECK(map.count == count && count <= map.capacity / 2);
        for (uint64_t key = 0; key < KEYS; key++) {
            const gm_map_entry *found = gm_map_find(&map, key);
            CHECK((found ? found->number : 0) == values[key]);
        }
    }
    gm_map_free(&map);
}

static void tree_agrees_with_an_array(gm_random *random) {
    static gm_tree_node nodes[KEYS];
    bool present[KEYS] = {false};
    gm_tree tree = {0};
    for (int step = 0; step < STEPS; step++) {
        uint64_t key = gm_random_below(random, KEYS);
        nodes[key].key = key;
        (present[key] ? gm_tree_remove : gm_tree_insert)(&tree, &nodes[key]);
        present[key] = !present[key];

        uint64_t probe = gm_random_below(random, KEYS);
        gm_tree_node *floor = NULL;
        gm_tree_node *ceiling = NULL;
        for (uint64_t i = 0; i < KEYS; i++) {
            floor = present[i] && i <= probe ? &nodes[i] : floor;
            ceiling = present[i] && i >= probe && !ceiling ? &nodes[i] : ceiling;
        }
        CHECK(gm_tree_floor(&tree, probe) == floor);
        CHECK(gm_tree_ceiling(&tree, probe) == ceiling);
    }
}

/* A length of any magnitude, often a whole number of granules. */
static uint64_t pick(gm_random *random, uint64_t most) {
    uint64_t value = gm_random_below(random, most + 1) >> gm_random_below(random, 12);
    return gm_random_below(random, 2) ? gm_round_down(value, 4096) : value;
}

static void change(gm_random *random, gm_backing *backing, uint64_t start, uint8_t *model,
                   uint64_t bytes) {
    uint64_t half = bytes / 2;
    uint64_t length = pick(random, half);
    uint64_t low = pick(random, half - length);
    uint64_t high = bytes - length - pick(random, half - length);
    bool upwards = gm_random_below(random, 2);
    uint64_t to = upwards ? high : low;
    uint64_t from = upwards ? low : high;
    uint8_t byte = (uint8_t)gm_random_next(random);
    switch (gm_random_below(random, 3)) {
    case 0:
        memset(model + to, byte, length);
        CHECK(gm_backing_fill(backing, start + to, byte, length));
        break;
    case 1:
        for (uint64_t i = 0; i < length; i++) {
            model[to + i] = (uint8_t)(byte + i);
        }
        CHECK(gm_backing_write(backing, start + to, model + to, length));
        break;
    default:
        memcpy(model + to, model + from, length);
        CHECK(gm_backing_copy(backing, start + to, backing, start + from, length));
    }
}

/* Works on the `bytes` at `start`, which may straddle two tables. */
static void backing_agrees_with_an_array(gm_random *random, bool plain, uint64_t start,
                                         uint64_t bytes) {
    gm_backing backing = {.bytes = start + bytes, .junk_seed = 7};
    CHECK(!plain || gm_backing_make_plain(&backing));
    uint8_t *model = malloc(bytes);
    uint8_t *seen = malloc(bytes);
    CHECK(model && seen);
    CHECK(
        gm_backing_copy(&(gm_backing){.bytes = bytes, .plain = model}, 0, &backing, start, bytes));
    for (int step = 0; step < 150; step++) {
        change(random, &backing, start, model, bytes);
        uint64_t offset = pick(random, bytes);
        CHECK(gm_backing_copy(&(gm_backing){.bytes = bytes, .plain = seen}, 0, &backing,
                              start + offset, bytes - offset));
        CHECK(memcmp(seen, model + offset, bytes - offset) == 0);
    }
    gm_backing_free(&backing);
    free(model);
    free(seen);
}

static void check_parts(const gm_ranges *set, const bool *model, gm_extent within) {
    for (int is_in = 0; is_in < 2; is_in++) {
        gm_extent part = {within.first, 0};
        while (part.first < within.end && model[part.first] != is_in) {
            part.first++;
        }
        for (part.end = part.first; part.end < within.end && model[part.end] == is_in;) {
            part.end++;
        }
        gm_extent found = (is_in ? gm_ranges_first_in : gm_ranges_first_gap)(set, within);
        CHECK(found.first == part.first && found.end == part.end);
    }
}

static void ranges_agree_with_arrays(gm_random *random) {
    gm_ranges sets[3] = {0};
    bool models[3][KEYS] = {{false}};
    for (int step = 0; step < STEPS; step++) {
        size_t to = gm_random_below(random, 2);
        size_t from = gm_random_below(random, 3);
        uint64_t length = gm_random_below(random, KEYS) >> gm_random_below(random, 8);
        uint64_t first = gm_random_below(random, KEYS - length + 1);
        uint64_t source = gm_random_below(random, KEYS - length + 1);
        if (gm_random_below(random, 3) == 0) {
            memset(&models[to][first], true, length);
            CHECK(gm_ranges_add(&sets[to], (gm_extent){first, first + length}));
        } else {
            memmove(&models[to][first], &models[from][source], length);
            CHECK(gm_ranges_copy(&sets[to], first, &sets[from],
                                 (gm_extent){source, source + length}));
        }
        check_parts(&sets[to], models[to], (gm_extent){gm_random_below(random, KEYS), KEYS});
        check_parts(&sets[from], models[from], (gm_extent){source, source + length});
    }
    gm_ranges_free(&sets[0]);
    gm_ranges_free(&sets[1]);
}

int main(void) {
    gm_random random = {1};
    map_agrees_with_an_array(&random);
    map_keeps_the_last_number_of_a_batch(&random);
    tree_agrees_with_an_array(&random);
    for (int plain = 0; plain < 2; plain++) {
        backing_agrees_with_an_array(&random, plain, 0, 1001);
        backing_agrees_with_an_array(&random, plain, 0, 70001);
        backing_agrees_with_an_array(&random, plain, GM_GIB - 2 * GM_MIB, 4 * GM_MIB + 5000);
    }
    ranges_agree_with_arrays(&random);
    return 0;
}
