/* Reorders a tensor's dimensions. Dimension i of the output is dimension order[i] of the input,
 * counting from 0. */
#pragma once

#include "exec/executor.h"

/* Records it. `y` has the permuted shape, and does not overlap `x`. */
gm_kind gm_permute(gm_executor *executor, const gm_tensor *x, const int *order, const gm_tensor *y,
                   gm_error *error);
