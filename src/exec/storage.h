/* Storage: device memory that knows whether its contents are there yet, and which queued work
 * uses them. It is reference counted, and belongs to the thread of the executor that made it. */
#pragma once

#include "exec/tensor.h"
#include "memory/block.h"

typedef enum {
    GM_STORAGE_UNINITIALIZED,
    GM_STORAGE_READY,
    GM_STORAGE_RECORDED,
    GM_STORAGE_CAPTURED,
    GM_STORAGE_SUBMITTED,
    GM_STORAGE_FAILED
} gm_storage_state;

/* storage.c */

void gm_storage_retain(gm_storage *storage);
void gm_storage_release(gm_storage *storage);

/* The release of a garbage collector. */
void gm_storage_collect(gm_storage *storage);

/* Handles, recorded operations and plans. */
uint64_t gm_storage_owners(const gm_storage *storage);

gm_device *gm_storage_device(const gm_storage *storage);
gm_block *gm_storage_block(const gm_storage *storage); /* NULL if it is empty */

/* A number that is new in the process whenever work that writes the storage is issued. */
uint64_t gm_storage_version(const gm_storage *storage);

/* The device address of the first element; 0 if the storage is empty. */
uint64_t gm_tensor_ptr(const gm_tensor *tensor);

/* Puts `view`, which is described, `offset` bytes into `whole`, with a reference of its own. */
gm_kind gm_tensor_view(const gm_tensor *whole, uint64_t offset, gm_tensor *view, gm_error *error);

/* readiness.c */

/* The state as far as it is known without asking the device. */
gm_storage_state gm_storage_peek(const gm_storage *storage);

/* Asks the device about submitted work, and does not wait. */
gm_storage_state gm_storage_observe(gm_storage *storage);
const char *gm_storage_state_name(gm_storage_state state);

gm_kind gm_storage_ensure_ready(gm_storage *storage, gm_error *error);
gm_kind gm_storage_wait_ready(gm_storage *storage, gm_error *error);

/* transfer.c */

/* Copies the first `bytes` to the host. It flushes if need be, and waits for the producer alone. */
gm_kind gm_tensor_read(const gm_tensor *tensor, void *data, uint64_t bytes, gm_error *error);

/* These queue behind the work that uses the old contents, or join the thread's open capture.
 * `data` has tensor->bytes, and has been taken when the call returns. `element` is in the low
 * bytes. */
gm_kind gm_tensor_write(const gm_tensor *tensor, const void *data, gm_error *error);
gm_kind gm_tensor_fill(const gm_tensor *tensor, uint64_t element, gm_error *error);

/* Gives ready storage new contents, or with NULL leaves it uninitialized. It never waits. */
gm_kind gm_tensor_reuse(const gm_tensor *tensor, const void *data, gm_error *error);

/* blocks.c */

/* Gives the block under the tensor, with a share for the caller to free. From here on, work on the
 * storage prepares and finishes the block. */
gm_kind gm_tensor_block(const gm_tensor *tensor, gm_block **block, gm_error *error);
