/* Converts elements to another dtype. docs/executor.md has the rules. */
#pragma once

#include "exec/executor.h"

/* Records y = x. They have one shape, and do not overlap. */
gm_kind gm_cast(gm_executor *executor, const gm_tensor *x, const gm_tensor *y, gm_error *error);
