/* Shadow memory: for each 4-byte word that a launch has touched, lists of the accesses that a later
 * one may race with. The launch has one shadow for global memory, and each block one for shared. */
#pragma once

#include "base/map.h"
#include "ptx/check/clock.h"

enum {
    GM_PTX_WORD = 4,
    GM_PTX_PAGE_WORDS = 64,
    GM_PTX_RECENT_PAGES = 256
};

/* Atomics whose scope covers every thread that can reach the word never race with each other. They
 * have the last two lists, so that they need not search each other. */
typedef enum {
    GM_PTX_LOADS,
    GM_PTX_STORES,
    GM_PTX_ATOMIC_LOADS,
    GM_PTX_ATOMIC_STORES
} gm_ptx_list;

/* One instruction's access to a word, by some lanes of a warp. */
typedef struct {
    uint32_t next; /* the index of the next record, or 0 */
    uint32_t block;
    uint32_t time;
    uint32_t lanes;
    uint32_t value; /* of a store, with zeros outside `bytes` */
    unsigned pc : 20;
    unsigned warp : 5;
    unsigned bytes : 4;     /* one bit for each */
    bool is_pending : 1;    /* a cp.async that its thread has not waited for */
    bool is_superseded : 1; /* a store that a store of another value has followed */
    bool rereads : 1;       /* a load of what its own thread has just stored */
} gm_ptx_record;

/* Most words of global memory are touched once. The head of such a list has this bit, a lane in the
 * low five bits, and above them the index of a record that the whole warp's words share. */
#define GM_PTX_PACKED (UINT32_C(1) << 31)

typedef uint32_t gm_ptx_heads[GM_PTX_PAGE_WORDS][2];

typedef struct {
    uint64_t number;
    gm_ptx_heads plain;
    gm_ptx_heads *atomic; /* NULL until the page has an atomic */
} gm_ptx_page;

typedef struct {
    gm_ptx_allowance *allowance;
    gm_map pages;
    gm_ptx_page *recent[GM_PTX_RECENT_PAGES];
    gm_ptx_record *records; /* the first is not used */
    uint32_t count;
    uint32_t capacity;
    uint32_t spare; /* a list of free records */
} gm_ptx_shadow;

/* The map's entry for the key, or NULL if the allowance is spent. */
gm_map_entry *gm_ptx_insert(gm_ptx_allowance *allowance, gm_map *map, uint64_t key);

/* These two fail only if the allowance is spent. Growing moves the records. */
gm_ptx_page *gm_ptx_shadow_find(gm_ptx_shadow *shadow, uint64_t number);
bool gm_ptx_shadow_grow(gm_ptx_shadow *shadow);

/* The page that holds the address, with room for all the records that one access to it may add. */
static inline gm_ptx_page *gm_ptx_shadow_page(gm_ptx_shadow *shadow, uint64_t address) {
    if (shadow->capacity - shadow->count < 4 && !gm_ptx_shadow_grow(shadow)) {
        return NULL;
    }
    uint64_t number = address / GM_PTX_WORD / GM_PTX_PAGE_WORDS;
    gm_ptx_page *page = shadow->recent[number % GM_PTX_RECENT_PAGES];
    return page && page->number == number ? page : gm_ptx_shadow_find(shadow, number);
}

static inline uint32_t gm_ptx_shadow_add(gm_ptx_shadow *shadow, const gm_ptx_record *record) {
    uint32_t index = shadow->spare ? shadow->spare : ++shadow->count;
    shadow->spare = shadow->spare ? shadow->records[index].next : 0;
    shadow->records[index] = *record;
    return index;
}

/* Takes the record that `link` refers to out of its list. */
static inline void gm_ptx_shadow_drop(gm_ptx_shadow *shadow, uint32_t *link) {
    uint32_t index = *link;
    *link = shadow->records[index].next;
    shadow->records[index].next = shadow->spare;
    shadow->spare = index;
}

/* Forgets all accesses, and keeps the memory. */
void gm_ptx_shadow_clear(gm_ptx_shadow *shadow);
void gm_ptx_shadow_free(gm_ptx_shadow *shadow);
