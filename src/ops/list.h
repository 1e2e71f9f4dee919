/* The executor's built-in operations. X(NAME) stands for gm_op_NAME, which its folder defines. */
#pragma once

#define GM_OPS(X) X(silu) X(flash_attention)

/* The files in ops/native compile these loops once for each width of vector. */
#ifdef LANES
#include "ops/attention/twin.h"
#include "ops/silu/twin.h"
#endif
