/* Questions about memory. None takes more than a few pages of the device's. */
#include <string.h>

#include "probe/inside.h"

#define IMPOSSIBLE_BYTES ((size_t)1 << 60)

enum {
    BLOCK_ALIGNMENT = 256,
    POOL_COUNT = 16
};

static gm_cu_location here(const gm_probe *probe) {
    return (gm_cu_location){GM_CU_MEM_LOCATION_TYPE_DEVICE, probe->device};
}

static gm_cu_physical_properties page_properties(const gm_probe *probe) {
    return (gm_cu_physical_properties){.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = here(probe)};
}

static gm_kind smallest_page(gm_probe *probe, size_t *bytes) {
    GM_TRY(gm_probe_require(probe, GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                            "virtual memory management"));
    gm_cu_physical_properties properties = page_properties(probe);
    GM_NEED(probe, cuMemGetAllocationGranularity, bytes, &properties,
            GM_CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return GM_OK;
}

gm_cu_result gm_probe_grant(gm_probe *probe, gm_cu_ptr ptr, size_t bytes) {
    gm_cu_access access = {here(probe), GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return probe->driver->cuMemSetAccess(ptr, bytes, &access, 1);
}

/* One grant covers both mappings, as it covers a run of the pool's pages. */
static gm_kind map_both(gm_probe *probe, const gm_probe_pages *pages) {
    for (size_t i = 0; i < GM_COUNT(pages->physical); i++) {
        gm_cu_ptr ptr = pages->base + i * pages->page_bytes;
        GM_NEED(probe, cuMemMap, ptr, pages->page_bytes, 0, pages->physical[i], 0);
    }
    return gm_probe_need(probe, GM_CALL_cuMemSetAccess,
                         gm_probe_grant(probe, pages->base, 2 * pages->page_bytes));
}

static gm_kind unmap_both(gm_probe *probe, const gm_probe_pages *pages) {
    GM_NEED(probe, cuMemUnmap, pages->base, pages->page_bytes);
    GM_NEED(probe, cuMemUnmap, pages->base + pages->page_bytes, pages->page_bytes);
    return GM_OK;
}

gm_kind gm_probe_map_pages(gm_probe *probe, gm_probe_pages *pages) {
    GM_TRY(smallest_page(probe, &pages->page_bytes));
    GM_NEED(probe, cuMemAddressReserve, &pages->base, 2 * pages->page_bytes, pages->page_bytes, 0,
            0);
    gm_cu_physical_properties properties = page_properties(probe);
    GM_NEED(probe, cuMemCreate, &pages->physical[0], pages->page_bytes, &properties, 0);
    GM_NEED(probe, cuMemCreate, &pages->physical[1], pages->page_bytes, &properties, 0);
    return map_both(probe, pages);
}

gm_kind gm_probe_make_pool(gm_probe *probe, gm_cu_pool *pool) {
    GM_TRY(gm_probe_require(probe, GM_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                            "stream-ordered allocator"));
    gm_cu_pool_properties properties = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                        .location = here(probe)};
    GM_NEED(probe, cuMemPoolCreate, pool, &properties);
    GM_NEED(probe, cuMemPoolSetAttribute, *pool, GM_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            &(uint64_t){UINT64_MAX});
    return GM_OK;
}

gm_kind gm_ask_alignment(gm_probe *probe) {
    gm_cu_pool pool = NULL;
    gm_kind kind = gm_probe_make_pool(probe, &pool);
    GM_TRY(kind == GM_UNSUPPORTED ? GM_OK : kind);
    gm_cu_ptr all_bits = 0;
    for (size_t bytes = 1; bytes < 1000; bytes = 3 * bytes + 1) {
        gm_cu_ptr plain = 0;
        gm_cu_ptr pooled = 0;
        GM_NEED(probe, cuMemAlloc, &plain, bytes);
        if (pool) {
            GM_NEED(probe, cuMemAllocFromPoolAsync, &pooled, bytes, pool, probe->stream);
        }
        all_bits |= plain | pooled;
    }
    return all_bits % BLOCK_ALIGNMENT == 0
               ? gm_probe_say(probe, "yes")
               : gm_probe_say(probe, "no, only to %llu", all_bits & -all_bits);
}

gm_kind gm_ask_impossible_size(gm_probe *probe) {
    gm_cu_ptr ptr = 0;
    gm_probe_say_code(probe, probe->driver->cuMemAlloc(&ptr, IMPOSSIBLE_BYTES));
    return gm_probe_exercise(probe, probe->word);
}

gm_kind gm_ask_granularity(gm_probe *probe) {
    size_t bytes = 0;
    GM_TRY(smallest_page(probe, &bytes));
    return gm_probe_say(probe, "%s", GM_SIZE(bytes));
}

gm_kind gm_ask_address_space(gm_probe *probe) {
    size_t page = 0;
    size_t total = 0;
    GM_TRY(smallest_page(probe, &page));
    GM_NEED(probe, cuDeviceTotalMem, &total, probe->device);
    for (int count = 0; count < POOL_COUNT; count++) {
        gm_cu_ptr base = 0;
        gm_cu_result code =
            probe->driver->cuMemAddressReserve(&base, gm_round_up(2 * total, page), page, 0, 0);
        if (code != GM_CU_SUCCESS) {
            gm_probe_say(probe, "no, for %d and then ", count);
            return gm_probe_say_code(probe, code);
        }
    }
    return gm_probe_say(probe, "yes");
}

/* Each transfer covers the seam between the pages. */
static gm_kind cross_seam(gm_probe *probe, const gm_probe_pages *pages, bool *is_right) {
    static char read[9];
    gm_cu_ptr seam = pages->base + pages->page_bytes;
    memset(read, 0, sizeof read);
    GM_NEED(probe, cuMemsetD8Async, seam - 4, '-', 8, probe->stream);
    GM_NEED(probe, cuMemcpyHtoDAsync, seam - 2, "seam", 4, probe->stream);
    GM_NEED(probe, cuMemcpyDtoDAsync, probe->word, seam - 4, 8, probe->stream);
    GM_NEED(probe, cuMemsetD8Async, seam - 4, '?', 8, probe->stream);
    GM_NEED(probe, cuMemcpyDtoDAsync, seam - 4, probe->word, 8, probe->stream);
    GM_NEED(probe, cuMemcpyDtoHAsync, read, seam - 4, 8, probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    *is_right &= strcmp(read, "--seam--") == 0;
    return gm_probe_exercise(probe, seam);
}

gm_kind gm_ask_across_pages(gm_probe *probe) {
    gm_probe_pages pages;
    bool is_right = true;
    GM_TRY(gm_probe_map_pages(probe, &pages));
    GM_TRY(cross_seam(probe, &pages, &is_right));
    GM_TRY(unmap_both(probe, &pages));
    gm_probe_pages swapped = {pages.base, pages.page_bytes, {pages.physical[1], pages.physical[0]}};
    GM_TRY(map_both(probe, &swapped));
    GM_TRY(cross_seam(probe, &swapped, &is_right));
    return gm_probe_say(probe, is_right ? "yes" : "no, the bytes are wrong");
}

gm_kind gm_ask_pool_trim(gm_probe *probe) {
    gm_cu_pool pool = NULL;
    gm_cu_ptr ptr = 0;
    uint64_t before = 0;
    uint64_t after = 0;
    GM_TRY(gm_probe_make_pool(probe, &pool));
    GM_NEED(probe, cuMemAllocFromPoolAsync, &ptr, GM_MIB, pool, probe->stream);
    GM_NEED(probe, cuMemFreeAsync, ptr, probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    GM_NEED(probe, cuMemPoolGetAttribute, pool, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &before);
    GM_NEED(probe, cuMemPoolTrimTo, pool, 0);
    GM_NEED(probe, cuMemPoolGetAttribute, pool, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &after);
    if (after > 0) {
        return gm_probe_say(probe, "it keeps %s even then", GM_SIZE(after));
    }
    return gm_probe_say(probe, before > 0 ? "yes" : "no, it lets go earlier");
}

static gm_kind renew_context(gm_probe *probe) {
    GM_NEED(probe, cuCtxSynchronize, );
    GM_NEED(probe, cuCtxSetCurrent, NULL);
    GM_NEED(probe, cuDevicePrimaryCtxRelease, probe->device);
    return gm_probe_open(probe);
}

static gm_kind release_pages(gm_probe *probe, const gm_probe_pages *pages) {
    GM_TRY(unmap_both(probe, pages));
    GM_NEED(probe, cuMemRelease, pages->physical[0]);
    GM_NEED(probe, cuMemRelease, pages->physical[1]);
    GM_NEED(probe, cuMemAddressFree, pages->base, 2 * pages->page_bytes);
    return GM_OK;
}

gm_kind gm_ask_pages_outlive_context(gm_probe *probe) {
    gm_probe_pages pages;
    GM_TRY(gm_probe_map_pages(probe, &pages));
    GM_TRY(renew_context(probe));
    return gm_probe_say_whether(probe, release_pages(probe, &pages));
}

static gm_kind release_pool(gm_probe *probe, gm_cu_pool pool, gm_cu_ptr ptr) {
    GM_NEED(probe, cuMemFree, ptr);
    GM_NEED(probe, cuMemPoolDestroy, pool);
    return GM_OK;
}

gm_kind gm_ask_pool_outlives_context(gm_probe *probe) {
    gm_cu_pool pool = NULL;
    gm_cu_ptr ptr = 0;
    GM_TRY(gm_probe_make_pool(probe, &pool));
    GM_NEED(probe, cuMemAllocFromPoolAsync, &ptr, GM_MIB, pool, probe->stream);
    GM_TRY(renew_context(probe));
    return gm_probe_say_whether(probe, release_pool(probe, pool, ptr));
}
