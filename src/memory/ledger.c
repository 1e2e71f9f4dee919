/* Allocates block descriptors, and updates the counters when a block changes state. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "memory/layer.h"

enum {
    SLAB_BLOCKS = 64
};

typedef struct gm_block_slab {
    struct {
        _Alignas(64) gm_block block;
    } slots[SLAB_BLOCKS];
    struct gm_block_slab *next;
} block_slab;

static atomic_uint_fast64_t reserved_in_process;

uint64_t gm_reserved_in_process(void) {
    return atomic_load_explicit(&reserved_in_process, memory_order_relaxed);
}

gm_kind gm_stack_check_limit(const gm_stack *stack, uint64_t held, uint64_t bytes,
                             gm_error *error) {
    if (held + bytes <= stack->limit) {
        return GM_OK;
    }
    return gm_fail(error, GM_OUT_OF_MEMORY, "%s asked, with %s reserved under a limit of %s",
                   GM_SIZE(bytes), GM_SIZE(held), GM_SIZE(stack->limit));
}

gm_kind gm_resource_limit_reserve(gm_resource *resource, uint64_t limit, gm_error *error) {
    gm_stack *stack = resource->stack;
    gm_layer_lock(resource);
    uint64_t reserved = stack->reserved_bytes;
    for (gm_resource *layer = resource; layer && reserved <= limit; layer = layer->inner) {
        layer->capacity = gm_min(layer->capacity, limit);
        stack->limit = gm_min(stack->limit, limit);
    }
    gm_layer_unlock(resource);
    return reserved <= limit
               ? GM_OK
               : gm_fail(error, GM_OUT_OF_MEMORY, "%s is reserved, over the limit of %s",
                         GM_SIZE(reserved), GM_SIZE(limit));
}

void gm_stack_count_reserved(gm_stack *stack, uint64_t bytes) {
    stack->reserved_bytes += bytes;
    atomic_fetch_add_explicit(&reserved_in_process, bytes, memory_order_relaxed);
}

void gm_stack_count_returned(gm_stack *stack, uint64_t bytes) {
    assert(gm_lock_is_held(&stack->lock) && bytes <= stack->reserved_bytes);
    stack->reserved_bytes -= bytes;
    stack->returned_bytes += bytes;
    atomic_fetch_sub_explicit(&reserved_in_process, bytes, memory_order_relaxed);
}

static bool add_slab(gm_stack *stack) {
    block_slab *slab = aligned_alloc(_Alignof(block_slab), sizeof *slab);
    if (slab == NULL) {
        return false;
    }
    memset(slab, 0, sizeof *slab);
    slab->next = stack->slabs;
    stack->slabs = slab;
    for (size_t i = SLAB_BLOCKS; i-- > 0;) {
        slab->slots[i].block.next = stack->spare_blocks;
        stack->spare_blocks = &slab->slots[i].block;
    }
    return true;
}

gm_block *gm_block_new(gm_resource *maker, const gm_request *request) {
    gm_stack *stack = maker->stack;
    if (stack->spare_blocks == NULL && !add_slab(stack)) {
        return NULL;
    }
    gm_block *block = stack->spare_blocks;
    assert(gm_lock_is_held(&stack->lock) && block->state == GM_BLOCK_SPARE);
    block->tag = request->tag;
    if (request->tag.data != gm_default_tag.data) {
        block->tag_room.count = 0;
        /* Room for most tags at once, so that a warm descriptor seldom has to grow. */
        if (!GM_ARRAY_RESERVE(&block->tag_room, 64) ||
            !gm_buffer_append(&block->tag_room, request->tag.data, request->tag.length)) {
            return NULL;
        }
        block->tag.data = block->tag_room.items;
    }
    stack->spare_blocks = block->next;
    block->next = NULL;
    block->bytes = request->bytes;
    block->generation = gm_next_generation();
    block->stream = request->stream;
    block->maker = maker;
    block->collected = false;
    block->backs_storage = false;
    /* The stack holds the device, and with it the device's own stream. */
    if (block->stream->id != 0) {
        gm_stream_retain(block->stream);
    }
    return block;
}

void gm_block_recycle(gm_block *block) {
    if (gm_block_has_uses(block)) {
        gm_block_forget_uses(block);
    }
    if (block->stream->id != 0) {
        gm_stream_release(block->stream);
    }
    gm_stack *stack = block->maker->stack;
    block->next = stack->spare_blocks;
    stack->spare_blocks = block;
}

void gm_block_park(gm_block *block) {
    assert(gm_lock_is_held(&block->maker->stack->lock) && block->state == GM_BLOCK_LIVE);
    for (gm_resource *layer = block->owner; layer != block->maker->inner; layer = layer->inner) {
        assert(layer->stats.live_blocks > 0 && layer->stats.live_bytes >= block->bytes);
        layer->stats.live_bytes -= block->bytes;
        layer->stats.live_blocks--;
        layer->stats.pending_bytes += block->bytes;
        layer->stats.collected_blocks += block->collected && !block->backs_storage;
    }
    block->state = GM_BLOCK_PENDING;
}

void gm_block_retire(gm_block *block) {
    assert(gm_lock_is_held(&block->maker->stack->lock) && block->state == GM_BLOCK_PENDING);
    for (gm_resource *layer = block->owner; layer != block->maker->inner; layer = layer->inner) {
        assert(layer->stats.pending_bytes >= block->bytes);
        layer->stats.pending_bytes -= block->bytes;
    }
    block->state = GM_BLOCK_SPARE;
    if (!block->is_being_freed) {
        gm_block_recycle(block);
    }
}

gm_block *gm_stack_next_block(const gm_stack *stack, gm_block_cursor *cursor) {
    if (cursor->slab == NULL || ++cursor->index == SLAB_BLOCKS) {
        *cursor = (gm_block_cursor){cursor->slab ? cursor->slab->next : stack->slabs, 0};
    }
    return cursor->slab ? &cursor->slab->slots[cursor->index].block : NULL;
}

void gm_stack_free_blocks(gm_stack *stack) {
    while (stack->slabs) {
        block_slab *slab = stack->slabs;
        for (size_t i = 0; i < SLAB_BLOCKS; i++) {
            gm_block *block = &slab->slots[i].block;
            if (block->state == GM_BLOCK_PENDING) {
                gm_block_recycle(block);
            }
            free(block->uses.items);
            free(block->tag_room.items);
        }
        stack->slabs = slab->next;
        free(slab);
    }
}
