/* What silu.c shares with the loop in twin.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ops/float_format.h"
#include "ops/native/twins.h"

typedef struct {
    /* With `bypass_cache`, `y` may be written straight to memory. */
    void (*silu)(const char *x, char *y, size_t count, gm_float_format format, bool bypass_cache);
} gm_silu_twin;

GM_DECLARE_TWINS(gm_silu_twin);
