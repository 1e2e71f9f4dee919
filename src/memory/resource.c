/* The code that all resources share: reference counting, and passing calls down the stack. */
#include <stdlib.h>

#include "base/size.h"
#include "memory/audit.h"
#include "memory/layer.h"

static gm_resource *new_layer(const gm_layer_type *type, size_t size, gm_stack *stack) {
    gm_resource *layer = calloc(1, size);
    if (layer) {
        layer->type = type;
        layer->stack = stack;
        gm_refcount_init(&layer->refs);
    }
    return layer;
}

void *gm_leaf_new(const gm_layer_type *type, size_t size, gm_device *device,
                  const gm_provider *provider) {
    gm_stack *stack = calloc(1, sizeof *stack);
    gm_resource *leaf = stack ? new_layer(type, size, stack) : NULL;
    if (leaf == NULL) {
        free(stack);
        return NULL;
    }
    gm_device_retain(device);
    stack->device = device;
    stack->leaf = leaf;
    stack->limit = UINT64_MAX;
    stack->provider = provider;
    leaf->capacity = provider->capacity(device);
    gm_stack_join_device(stack);
    return leaf;
}

void *gm_adaptor_new(const gm_layer_type *type, size_t size, gm_resource *inner) {
    gm_resource *adaptor = new_layer(type, size, inner->stack);
    if (adaptor) {
        gm_resource_retain(inner);
        adaptor->inner = inner;
        adaptor->capacity = inner->capacity;
    }
    return adaptor;
}

void gm_resource_retain(gm_resource *resource) {
    gm_refcount_retain(&resource->refs);
}

/* A pending block holds no reference, or one that was never reaped would keep its stack forever. */
static void hand_down_pending_blocks(gm_resource *adaptor) {
    gm_block_cursor cursor = {0};
    for (gm_block *block; (block = gm_stack_next_block(adaptor->stack, &cursor));) {
        if (block->state == GM_BLOCK_PENDING && block->owner == adaptor) {
            block->owner = adaptor->inner;
        }
    }
}

static void destroy_adaptor(gm_resource *adaptor) {
    gm_layer_lock(adaptor);
    if (adaptor->type->finish) {
        adaptor->type->finish(adaptor);
    }
    if (adaptor->stats.pending_bytes > 0) {
        hand_down_pending_blocks(adaptor);
    }
    gm_layer_unlock(adaptor);
    free(adaptor);
}

static void destroy_leaf(gm_resource *leaf) {
    gm_stack *stack = leaf->stack;
    gm_error error;
    gm_stack_leave_device(stack);
    gm_layer_lock(leaf);
    if (stack->reserved_bytes > 0) {
        atomic_fetch_add(&stack->device->collections, 1);
    }
    /* This is the last chance, so a failure gets a second try. */
    if (gm_layer_reclaim(leaf, GM_RECLAIM_TRIM, &error) != GM_OK) {
        gm_device_defer(stack->device, &error);
        gm_layer_reclaim(leaf, GM_RECLAIM_TRIM, &error);
    }
    if (leaf->type->finish) {
        leaf->type->finish(leaf);
    }
    if (leaf->type->refresh_reserved == NULL) {
        gm_stack_count_returned(stack, stack->reserved_bytes); /* what the driver would not take */
    }
    gm_stack_free_blocks(stack);
    gm_layer_unlock(leaf);
    gm_device_release(stack->device);
    free(stack);
    free(leaf);
}

/* Blocks share one reference, taken only when the last other one is dropped. That saves two atomic
 * operations per block, but means that nobody may retain a resource through `block->owner`. */
static bool leave_to_blocks(gm_resource *resource) {
    gm_layer_lock(resource);
    bool has_blocks = resource->held_blocks > 0;
    if (has_blocks) {
        resource->left_to_blocks = true;
        gm_resource_retain(resource);
    }
    gm_layer_unlock(resource);
    return has_blocks;
}

void gm_resource_release(gm_resource *resource) {
    while (resource && gm_refcount_release(&resource->refs) && !leave_to_blocks(resource)) {
        gm_resource *inner = resource->inner;
        /* A finalizer may be the caller, at any moment. */
        gm_observer_hide();
        if (inner) {
            destroy_adaptor(resource);
        } else {
            destroy_leaf(resource);
        }
        gm_observer_unhide();
        resource = inner;
    }
}

static gm_kind check_request(const gm_resource *maker, const gm_request *request, gm_error *error) {
    gm_device *device = maker->stack->device;
    GM_TRY(gm_device_check_same(request->stream->device, device, error, GM_STREAM_MISUSE,
                                "the stream belongs to another device"));
    if (request->bytes == 0) {
        return gm_fail(error, GM_DRIVER, "cannot allocate 0 bytes");
    }
    return gm_device_check_poison(device, error);
}

