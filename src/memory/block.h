/* A block of device memory, and the ordering of its uses across streams.
 *
 * Its first six fields are fixed while it is live. Its uses belong to the thread that holds it and
 * need no lock. The rest is guarded by its stack's lock. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "base/text.h"
#include "device/stream.h"

enum {
    GM_BLOCK_ALIGNMENT = 256
};

typedef struct gm_resource gm_resource;

typedef enum {
    GM_MEMORY_DEVICE,
    GM_MEMORY_PINNED,
    GM_MEMORY_MANAGED
} gm_memory;

extern const char *const gm_memory_names[]; /* ends with NULL */

typedef enum {
    GM_ACCESS_READ = 1,
    GM_ACCESS_WRITE = 2,
    GM_ACCESS_READ_WRITE = 3
} gm_access;

/* What one stream has done with a block. */
typedef struct {
    gm_stream *stream;
    gm_event read;     /* after its last finished read */
    gm_event written;  /* after its last finished write */
    uint64_t follower; /* the key of a stream that has waited for both current events */
    bool named;        /* it was given work on the block, finished or not */
} gm_use;

typedef enum {
    GM_BLOCK_SPARE,
    GM_BLOCK_LIVE,
    GM_BLOCK_PENDING
} gm_block_state;

typedef struct gm_block {
    uint64_t ptr;
    uint64_t bytes;
    uint64_t generation;
    gm_stream *stream;
    gm_text tag;
    gm_resource *owner; /* the resource that the caller asked; NULL for the host's own memory */

    gm_resource *maker; /* the layer that made it, at or below the owner */
    void *detail;       /* the maker's private data, or the lender of wrapped memory */
    struct gm_block *next;
    uint64_t noted_ptr; /* the address to report to a simulator at the free, or 0 */
    uint32_t sharers;   /* references beyond the first; only the last free releases it */
    uint8_t state;      /* a gm_block_state */
    bool backs_storage; /* if so, no free is too early, and a collection is no leak */
    bool collected;
    bool is_being_freed; /* so the descriptor must not be reused yet */

    GM_ARRAY(gm_use) uses;
    gm_event allocated; /* recorded when another stream first needs it; see also pool/delayed.c */

    /* A plain allocation or free reads only the two cache lines above. */
    struct gm_storage *storage;     /* the head of the executor's list of storage over it */
    struct gm_audit_entry *audited; /* NULL unless it was allocated under an audit */
    uint64_t used_generation;       /* for gm_block_was_used */
    uint32_t pieces;                /* of `sharers`, those that a custom resource has handed out */
    gm_buffer tag_room; /* kept when the descriptor is reused, so that tags cost no malloc */

    /* The uses with a `written` event come first, and then the others that have an event. */
    uint32_t written_uses;
    uint32_t recorded_uses; /* of both sorts */
    gm_map use_places;      /* by stream, the index of every use; or empty, while they are few */
} gm_block;

/* A description of a block that does not depend on its descriptor. */
typedef struct {
    uint64_t ptr;
    uint64_t bytes;
    uint64_t generation;
    uint64_t stream_id;
    gm_text tag;
} gm_block_info;

static inline gm_block_info gm_block_describe(const gm_block *block) {
    return (gm_block_info){block->ptr, block->bytes, block->generation, block->stream->id,
                           block->tag};
}

/* Whether a script has written the block, or named it in any work. */
static inline bool gm_block_was_used(const gm_block *block) {
    return block->used_generation == block->generation;
}

static inline void gm_block_mark_used(gm_block *block) {
    block->used_generation = block->generation;
}

gm_memory gm_block_memory(const gm_block *block);

extern const gm_text gm_default_tag;

uint64_t gm_next_generation(void);

/* A block over memory that the host program owns. */
gm_kind gm_block_wrap(gm_device *device, uint64_t ptr, uint64_t bytes, gm_block **out,
                      gm_error *error);
void gm_block_unwrap(gm_block *block);

/* lent.c */

enum {
    GM_LENT_HOST_ALIGNMENT = 16 /* of a kernel's widest access */
};

typedef struct {
    void *data;
    uint64_t bytes;
    bool on_gpu; /* if not, it is ordinary memory, for the software driver */
    void (*release)(void *data, void *owner); /* may be NULL */
    void *owner;
} gm_lender;

/* Like gm_block_wrap, but the last unwrap waits for the block's work and then calls `release`. */
gm_kind gm_block_wrap_lent(gm_device *device, const gm_lender *lender, gm_text tag, gm_block **out,
                           gm_error *error);
void gm_block_return_to_lender(gm_block *block);

/* uses.c */

/* Makes `stream` wait for the allocation and the finished writes; for a write, the reads too. */
gm_kind gm_block_prepare(gm_block *block, gm_stream *stream, gm_access access, gm_error *error);

/* Marks the present end of `stream` as the end of a use. If that fails, the host waits for the
 * stream, so that the memory is safe all the same. */
gm_kind gm_block_finish(gm_block *block, gm_stream *stream, gm_access access, gm_error *error);

/* Treats all work now queued on its own stream, and on those that named it, as a finished write. */
gm_kind gm_block_finish_all(gm_block *block, gm_error *error);

/* Makes the host wait for the finished writes; for a write, the reads too. */
gm_kind gm_block_wait(gm_block *block, gm_access access, gm_error *error);

/* Call this before queueing work on the block, so that a free by the collector can wait for it. */
gm_kind gm_block_name(gm_block *block, gm_stream *stream, gm_error *error);

/* Prepares a free: makes the block's own stream wait for its other uses, forgets those uses, and
 * reports the free to a simulator. */
gm_kind gm_block_order_free(gm_block *block, gm_error *error);

void gm_block_forget_uses(gm_block *block);
void gm_block_swap_uses(gm_block *one, gm_block *other);

static inline bool gm_block_has_uses(const gm_block *block) {
    return block->uses.count > 0 || block->allocated.handle != NULL;
}
