/* The driver's stream-ordered allocator, on a driver pool of our own so that the host's default
 * pool keeps its settings.
 *
 * A freed block stays pending until it is reaped. So that a program that never reaps holds flat
 * host memory, pending blocks of one owner and stream are merged into one descriptor. */
#include "base/size.h"
#include "device/call.h"
#include "device/recovery.h"
#include "memory/layer.h"

enum {
    CROWDED = 64
};

/* A pending descriptor's generation is the number of the last free merged into it. */
typedef struct {
    gm_resource base;
    gm_cu_pool pool;
    gm_stream *proxy; /* created on demand; waits for the frees that tidy moves to it */
    gm_block *pending;
    size_t pending_count;
    size_t tidy_at;
    uint64_t frees;
    uint64_t sealed; /* a reap is waiting for the frees up to this one: merge nothing into them */
} async_resource;

static void retire(async_resource *self, gm_block **link) {
    gm_block *block = *link;
    *link = block->next;
    self->pending_count--;
    gm_block_retire(block);
}

/* Adds the block's bytes to a pending descriptor of its owner and stream, if there is one. */
static bool merge(async_resource *self, gm_block *block, const gm_stream *stream) {
    for (gm_block *entry = self->pending; entry; entry = entry->next) {
        if (entry != block && entry->stream == stream && entry->owner == block->owner &&
            entry->generation > self->sealed) {
            entry->bytes += block->bytes;
            entry->generation = gm_max(entry->generation, block->generation);
            block->bytes = 0;
            return true;
        }
    }
    return false;
}

static gm_kind follow_stream(async_resource *self, gm_stream *stream, gm_error *error) {
    if (self->proxy == NULL) {
        GM_TRY(gm_stream_create(stream->device, &self->proxy, error));
    }
    return gm_device_order(stream->device, stream->handle, self->proxy->handle, error);
}

/* Moves pending frees to the proxy stream, so that their own streams can be released. A reap then
 * waits for the proxy. Querying for idle streams would not work, because a simulator treats a query
 * as a wait. This also merges frees that have shared an owner since their adaptors closed. */
static void tidy(async_resource *self) {
    for (gm_block **link = &self->pending; *link;) {
        gm_block *entry = *link;
        gm_error ignored; /* the entry simply keeps its stream */
        if (entry->generation > self->sealed &&
            (entry->stream == self->proxy ||
             follow_stream(self, entry->stream, &ignored) == GM_OK)) {
            if (merge(self, entry, self->proxy)) {
                retire(self, link);
                continue;
            }
            gm_stream_retain(self->proxy);
            /* As in gm_block_new, a block holds no reference to the device's own stream. */
            if (entry->stream->id != 0) {
                gm_stream_release(entry->stream);
            }
            entry->stream = self->proxy;
        }
        link = &entry->next;
    }
    self->tidy_at = gm_max(CROWDED, 2 * self->pending_count);
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    async_resource *self = (async_resource *)base;
    GM_TRY(GM_CALL(base->stack->device, error, cuMemFreeAsync, block->ptr, block->stream->handle));
    if (self->pending_count >= self->tidy_at) {
        tidy(self);
    }
    block->generation = ++self->frees;
    if (merge(self, block, block->stream)) {
        gm_block_retire(block);
    } else {
        block->next = self->pending;
        self->pending = block;
        self->pending_count++;
    }
    return GM_OK;
}

static gm_kind reap_stream(async_resource *self, gm_stream *stream, uint64_t up_to,
                           gm_error *error) {
    gm_stream_retain(stream);
    gm_layer_unlock(&self->base);
    gm_kind kind = gm_stream_synchronize(stream, error);
    gm_layer_lock(&self->base);
    for (gm_block **link = &self->pending; *link && kind == GM_OK;) {
        if ((*link)->stream == stream && (*link)->generation <= up_to) {
            retire(self, link);
        } else {
            link = &(*link)->next;
        }
    }
    gm_stream_release(stream);
    return kind;
}

static gm_kind reap(async_resource *self, gm_error *error) {
    uint64_t up_to = self->frees;
    self->sealed = up_to;
    for (gm_block *entry = self->pending; entry;) {
        if (entry->generation <= up_to) {
            GM_TRY(reap_stream(self, entry->stream, up_to, error));
            entry = self->pending;
        } else {
            entry = entry->next;
        }
    }
    return GM_OK;
}

static void read_attribute(async_resource *self, gm_cu_pool_attribute attribute, uint64_t *value) {
    gm_error ignored; /* the last known figure stands */
    uint64_t answer = 0;
    if (GM_CALL(self->base.stack->device, &ignored, cuMemPoolGetAttribute, self->pool, attribute,
                &answer) == GM_OK) {
        *value = answer;
    }
}

