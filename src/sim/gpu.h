/* The inside of a software machine. One lock guards all of it; entry.c takes it around each call,
 * and everything declared here expects it held.
 *
 * Handles are numbers, never pointers, and are not reused, so a stale or foreign one is noticed. */
#pragma once

#include "base/map.h"
#include "base/size.h"
#include "base/tree.h"
#include "sim/backing.h"
#include "sim/check.h"
#include "sim/foreign.h"
#include "sim/watch.h"
#include "sim/work.h"

/* Above any address that the host can read, and below 2^53 so that JSON readers keep it exact. */
#define GM_SIM_FIRST_ADDRESS (UINT64_C(1) << 49)
#define GM_SIM_END_ADDRESS (UINT64_C(1) << 53)
#define GM_SIM_GRANULARITY (2 * GM_MIB)

typedef struct {
    uint64_t calls[GM_CALL_COUNT + 1]; /* the last counts them all */
    uint64_t made;
    uint64_t delivered;
    gm_map waiting;
    gm_tree due;
    gm_sim_injection shared;
    _Atomic uint64_t *shared_uses; /* NULL if there is none */
} gm_injections;

/* One GPU, and its primary context. */
struct gm_card {
    gm_sim *machine;
    int number;  /* in its machine */
    int ordinal; /* in the process */
    uint64_t used_bytes;

    uint64_t retains; /* the context exists while there is one */
    gm_cu_result poison;
    gm_map streams;
    gm_map events;
    gm_map modules;
    gm_map functions;
    uint64_t default_stream; /* its handle, once it has been used */
    gm_map thread_streams;   /* the same for each host thread's own, by the thread's number */

    /* Stand-ins that follow the work of closed streams, non-blocking and blocking; or NULL. */
    gm_sim_stream *closed_streams[2];

    gm_moment last_peer_copy; /* all of its streams follow this */

    uint32_t peers; /* a bit for each card whose plain allocations its kernels may touch */
    uint64_t heap_bytes;
    struct gm_ptx_heap *kernel_heap; /* made when a kernel first needs it */
    gm_map heap_labels; /* the launches of foreign code that used it, as text, by its hash */
};

static inline uint32_t gm_card_bit(const gm_card *card) {
    return UINT32_C(1) << card->number;
}

struct gm_sim {
    pthread_mutex_t lock;
    gm_sim_options options;
    gm_findings *findings;
    gm_card *card; /* the one that the call in progress, or the running work, is for */

    char poison_cause[900];
    gm_injections injections;

    uint64_t handles_made;
    gm_map pools;
    gm_map physicals;
    uint64_t streams_made;
    size_t hoarding_pools; /* those with no release threshold */

    gm_tree regions;
    uint64_t next_address;
    uint64_t host_bytes; /* of pinned and managed memory */
    size_t managed_regions;
    struct gm_region *first_dying; /* freed in stream order, but queued work may still name them */
    struct gm_region *last_dying;

    gm_schedule schedule;
    gm_checks checks;
    gm_watches watches;
    const gm_sim_runner *runner; /* or NULL */
    gm_card cards[];
};

#define GM_SIM_SPREAD(...) __VA_ARGS__
#define GM_SIM_DECLARE(name, symbol, version, parameters, arguments)                               \
    gm_cu_result gm_sim_##name(gm_sim *gpu, GM_SIM_SPREAD parameters);
GM_CONTEXT_CALLS(GM_SIM_DECLARE)
#undef GM_SIM_DECLARE
#define GM_SIM_DECLARE(name, counted_as, parameters, arguments)                                    \
    gm_cu_result gm_sim_do_##name(gm_sim *gpu, GM_SIM_SPREAD parameters);
GM_SIM_FOREIGN_CALLS(GM_SIM_DECLARE)
#undef GM_SIM_DECLARE

/* gpu.c */

/* Locks the machine that has the card with this ordinal, and gives the card; or NULL. */
gm_card *gm_sim_acquire(int ordinal);
int gm_sim_count(void);

static inline gm_cu_context gm_card_context(const gm_card *card) {
    return (gm_cu_context)(((uintptr_t)card->ordinal + 1) << 4);
}

static inline int gm_context_ordinal(gm_cu_context context) {
    return (int)((uintptr_t)context >> 4) - 1;
}

/* NULL if the machine has no such card. */
gm_card *gm_sim_card(gm_sim *gpu, int ordinal);

static inline gm_card *gm_sim_card_at(gm_sim *gpu, gm_cu_location location) {
    return location.type == GM_CU_MEM_LOCATION_TYPE_DEVICE ? gm_sim_card(gpu, location.id) : NULL;
}

/* The card that made a handle. For a handle that none made, it is the current one. */
gm_card *gm_sim_maker_of(gm_sim *gpu, uint64_t handle);

/* Destroys the current card's context and its objects. Pools and virtual memory survive. */
void gm_sim_end_context(gm_sim *gpu);

/* Makes a zeroed object in `table`. NULL if the host is out of memory. */
void *gm_sim_new_object(gm_sim *gpu, gm_map *table, size_t size, uint64_t *handle);

