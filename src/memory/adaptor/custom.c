#include "memory/adaptor/custom.h"

#include <inttypes.h>

#include "base/size.h"
#include "memory/layer.h"

/* A block's `detail` is its piece. */
typedef struct {
    gm_resource base;
    gm_allocator *allocator;
    gm_tree pieces; /* the live ones, each as long as was asked */
} custom_resource;

/* The allocator's work and waits order the reuse of memory, but must hide no race within one block.
 * Its calls must not change the line that a simulator gives for the caller's. */
static gm_sim_origin step_out(gm_resource *base) {
    gm_layer_unlock(base);
    gm_observer_hide();
    return gm_observer_get_origin();
}

static void step_in(gm_resource *base, gm_sim_origin *origin) {
    gm_observer_swap_origin(origin);
    gm_observer_unhide();
    gm_layer_lock(base);
}

static gm_kind check_overlap(const custom_resource *self, const gm_request *request, uint64_t ptr,
                             gm_error *error) {
    const gm_piece *other = gm_tree_floor(&self->pieces, ptr + request->bytes - 1);
    if (other == NULL || other->node.key + other->bytes <= ptr) {
        return GM_OK;
    }
    gm_block_cursor cursor = {0};
    const gm_block *block;
    while ((block = gm_stack_next_block(self->base.stack, &cursor))->detail != other ||
           block->state == GM_BLOCK_SPARE) {
    }
    int64_t offset = (int64_t)(ptr - block->ptr);
    gm_error_set(error, GM_SCRIPT,
                 "the allocator's piece for '%.*s' (%" PRIu64 " bytes) overlaps the live block "
                 "'%.*s' (%" PRIu64 " bytes), at offset %" PRId64,
                 GM_TEXT_ARGS(request->tag), request->bytes, GM_TEXT_ARGS(block->tag), block->bytes,
                 offset);
    gm_finding finding = {.kind = GM_FOUND_OUT_OF_BOUNDS, .tag = block->tag, .offset = offset};
    gm_findings_add(self->base.stack->device->findings, finding, "%s", gm_error_detail(error));
    return GM_SCRIPT;
}

static gm_kind check_piece(const custom_resource *self, const gm_request *request,
                           const gm_piece *piece, gm_error *error) {
    const gm_block *whole = piece->whole;
    if (!gm_resource_served(self->base.inner, whole) || gm_resource_served(&self->base, whole)) {
        return gm_fail(error, GM_SCRIPT, "the allocator gave %s, which is not from its upstream",
                       whole->stream->device == self->base.stack->device
                           ? "a block of another resource"
                           : "another device's memory");
    }
    if (piece->bytes < request->bytes) {
        return gm_fail(error, GM_SCRIPT,
                       "the allocator gave %" PRIu64 " bytes for a request of %" PRIu64,
                       piece->bytes, request->bytes);
    }
    if (piece->node.key % GM_BLOCK_ALIGNMENT != 0) {
        return gm_fail(error, GM_SCRIPT,
                       "the allocator gave a slice at offset %" PRIu64
                       ", but a block must start at a multiple of %d",
                       piece->node.key - whole->ptr, GM_BLOCK_ALIGNMENT);
    }
    return check_overlap(self, request, piece->node.key, error);
}

/* From now on a simulator checks the pieces in place of the whole block. Every stream waits for the
 * whole block's allocation. Were that event recorded later, it would also order work on pieces, and
 * so hide an allocator's missing wait. */
static gm_kind prepare_whole(gm_block *whole, gm_stream *stream, gm_error *error) {
    if (whole->noted_ptr) {
        if (gm_block_was_used(whole)) {
            gm_observer_settle(stream->device);
        }
        gm_observer_forget(stream->device, whole->noted_ptr);
        whole->noted_ptr = 0;
    }
    gm_observer_hide();
    gm_kind kind =
        whole->allocated.handle ? GM_OK : gm_event_record(&whole->allocated, whole->stream, error);
    kind = kind == GM_OK ? gm_block_prepare(whole, stream, GM_ACCESS_READ, error) : kind;
    gm_observer_unhide();
    return kind;
}

static void give_back(custom_resource *self, gm_piece *piece) {
    gm_layer_unlock(&self->base);
    self->allocator->free(self->allocator, piece);
    gm_layer_lock(&self->base);
}

