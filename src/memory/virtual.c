#include "memory/virtual.h"

#include <stdlib.h>

#include "base/size.h"
#include "base/tree.h"
#include "memory/layer.h"

/* One that the driver would not take back stays in the tree, for a later try. */
typedef struct {
    gm_tree_node node; /* its address */
    uint64_t bytes;
    gm_page physical;
    bool is_mapped;
} page;

typedef struct {
    gm_resource base;
    gm_tree pages;
} virtual_resource;

static void forget(virtual_resource *self, page *gone) {
    gm_tree_remove(&self->pages, &gone->node);
    gm_stack_count_returned(self->base.stack, gone->bytes);
    free(gone);
}

static gm_kind release_pages(virtual_resource *self, uint64_t ptr, uint64_t bytes,
                             gm_error *error) {
    gm_device *device = self->base.stack->device;
    for (page *next; (next = gm_tree_ceiling(&self->pages, ptr)) && next->node.key < ptr + bytes;) {
        if (next->is_mapped) {
            GM_TRY(gm_device_paging.unmap(device, next->node.key, next->bytes, error));
            next->is_mapped = false;
        }
        GM_TRY(gm_device_paging.release(device, next->physical, error));
        forget(self, next);
    }
    return GM_OK;
}

static gm_kind add_page(virtual_resource *self, uint64_t ptr, uint64_t bytes, gm_error *error) {
    gm_stack *stack = self->base.stack;
    GM_TRY(gm_stack_check_limit(stack, stack->reserved_bytes, bytes, error));
    page *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_device_paging.create(stack->device, bytes, &made->physical, error);
    if (kind == GM_OUT_OF_MEMORY && gm_stack_ask_others(stack)) {
        kind = gm_device_paging.create(stack->device, bytes, &made->physical, error);
    }
    if (kind != GM_OK) {
        free(made);
        return kind;
    }
    made->node.key = ptr;
    made->bytes = bytes;
    gm_tree_insert(&self->pages, &made->node);
    gm_stack_count_reserved(stack, bytes);
    GM_TRY(gm_device_paging.map(stack->device, ptr, bytes, made->physical, error));
    made->is_mapped = true;
    return GM_OK;
}

static gm_kind wait_and_release(gm_block *block, uint64_t ptr, uint64_t bytes, gm_error *error) {
    gm_layer_unlock(block->maker);
    gm_kind kind = gm_stream_synchronize(block->stream, error);
    gm_layer_lock(block->maker);
    GM_TRY(kind);
    return release_pages((virtual_resource *)block->maker, ptr, bytes, error);
}

static gm_kind map(gm_block *block, uint64_t ptr, uint64_t bytes, uint64_t page_bytes,
                   gm_error *error) {
    virtual_resource *self = (virtual_resource *)block->maker;
    gm_stack *stack = self->base.stack;
    const page *left_over = gm_tree_ceiling(&self->pages, ptr);
    if (left_over && left_over->node.key < ptr + bytes) {
        GM_TRY(wait_and_release(block, ptr, bytes, error));
    }
    gm_kind kind = GM_OK;
    for (uint64_t done = 0; done < bytes && kind == GM_OK; done += page_bytes) {
        kind = add_page(self, ptr + done, page_bytes, error);
    }
    kind = kind == GM_OK ? gm_device_paging.grant(stack->device, ptr, bytes, error) : kind;
    if (kind != GM_OK) {
        release_pages(self, ptr, bytes, &(gm_error){0});
    }
    stack->peak_reserved_bytes = gm_max(stack->peak_reserved_bytes, stack->reserved_bytes);
    return kind;
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    /* Far beyond any card, and below what would overflow. */
    if (request->bytes > 1024 * gm_max(base->capacity, GM_GIB)) {
        return gm_fail(error, GM_OUT_OF_MEMORY, "%s asked, on a card of %s",
                       GM_SIZE(request->bytes), GM_SIZE(base->capacity));
    }
    gm_block *block = gm_block_new(base, request);
    if (block == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_device_paging.reserve(
        base->stack->device, gm_round_up(request->bytes, 2 * GM_MIB), 0, &block->ptr, error);
    if (kind != GM_OK) {
        gm_block_recycle(block);
    }
    *out = block;
    return kind;
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    uint64_t bytes = gm_round_up(block->bytes, 2 * GM_MIB);
    GM_TRY(wait_and_release(block, block->ptr, bytes, error));
    GM_TRY(gm_device_paging.unreserve(base->stack->device, block->ptr, bytes, error));
    gm_block_retire(block);
    return GM_OK;
}

/* Pages and addresses outlive a poisoned context, so a recovery releases them. */
static void finish(gm_resource *base) {
    virtual_resource *self = (virtual_resource *)base;
    gm_device *device = base->stack->device;
    bool is_poisoned = atomic_load(&device->poisoned);
    for (page *left; (left = gm_tree_ceiling(&self->pages, 0)); forget(self, left)) {
        if (is_poisoned) {
            gm_device_paging.abandon_page(device, left->physical,
                                          left->is_mapped ? left->node.key : 0, left->bytes);
        }
    }
    for (const gm_block *left = base->stack->stranded; left && is_poisoned; left = left->next) {
        gm_device_paging.abandon_addresses(device, left->ptr, gm_round_up(left->bytes, 2 * GM_MIB));
    }
}

static const gm_layer_type virtual_type = {.name = "virtual",
                                           .allocate = allocate,
                                           .deallocate = deallocate,
                                           .finish = finish,
                                           .makes_blocks = true,
                                           .tracks_use = true};

gm_kind gm_virtual_map(gm_range range, uint64_t page_bytes, gm_error *error) {
    gm_block *block = range.block;
    if (block->maker == NULL || block->maker->type != &virtual_type) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the block is not a range of addresses");
    }
    gm_layer_lock(block->maker);
    gm_kind kind = page_bytes ? map(block, range.ptr, range.bytes, page_bytes, error)
                              : wait_and_release(block, range.ptr, range.bytes, error);
    gm_layer_unlock(block->maker);
    return kind;
}

gm_kind gm_virtual_create(gm_device *device, gm_resource **out, gm_error *error) {
    const gm_provider *provider;
    GM_TRY(gm_provider_for(device, GM_MEMORY_DEVICE, &provider, error));
    if (provider->paging == NULL) {
        return gm_fail(error, GM_UNSUPPORTED, "the device has no virtual memory management");
    }
    *out = gm_leaf_new(&virtual_type, sizeof(virtual_resource), device, provider);
    return *out ? GM_OK : gm_fail_host_memory(error);
}
