/* The tensors that floating-point operations take. */
#pragma once

#include <string.h>

#include "exec/tensor.h"
#include "ops/float_format.h"

/* Fails with InvalidArgument unless the operand `name` is f32, f16 or bf16, and is not empty. */
static inline gm_kind gm_check_floats(const char *operation, const char *name,
                                      const gm_tensor *tensor, gm_float_format *format,
                                      gm_error *error) {
    static const char *const names[] = {
        [GM_FORMAT_F32] = "f32", [GM_FORMAT_F16] = "f16", [GM_FORMAT_BF16] = "bf16"};
    if (tensor->count == 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "%s takes no size of zero, but %s is %s",
                       operation, name, GM_SHAPE(tensor));
    }
    for (*format = GM_FORMAT_F32; *format <= GM_FORMAT_BF16; ++*format) {
        if (strcmp(tensor->dtype->name, names[*format]) == 0) {
            return GM_OK;
        }
    }
    return gm_fail(error, GM_INVALID_ARGUMENT, "%s takes f32, f16 or bf16, but %s is %s", operation,
                   name, tensor->dtype->name);
}
