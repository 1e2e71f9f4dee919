/* Shares storage with other libraries through DLPack, whose ABI of version 1 is declared here.
 *
 * Storage belongs to one thread, but a consumer may call a deleter on any. So a deleter only puts
 * its tensor on a queue, which the storage's thread empties. */
#pragma once

#include "exec/executor.h"

enum {
    GM_DL_MAJOR = 1,

    GM_DL_CPU = 1,
    GM_DL_CUDA = 2,
    GM_DL_CUDA_HOST = 3,
    GM_DL_CUDA_MANAGED = 13,

    GM_DL_INT = 0,
    GM_DL_UINT = 1,
    GM_DL_FLOAT = 2,
    GM_DL_BFLOAT = 4,
    GM_DL_BOOL = 6,

    GM_DL_READ_ONLY = 1,
    GM_DL_IS_COPIED = 2
};

/* DLManagedTensorVersioned. Under another major version, only the fields up to `flags` hold. */
typedef struct gm_dl_tensor {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(struct gm_dl_tensor *self);
    uint64_t flags;

    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t type_code;
    uint8_t type_bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major order */
    uint64_t byte_offset;
} gm_dl_tensor;

/* The queue of one thread's exported tensors. */
typedef struct gm_exports gm_exports;

/* export.c */

/* `*exports` is created if it is NULL. Work on `stream` will follow all work on the storage; if
 * that is NULL, this waits for it. */
gm_kind gm_dl_export(gm_exports **exports, const gm_tensor *tensor, gm_cu_stream stream,
                     gm_dl_tensor **out, gm_error *error);

/* Releases the storage of the tensors that have been deleted. */
void gm_exports_release_deleted(gm_exports *exports);

/* Call this when the thread has let go of all storage, executors and plans. From then on the
 * deleters release storage themselves, one at a time. */
void gm_exports_close(gm_exports *exports);

/* The device of the storage if gpumem exported the tensor, or else NULL. */
gm_device *gm_dl_exporter(const gm_dl_tensor *given);

/* If the tensor is from `exports`, which may be NULL, and is unchanged, the view that it shows. */
const gm_tensor *gm_exports_find(const gm_exports *exports, const gm_dl_tensor *given);

/* import.c */

/* Fills in `tensor` with ready storage, and takes over `given`. On failure the caller keeps that.
 * The storage follows the work on `stream`; if that is NULL, this waits for the device. */
gm_kind gm_dl_import(gm_exports *exports, gm_executor *executor, gm_dl_tensor *given,
                     gm_cu_stream stream, gm_tensor *tensor, gm_error *error);
