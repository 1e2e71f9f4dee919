#include "exec/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"

gm_kind gm_tensor_describe(gm_tensor *tensor, const gm_dtype *dtype, size_t rank,
                           const uint64_t *shape, gm_error *error) {
    if (rank > GM_MOST_RANK) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a shape has at most %d dimensions, not %zu",
                       GM_MOST_RANK, rank);
    }
    gm_tensor made = {.dtype = dtype, .rank = (int)rank, .count = 1};
    /* A zero does not excuse the other extents, whose products are strides. */
    uint64_t span = dtype->bytes;
    bool overflows = false;
    for (size_t i = 0; i < rank; i++) {
        made.shape[i] = shape[i];
        made.count *= shape[i];
        overflows |= __builtin_mul_overflow(span, gm_max(shape[i], 1), &span) || span > GM_SIZE_MAX;
    }
    if (overflows) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the size of %s %s overflows", dtype->name,
                       GM_SHAPE(&made));
    }
    made.bytes = made.count * dtype->bytes;
    *tensor = made;
    return GM_OK;
}

bool gm_tensor_same_shape(const gm_tensor *left, const gm_tensor *right) {
    return left->rank == right->rank &&
           memcmp(left->shape, right->shape, (size_t)left->rank * sizeof *left->shape) == 0;
}

const char *gm_tensor_format_shape(const gm_tensor *tensor, char text[GM_SHAPE_TEXT_SIZE]) {
    size_t used = 1;
    text[0] = '[';
    for (int i = 0; i < tensor->rank; i++) {
        used += (size_t)snprintf(text + used, GM_SHAPE_TEXT_SIZE - used, "%s%" PRIu64,
                                 i > 0 ? ", " : "", tensor->shape[i]);
    }
    snprintf(text + used, GM_SHAPE_TEXT_SIZE - used, "]");
    return text;
}
