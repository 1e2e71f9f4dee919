/* Creating and closing an executor, and its queue. */
#include <assert.h>
#include <stdlib.h>

#include "base/size.h"
#include "exec/inside.h"
#include "exec/lease.h"

/* The queue is submitted when it reaches either limit, so that the device does not idle while the
 * host records, and unreferenced results do not pile up. */
enum {
    LONGEST_QUEUE = 256
};
#define MOST_QUEUED_BYTES GM_GIB

enum {
    FEW_EXECUTORS = 8
};

static gm_kind check_current(const gm_device *device, const gm_device *given, const char *what,
                             gm_error *error) {
    if (given == device) {
        return GM_OK;
    }
    gm_error_set(error, GM_POISONED,
                 "the device has recovered, but the %s is from before; make a new one. The first "
                 "cause: %s",
                 what, gm_error_detail(&given->poison));
    error->fault = given->poison.fault;
    return GM_POISONED;
}

static gm_kind choose_resource(gm_executor *executor, gm_resource *given, gm_error *error) {
    gm_device *device = executor->lease->device;
    GM_TRY(check_current(device, executor->stream->device, "stream", error));
    if (given == NULL) {
        return gm_pool_create(device, (gm_pool_options){.limit = GM_SIZE_MAX}, &executor->resource,
                              error);
    }
    GM_TRY(check_current(device, gm_resource_device(given), "resource", error));
    gm_resource_retain(given);
    executor->resource = given;
    return GM_OK;
}

gm_kind gm_executor_create(gm_device *device, gm_resource *resource, gm_stream *stream,
                           gm_executor **out, gm_error *error) {
    if (resource && gm_device_latest(gm_resource_device(resource)) != gm_device_latest(device)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the resource is another device's");
    }
    if (stream && gm_device_latest(stream->device) != gm_device_latest(device)) {
        return gm_fail(error, GM_STREAM_MISUSE, "the stream is another device's");
    }
    gm_executor *executor = calloc(1, sizeof *executor);
    if (executor == NULL) {
        return gm_fail_host_memory(error);
    }
    executor->owners = 1;
    gm_kind kind = gm_lease_take(device, &executor->lease, error);
    if (kind != GM_OK) {
        free(executor);
        return kind;
    }
    executor->stream = stream ? stream : executor->lease;
    gm_stream_retain(executor->stream);
    kind = choose_resource(executor, resource, error);
    if (kind != GM_OK) {
        gm_lease_return(executor->lease);
        gm_executor_release(executor);
        return kind;
    }
    *out = executor;
    return GM_OK;
}

void gm_executor_release(gm_executor *executor) {
    assert(executor->owners > 0);
    if (--executor->owners == 0) {
        assert(executor->open == NULL && executor->resource == NULL);
        gm_stream_release(executor->stream);
        gm_stream_release(executor->lease);
        free(executor);
    }
}

gm_kind gm_executor_close(gm_executor *executor, gm_error *error) {
    gm_error later;
    gm_kind drained = gm_executor_drain(executor, error);
    gm_kind kind = gm_stream_synchronize(executor->stream, drained == GM_OK ? error : &later);
    /* Even if the wait failed, a stream that is not poisoned keeps its order and can be reused. */
    gm_lease_return(executor->lease);
    gm_resource_release(executor->resource);
    executor->resource = NULL;
    gm_executor_release(executor);
    kind = drained == GM_OK ? kind : drained;
    return kind == GM_POISONED ? GM_OK : kind;
}

gm_device *gm_executor_device(const gm_executor *executor) {
    return executor->stream->device;
}

gm_resource *gm_executor_resource(const gm_executor *executor) {
    return executor->resource;
}

gm_stream *gm_executor_stream(const gm_executor *executor) {
    return executor->stream;
}

size_t gm_executor_recorded(const gm_executor *executor) {
    return executor->queue.count;
}

gm_kind gm_executor_drain(gm_executor *executor, gm_error *error) {
    gm_batch *batch = executor->open;
    assert(batch ? batch->open_in == executor && executor->queue.first : !executor->queue.first);
    if (batch == NULL) {
        return GM_OK;
    }
    gm_operation *operation = executor->queue.first;
    executor->queue = (gm_operations){0};
    executor->queued_bytes = 0;
    executor->open = NULL;
    gm_kind kind = gm_batch_submit(batch, operation, error);
    /* Now that the work is submitted, stream order protects the memory from its next owner. */
    for (gm_operation *next; operation; operation = next) {
        next = operation->next;
        for (size_t i = 0; i < operation->claim_count; i++) {
            assert(operation->claims[i].storage->queued_owners > 0);
            operation->claims[i].storage->queued_owners--;
        }
        gm_operation_free(operation);
    }
    gm_batch_release(batch);
    return kind;
}

