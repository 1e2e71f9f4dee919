/* Address reservations, physical allocations and the mappings between them.
 *
 * For foreign code, contents belong to the physical allocation. gpumem's pool must count on less:
 * for it they belong to the address, and an allocation is mapped in one place at a time. */
#include <stdlib.h>

#include "sim/gpu.h"

#define HOST_PAGE (4 * GM_KIB)

typedef struct {
    gm_card *card;
    uint64_t bytes;
    gm_backing contents;
    uint32_t mappings;
    uint64_t first_ptr; /* where it was first mapped, or 0 */
    bool released;      /* its handle is gone, and it ends with its last mapping */
} sim_physical;

/* Its address is node.key. */
typedef struct {
    gm_tree_node node;
    sim_physical *physical;
    bool accessible;
} sim_mapping;

static uint64_t end_of(const sim_mapping *mapping) {
    return mapping->node.key + mapping->physical->bytes;
}

static sim_mapping *mapping_at(const gm_region *region, uint64_t ptr) {
    sim_mapping *mapping = gm_tree_floor(&region->mappings, ptr);
    return mapping && ptr < end_of(mapping) ? mapping : NULL;
}

bool gm_sim_is_mapped(const gm_region *region, uint64_t ptr, uint64_t bytes) {
    for (uint64_t at = ptr; at < ptr + bytes;) {
        const sim_mapping *mapping = mapping_at(region, at);
        if (mapping == NULL || !mapping->accessible) {
            return false;
        }
        at = end_of(mapping);
    }
    return true;
}

static gm_region *reservation_holding(const gm_sim *gpu, uint64_t ptr, uint64_t bytes) {
    gm_region *region = gm_region_holding(gpu, ptr, bytes);
    return region && region->kind == GM_REGION_RESERVED && bytes > 0 ? region : NULL;
}

static gm_cu_result check_properties(gm_sim *gpu, const gm_cu_physical_properties *properties) {
    if (!gpu->options.virtual_memory) {
        return GM_CU_NOT_SUPPORTED;
    }
    if (properties == NULL || properties->type != GM_CU_MEM_ALLOCATION_TYPE_PINNED) {
        return GM_CU_INVALID_VALUE;
    }
    return gm_sim_card_at(gpu, properties->location) ? GM_CU_SUCCESS : GM_CU_INVALID_DEVICE;
}

gm_cu_result gm_sim_cuMemGetAllocationGranularity(gm_sim *gpu, size_t *bytes,
                                                  const gm_cu_physical_properties *properties,
                                                  gm_cu_granularity option) {
    if (bytes == NULL || (option != 0 && option != 1)) {
        return GM_CU_INVALID_VALUE;
    }
    *bytes = GM_SIM_GRANULARITY;
    return check_properties(gpu, properties);
}

