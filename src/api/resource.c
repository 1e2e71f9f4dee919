/* Opens devices, and creates, queries and closes resources. */
#include <stdlib.h>

#include "api/api.h"
#include "base/process.h"
#include "base/size.h"
#include "device/registry.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static gm_map open_resources; /* by their gm_resource */

gm_kind gm_api_open(gm_resource *resource, gpumem_resource **out, gm_error *error) {
    pthread_mutex_lock(&table_lock);
    gm_map_entry *entry = gm_map_insert(&open_resources, (uintptr_t)resource);
    if (entry && entry->pointer == NULL) {
        entry->pointer = calloc(1, sizeof(gpumem_resource));
    }
    gpumem_resource *self = entry ? entry->pointer : NULL;
    if (self == NULL) {
        gm_map_remove(&open_resources, (uintptr_t)resource);
    } else if (self->openers++ == 0) {
        gm_resource_retain(resource);
        self->resource = resource;
    }
    pthread_mutex_unlock(&table_lock);
    *out = self;
    return self ? GM_OK : gm_fail_host_memory(error);
}

/* Takes the caller's reference. */
static gm_kind open_new(gm_resource *made, gpumem_resource **out, gm_error *error) {
    gm_kind kind = gm_api_open(made, out, error);
    gm_resource_release(made);
    return kind;
}

/* The checks that each constructor starts with. */
static gm_kind begin(const void *parent, const char *what, gpumem_resource **out, gm_error *error) {
    GM_TRY(gm_api_require(out, "the place for the resource", error));
    *out = NULL;
    return gm_api_require(parent, what, error);
}

static gm_kind begin_adaptor(const gpumem_resource *inner, gpumem_resource **out, gm_error *error) {
    GM_TRY(begin(inner, "the inner resource", out, error));
    if (gm_resource_height(inner->resource) >= GM_TALLEST_STACK) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "resources stack at most %d high",
                       GM_TALLEST_STACK);
    }
    return GM_OK;
}

static gm_kind open_device(const char *name, gpumem_device **out, gm_error *error) {
    GM_TRY(gm_api_require(out, "the place for the device", error));
    *out = NULL;
    gm_process_watch_forks();
    gm_device *device = NULL;
    GM_TRY(gm_device_named(name, &device, error));
    gm_device_release(device); /* the registry keeps it */
    *out = (gpumem_device *)device;
    return GM_OK;
}

static gm_kind create_pool(gm_device *device, size_t limit, gpumem_resource **out,
                           gm_error *error) {
    GM_TRY(begin(device, "the device", out, error));
    gm_pool_options options = {.limit = limit == 0 ? GM_SIZE_MAX : gm_min(limit, GM_SIZE_MAX)};
    gm_resource *made = NULL;
    GM_TRY(gm_pool_create(gm_device_latest(device), options, &made, error));
    return open_new(made, out, error);
}

static gm_kind create_budget(gpumem_resource *inner, size_t limit, gpumem_resource **out,
                             gm_error *error) {
    GM_TRY(begin_adaptor(inner, out, error));
    gm_resource *made = NULL;
    GM_TRY(gm_budget_create(inner->resource, gm_min(limit, GM_SIZE_MAX), &made, error));
    return open_new(made, out, error);
}

static gm_kind create_logging(gpumem_resource *inner, const char *path, gpumem_log_format format,
                              gpumem_resource **out, gm_error *error) {
    GM_TRY(begin_adaptor(inner, out, error));
    GM_TRY(gm_api_require(path, "the path", error));
    if (format != GPUMEM_LOG_CSV && format != GPUMEM_LOG_JSONL) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%d is no gpumem_log_format", (int)format);
    }
    gm_sink *sink = NULL;
    GM_TRY(gm_file_sink_create(path, format == GPUMEM_LOG_CSV ? GM_LOG_CSV : GM_LOG_JSONL, &sink,
                               error));
    gm_resource *made = NULL;
    gm_kind kind = gm_logging_create(inner->resource, sink, &made, error);
    kind = kind == GM_OK ? open_new(made, out, error) : kind;
    gm_sink_release(sink);
    return kind;
}

static gm_kind close_resource(gpumem_resource *self, gm_error *error) {
    GM_TRY(gm_api_require(self, "the resource", error));
    pthread_mutex_lock(&table_lock);
    gm_lock_acquire(&self->lock);
    assert(self->openers > 0);
    size_t live = self->openers == 1 ? self->blocks.count : 0;
    gm_lock_release(&self->lock);
    gm_kind kind = live == 0 ? gm_resource_flush_logs(self->resource, error) : GM_OK;
    bool was_last = live == 0 && --self->openers == 0;
    if (was_last) {
        gm_map_remove(&open_resources, (uintptr_t)self->resource);
    }
    pthread_mutex_unlock(&table_lock);
    if (live > 0) {
        return gm_fail(error, GM_FAILED_PRECONDITION, "the resource still has %zu live pointer%s",
                       live, live == 1 ? "" : "s");
    }
    if (was_last) {
        gm_proxies_free(&self->proxies);
        gm_map_free(&self->blocks);
        gm_resource_release(self->resource);
        free(self);
    }
    return kind;
}

static gm_kind get_stats(gpumem_resource *self, gpumem_stats *out, gm_error *error) {
    GM_TRY(gm_api_require(out, "the place for the stats", error));
    *out = (gpumem_stats){0};
    GM_TRY(gm_api_require(self, "the resource", error));
    gm_stats stats = gm_resource_stats(self->resource);
    *out = (gpumem_stats){stats.live_bytes,     stats.live_blocks,     stats.pending_bytes,
                          stats.reserved_bytes, stats.peak_live_bytes, stats.peak_reserved_bytes,
                          stats.allocations,    stats.failures};
    return GM_OK;
}

gpumem_status gpumem_device_open(const char *name, gpumem_device **device) {
    gm_error error;
    return gm_api_result(open_device(name, device, &error), &error);
}

gpumem_status gpumem_pool_create(gpumem_device *device, size_t limit, gpumem_resource **pool) {
    gm_error error;
    return gm_api_result(create_pool((gm_device *)device, limit, pool, &error), &error);
}

gpumem_status gpumem_budget_create(gpumem_resource *inner, size_t limit, gpumem_resource **budget) {
    gm_error error;
    return gm_api_result(create_budget(inner, limit, budget, &error), &error);
}

gpumem_status gpumem_logging_create(gpumem_resource *inner, const char *path,
                                    gpumem_log_format format, gpumem_resource **logging) {
    gm_error error;
    return gm_api_result(create_logging(inner, path, format, logging, &error), &error);
}

gpumem_status gpumem_resource_close(gpumem_resource *resource) {
    gm_error error;
    return gm_api_result(close_resource(resource, &error), &error);
}

gpumem_status gpumem_trim(gpumem_resource *resource) {
    gm_error error;
    gm_kind kind = gm_api_require(resource, "the resource", &error);
    kind = kind == GM_OK ? gm_resource_trim(resource->resource, &error) : kind;
    return gm_api_result(kind, &error);
}

gpumem_status gpumem_get_stats(gpumem_resource *resource, gpumem_stats *stats) {
    gm_error error;
    return gm_api_result(get_stats(resource, stats, &error), &error);
}
