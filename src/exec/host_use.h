/* Lets the host program's own code use a block or storage.
 *
 * The use is ordered on the memory's own stream. If the host has a stream of its own, an event at
 * the start and another at the end order it with that one, so nothing here refers to the host's
 * stream afterwards. */
#pragma once

#include "exec/storage.h"

typedef struct {
    /* The caller sets these fields and zeroes the rest. `tensor` is used only if `block` is
     * NULL. */
    gm_block *block;
    gm_tensor tensor;
    uint64_t ptr;
    uint64_t bytes;
    gm_access access;
    gm_cu_stream host_stream; /* the host's stream, or NULL */

    gm_stream *stream;
    void *data; /* a device pointer on a GPU, the memory itself on cpu, and a copy on sim */
} gm_host_use;

/* On success, the use holds a reference to the memory. */
gm_kind gm_host_use_begin(gm_host_use *use, gm_error *error);

/* Releases the memory, even on failure. Storage becomes initialized only if `complete` is true. */
gm_kind gm_host_use_end(gm_host_use *use, bool complete, gm_error *error);

/* Releases a use that was never ended. The host's stream may be gone by now, and the copy on sim
 * may be stale, so it touches neither. */
void gm_host_use_drop(gm_host_use *use);