static gm_kind reclaim(gm_resource *base, gm_reclaim depth, gm_error *error) {
    async_resource *self = (async_resource *)base;
    GM_TRY(reap(self, error));
    if (depth == GM_RECLAIM_TRIM && self->pool) {
        gm_stack *stack = base->stack;
        read_attribute(self, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &stack->reserved_bytes);
        uint64_t before = stack->reserved_bytes;
        GM_TRY(GM_CALL(stack->device, error, cuMemPoolTrimTo, self->pool, 0));
        read_attribute(self, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &stack->reserved_bytes);
        stack->returned_bytes += before - gm_min(before, stack->reserved_bytes);
    }
    return GM_OK;
}

static gm_kind ask_driver(async_resource *self, const gm_request *request, gm_cu_ptr *ptr,
                          gm_error *error) {
    return GM_CALL(self->base.stack->device, error, cuMemAllocFromPoolAsync, ptr, request->bytes,
                   self->pool, request->stream->handle);
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    async_resource *self = (async_resource *)base;
    /* What stays reserved beyond the live bytes is the driver's decision. */
    GM_TRY(gm_stack_check_limit(base->stack, base->stats.live_bytes, request->bytes, error));
    gm_block *block = gm_block_new(base, request);
    if (block == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_cu_ptr ptr = 0;
    gm_kind kind = ask_driver(self, request, &ptr, error);
    if (kind == GM_OUT_OF_MEMORY && base->stats.pending_bytes > 0) {
        kind = gm_layer_make_room(base, error);
        kind = kind == GM_OK ? ask_driver(self, request, &ptr, error) : kind;
    }
    if (kind != GM_OK) {
        gm_block_recycle(block);
        return gm_leaf_explain(base, request, kind, error);
    }
    block->ptr = ptr;
    *out = block;
    return GM_OK;
}

static void refresh_reserved(gm_resource *base) {
    async_resource *self = (async_resource *)base;
    read_attribute(self, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &base->stack->reserved_bytes);
    read_attribute(self, GM_CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &base->stack->peak_reserved_bytes);
}

static void finish(gm_resource *base) {
    async_resource *self = (async_resource *)base;
    gm_device *device = base->stack->device;
    if (self->proxy) {
        gm_stream_release(self->proxy);
    }
    if (self->pool == NULL) {
        return;
    }
    gm_error error;
    gm_kind kind = GM_CALL(device, &error, cuMemPoolDestroy, self->pool);
    if (kind != GM_OK && kind != GM_POISONED) {
        gm_device_defer(device, &error);
        kind = GM_CALL(device, &error, cuMemPoolDestroy, self->pool); /* no later retry exists */
    }
    /* A pool has no context, so a driver may destroy it after refusing to free its blocks. */
    if (atomic_load(&device->poisoned)) {
        for (const gm_block *block = base->stack->stranded; block; block = block->next) {
            gm_device_release_after_recovery(device,
                                             (gm_leftover){GM_CALL_cuMemFree, block->ptr, 0});
        }
    }
    if (kind == GM_POISONED) {
        gm_device_release_after_recovery(
            device, (gm_leftover){GM_CALL_cuMemPoolDestroy, (uintptr_t)self->pool, 0});
    }
}

static const gm_layer_type async_type = {.name = "async",
                                         .allocate = allocate,
                                         .deallocate = deallocate,
                                         .reclaim = reclaim,
                                         .finish = finish,
                                         .refresh_reserved = refresh_reserved,
                                         .makes_blocks = true,
                                         .tracks_use = true};

static gm_kind create_pool(async_resource *self, gm_device *device, gm_error *error) {
    gm_cu_pool_properties properties = {
        .type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle},
    };
    gm_cu_pool pool = NULL;
    GM_TRY(GM_CALL(device, error, cuMemPoolCreate, &pool, &properties));
    self->pool = pool;
    /* By default the driver empties the pool at every synchronize. */
    uint64_t keep_all = UINT64_MAX;
    return GM_CALL(device, error, cuMemPoolSetAttribute, pool, GM_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                   &keep_all);
}

gm_kind gm_async_create(gm_device *device, gm_resource **out, gm_error *error) {
    if (!device->has_memory_pools) {
        return gm_fail(error, GM_UNSUPPORTED, "%s has no stream-ordered allocator; use a pool",
                       device->name);
    }
    const gm_provider *provider;
    GM_TRY(gm_provider_for(device, GM_MEMORY_DEVICE, &provider, error));
    async_resource *self = gm_leaf_new(&async_type, sizeof *self, device, provider);
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    self->tidy_at = CROWDED;
    gm_kind kind = create_pool(self, device, error);
    if (kind != GM_OK) {
        gm_resource_release(&self->base);
        return kind;
    }
    *out = &self->base;
    return GM_OK;
}
