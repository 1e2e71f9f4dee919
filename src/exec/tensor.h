/* A tensor is a dtype and a row-major shape over all or part of a storage. It is a plain value:
 * copying one does not change the storage's reference count. */
#pragma once

#include "base/status.h"
#include "kernel/dtype.h"

enum {
    GM_MOST_RANK = 8,
    GM_SHAPE_TEXT_SIZE = GM_MOST_RANK * 22 + 3
};

typedef struct gm_storage gm_storage;

typedef struct {
    gm_storage *storage; /* NULL while this only describes a tensor */
    uint64_t offset;     /* in bytes, a multiple of the dtype's size */
    uint64_t bytes;
    uint64_t count; /* of elements */
    const gm_dtype *dtype;
    int rank; /* 0 for a scalar */
    uint64_t shape[GM_MOST_RANK];
} gm_tensor;

/* Fills in a tensor that has no storage yet. Fails with InvalidArgument if the rank or the size is
 * too large. */
gm_kind gm_tensor_describe(gm_tensor *tensor, const gm_dtype *dtype, size_t rank,
                           const uint64_t *shape, gm_error *error);

bool gm_tensor_same_shape(const gm_tensor *left, const gm_tensor *right);

/* Writes a shape such as "[4, 32]" to `text`, and returns `text`. */
const char *gm_tensor_format_shape(const gm_tensor *tensor, char text[GM_SHAPE_TEXT_SIZE]);

/* An argument for a "%s". It is valid until the end of the enclosing block. */
#define GM_SHAPE(tensor) gm_tensor_format_shape((tensor), (char[GM_SHAPE_TEXT_SIZE]){0})