/* Whether a leaf found the card full, and the request would fit if it had the card to itself. */
static bool is_crowded_out(const gm_resource *layer, const gm_request *request,
                           const gm_error *error) {
    return layer->inner == NULL && error->driver_code == GM_CARD_IS_FULL &&
           request->bytes <= layer->capacity - gm_min(layer->stats.live_bytes, layer->capacity);
}

gm_kind gm_layer_allocate(gm_resource *layer, const gm_request *request, gm_block **out,
                          gm_error *error) {
    assert(gm_lock_is_held(&layer->stack->lock));
    gm_kind kind = layer->type->makes_blocks ? check_request(layer, request, error) : GM_OK;
    if (kind == GM_OK) {
        kind = layer->type->allocate(layer, request, out, error);
    }
    if (kind != GM_OK && is_crowded_out(layer, request, error) &&
        gm_stack_ask_others(layer->stack)) {
        kind = layer->type->allocate(layer, request, out, error);
    }
    gm_stats *stats = &layer->stats;
    if (kind != GM_OK) {
        stats->failures++;
        return kind;
    }
    (*out)->owner = layer;
    (*out)->state = GM_BLOCK_LIVE;
    stats->allocations++;
    stats->live_blocks++;
    stats->live_bytes += request->bytes;
    stats->peak_live_bytes = gm_max(stats->peak_live_bytes, stats->live_bytes);
    return GM_OK;
}

gm_kind gm_leaf_explain(gm_resource *leaf, const gm_request *request, gm_kind kind,
                        gm_error *error) {
    if (kind == GM_OUT_OF_MEMORY && error->driver_code != 0) {
        gm_error cause = *error;
        gm_error_set(error, kind, "%s asked, with %s live on %s of %s: %s", GM_SIZE(request->bytes),
                     GM_SIZE(leaf->stats.live_bytes), leaf->stack->provider->home,
                     GM_SIZE(leaf->capacity), gm_error_detail(&cause));
        error->driver_code = cause.driver_code;
    }
    return kind;
}

static gm_kind release_to_leaf(gm_resource *leaf, gm_block *block, gm_error *error) {
    bool is_plain = !gm_block_has_uses(block) && block->noted_ptr == 0;
    gm_kind kind = is_plain ? GM_OK : gm_block_order_free(block, error);
    if (kind == GM_OK) {
        kind = leaf->type->deallocate(leaf, block, error);
    }
    if (kind != GM_OK) {
        block->next = leaf->stack->stranded;
        leaf->stack->stranded = block;
        gm_error_append(error, "; %s stay pending", GM_SIZE(block->bytes));
    }
    return kind;
}

gm_kind gm_layer_deallocate(gm_resource *layer, gm_block *block, gm_error *error) {
    while (layer->type->deallocate == NULL) {
        layer = layer->inner;
    }
    return layer->inner ? layer->type->deallocate(layer, block, error)
                        : release_to_leaf(layer, block, error);
}

static gm_kind release_stranded(gm_resource *leaf, gm_error *error) {
    gm_block *block = leaf->stack->stranded;
    leaf->stack->stranded = NULL;
    gm_kind result = GM_OK;
    while (block) {
        gm_block *next = block->next;
        block->next = NULL;
        gm_kind kind = release_to_leaf(leaf, block, error);
        result = kind == GM_OK ? result : kind;
        block = next;
    }
    return result;
}

gm_kind gm_layer_reclaim(gm_resource *layer, gm_reclaim depth, gm_error *error) {
    assert(gm_lock_is_held(&layer->stack->lock));
    while (layer->type->reclaim == NULL && layer->inner) {
        layer = layer->inner;
    }
    gm_kind stranded = layer->inner ? GM_OK : release_stranded(layer, error);
    gm_error later;
    gm_kind kind = GM_OK;
    if (layer->type->reclaim) {
        kind = layer->type->reclaim(layer, depth, stranded == GM_OK ? error : &later);
    }
    return stranded == GM_OK ? kind : stranded;
}

gm_kind gm_layer_make_room(gm_resource *layer, gm_error *error) {
    gm_observer_hide();
    gm_kind kind = gm_layer_reclaim(layer, GM_RECLAIM_PENDING, error);
    gm_observer_unhide();
    return kind;
}

gm_kind gm_layer_free(gm_block *block, gm_error *error) {
    if (block->state == GM_BLOCK_LIVE) {
        gm_block_park(block);
    }
    block->is_being_freed = true;
    gm_kind kind = gm_layer_deallocate(block->owner, block, error);
    block->is_being_freed = false;
    if (block->state == GM_BLOCK_SPARE) {
        gm_block_recycle(block);
    }
    return kind;
}

/* Registers the caller's block, not a guard's padded allocation, so that overruns are detected.
 * A piece of a block that its allocator has used may hold what that wrote, such as zeros. */
