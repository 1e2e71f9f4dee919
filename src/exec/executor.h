/* An executor records operations on storage, and submits them to its stream in batches. It, its
 * storage and its plans belong to one thread. */
#pragma once

#include "exec/batch.h"
#include "exec/storage.h"
#include "memory/resource.h"

typedef struct gm_executor gm_executor;

/* A NULL resource makes a pool. If the device is poisoned, this tries to recover it. */
gm_kind gm_executor_create(gm_device *device, gm_resource *resource, gm_executor **out,
                           gm_error *error);

/* Synchronizes and ends it, whatever the result. Its storage and its plans keep working. Poison is
 * no failure here. */
gm_kind gm_executor_close(gm_executor *executor, gm_error *error);

gm_device *gm_executor_device(const gm_executor *executor);
gm_resource *gm_executor_resource(const gm_executor *executor);
gm_stream *gm_executor_stream(const gm_executor *executor);
size_t gm_executor_recorded(const gm_executor *executor);

/* Each gives a described tensor its storage, for the caller to release: uninitialized, ready with
 * the tensor->bytes of `data`, or ready over the start of the `room` bytes at `ptr` in a block. */
gm_kind gm_executor_allocate(gm_executor *executor, gm_tensor *tensor, gm_text tag,
                             gm_error *error);
gm_kind gm_executor_upload(gm_executor *executor, gm_tensor *tensor, const void *data, gm_text tag,
                           gm_error *error);
gm_kind gm_executor_adopt(gm_executor *executor, gm_tensor *tensor, gm_block *block, uint64_t ptr,
                          uint64_t room, gm_error *error);

/* Whether storage over the block keeps those bytes from being adopted as ready storage. */
bool gm_adoption_is_hindered(const gm_block *block, uint64_t ptr, uint64_t bytes);

/* Submits what is recorded. If `batch` is not NULL it gets the end of that work, to release. */
gm_kind gm_executor_flush(gm_executor *executor, gm_batch **batch, gm_error *error);
gm_kind gm_executor_synchronize(gm_executor *executor, gm_error *error);

/* Submits the queue, even inside a capture. The queue is empty afterwards, whatever the result. */
gm_kind gm_executor_drain(gm_executor *executor, gm_error *error);

/* Flushes if that lets go of storage which only recorded work holds, and says whether it did. */
gm_kind gm_executor_shed(gm_executor *executor, bool *did, gm_error *error);

/* From now on `*total`, which must outlive its storage, counts the bytes that it allocates. */
void gm_executor_count_storage(gm_executor *executor, uint64_t *total);

/* Before making an executor: whether the most that were ever open has doubled, so that a collection
 * is worth its cost. */
bool gm_executors_want_collection(gm_device *device);
