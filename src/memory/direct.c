/* One of the provider's segments for each block. */
#include "base/size.h"
#include "memory/layer.h"

static gm_kind allocate(gm_resource *self, const gm_request *request, gm_block **out,
                        gm_error *error) {
    gm_stack *stack = self->stack;
    GM_TRY(gm_stack_check_limit(stack, stack->reserved_bytes, request->bytes, error));
    gm_block *block = gm_block_new(self, request);
    if (block == NULL) {
        return gm_fail_host_memory(error);
    }
    uint64_t ptr = 0;
    gm_layer_unlock(self);
    gm_kind kind = stack->provider->allocate(stack->device, request->bytes, &ptr, error);
    gm_layer_lock(self);
    if (kind != GM_OK) {
        gm_block_recycle(block);
        return gm_leaf_explain(self, request, kind, error);
    }
    block->ptr = ptr;
    gm_stack_count_reserved(stack, request->bytes);
    stack->peak_reserved_bytes = gm_max(stack->peak_reserved_bytes, stack->reserved_bytes);
    *out = block;
    return GM_OK;
}

static gm_kind deallocate(gm_resource *self, gm_block *block, gm_error *error) {
    /* The driver's free may or may not wait for queued work. */
    gm_layer_unlock(self);
    gm_kind kind = gm_stream_synchronize(block->stream, error);
    gm_layer_lock(self);
    GM_TRY(kind);
    /* Under the lock, so that the counters never show an address twice. */
    gm_device *device = self->stack->device;
    GM_TRY(self->stack->provider->free(device, block->ptr, error));
    gm_stack_count_returned(self->stack, block->bytes);
    gm_block_retire(block);
    return GM_OK;
}

static const gm_layer_type direct_type = {
    .name = "direct", .allocate = allocate, .deallocate = deallocate, .makes_blocks = true};

gm_kind gm_direct_create(gm_device *device, gm_memory memory, gm_resource **out, gm_error *error) {
    const gm_provider *provider;
    GM_TRY(gm_provider_for(device, memory, &provider, error));
    *out = gm_leaf_new(&direct_type, sizeof(gm_resource), device, provider);
    return *out ? GM_OK : gm_fail_host_memory(error);
}
