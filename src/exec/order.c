/* Orders work on storage after the work that it conflicts with, on whatever stream that is. */
#include <assert.h>

#include "exec/inside.h"

static gm_kind follow(gm_batch *batch, gm_executor *executor, bool joins_queue, gm_error *error) {
    if (batch == NULL || batch->is_over) {
        return GM_OK;
    }
    if (batch->open_in && (batch->open_in != executor || !joins_queue)) {
        GM_TRY(gm_executor_drain(batch->open_in, error));
    }
    gm_stream *stream = executor->stream;
    if (batch->stream->id != stream->id && batch->last_waiter != stream->id + 1) {
        const gm_event *event;
        GM_TRY(gm_batch_event(batch, &event, error));
        GM_TRY(gm_stream_wait(stream, event, error));
        batch->last_waiter = stream->id + 1;
    }
    return GM_OK;
}

gm_kind gm_claims_order(const gm_claim *claims, size_t count, gm_executor *executor,
                        bool joins_queue, gm_error *error) {
    for (size_t position = 0; position < count; position++) {
        const gm_claim *claim = &claims[position];
        gm_storage *storage = claim->storage;
        if (storage->writer == NULL && storage->block->stream->id != executor->stream->id) {
            /* The memory's last owner may still be at work on the stream of the allocation. */
            GM_TRY(gm_block_prepare(storage->block, executor->stream, GM_ACCESS_WRITE, error));
        }
        GM_TRY(follow(storage->writer, executor, joins_queue, error));
        for (size_t i = 0; claim->writes && i < storage->readers.count; i++) {
            GM_TRY(follow(storage->readers.items[i], executor, joins_queue, error));
        }
        if (!claim->writes && !GM_ARRAY_RESERVE(&storage->readers, 1)) {
            return gm_fail_host_memory(error);
        }
    }
    return GM_OK;
}

static void commit_read(gm_storage *storage, gm_batch *batch) {
    for (size_t i = 0; i < storage->readers.count; i++) {
        gm_batch **reader = &storage->readers.items[i];
        if ((*reader)->stream->id == batch->stream->id) {
            /* A reader that is still being recorded will run after this batch, so it stays. */
            if ((*reader)->open_in == NULL) {
                gm_batch_retain(batch);
                gm_batch_release(*reader);
                *reader = batch;
            }
            return;
        }
    }
    gm_batch_retain(batch);
    assert(storage->readers.count < storage->readers.capacity);
    storage->readers.items[storage->readers.count++] = batch;
}

static void commit_write(gm_storage *storage, gm_batch *batch) {
    gm_batch_retain(batch);
    gm_batch_release(storage->writer);
    storage->writer = batch;
    while (storage->readers.count > 0) {
        gm_batch_release(storage->readers.items[--storage->readers.count]);
    }
    if (storage->is_abandoned) {
        gm_storage_clear_failure(storage);
    }
    storage->plan = NULL;
    storage->is_initialized = true;
    storage->counts_as_ready = false;
    gm_storage_renew_version(storage);
}

void gm_claims_commit(const gm_claim *claims, size_t count, gm_batch *batch) {
    for (size_t position = 0; position < count; position++) {
        const gm_claim *claim = &claims[position];
        if (claim->writes) {
            commit_write(claim->storage, batch);
        } else {
            commit_read(claim->storage, batch);
        }
    }
}

gm_kind gm_batch_begin(gm_executor *executor, const gm_claim *claims, size_t count, gm_batch **out,
                       gm_error *error) {
    GM_TRY(gm_claims_order(claims, count, executor, false, error));
    *out = gm_batch_new(executor->stream);
    if (*out == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_claims_commit(claims, count, *out);
    return GM_OK;
}

gm_kind gm_batch_finish(gm_batch *batch, const gm_operation *first, gm_batch **out,
                        gm_error *error) {
    gm_kind kind = gm_batch_submit(batch, first, error);
    if (kind == GM_OK && out) {
        *out = batch;
    } else {
        gm_batch_release(batch);
    }
    return kind;
}
