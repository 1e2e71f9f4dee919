/* Moves bytes between blocks of any kind of memory and any GPU, and between blocks and the host.
 * The caller has checked the bounds. */
#pragma once

#include "memory/block.h"

/* All or part of a live block. */
typedef struct {
    gm_block *block;
    uint64_t ptr;
    uint64_t bytes;
} gm_range;

/* In bytes and rows. A pitch is the distance from the start of one row to the next. */
typedef struct {
    uint64_t width;
    uint64_t height;
    uint64_t to_pitch;
    uint64_t from_pitch;
} gm_rows;

/* CUDA's limit on a pitch. */
#define GM_LARGEST_PITCH ((uint64_t)INT32_MAX)

/* Queues a copy. If both ends are pinned memory, it also waits for the stream. */
gm_kind gm_range_copy(gm_stream *stream, gm_range to, gm_range from, gm_rows rows, gm_error *error);

/* Asks for managed memory to be moved to the device, or to the host if that is NULL. */
gm_kind gm_range_prefetch(gm_stream *stream, gm_range range, gm_device *device, gm_error *error);

/* The host's own accesses, which follow the block's finished uses and are over on return. Pinned
 * memory is accessed in place; any other through the block's stream. */
gm_kind gm_range_read(gm_range range, void *data, gm_error *error);
gm_kind gm_range_write(gm_range range, const void *data, gm_error *error);