/* The object behind a handle. NULL, with a finding, if there is none. */
void *gm_sim_object(gm_sim *gpu, const gm_map *table, uint64_t handle, const char *what);

void gm_sim_free_objects(gm_map *table);

/* Reports something that CUDA leaves undefined. */
void gm_sim_misuse(gm_sim *gpu, const char *format, ...) GM_PRINTF(2, 3);

/* attributes.c */

gm_cu_result gm_sim_device_attribute(const gm_card *card, int attribute, int *value);

/* injection.c */

/* Counts the call, and gives the error to inject into it, if any. */
gm_cu_result gm_sim_admit(gm_sim *gpu, gm_call call);

void gm_injections_free(gm_injections *all);

/* address.c */

typedef enum {
    GM_REGION_PLAIN,
    GM_REGION_MODULE,
    GM_REGION_LENT,
    GM_REGION_POOLED,
    GM_REGION_RESERVED,
    GM_REGION_PINNED, /* the addresses of the rest are the host's own */
    GM_REGION_REGISTERED,
    GM_REGION_MANAGED
} gm_region_kind;

/* An allocation or an address reservation. Its base is node.key. */
typedef struct gm_region {
    gm_tree_node node;
    uint64_t bytes; /* that a kernel can touch, rounded up from those that a copy can */
    uint64_t asked_bytes;
    gm_region_kind kind;
    gm_card *card;       /* whose context made it */
    uint32_t reachers;   /* a bit for each card whose kernels may touch it */
    bool has_blocks;     /* the checks have been told of one */
    bool is_foreign;     /* foreign code made it */
    unsigned host_flags; /* if pinned */
    gm_backing backing;
    gm_tree mappings; /* if reserved */

    /* If pooled. */
    struct gm_sim_pool *pool; /* NULL once it is freed */
    gm_moment usable_after;
    uint64_t freed_at; /* a serial, or 0 */
    struct gm_region *next_dying;
} gm_region;

static inline bool gm_region_is_on_host(const gm_region *region) {
    return region->kind >= GM_REGION_PINNED;
}

static inline bool gm_region_is_pinned(const gm_region *region) {
    return region->kind == GM_REGION_PINNED || region->kind == GM_REGION_REGISTERED;
}

/* Whether the card's kernels may touch it. */
bool gm_region_is_reached(const gm_region *region, const gm_card *card);

/* NULL if the host or the address space is full. */
gm_region *gm_region_create(gm_sim *gpu, gm_region_kind kind, uint64_t bytes, uint64_t alignment);
void gm_region_destroy(gm_sim *gpu, gm_region *region);

/* The region that holds all of the range, or NULL. */
gm_region *gm_region_holding(const gm_sim *gpu, uint64_t ptr, uint64_t bytes);

/* The same, if all of the range is also mapped. */
gm_region *gm_region_accessible(const gm_sim *gpu, uint64_t ptr, uint64_t bytes);

/* memory.c */

/* Takes bytes of the card, if need be from what the driver's pools hold idle. */
bool gm_sim_charge(gm_card *card, uint64_t bytes);

/* What an allocation takes of the card. */
static inline uint64_t gm_sim_footprint(uint64_t bytes) {
    return gm_round_up(bytes, 512);
}

/* A plain or a module's region, charged to the card. NULL if there is no room. */
gm_region *gm_sim_allocate(gm_sim *gpu, gm_region_kind kind, uint64_t bytes);

/* If the caller sends no notes, these report each region to the checks as one block. */
void gm_sim_imply_block(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream);
void gm_sim_imply_free(gm_sim *gpu, const gm_region *region, gm_sim_stream *stream);

/* Frees a region of any kind, and what it holds. */
void gm_sim_free_region(gm_sim *gpu, gm_region *region);

/* Refuses a free of that address. Foreign code also gets a finding. */
gm_cu_result gm_sim_refuse_free(gm_sim *gpu, uint64_t ptr);

/* Frees a region for cuMemFree or cuMemFreeHost, which is `call`. */
gm_cu_result gm_sim_free_now(gm_sim *gpu, gm_region *region, const char *call);

/* host_memory.c */

/* The range that holds all pinned and managed memory. */
gm_extent gm_sim_host_hull(const gm_sim *gpu);

/* Pinned or managed memory that is not yet a block. NULL if the host has no room. */
gm_region *gm_sim_allocate_on_host(gm_sim *gpu, gm_region_kind kind, uint64_t bytes);

/* ordered_memory.c */

/* Shrinks each pool to its release threshold, or under pressure to what is in use. */
void gm_sim_shrink_pools(gm_sim *gpu, bool under_pressure);
void gm_sim_return_to_pool(gm_region *region);

/* Destroys the regions that were freed before the oldest queued work was submitted. */
void gm_sim_destroy_freed_regions(gm_sim *gpu);

/* virtual_memory.c */

bool gm_sim_is_mapped(const gm_region *region, uint64_t ptr, uint64_t bytes);
void gm_sim_unmap_all(gm_region *region);

/* module.c */

void gm_sim_end_modules(gm_sim *gpu);
