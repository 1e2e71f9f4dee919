/* What the kernels and their twin agree on. This header is both C and CUDA C.
 *
 * The work is cut into tiles. A tile spans the output's innermost dimension, its width, and one
 * other, its height, which is the input's innermost if that has moved. So both sides are reached in
 * runs. */
#pragma once

#include "ops/element.h"

enum {
    GM_PERMUTE_RANK = 8,
    GM_PERMUTE_TILE = 32,
    GM_PERMUTE_THREADS = 256
};

/* Strides count elements. */
typedef struct {
    u64 extent;
    u64 from_stride;
    u64 to_stride;
    u64 step; /* the extent of a tile */
    u64 steps;
} gm_permute_axis;

typedef struct {
    gm_permute_axis axes[GM_PERMUTE_RANK]; /* the width, the height, and then the others */
    u64 tiles;
    u32 rank;  /* at least 2 */
    u32 bytes; /* of an element */
} gm_permute_layout;

typedef struct {
    u64 from;
    u64 to;
    u64 extents[2];
} gm_permute_tile;

GM_SHARED gm_permute_tile gm_permute_locate(const gm_permute_layout *layout, u64 number) {
    gm_permute_tile tile = {0, 0, {0, 0}};
    GM_UNROLL
    for (u32 i = 0; i < GM_PERMUTE_RANK; i++) {
        gm_permute_axis axis = layout->axes[i];
        if (i >= 2 && i >= layout->rank) {
            break;
        }
        u64 first = number % axis.steps * axis.step;
        number /= axis.steps;
        tile.from += first * axis.from_stride;
        tile.to += first * axis.to_stride;
        if (i < 2) {
            tile.extents[i] = axis.extent - first < axis.step ? axis.extent - first : axis.step;
        }
    }
    return tile;
}
