/* An executor records operations on storage, and submits them to its stream in batches. It, its
 * storage and its plans belong to one thread. */
#pragma once

#include "exec/batch.h"
#include "exec/storage.h"
#include "memory/resource.h"

typedef struct gm_executor gm_executor;

/* If `resource` is NULL, the executor creates its own pool. If the device is poisoned, this tries
 * to recover it. If `stream` is not NULL, the executor submits each operation to it at once. */
gm_kind gm_executor_create(gm_device *device, gm_resource *resource, gm_stream *stream,
                           gm_executor **out, gm_error *error);

/* Synchronizes the executor and closes it, even on failure. Its storage and plans keep working. A
 * poisoned device does not count as a failure here. */
gm_kind gm_executor_close(gm_executor *executor, gm_error *error);

gm_device *gm_executor_device(const gm_executor *executor);
gm_resource *gm_executor_resource(const gm_executor *executor);
gm_stream *gm_executor_stream(const gm_executor *executor);
size_t gm_executor_recorded(const gm_executor *executor);

/* Each of these gives storage to a tensor from gm_tensor_describe, and the caller releases that
 * storage. `allocate` leaves it uninitialized. `upload` copies tensor->bytes from `data` into it.
 * `adopt` uses the start of the `room` bytes at `ptr` in an existing block. The last two make it
 * ready. */
gm_kind gm_executor_allocate(gm_executor *executor, gm_tensor *tensor, gm_text tag,
                             gm_error *error);
gm_kind gm_executor_upload(gm_executor *executor, gm_tensor *tensor, const void *data, gm_text tag,
                           gm_error *error);
gm_kind gm_executor_adopt(gm_executor *executor, gm_tensor *tensor, gm_block *block, uint64_t ptr,
                          uint64_t room, gm_error *error);

/* Returns true if existing storage on the block prevents adopting those bytes as ready storage. */
bool gm_adoption_is_blocked(const gm_block *block, uint64_t ptr, uint64_t bytes);

/* Records a copy. The two have one dtype and, but for leading extents of 1, one shape. */
gm_kind gm_executor_copy(gm_executor *executor, const gm_tensor *to, const gm_tensor *from,
                         gm_error *error);

/* Submits the recorded operations. If `batch` is not NULL, it receives a batch that ends after
 * them, which the caller releases. */
gm_kind gm_executor_flush(gm_executor *executor, gm_batch **batch, gm_error *error);
gm_kind gm_executor_synchronize(gm_executor *executor, gm_error *error);

/* Submits the queue, even inside a capture. The queue is empty afterwards, even on failure. */
gm_kind gm_executor_drain(gm_executor *executor, gm_error *error);

/* Submits the queue if it holds the only references to some storage, so that the storage is freed.
 * `*did` is set to whether it did. */
gm_kind gm_executor_flush_to_free(gm_executor *executor, bool *did, gm_error *error);

/* From now on, `*total` counts the bytes of live storage that the executor allocates. It must
 * outlive that storage. */
void gm_executor_count_storage(gm_executor *executor, uint64_t *total);

/* Call this before creating an executor. It returns true each time that the peak number of open
 * executors has doubled, which is when a garbage collection is worth its cost. */
bool gm_executors_want_collection(gm_device *device);
