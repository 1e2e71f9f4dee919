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

/* Like gm_storage_release, for a reference that a garbage collector releases. */
void gm_storage_collect(gm_storage *storage);

/* The number of references, which handles, recorded operations and plans hold. */
uint64_t gm_storage_owners(const gm_storage *storage);

gm_device *gm_storage_device(const gm_storage *storage);
gm_block *gm_storage_block(const gm_storage *storage); /* NULL if it is empty */

/* A number that is unique in the process, and changes whenever work that writes the storage is
 * issued. */
uint64_t gm_storage_version(const gm_storage *storage);

/* The device address of the first element; 0 if the storage is empty. */
uint64_t gm_tensor_ptr(const gm_tensor *tensor);

/* Places `view`, from gm_tensor_describe, at `offset` bytes into `whole`. The view gets its own
 * reference to the storage. */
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

/* Copies the first `bytes` to the host. It flushes if necessary, and waits only for the work that
 * writes the storage. */
gm_kind gm_tensor_read(const gm_tensor *tensor, void *data, uint64_t bytes, gm_error *error);

/* Copies one element to the host for printing, or gives false if the storage is not ready or cannot
 * be read. It flushes nothing, leaves every state as it was, and is hidden from a simulator. */
bool gm_tensor_peek(const gm_tensor *tensor, uint64_t index, uint64_t *bits);

/* These run after the work that uses the old contents, or join the thread's open capture. `data`
 * has tensor->bytes bytes, and may be reused once the call returns. `element` holds the value in
 * its low bytes. */
gm_kind gm_tensor_write(const gm_tensor *tensor, const void *data, gm_error *error);
gm_kind gm_tensor_fill(const gm_tensor *tensor, uint64_t element, gm_error *error);

/* Uploads new contents to ready storage, or marks it as uninitialized if `data` is NULL. It never
 * waits. */
gm_kind gm_tensor_reuse(const gm_tensor *tensor, const void *data, gm_error *error);

/* blocks.c */

/* Gets the tensor's block, with a reference that the caller frees. From then on, work on the
 * storage calls gm_block_prepare and gm_block_finish, so that it is ordered with other uses of the
 * block. */
gm_kind gm_tensor_block(const gm_tensor *tensor, gm_block **block, gm_error *error);