static bool writes(const gm_operation *operation, const gm_storage *storage) {
    for (size_t i = 0; i < operation->claim_count; i++) {
        if (operation->claims[i].storage == storage && operation->claims[i].writes) {
            return true;
        }
    }
    return false;
}

gm_kind gm_storage_flush_producer(gm_storage *storage, gm_error *error) {
    assert(storage->writer && storage->writer->open_in);
    gm_executor *executor = storage->writer->open_in;
    gm_operation *producer = executor->queue.last;
    for (gm_operation *operation = executor->queue.first; operation; operation = operation->next) {
        producer = writes(operation, storage) ? operation : producer;
    }
    gm_batch *early = producer->next ? gm_batch_new(executor->stream) : NULL;
    if (early) {
        gm_batch_release(storage->writer);
        storage->writer = early;
        producer->ends = early;
    }
    return gm_executor_drain(executor, error);
}

static gm_kind prepare_queue(gm_executor *executor, const gm_operation *operation,
                             gm_error *error) {
    if (executor->queue.count >= LONGEST_QUEUE || executor->queued_bytes >= MOST_QUEUED_BYTES) {
        GM_TRY(gm_executor_drain(executor, error));
    }
    GM_TRY(gm_claims_order(operation->claims, operation->claim_count, executor, true, error));
    if (executor->open == NULL) {
        executor->open = gm_batch_new(executor->stream);
        if (executor->open == NULL) {
            return gm_fail_host_memory(error);
        }
        executor->open->open_in = executor;
    }
    return GM_OK;
}

gm_kind gm_executor_enqueue(gm_executor *executor, gm_operation *operation, gm_error *error) {
    gm_plan *plan = gm_capture_of(executor);
    if (plan) {
        return gm_plan_add(plan, operation, error);
    }
    gm_kind kind = prepare_queue(executor, operation, error);
    if (kind != GM_OK) {
        gm_operation_free(operation);
        return kind;
    }
    for (size_t i = 0; i < operation->claim_count; i++) {
        gm_storage *storage = operation->claims[i].storage;
        if (storage->queued_owners == 0 && !storage->is_initialized) {
            executor->queued_bytes += storage->bytes;
        }
        storage->queued_owners++;
    }
    gm_claims_commit(operation->claims, operation->claim_count, executor->open);
    gm_operations_append(&executor->queue, operation);
    return gm_executor_shares_stream(executor) ? gm_executor_drain(executor, error) : GM_OK;
}

gm_kind gm_executor_flush(gm_executor *executor, gm_batch **batch, gm_error *error) {
    GM_TRY(gm_check_no_capture("flushed", error));
    gm_batch *open = executor->open;
    if (open == NULL) {
        GM_TRY(gm_device_check_poison(executor->stream->device, error));
        if (batch == NULL) {
            return GM_OK;
        }
        GM_TRY(gm_batch_begin(executor, NULL, 0, &open, error));
        return gm_batch_finish(open, NULL, batch, error);
    }
    gm_batch_retain(open);
    gm_kind kind = gm_executor_drain(executor, error);
    if (kind == GM_OK && batch) {
        *batch = open;
    } else {
        gm_batch_release(open);
    }
    return kind;
}

gm_kind gm_executor_synchronize(gm_executor *executor, gm_error *error) {
    GM_TRY(gm_executor_flush(executor, NULL, error));
    GM_TRY(gm_stream_synchronize(executor->stream, error));
    return gm_device_check_deferred(executor->stream->device, error);
}

static bool holds_unreferenced_storage(const gm_executor *executor) {
    for (const gm_operation *operation = executor->queue.first; operation;
         operation = operation->next) {
        for (size_t i = 0; i < operation->claim_count; i++) {
            const gm_storage *storage = operation->claims[i].storage;
            if (storage->owners == storage->queued_owners) {
                return true;
            }
        }
    }
    return false;
}

gm_kind gm_executor_flush_to_free(gm_executor *executor, bool *did, gm_error *error) {
    *did = holds_unreferenced_storage(executor);
    return *did ? gm_executor_drain(executor, error) : GM_OK;
}

void gm_executor_count_storage(gm_executor *executor, uint64_t *total) {
    executor->storage_bytes = total;
}

bool gm_executors_want_collection(gm_device *device) {
    size_t open = gm_leases_out_if_none_idle(gm_device_latest(device));
    return open >= FEW_EXECUTORS && (open & (open - 1)) == 0;
}
