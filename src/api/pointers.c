/* Allocating and freeing by pointer, on the caller's streams. */
#include "api/api.h"
#include "base/size.h"
#include "device/call.h"

/* Frees a block that the table no longer has. */
static gm_kind free_block(gm_block *block, gm_error *error) {
    gm_proxy *proxy = (gm_proxy *)block->stream;
    gm_stream_retain(&proxy->stream);
    gm_lock_acquire(&proxy->lock);
    uint64_t calls = gm_device_calls_made();
    gm_kind kind = gm_block_free(block, error);
    proxy->is_ahead |= gm_device_calls_made() != calls;
    /* A free that failed is tried again at any time, perhaps by another thread. */
    proxy->is_always_ahead |= kind != GM_OK;
    gm_lock_release(&proxy->lock);
    gm_stream_release(&proxy->stream);
    return kind;
}

/* Memory that came without a driver call is new, or was freed on this very stream. Otherwise the
 * resource may have queued something on the proxy, and the caller's stream must wait for that. */
static gm_kind allocate_block(gm_resource *resource, const gm_request *request, gm_cu_stream stream,
                              gm_block **block, gm_error *error) {
    gm_proxy *proxy = (gm_proxy *)request->stream;
    gm_lock_acquire(&proxy->lock);
    uint64_t calls = gm_device_calls_made();
    gm_kind kind = gm_resource_allocate(resource, request, block, error);
    *block = kind == GM_OK ? *block : NULL;
    proxy->is_ahead |= proxy->is_always_ahead || gm_device_calls_made() != calls;
    if (kind == GM_OK && proxy->is_ahead) {
        kind = gm_proxy_lead(proxy, stream, error);
        proxy->is_ahead = kind != GM_OK;
    }
    gm_lock_release(&proxy->lock);
    return kind;
}

static gm_kind hand_out(gpumem_resource *self, gm_block *block, void **out, gm_error *error) {
    const gm_device *device = block->stream->device;
    void *pointer = (void *)(uintptr_t)block->ptr;
    if (device->is_host) {
        GM_TRY(gm_observer_host_address(device, block->ptr, block->bytes, &pointer, error));
    }
    gm_lock_acquire(&self->lock);
    gm_map_entry *entry = gm_map_insert(&self->blocks, (uintptr_t)pointer);
    if (entry) {
        assert(entry->pointer == NULL);
        entry->pointer = block;
        *out = pointer;
    }
    gm_lock_release(&self->lock);
    return entry ? GM_OK : gm_fail_host_memory(error);
}

static gm_kind retain_proxy(gpumem_resource *self, gm_cu_stream stream, gm_proxy **proxy,
                            gm_error *error) {
    gm_lock_acquire(&self->lock);
    gm_kind kind = gm_proxy_find(self, stream, proxy, error);
    if (kind == GM_OK) {
        gm_stream_retain(&(*proxy)->stream);
    }
    gm_lock_release(&self->lock);
    return kind;
}

static gm_kind allocate(gpumem_resource *self, size_t bytes, gm_cu_stream stream, const char *tag,
                        void **out, gm_error *error) {
    GM_TRY(gm_api_require(out, "the place for the pointer", error));
    *out = NULL;
    GM_TRY(gm_api_require(self, "the resource", error));
    if (bytes == 0 || bytes > GM_SIZE_MAX) {
        return gm_fail(error, bytes == 0 ? GM_INVALID_ARGUMENT : GM_OUT_OF_MEMORY,
                       "cannot allocate %zu bytes", bytes);
    }
    GM_TRY(gm_device_check_deferred(gm_resource_device(self->resource), error));
    gm_proxy *proxy = NULL;
    GM_TRY(retain_proxy(self, stream, &proxy, error));
    gm_request request = {bytes, &proxy->stream, tag ? gm_text_of(tag) : gm_default_tag};
    gm_block *block = NULL;
    gm_kind kind = allocate_block(self->resource, &request, stream, &block, error);
    kind = kind == GM_OK ? hand_out(self, block, out, error) : kind;
    if (kind != GM_OK && block) {
        free_block(block, &(gm_error){0});
    }
    gm_stream_release(&proxy->stream);
    return kind;
}

/* Gives the pointer's block with the resource's lock held, or fails without the lock. */
static gm_kind lock_block(gpumem_resource *self, void *pointer, gm_block **block, gm_error *error) {
    GM_TRY(gm_api_require(self, "the resource", error));
    GM_TRY(gm_api_require(pointer, "the pointer", error));
    gm_lock_acquire(&self->lock);
    *block = gm_map_pointer(&self->blocks, (uintptr_t)pointer);
    if (*block == NULL) {
        gm_lock_release(&self->lock);
        return gm_fail(error, GM_USE_AFTER_FREE,
                       "%p has been freed already, or is not from this resource", pointer);
    }
    return GM_OK;
}

/* Makes the block's free follow the stream's work so far. If `is_free`, the block also moves to
 * that stream, so that the one which allocated it need not wait. */
static gm_kind follow(gpumem_resource *self, gm_block *block, gm_cu_stream stream, bool is_free,
                      gm_error *error) {
    gm_proxy *proxy = NULL;
    GM_TRY(gm_proxy_find(self, stream, &proxy, error));
    GM_TRY(gm_proxy_follow(proxy, stream, error));
    if (block->stream == &proxy->stream) {
        return GM_OK;
    }
    return is_free ? gm_block_move(block, &proxy->stream, error)
                   : gm_block_finish(block, &proxy->stream, GM_ACCESS_READ, error);
}

static gm_kind record_use(gpumem_resource *self, void *pointer, gm_cu_stream stream,
                          gm_error *error) {
    gm_block *block = NULL;
    GM_TRY(lock_block(self, pointer, &block, error));
    gm_kind kind = follow(self, block, stream, false, error);
    gm_lock_release(&self->lock);
    return kind;
}

static gm_kind free_pointer(gpumem_resource *self, void *pointer, gm_cu_stream stream,
                            gm_error *error) {
    gm_block *block = NULL;
    GM_TRY(lock_block(self, pointer, &block, error));
    gm_kind kind = follow(self, block, stream, true, error);
    /* A lost context runs nothing more, and the resource must still be able to close. */
    bool is_freed = kind == GM_OK || kind == GM_POISONED;
    if (is_freed) {
        gm_map_remove(&self->blocks, (uintptr_t)pointer);
    }
    gm_lock_release(&self->lock);
    gm_kind freed = is_freed ? free_block(block, error) : GM_OK;
    return freed == GM_OK ? kind : freed;
}

gpumem_status gpumem_allocate(gpumem_resource *resource, size_t bytes, void *stream,
                              const char *tag, void **pointer) {
    gm_error error;
    return gm_api_result(allocate(resource, bytes, stream, tag, pointer, &error), &error);
}

gpumem_status gpumem_record_use(gpumem_resource *resource, void *pointer, void *stream) {
    gm_error error;
    return gm_api_result(record_use(resource, pointer, stream, &error), &error);
}

gpumem_status gpumem_free(gpumem_resource *resource, void *pointer, void *stream) {
    gm_error error;
    return gm_api_result(free_pointer(resource, pointer, stream, &error), &error);
}
