/* The native loop of SiLU, for the vectors of the file that includes it. */
#pragma once

#include "ops/native/vector.h"
#include "ops/silu/silu.h"

/* x / (1 + e^-x), arranged so that the exponential cannot overflow. */
static inline TARGET floats silu_of(floats x) {
    floats small = exp_of_negative((floats)((words)x | 0x80000000));
    return choose(x < 0, x * small, x) / (1 + small);
}

static TARGET void silu(const char *x, char *y, size_t count, gm_float_format format,
                        bool bypass_cache) {
    if (format == GM_FORMAT_F16) {
        map_elements(x, GM_FORMAT_F16, y, GM_FORMAT_F16, count, silu_of);
    } else if (format == GM_FORMAT_BF16) {
        map_elements(x, GM_FORMAT_BF16, y, GM_FORMAT_BF16, count, silu_of);
    } else if (bypass_cache && count % LANES == 0 && (uintptr_t)y % sizeof(floats) == 0) {
        for (size_t offset = 0; offset < count * sizeof(float); offset += sizeof(floats)) {
            store_bypassing_cache(y + offset, silu_of(load_as(x + offset, GM_FORMAT_F32)));
        }
        end_bypass();
    } else {
        map_elements(x, GM_FORMAT_F32, y, GM_FORMAT_F32, count, silu_of);
    }
}

const gm_silu_twin GM_TWIN(gm_silu_twin) = {silu};