static void note_allocation(gm_block *block) {
    const gm_block *padded = block->maker->type->pads_blocks ? block->detail : NULL;
    gm_sim_note note = {block->ptr,
                        block->bytes,
                        block->tag,
                        block->generation,
                        .redzone = padded ? block->ptr - padded->ptr : 0,
                        .is_filled = padded != NULL,
                        .is_written = gm_block_was_used(block)};
    gm_observer_note_allocation(block->stream, &note);
    block->noted_ptr = block->ptr;
}

gm_kind gm_resource_allocate(gm_resource *resource, const gm_request *request, gm_block **out,
                             gm_error *error) {
    gm_request whole = {
        .bytes = request->bytes,
        .stream = request->stream ? request->stream : &resource->stack->device->stream,
        .tag = request->tag.data ? request->tag : gm_default_tag,
    };
    gm_layer_lock(resource);
    gm_kind kind = gm_layer_allocate(resource, &whole, out, error);
    if (kind == GM_OK && gm_observer_is_checking(resource->stack->device)) {
        note_allocation(*out);
    }
    resource->held_blocks += kind == GM_OK;
    gm_layer_unlock(resource);
    return kind;
}

static void report_live_pieces(const gm_block *block) {
    gm_findings_add(block->stream->device->findings,
                    (gm_finding){.kind = GM_FOUND_USE_AFTER_FREE, .tag = block->tag},
                    "block '%.*s' (%s) is freed while %u of the pieces that a custom resource made "
                    "of it %s live",
                    GM_TEXT_ARGS(block->tag), GM_SIZE(block->bytes), block->pieces,
                    block->pieces == 1 ? "is" : "are");
}

static gm_kind end_block(gm_block *block, bool returns_errors, bool collected, gm_error *error) {
    if (block->sharers > 0) {
        if (block->sharers == block->pieces && !collected) {
            report_live_pieces(block);
        }
        block->sharers--;
        return GM_OK;
    }
    gm_resource *owner = block->owner;
    gm_stack *stack = owner->stack;
    if (atomic_load_explicit(&stack->is_audited, memory_order_relaxed)) {
        gm_audit_end_block(block, collected && !block->backs_storage);
    }
    gm_layer_lock(owner);
    assert(block->state == GM_BLOCK_LIVE && owner->held_blocks > 0);
    block->collected = collected;
    gm_kind kind = gm_layer_free(block, error);
    if (collected) {
        stack->collections++;
        atomic_fetch_add(&stack->device->collections, 1);
    }
    /* A damaged canary has already been reported as a finding. */
    if (!returns_errors && kind != GM_OK && kind != GM_OUT_OF_BOUNDS) {
        gm_device_defer(stack->device, error);
    }
    bool was_last = --owner->held_blocks == 0 && owner->left_to_blocks;
    gm_layer_unlock(owner);
    if (was_last) {
        gm_resource_release(owner);
    }
    return kind;
}

gm_kind gm_block_free(gm_block *block, gm_error *error) {
    return end_block(block, true, false, error);
}

void gm_block_free_deferring_errors(gm_block *block) {
    gm_error error;
    end_block(block, false, false, &error);
}

void gm_block_collect(gm_block *block) {
    gm_error error;
    gm_observer_hide();
    end_block(block, false, true, &error);
    gm_observer_unhide();
}

void gm_resource_note_refused_free(gm_resource *resource, const gm_block_info *block,
                                   const gm_error *reason) {
    gm_layer_lock(resource);
    for (gm_resource *layer = resource; !layer->type->makes_blocks; layer = layer->inner) {
        if (layer->type->note_refused_free) {
            layer->type->note_refused_free(layer, block, reason);
        }
    }
    gm_layer_unlock(resource);
}

static gm_kind reclaim(gm_resource *resource, gm_reclaim depth, gm_error *error) {
    gm_layer_lock(resource);
    gm_kind kind = gm_layer_reclaim(resource, depth, error);
    gm_layer_unlock(resource);
    return kind;
}

gm_kind gm_resource_reap(gm_resource *resource, gm_error *error) {
    return reclaim(resource, GM_RECLAIM_REAP, error);
}

gm_kind gm_resource_trim(gm_resource *resource, gm_error *error) {
    return reclaim(resource, GM_RECLAIM_TRIM, error);
}

gm_kind gm_block_move(gm_block *block, gm_stream *stream, gm_error *error) {
    gm_stream *former = block->stream;
    assert(former->id != 0 && stream->id != 0); /* the block holds no reference to that one */
    /* The work of the memory's previous owner may still be queued there. */
    GM_TRY(gm_block_finish(block, former, GM_ACCESS_READ, error));
    gm_stream_retain(stream);
    gm_layer_lock(block->owner);
    block->stream = stream;
    gm_layer_unlock(block->owner);
    gm_stream_release(former);
    return GM_OK;
}
