/* A use of a block or of storage by the host program's own code.
 *
 * All of it is ordered on the memory's own stream. A stream of the host's is tied to that one by an
 * event at each end, so that nothing here refers to it afterwards. */
#pragma once

#include "exec/storage.h"

typedef struct {
    /* The caller sets these and zeroes the rest. There is a block, or else a tensor. */
    gm_block *block;
    gm_tensor tensor;
    uint64_t ptr;
    uint64_t bytes;
    gm_access access;
    gm_cu_stream guest; /* the host's stream, or NULL */

    gm_stream *stream;
    void *data; /* a device pointer on a GPU, the memory itself on cpu, and a copy on sim */
} gm_host_use;

/* Holds the memory, unless it fails. */
gm_kind gm_host_use_begin(gm_host_use *use, gm_error *error);

/* Lets go of the memory, whatever the result. Only a use that is `complete` initializes storage. */
gm_kind gm_host_use_end(gm_host_use *use, bool complete, gm_error *error);

/* Lets go of a use that was forgotten. By now the host's stream may be gone, and the copy on sim
 * older than the memory, so it touches neither. */
void gm_host_use_drop(gm_host_use *use);
