/* Proxies for the caller's streams, which api.h explains. */
#include <stdlib.h>

#include "api/api.h"
#include "device/call.h"

enum {
    FEW_PROXIES = 16
};

/* The software driver's streams are private, so there the caller's is only a name. */
gm_kind gm_proxy_follow(gm_proxy *proxy, gm_cu_stream stream, gm_error *error) {
    gm_device *device = proxy->stream.device;
    return device->is_gpu ? gm_device_order(device, stream, proxy->stream.handle, error) : GM_OK;
}

gm_kind gm_proxy_lead(gm_proxy *proxy, gm_cu_stream stream, gm_error *error) {
    gm_device *device = proxy->stream.device;
    return device->is_gpu ? gm_device_order(device, proxy->stream.handle, stream, error) : GM_OK;
}

/* We are not told when a stream is destroyed. A proxy that only the table references has no block,
 * use or freed memory, so it can be dropped and created again later. */
static void drop_unused(gpumem_resource *self) {
    gm_map kept = {0};
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&self->proxies, entry));) {
        gm_proxy *proxy = entry->pointer;
        bool is_used = atomic_load(&proxy->stream.refs.owners) > 1;
        gm_map_entry *copy = is_used ? gm_map_insert(&kept, entry->key) : NULL;
        if (copy) {
            copy->pointer = proxy;
        } else {
            gm_stream_release(&proxy->stream);
        }
    }
    gm_map_free(&self->proxies);
    self->proxies = kept;
    self->proxies_kept = kept.count;
}

static gm_kind add(gpumem_resource *self, uint64_t key, gm_cu_stream stream, gm_proxy **out,
                   gm_error *error) {
    assert(gm_lock_is_held(&self->lock));
    if (self->proxies.count >= 2 * self->proxies_kept + FEW_PROXIES) {
        drop_unused(self);
    }
    gm_device *device = gm_resource_device(self->resource);
    gm_cu_stream handle = NULL;
    uint64_t id = 0;
    gm_proxy *proxy = calloc(1, sizeof *proxy);
    gm_kind kind =
        proxy ? gm_stream_create_handle(device, &handle, &id, error) : gm_fail_host_memory(error);
    if (kind != GM_OK) {
        free(proxy);
        return kind;
    }
    gm_stream_init(&proxy->stream, device, handle, id);
    /* The driver refuses this for a stream of another context. */
    kind = gm_proxy_follow(proxy, stream, error);
    gm_map_entry *entry = kind == GM_OK ? gm_map_insert(&self->proxies, key) : NULL;
    if (entry == NULL) {
        gm_stream_release(&proxy->stream);
        return kind == GM_OK ? gm_fail_host_memory(error) : kind;
    }
    *out = entry->pointer = proxy;
    return GM_OK;
}

gm_kind gm_proxy_find(gpumem_resource *self, gm_cu_stream stream, gm_proxy **out, gm_error *error) {
    gm_device *device = gm_resource_device(self->resource);
    /* The key is the id, because handles are reused and CU_STREAM_PER_THREAD names many streams. */
    unsigned long long key = (uintptr_t)stream;
    if (device->is_gpu) {
        GM_TRY(GM_CALL(device, error, cuStreamGetId, stream, &key));
    }
    *out = gm_map_pointer(&self->proxies, key);
    return *out ? GM_OK : add(self, key, stream, out, error);
}

void gm_proxies_free(gm_map *proxies) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(proxies, entry));) {
        gm_stream_release(entry->pointer);
    }
    gm_map_free(proxies);
}