gm_cu_result gm_sim_cuMemAddressReserve(gm_sim *gpu, gm_cu_ptr *ptr, size_t bytes, size_t alignment,
                                        gm_cu_ptr hint, gm_cu_flags flags) {
    if (!gpu->options.virtual_memory) {
        return GM_CU_NOT_SUPPORTED;
    }
    if (ptr == NULL || bytes == 0 || bytes % GM_SIM_GRANULARITY != 0 || hint % HOST_PAGE != 0 ||
        (alignment & (alignment - 1)) != 0 || flags != 0) {
        return GM_CU_INVALID_VALUE;
    }
    const gm_region *region =
        gm_region_create(gpu, GM_REGION_RESERVED, bytes, gm_max(alignment, GM_SIM_GRANULARITY));
    if (region == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_sim_imply_block(gpu, region, NULL);
    *ptr = region->node.key;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemAddressFree(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes) {
    gm_region *region = reservation_holding(gpu, ptr, bytes);
    if (region == NULL || region->bytes != bytes || region->mappings.root) {
        return GM_CU_INVALID_VALUE;
    }
    gm_sim_imply_free(gpu, region, NULL);
    gm_region_destroy(gpu, region);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemCreate(gm_sim *gpu, gm_cu_physical *physical, size_t bytes,
                                const gm_cu_physical_properties *properties, gm_cu_flags flags) {
    gm_cu_result result = check_properties(gpu, properties);
    if (result != GM_CU_SUCCESS) {
        return result;
    }
    if (physical == NULL || bytes == 0 || bytes % GM_SIM_GRANULARITY != 0 || flags != 0) {
        return GM_CU_INVALID_VALUE;
    }
    gm_card *card = gm_sim_card_at(gpu, properties->location);
    if (!gm_sim_charge(card, bytes)) {
        return GM_CU_OUT_OF_MEMORY;
    }
    uint64_t handle;
    sim_physical *made = gm_sim_new_object(gpu, &gpu->physicals, sizeof *made, &handle);
    if (made == NULL) {
        card->used_bytes -= bytes;
        return GM_CU_OUT_OF_MEMORY;
    }
    made->card = card;
    made->bytes = made->contents.bytes = bytes;
    *physical = handle;
    return GM_CU_SUCCESS;
}

static sim_physical *physical_of(gm_sim *gpu, gm_cu_physical handle) {
    return gm_sim_object(gpu, &gpu->physicals, handle, "a physical allocation");
}

static void end_if_unused(sim_physical *physical) {
    if (physical->released && physical->mappings == 0) {
        gm_backing_free(&physical->contents);
        physical->card->used_bytes -= physical->bytes;
        free(physical);
    }
}

gm_cu_result gm_sim_cuMemRelease(gm_sim *gpu, gm_cu_physical physical) {
    sim_physical *found = physical_of(gpu, physical);
    if (found == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    gm_map_remove(&gpu->physicals, physical);
    found->released = true;
    end_if_unused(found);
    return GM_CU_SUCCESS;
}

static void forget_unwritten(gm_sim *gpu, uint64_t ptr, uint64_t bytes) {
    gm_sim_block *block = gm_tree_floor(&gpu->checks.blocks, ptr);
    if (block && gm_extent_contains(gm_block_extent(block), ptr)) {
        gm_check_written(gpu, block, (gm_extent){ptr, ptr + bytes});
    }
}

gm_cu_result gm_sim_cuMemMap(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes, size_t offset,
                             gm_cu_physical physical, gm_cu_flags flags) {
    sim_physical *found = physical_of(gpu, physical);
    gm_region *region = reservation_holding(gpu, ptr, bytes);
    if (found == NULL || region == NULL || ptr % GM_SIM_GRANULARITY != 0 || flags != 0) {
        return GM_CU_INVALID_VALUE;
    }
    if (offset != 0 || bytes != found->bytes || (found->mappings > 0 && !region->is_foreign)) {
        return GM_CU_NOT_SUPPORTED;
    }
    const sim_mapping *last = gm_tree_floor(&region->mappings, ptr + bytes - 1);
    if (last && end_of(last) > ptr) {
        return GM_CU_INVALID_VALUE;
    }
    sim_mapping *mapping = malloc(sizeof *mapping);
    if (mapping == NULL ||
        (region->is_foreign &&
         !gm_backing_alias(&region->backing, ptr - region->node.key, &found->contents))) {
        free(mapping);
        return GM_CU_OUT_OF_MEMORY;
    }
    /* The checks go by address, so they do not know what was written through another. */
    if (region->is_foreign && found->first_ptr != 0) {
        forget_unwritten(gpu, found->first_ptr, bytes);
        forget_unwritten(gpu, ptr, bytes);
    }
    found->first_ptr = found->first_ptr ? found->first_ptr : ptr;
    *mapping = (sim_mapping){.node.key = ptr, .physical = found};
    gm_tree_insert(&region->mappings, &mapping->node);
    found->mappings++;
    return GM_CU_SUCCESS;
}

static void unmap(gm_region *region, sim_mapping *mapping) {
    gm_backing_discard(&region->backing, mapping->node.key - region->node.key,
                       mapping->physical->bytes);
    gm_tree_remove(&region->mappings, &mapping->node);
    mapping->physical->mappings--;
    end_if_unused(mapping->physical);
    free(mapping);
}

void gm_sim_unmap_all(gm_region *region) {
    for (sim_mapping *mapping; (mapping = gm_tree_ceiling(&region->mappings, 0));) {
        unmap(region, mapping);
    }
}

static bool is_whole_mappings(const gm_region *region, uint64_t ptr, uint64_t bytes) {
    uint64_t at = ptr;
    while (at < ptr + bytes) {
        const sim_mapping *mapping = mapping_at(region, at);
        if (mapping == NULL || mapping->node.key != at) {
            return false;
        }
        at = end_of(mapping);
    }
    return at == ptr + bytes;
}

gm_cu_result gm_sim_cuMemUnmap(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes) {
    gm_region *region = reservation_holding(gpu, ptr, bytes);
    if (region == NULL || !is_whole_mappings(region, ptr, bytes) ||
        (!region->is_foreign && mapping_at(region, ptr)->physical->bytes != bytes)) {
        return GM_CU_INVALID_VALUE;
    }
    /* As for cuMemFree, only foreign code has waited for the work. */
    gm_sim_drain(gpu);
    if (region->is_foreign) {
        gm_sim_await_all(gpu);
    }
    if (gpu->card->poison != GM_CU_SUCCESS) {
        return gpu->card->poison;
    }
    gm_shadow_release(gpu, (gm_extent){ptr, ptr + bytes}, "cuMemUnmap");
    for (uint64_t at = ptr; at < ptr + bytes;) {
        sim_mapping *mapping = mapping_at(region, at);
        at = end_of(mapping);
        unmap(region, mapping);
    }
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuMemSetAccess(gm_sim *gpu, gm_cu_ptr ptr, size_t bytes,
                                   const gm_cu_access *access, size_t count) {
    gm_region *region = reservation_holding(gpu, ptr, bytes);
    if (region == NULL || access == NULL || count == 0 || !is_whole_mappings(region, ptr, bytes)) {
        return GM_CU_INVALID_VALUE;
    }
    uint32_t granted = 0;
    for (size_t i = 0; i < count; i++) {
        const gm_card *card = gm_sim_card_at(gpu, access[i].location);
        if (card == NULL) {
            return GM_CU_INVALID_DEVICE;
        }
        if (access[i].flags != 0 && access[i].flags != GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
            !region->is_foreign) {
            return GM_CU_NOT_SUPPORTED;
        }
        granted |= access[i].flags != 0 ? gm_card_bit(card) : 0;
    }
    /* Which cards have access is kept for the reservation as a whole. */
    region->reachers |= granted;
    for (uint64_t at = ptr; at < ptr + bytes;) {
        sim_mapping *mapping = gm_tree_floor(&region->mappings, at);
        mapping->accessible = granted != 0;
        at = end_of(mapping);
    }
    return GM_CU_SUCCESS;
}
