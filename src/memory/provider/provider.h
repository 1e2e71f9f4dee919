/* Where bytes come from. A provider makes the driver's calls for one kind of memory, so that the
 * resources above it decide only where blocks go. It has no state, and any thread may call it.
 *
 * When memory is short, a call gives OutOfMemory with GM_CARD_IS_FULL as its driver_code. */
#pragma once

#include "memory/block.h"

enum {
    GM_CARD_IS_FULL = GM_CU_OUT_OF_MEMORY
};

/* A piece of physical memory, which has no address until it is mapped. */
typedef gm_cu_physical gm_page;

/* Reserves addresses, creates pages and maps them. Sizes are multiples of the granularity. */
typedef struct {
    gm_kind (*granularity)(gm_device *device, uint64_t *bytes, gm_error *error);
    gm_kind (*free_bytes)(gm_device *device, uint64_t *bytes, gm_error *error);

    gm_kind (*reserve)(gm_device *device, uint64_t bytes, uint64_t alignment, uint64_t *ptr,
                       gm_error *error);
    gm_kind (*unreserve)(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error);

    gm_kind (*create)(gm_device *device, uint64_t bytes, gm_page *page, gm_error *error);
    gm_kind (*release)(gm_device *device, gm_page page, gm_error *error);

    /* A mapped page is usable once access has been granted to it. */
    gm_kind (*map)(gm_device *device, uint64_t ptr, uint64_t bytes, gm_page page, gm_error *error);
    gm_kind (*grant)(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error);
    gm_kind (*unmap)(gm_device *device, uint64_t ptr, uint64_t bytes, gm_error *error);

    /* Pages and addresses outlive a poisoned context, which cannot release them. These functions
     * leave that to the recovery. `ptr` is 0 for a page that is not mapped. */
    void (*abandon_page)(gm_device *device, gm_page page, uint64_t ptr, uint64_t bytes);
    void (*abandon_addresses)(gm_device *device, uint64_t ptr, uint64_t bytes);
} gm_paging;

typedef struct {
    gm_memory memory;
    const char *home; /* "a card", for messages */
    uint64_t (*capacity)(const gm_device *device);

    /* A segment is one ordinary allocation, which is usable at once and is freed whole. */
    gm_kind (*allocate)(gm_device *device, uint64_t bytes, uint64_t *ptr, gm_error *error);
    gm_kind (*free)(gm_device *device, uint64_t ptr, gm_error *error);

    const gm_paging *paging; /* NULL if it has only segments */
} gm_provider;

/* The device's own memory has paging if the device has virtual memory management. */
gm_kind gm_provider_for(gm_device *device, gm_memory memory, const gm_provider **out,
                        gm_error *error);

extern const gm_provider gm_pinned_memory;
extern const gm_provider gm_managed_memory;
extern const gm_paging gm_device_paging;
