/* Conversions between blocks and storage: adopting a script's block, and exposing a storage's
 * block. */
#include "exec/inside.h"

/* Storage has one state, so the same bytes must never be in two. */
static gm_kind find_holder(const gm_block *block, uint64_t ptr, uint64_t bytes, gm_storage **holder,
                           gm_error *error) {
    for (gm_storage *other = block->storage; other; other = other->next_on_block) {
        if (ptr >= other->ptr && ptr + bytes <= other->ptr + other->bytes) {
            *holder = other;
            return GM_OK;
        }
        if (ptr < other->ptr + other->bytes && other->ptr < ptr + bytes) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "part of that memory of block '%.*s' is storage already; adopt all of "
                           "it first, and take views",
                           GM_TEXT_ARGS(block->tag));
        }
    }
    return GM_OK;
}

bool gm_adoption_is_blocked(const gm_block *block, uint64_t ptr, uint64_t bytes) {
    gm_storage *holder = NULL;
    gm_error overlap;
    if (find_holder(block, ptr, bytes, &holder, &overlap) != GM_OK) {
        return true;
    }
    return holder && (holder->has_failed || holder->plan ||
                      (!holder->is_initialized && bytes < holder->bytes));
}

gm_kind gm_executor_adopt(gm_executor *executor, gm_tensor *tensor, gm_block *block, uint64_t ptr,
                          uint64_t room, gm_error *error) {
    gm_device *device = executor->stream->device;
    GM_TRY(gm_device_check_same(block->stream->device, device, error, GM_INVALID_ARGUMENT,
                                "block '%.*s' is another device's", GM_TEXT_ARGS(block->tag)));
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(gm_tensor_check_place(tensor, ptr, 0, room, "block", error));
    if (tensor->bytes == 0) {
        return gm_storage_create(executor, NULL, 0, 0, &tensor->storage, error);
    }
    gm_storage *storage = NULL;
    GM_TRY(find_holder(block, ptr, tensor->bytes, &storage, error));
    GM_TRY(gm_block_finish_all(block, error));
    if (storage) {
        gm_storage_retain(storage);
    } else {
        GM_TRY(gm_storage_create(executor, block, ptr, tensor->bytes, &storage, error));
        block->sharers++;
    }
    tensor->storage = storage;
    tensor->offset = ptr - storage->ptr;
    storage->shares_block = true;
    if (gm_tensor_is_whole(tensor) && !storage->is_initialized) {
        storage->is_initialized = true;
        storage->counts_as_ready = true;
    }
    gm_storage_renew_version(storage);
    return GM_OK;
}

static gm_kind finish_for(gm_block *block, const gm_batch *batch, gm_access access,
                          gm_error *error) {
    return batch && !batch->is_over ? gm_block_finish(block, batch->stream, access, error) : GM_OK;
}

static gm_kind begin_sharing(gm_storage *storage, gm_error *error) {
    GM_TRY(finish_for(storage->block, storage->writer, GM_ACCESS_WRITE, error));
    for (size_t i = 0; i < storage->readers.count; i++) {
        GM_TRY(finish_for(storage->block, storage->readers.items[i], GM_ACCESS_READ, error));
    }
    storage->shares_block = true;
    return GM_OK;
}

static gm_kind flush_if_open(const gm_batch *batch, gm_error *error) {
    return batch && batch->open_in ? gm_executor_flush(batch->open_in, NULL, error) : GM_OK;
}

/* Readers are flushed too, because a write to the block could otherwise overtake them. */
static gm_kind flush_users(const gm_storage *storage, gm_error *error) {
    GM_TRY(flush_if_open(storage->writer, error));
    for (size_t i = 0; i < storage->readers.count; i++) {
        GM_TRY(flush_if_open(storage->readers.items[i], error));
    }
    return GM_OK;
}

gm_kind gm_tensor_block(const gm_tensor *tensor, gm_block **block, gm_error *error) {
    gm_storage *storage = tensor->storage;
    if (storage->block == NULL) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "empty storage has no block");
    }
    GM_TRY(gm_device_check_poison(gm_storage_device(storage), error));
    if (!gm_claim_is_allowed((gm_claim){storage, .writes = true}, NULL, false)) {
        return gm_storage_refuse(storage, "the storage", error);
    }
    GM_TRY(flush_users(storage, error));
    /* A script that sees the state `ready` may use the memory on any stream. */
    if (storage->writer && storage->counts_as_ready) {
        GM_TRY(gm_batch_wait(storage->writer, error));
    }
    if (!storage->shares_block) {
        GM_TRY(begin_sharing(storage, error));
    }
    storage->block->sharers++;
    *block = storage->block;
    return GM_OK;
}
