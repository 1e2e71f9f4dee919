/* Creating and releasing storage, and views of it. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "exec/inside.h"

void gm_storage_renew_version(gm_storage *storage) {
    static atomic_uint_fast64_t last;
    storage->version = atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

gm_kind gm_storage_create(gm_executor *home, gm_block *block, uint64_t ptr, uint64_t bytes,
                          gm_storage **out, gm_error *error) {
    assert((block == NULL) == (bytes == 0));
    gm_plan *plan = block ? gm_capture_of(home) : NULL;
    gm_storage *storage =
        plan == NULL || GM_ARRAY_RESERVE(&plan->made, 1) ? malloc(sizeof *storage) : NULL;
    if (storage == NULL) {
        return gm_fail_host_memory(error);
    }
    *storage = (gm_storage){.owners = 1,
                            .home = home,
                            .block = block,
                            .ptr = ptr,
                            .bytes = bytes,
                            .is_initialized = block == NULL};
    home->owners++;
    gm_storage_renew_version(storage);
    if (block) {
        block->backs_storage = true;
        storage->next_on_block = block->storage;
        block->storage = storage;
    }
    if (plan) {
        gm_storage_retain(storage);
        plan->made.items[plan->made.count++] = storage;
    }
    *out = storage;
    return GM_OK;
}

gm_kind gm_executor_allocate(gm_executor *executor, gm_tensor *tensor, gm_text tag,
                             gm_error *error) {
    gm_device *device = executor->stream->device;
    GM_TRY(gm_device_check_deferred(device, error));
    if (tensor->bytes == 0) {
        GM_TRY(gm_device_check_poison(device, error));
        return gm_storage_create(executor, NULL, 0, 0, &tensor->storage, error);
    }
    gm_block *block = NULL;
    gm_request request = {tensor->bytes, executor->stream, tag};
    GM_TRY(gm_resource_allocate(executor->resource, &request, &block, error));
    gm_kind kind =
        gm_storage_create(executor, block, block->ptr, block->bytes, &tensor->storage, error);
    if (kind != GM_OK) {
        gm_block_free_deferring_errors(block);
    } else if (executor->storage_bytes) {
        tensor->storage->counted_in = executor->storage_bytes;
        *executor->storage_bytes += block->bytes;
    }
    return kind;
}

gm_kind gm_executor_upload(gm_executor *executor, gm_tensor *tensor, const void *data, gm_text tag,
                           gm_error *error) {
    GM_TRY(gm_executor_allocate(executor, tensor, tag, error));
    gm_kind kind = gm_tensor_upload(tensor, data, error);
    if (kind != GM_OK) {
        gm_storage_release(tensor->storage);
        tensor->storage = NULL;
    }
    return kind;
}

void gm_storage_retain(gm_storage *storage) {
    assert(storage->owners > 0);
    storage->owners++;
}

/* Makes the block's free wait for the batch's stream, or else waits here. Releases the batch. */
static void defer_free_after(gm_block *block, gm_batch *batch) {
    gm_error ignored;
    if (batch && !batch->is_over && gm_block_name(block, batch->stream, &ignored) != GM_OK) {
        gm_batch_wait(batch, &ignored);
    }
    gm_batch_release(batch);
}

static void end_block(gm_storage *storage) {
    gm_block *block = storage->block;
    defer_free_after(block, storage->writer);
    for (size_t i = 0; i < storage->readers.count; i++) {
        defer_free_after(block, storage->readers.items[i]);
    }
    gm_storage **link = &block->storage;
    while (*link != storage) {
        link = &(*link)->next_on_block;
    }
    *link = storage->next_on_block;
    if (block->owner == NULL) {
        gm_block_unwrap(block);
    } else if (storage->collected) {
        gm_block_collect(block);
    } else {
        gm_block_free_deferring_errors(block);
    }
}

void gm_storage_stop_counting(gm_storage *storage) {
    if (storage->counted_in) {
        *storage->counted_in -= storage->bytes;
        storage->counted_in = NULL;
    }
}

void gm_storage_release(gm_storage *storage) {
    assert(storage->owners > storage->queued_owners);
    if (--storage->owners > 0) {
        return;
    }
    assert(storage->plan == NULL);
    if (storage->block) {
        end_block(storage);
    }
    gm_storage_stop_counting(storage);
    gm_executor_release(storage->home);
    free(storage->readers.items);
    free(storage->cause);
    free(storage);
}

void gm_storage_collect(gm_storage *storage) {
    storage->collected = true;
    gm_storage_release(storage);
}

uint64_t gm_storage_owners(const gm_storage *storage) {
    return storage->owners;
}

gm_device *gm_storage_device(const gm_storage *storage) {
    return storage->home->stream->device;
}

gm_block *gm_storage_block(const gm_storage *storage) {
    return storage->block;
}

uint64_t gm_storage_version(const gm_storage *storage) {
    return storage->version;
}

uint64_t gm_tensor_ptr(const gm_tensor *tensor) {
    return tensor->storage->ptr + tensor->offset;
}

gm_kind gm_tensor_check_place(const gm_tensor *tensor, uint64_t ptr, uint64_t offset, uint64_t room,
                              const char *what, gm_error *error) {
    if (offset > room || tensor->bytes > room - offset) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%s %s takes %" PRIu64 " bytes, which do not fit at offset %" PRIu64
                       " in the %" PRIu64 " of the %s",
                       tensor->dtype->name, GM_SHAPE(tensor), tensor->bytes, offset, room, what);
    }
    if ((ptr + offset) % tensor->dtype->bytes != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "%s must start at a multiple of %" PRIu32 " bytes, which offset %" PRIu64
                       " of the %s is not",
                       tensor->dtype->name, tensor->dtype->bytes, offset, what);
    }
    return GM_OK;
}

gm_kind gm_tensor_view(const gm_tensor *whole, uint64_t offset, gm_tensor *view, gm_error *error) {
    GM_TRY(
        gm_tensor_check_place(view, gm_tensor_ptr(whole), offset, whole->bytes, "storage", error));
    view->storage = whole->storage;
    view->offset = whole->offset + offset;
    gm_storage_retain(view->storage);
    return GM_OK;
}
