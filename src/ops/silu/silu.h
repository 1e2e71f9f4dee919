/* SiLU: x / (1 + e^-x) of each element. */
#pragma once

#include "exec/executor.h"

/* Makes every check that does not concern the output, so that a caller can fail before allocating
 * it. */
gm_kind gm_silu_check(gm_executor *executor, const gm_tensor *x, gm_error *error);

/* `y` is the whole of new storage with the dtype and shape of `x`. */
gm_kind gm_silu_record(gm_executor *executor, const gm_tensor *x, const gm_tensor *y,
                       gm_error *error);
