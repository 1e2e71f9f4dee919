/* The interface for implementing a resource.
 *
 * A stack is one leaf, which takes memory from the driver, and the adaptors on top of it. One lock
 * guards the whole stack, and every gm_layer_type function is called with it held. A layer may
 * unlock while it waits for the device, so an adaptor's state may change during any call to its
 * inner resource.
 *
 * A block is live, then pending (freed by its caller, but its memory not yet reusable), then
 * retired. ledger.c updates each layer's counters at these transitions. */
#pragma once

#include "base/lock.h"
#include "memory/provider/provider.h"
#include "memory/resource.h"

typedef enum {
    GM_RECLAIM_PENDING, /* retire the pending blocks */
    GM_RECLAIM_REAP,    /* and wait for every queued free */
    GM_RECLAIM_TRIM     /* and give idle memory back to the driver */
} gm_reclaim;

/* Only `allocate` is required of all, and `deallocate` of those that make blocks. A call for which
 * an adaptor has no function goes to its inner resource. */
typedef struct {
    const char *name;

    /* The request has a stream and a tag. */
    gm_kind (*allocate)(gm_resource *self, const gm_request *request, gm_block **out,
                        gm_error *error);

    /* The block is already pending. Its maker retires it, now or later. A leaf that fails must
     * leave it as it was: the core keeps it and calls again. */
    gm_kind (*deallocate)(gm_resource *self, gm_block *block, gm_error *error);

    gm_kind (*reclaim)(gm_resource *self, gm_reclaim depth, gm_error *error);

    /* Leaves only. Returns unused memory to the driver when another stack needs it. If this is
     * NULL, the leaf is trimmed instead. */
    gm_kind (*release_idle)(gm_resource *self, gm_error *error);

    /* Frees what the layer holds besides its own struct. No block of it is live. */
    void (*finish)(gm_resource *self);

    void (*note_refused_free)(gm_resource *self, const gm_block_info *block,
                              const gm_error *reason);
    uint64_t (*dropped_records)(gm_resource *self, gm_drop_reason *reason); /* without the lock */
    void (*refresh_reserved)(gm_resource *self);

    bool makes_blocks;
    bool pads_blocks; /* each one's `detail` is the larger block around it */
    bool tracks_use;  /* of a leaf */
} gm_layer_type;

typedef struct gm_stack {
    gm_lock lock;
    gm_device *device;
    const gm_provider *provider;
    gm_resource *leaf;
    uint64_t limit;          /* of reserved bytes, which the leaf enforces */
    uint64_t reserved_bytes; /* the leaf keeps these three */
    uint64_t peak_reserved_bytes;
    uint64_t returned_bytes; /* all that it has given back to the driver */
    uint64_t collections;
    atomic_bool is_audited; /* if false, a free skips the cache line of `audited` */
    gm_block *spare_blocks;
    gm_block *stranded; /* pending because their release failed */
    struct gm_block_slab *slabs;
    struct gm_stack *next; /* in the device's list, under its stacks_lock */
    struct gm_stack **link;
} gm_stack;

/* The first member of each layer's struct. */
struct gm_resource {
    const gm_layer_type *type;
    gm_refcount refs;
    gm_stack *stack;
    gm_resource *inner;
    uint64_t capacity;
    uint64_t held_blocks; /* live blocks that callers got from it */
    bool left_to_blocks;  /* its live blocks hold its last reference */
    gm_stats stats;       /* except the reserved bytes, which the stack counts */
};

/* Each makes a zeroed struct of `size` bytes. NULL if the host is out of memory. */
void *gm_leaf_new(const gm_layer_type *type, size_t size, gm_device *device,
                  const gm_provider *provider);
void *gm_adaptor_new(const gm_layer_type *type, size_t size, gm_resource *inner);

/* Calls into a layer, from the one above. */
gm_kind gm_layer_allocate(gm_resource *layer, const gm_request *request, gm_block **out,
                          gm_error *error);
gm_kind gm_layer_deallocate(gm_resource *layer, gm_block *block, gm_error *error);
gm_kind gm_layer_reclaim(gm_resource *layer, gm_reclaim depth, gm_error *error);

/* Retires pending blocks to make room. The caller did not ask for that wait, so it is hidden. */
gm_kind gm_layer_make_room(gm_resource *layer, gm_error *error);

/* Frees a live or pending block through its owner. */
gm_kind gm_layer_free(gm_block *block, gm_error *error);

/* Returns `kind`. If that is the driver's OutOfMemory, it adds the sizes to the message. */
gm_kind gm_leaf_explain(gm_resource *leaf, const gm_request *request, gm_kind kind,
                        gm_error *error);

static inline void gm_layer_lock(gm_resource *layer) {
    gm_lock_acquire(&layer->stack->lock);
}

static inline void gm_layer_unlock(gm_resource *layer) {
    gm_lock_release(&layer->stack->lock);
}

/* sharing.c */

/* Put the stack in its device's list and take it out. The caller holds no stack's lock. */
void gm_stack_join_device(gm_stack *stack);
void gm_stack_leave_device(gm_stack *stack);

/* Makes the device's other stacks of this kind of memory release what is idle, and returns true if
 * any did. It unlocks this stack meanwhile. */
bool gm_stack_ask_others(gm_stack *stack);

/* ledger.c */

/* Gives OutOfMemory if `bytes` more than those `held` are over the stack's limit. */
gm_kind gm_stack_check_limit(const gm_stack *stack, uint64_t held, uint64_t bytes, gm_error *error);

/* A leaf calls these as it takes memory from the driver and gives it back. */
void gm_stack_count_reserved(gm_stack *stack, uint64_t bytes);
void gm_stack_count_returned(gm_stack *stack, uint64_t bytes);

/* Returns a descriptor that is not live yet, or NULL if the host is out of memory. The maker sets
 * `ptr`, or returns the descriptor with gm_block_recycle if the allocation fails. */
gm_block *gm_block_new(gm_resource *maker, const gm_request *request);
void gm_block_recycle(gm_block *block);

/* From live to pending, and from pending to retired. */
void gm_block_park(gm_block *block);
void gm_block_retire(gm_block *block);

/* Walks every descriptor, whatever its state, from a zeroed cursor. */
typedef struct {
    struct gm_block_slab *slab;
    size_t index;
} gm_block_cursor;
gm_block *gm_stack_next_block(const gm_stack *stack, gm_block_cursor *cursor);

void gm_stack_free_blocks(gm_stack *stack);
