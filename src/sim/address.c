/* The device's address space. Addresses rise, with unmapped gaps between regions, and come round
 * again only when the space is used up: so a stale or overrun pointer rarely lands on anything. */
#include <stdlib.h>

#include "base/pages.h"
#include "base/random.h"
#include "sim/gpu.h"

#define GAP (64 * GM_KIB)

static uint64_t end_of(const gm_region *region) {
    return region->node.key + region->bytes;
}

/* The first place at or after `from` with room, or 0. */
static uint64_t find_room(const gm_sim *gpu, uint64_t from, uint64_t bytes, uint64_t alignment) {
    for (;;) {
        uint64_t base = gm_round_up(from, alignment);
        if (base >= GM_SIM_END_ADDRESS || bytes > GM_SIM_END_ADDRESS - base) {
            return 0;
        }
        const gm_region *last = gm_tree_floor(&gpu->regions, base + bytes + GAP - 1);
        if (last == NULL || end_of(last) + GAP <= base) {
            return base;
        }
        from = end_of(last) + GAP;
    }
}

static uint64_t next_base(gm_sim *gpu, uint64_t bytes, uint64_t alignment) {
    /* A kernel reaches memory by aligned 4 KiB, which must not straddle two pages of a backing. */
    alignment = bytes > GM_BACKING_PAGE ? gm_max(alignment, 4 * GM_KIB) : alignment;
    uint64_t base = find_room(gpu, gpu->next_address, bytes, alignment);
    return base ? base : find_room(gpu, GM_SIM_FIRST_ADDRESS, bytes, alignment);
}

gm_region *gm_region_create(gm_sim *gpu, gm_region_kind kind, uint64_t bytes, uint64_t alignment) {
    /* Foreign code's memory on the host has pages of its own, so that they can be watched. */
    bool has_pages = gm_sim_foreign_call() && kind >= GM_REGION_PINNED;
    uint64_t footprint = has_pages ? gm_round_up(bytes, gm_page_bytes()) : gm_sim_footprint(bytes);
    uint64_t base = next_base(gpu, footprint, alignment);
    gm_region *region = base ? malloc(sizeof *region) : NULL;
    if (region == NULL) {
        return NULL;
    }
    *region = (gm_region){
        .node.key = base,
        .bytes = footprint,
        .asked_bytes = bytes,
        .kind = kind,
        .card = gpu->card,
        .reachers = kind == GM_REGION_RESERVED ? 0 : gm_card_bit(gpu->card),
        .is_foreign = gm_sim_foreign_call() != NULL,
        .backing = {.bytes = footprint,
                    .junk_seed = gm_mix(gm_mix(gpu->options.seed) + base),
                    .has_pages = has_pages},
    };
    /* At once, so that a host with no room refuses the allocation and does not fault its use. */
    bool is_plain =
        gm_region_is_on_host(region) || (!gpu->options.simulated && kind != GM_REGION_LENT);
    if (is_plain && !gm_backing_make_plain(&region->backing)) {
        free(region);
        return NULL;
    }
    gpu->next_address = end_of(region) + GAP;
    gpu->managed_regions += kind == GM_REGION_MANAGED;
    if (gm_region_is_on_host(region)) {
        region->node.key = (uintptr_t)region->backing.plain;
        region->reachers = UINT32_MAX;
    }
    gm_tree_insert(&gpu->regions, &region->node);
    return region;
}

bool gm_region_is_reached(const gm_region *region, const gm_card *card) {
    return (region->reachers & gm_card_bit(card)) != 0 ||
           (region->kind == GM_REGION_PLAIN && (card->peers & gm_card_bit(region->card)) != 0);
}

void gm_region_destroy(gm_sim *gpu, gm_region *region) {
    if (gm_region_is_on_host(region)) {
        gm_watches_forget(gpu, (gm_extent){region->node.key, end_of(region)});
    }
    gm_shadow_release(gpu, (gm_extent){region->node.key, end_of(region)}, NULL);
    gpu->managed_regions -= region->kind == GM_REGION_MANAGED;
    gm_tree_remove(&gpu->regions, &region->node);
    gm_backing_free(&region->backing);
    free(region);
}

gm_region *gm_region_holding(const gm_sim *gpu, uint64_t ptr, uint64_t bytes) {
    gm_region *region = gm_tree_floor(&gpu->regions, ptr);
    return region && ptr < end_of(region) && bytes <= end_of(region) - ptr ? region : NULL;
}

gm_region *gm_region_accessible(const gm_sim *gpu, uint64_t ptr, uint64_t bytes) {
    gm_region *region = gm_region_holding(gpu, ptr, bytes);
    if (region && region->kind == GM_REGION_RESERVED && !gm_sim_is_mapped(region, ptr, bytes)) {
        return NULL;
    }
    return region;
}

gm_kind gm_sim_host_address(gm_sim *gpu, uint64_t ptr, uint64_t bytes, void **address,
                            gm_error *error) {
    pthread_mutex_lock(&gpu->lock);
    gm_region *region = gm_region_accessible(gpu, ptr, bytes);
    bool is_ours = region && region->backing.plain;
    *address = is_ours ? region->backing.plain + (ptr - region->node.key) : NULL;
    pthread_mutex_unlock(&gpu->lock);
    return is_ours ? GM_OK
                   : gm_fail(error, GM_INVALID_ARGUMENT, "those %s are not in the device's memory",
                             GM_SIZE(bytes));
}
