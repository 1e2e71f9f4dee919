/* Memory resources and their blocks, as callers see them. layer.h is the implementer's side.
 *
 * A resource is reference counted and any thread may call it. A block keeps its resource alive
 * until it is freed, and belongs to one thread at a time. */
#pragma once

#include "base/status.h"
#include "base/text.h"
#include "device/stream.h"
#include "log/sink.h"
#include "memory/block.h"

/* The driver_code of an injected OutOfMemory, which freeing memory would not cure. */
enum {
    GM_ON_PURPOSE = -2
};

typedef struct {
    uint64_t bytes;
    gm_stream *stream; /* NULL is the device's own */
    gm_text tag;       /* copied; NULL data means "untagged" */
} gm_request;

/* Reserved bytes are those of the resource at the bottom of the stack. The rest count the blocks
 * that passed through this one, at the sizes asked of it. */
typedef struct {
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t pending_bytes;
    uint64_t reserved_bytes;
    uint64_t peak_live_bytes;
    uint64_t peak_reserved_bytes;
    uint64_t total_reserved_bytes; /* cumulative: it never falls */
    uint64_t allocations;
    uint64_t failures;
    uint64_t collected_blocks;
} gm_stats;

typedef struct {
    uint64_t limit;     /* GM_SIZE_MAX for none */
    uint64_t page_size; /* 0 to choose one */
    gm_memory memory;
} gm_pool_options;

typedef struct {
    uint64_t redzone;    /* bytes on each side of a block */
    uint64_t quarantine; /* bytes of freed blocks to hold back */
} gm_guard_options;

typedef struct {
    uint64_t after;     /* allocations that pass before any fails */
    uint64_t every;     /* 0 if not given */
    double probability; /* negative if not given */
    uint64_t seed;
} gm_faulty_options;

/* Each constructor takes its own references to what it is given. */
gm_kind gm_direct_create(gm_device *device, gm_memory memory, gm_resource **out, gm_error *error);
gm_kind gm_async_create(gm_device *device, gm_resource **out, gm_error *error);
gm_kind gm_pool_create(gm_device *device, gm_pool_options options, gm_resource **out,
                       gm_error *error);
gm_kind gm_budget_create(gm_resource *inner, uint64_t limit, gm_resource **out, gm_error *error);
gm_kind gm_logging_create(gm_resource *inner, gm_sink *sink, gm_resource **out, gm_error *error);
gm_kind gm_guard_create(gm_resource *inner, gm_guard_options options, gm_resource **out,
                        gm_error *error);
gm_kind gm_faulty_create(gm_resource *inner, gm_faulty_options options, gm_resource **out,
                         gm_error *error);

void gm_resource_retain(gm_resource *resource);
void gm_resource_release(gm_resource *resource);

gm_kind gm_resource_allocate(gm_resource *resource, const gm_request *request, gm_block **out,
                             gm_error *error);

/* The block is freed even on failure. Memory that the driver refused stays pending, and is retried
 * by reap, by trim and when the resource is destroyed. */
gm_kind gm_block_free(gm_block *block, gm_error *error);

/* For a caller that cannot report failure. The device's next call returns any driver error. */
void gm_block_free_deferring_errors(gm_block *block);

/* The same for a garbage collector. The free also follows all queued work that names the block. */
void gm_block_collect(gm_block *block);

/* Tells the stack that a free was refused before it got here, so that a log can show it. */
void gm_resource_note_refused_free(gm_resource *resource, const gm_block_info *block,
                                   const gm_error *reason);

gm_kind gm_resource_reap(gm_resource *resource, gm_error *error);
gm_kind gm_resource_trim(gm_resource *resource, gm_error *error);
gm_stats gm_resource_stats(gm_resource *resource);

/* Makes the whole stack act as on a card of that size. Call it before the stack is shared. */
gm_kind gm_resource_limit_reserve(gm_resource *resource, uint64_t limit, gm_error *error);

/* What all pools and direct resources have reserved, on any device. */
uint64_t gm_reserved_in_process(void);

/* Live plus pending bytes. */
uint64_t gm_resource_outstanding(gm_resource *resource);

/* The live blocks, oldest first, in one allocation (tags too) that the caller frees. */
gm_kind gm_resource_live(gm_resource *resource, gm_block_info **blocks, size_t *count,
                         gm_error *error);

gm_device *gm_resource_device(const gm_resource *resource);
gm_memory gm_resource_memory(const gm_resource *resource);

/* The most that the stack could hold: the least of its budgets, its pool's limit and the card. */
uint64_t gm_resource_capacity(const gm_resource *resource);

/* How many blocks a collector has released anywhere on this resource's stack. */
uint64_t gm_resource_stack_collections(gm_resource *resource);

/* "pool", "budget", ...; and the resource below, or NULL. */
const char *gm_resource_name(const gm_resource *resource);
gm_resource *gm_resource_inner(const gm_resource *resource);

/* A call goes down a stack by recursion, so callers keep its height to this. */
enum {
    GM_TALLEST_STACK = 64
};

static inline int gm_resource_height(const gm_resource *resource) {
    int height = 0;
    for (; resource; resource = gm_resource_inner(resource)) {
        height++;
    }
    return height;
}

/* Flushes the sinks that this resource and those below it log to, and gives the first failure. */
gm_kind gm_resource_flush_logs(const gm_resource *resource, gm_error *error);

/* Makes `stream` the block's own, so that the block is freed in its order. */
gm_kind gm_block_move(gm_block *block, gm_stream *stream, gm_error *error);

bool gm_resource_tracks_use(const gm_resource *resource);

/* Whether the block was allocated from this resource or from one stacked on it. */
bool gm_resource_served(const gm_resource *resource, const gm_block *block);

/* Whether this resource, or one below it, writes records to the sink. */
bool gm_resource_logs_to(const gm_resource *resource, const gm_sink *sink);

/* Adds up what the stack's logging resources lost, after flushing their sinks. False if it has
 * none. `reason` is the last cause, or empty. */
bool gm_resource_dropped_records(gm_resource *resource, uint64_t *count, gm_drop_reason *reason);