static gm_kind make_block(custom_resource *self, const gm_request *request, gm_piece *piece,
                          gm_block **out, gm_error *error) {
    piece->bytes = request->bytes;
    piece->stream = request->stream;
    gm_stream_retain(piece->stream);
    piece->whole->sharers++;
    piece->whole->pieces++;
    gm_kind kind = prepare_whole(piece->whole, request->stream, error);
    gm_block *block = kind == GM_OK ? gm_block_new(&self->base, request) : NULL;
    if (block == NULL) {
        give_back(self, piece);
        return kind == GM_OK ? gm_fail_host_memory(error) : kind;
    }
    block->ptr = piece->node.key;
    block->detail = piece;
    if (gm_block_was_used(piece->whole)) {
        gm_block_mark_used(block);
    }
    gm_tree_insert(&self->pieces, &piece->node);
    *out = block;
    return GM_OK;
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    custom_resource *self = (custom_resource *)base;
    /* Such a size could overflow in the allocator's arithmetic, so the upstream is asked first. */
    if (request->bytes > base->capacity) {
        GM_TRY(gm_layer_allocate(base->inner, request, out, error));
        GM_TRY(gm_layer_free(*out, error));
    }
    gm_piece *piece = NULL;
    gm_sim_origin origin = step_out(base);
    gm_kind kind = self->allocator->allocate(self->allocator, request, &piece, error);
    step_in(base, &origin);
    GM_TRY(kind);
    kind = check_piece(self, request, piece, error);
    if (kind != GM_OK) {
        self->allocator->discard(self->allocator, piece);
        return kind;
    }
    return make_block(self, request, piece, out, error);
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    custom_resource *self = (custom_resource *)base;
    gm_kind kind = gm_block_order_free(block, error);
    if (kind != GM_OK) {
        /* If even this fails, the context is lost, and so is all queued work. */
        gm_error ignored;
        gm_device_synchronize(base->stack->device, &ignored);
        gm_block_forget_uses(block);
        gm_block_order_free(block, &ignored);
    }
    gm_piece *piece = block->detail;
    gm_tree_remove(&self->pieces, &piece->node);
    if (piece->stream != block->stream) {
        gm_stream_retain(block->stream);
        gm_stream_release(piece->stream);
        piece->stream = block->stream;
    }
    gm_block_retire(block);
    give_back(self, piece);
    return kind;
}

static gm_kind reclaim(gm_resource *base, gm_reclaim depth, gm_error *error) {
    gm_allocator *allocator = ((custom_resource *)base)->allocator;
    gm_sim_origin origin = step_out(base);
    gm_kind kind = allocator->reclaim(allocator, depth == GM_RECLAIM_TRIM, error);
    step_in(base, &origin);
    GM_TRY(kind);
    return gm_layer_reclaim(base->inner, depth, error);
}

static void finish(gm_resource *base) {
    gm_allocator *allocator = ((custom_resource *)base)->allocator;
    gm_layer_unlock(base);
    allocator->finish(allocator);
    gm_layer_lock(base);
}

static const gm_layer_type custom_type = {.name = "custom",
                                          .allocate = allocate,
                                          .deallocate = deallocate,
                                          .reclaim = reclaim,
                                          .finish = finish,
                                          .makes_blocks = true};

gm_kind gm_custom_create(gm_resource *inner, gm_allocator *allocator, gm_resource **out,
                         gm_error *error) {
    custom_resource *self = gm_adaptor_new(&custom_type, sizeof *self, inner);
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    self->allocator = allocator;
    *out = &self->base;
    return GM_OK;
}

gm_kind gm_piece_end(gm_piece *piece, gm_error *error) {
    gm_block *whole = piece->whole;
    gm_kind kind = GM_OK;
    /* As a read, which no later piece waits for: that wait is the allocator's job. */
    if (piece->stream != whole->stream) {
        kind = gm_block_finish(whole, piece->stream, GM_ACCESS_READ, error);
    }
    gm_stream_release(piece->stream);
    whole->pieces--;
    if (whole->sharers > 0) {
        whole->sharers--;
    } else {
        gm_block_free_deferring_errors(whole); /* its owner has freed it already */
    }
    return kind;
}

gm_allocator *gm_resource_allocator(const gm_resource *resource) {
    while (resource && resource->type != &custom_type) {
        resource = resource->inner;
    }
    return resource ? ((const custom_resource *)resource)->allocator : NULL;
}
