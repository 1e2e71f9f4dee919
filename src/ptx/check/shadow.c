#include "ptx/check/shadow.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum {
    FIRST_RECORDS = 256
};

gm_map_entry *gm_ptx_insert(gm_ptx_allowance *allowance, gm_map *map, uint64_t key) {
    size_t capacity = map->capacity;
    gm_map_entry *entry = allowance->is_spent ? NULL : gm_map_insert(map, key);
    allowance->is_spent |= entry == NULL;
    return gm_ptx_allow(allowance, (map->capacity - capacity) * sizeof *entry) ? entry : NULL;
}

gm_ptx_page *gm_ptx_shadow_find(gm_ptx_shadow *shadow, uint64_t number) {
    gm_map_entry *entry = gm_ptx_insert(shadow->allowance, &shadow->pages, number);
    if (entry && !entry->pointer) {
        entry->pointer = gm_ptx_allocate(shadow->allowance, sizeof(gm_ptx_page));
    }
    gm_ptx_page *page = entry ? entry->pointer : NULL;
    if (page) {
        page->number = number;
        shadow->recent[number % GM_PTX_RECENT_PAGES] = page;
    }
    return page;
}

bool gm_ptx_shadow_grow(gm_ptx_shadow *shadow) {
    uint64_t extra = gm_max(shadow->capacity / 4, FIRST_RECORDS);
    uint64_t capacity = shadow->capacity + extra;
    bool may_grow =
        capacity < GM_PTX_PACKED && gm_ptx_allow(shadow->allowance, extra * sizeof(gm_ptx_record));
    gm_ptx_record *grown = may_grow ? realloc(shadow->records, capacity * sizeof *grown) : NULL;
    if (!grown) {
        shadow->allowance->is_spent = true;
        return false;
    }
    shadow->records = grown;
    shadow->capacity = (uint32_t)capacity;
    return true;
}

void gm_ptx_shadow_clear(gm_ptx_shadow *shadow) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&shadow->pages, entry));) {
        gm_ptx_page *page = entry->pointer;
        memset(page->plain, 0, sizeof page->plain);
        if (page->atomic) {
            memset(page->atomic, 0, sizeof *page->atomic);
        }
    }
    shadow->count = 0;
    shadow->spare = 0;
}

void gm_ptx_shadow_free(gm_ptx_shadow *shadow) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&shadow->pages, entry));) {
        gm_ptx_page *page = entry->pointer;
        free(page ? page->atomic : NULL);
        free(page);
    }
    gm_map_free(&shadow->pages);
    free(shadow->records);
}
