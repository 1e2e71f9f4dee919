/* Runs a trace's allocations and frees through a resource, on the calling thread. No block is read
 * or written. The trace's stream 0 is the device's own, and each other gets a new one. Private
 * pools are replayed as the memory that replay_private.h gives, and not block by block. */
#pragma once

#include "memory/resource.h"
#include "trace/trace.h"

#define GM_PRIVATE_POOLS_TAG "private pools"

/* Called after every few thousand operations, with no lock held. False abandons the replay. */
typedef struct {
    bool (*keep_going)(void *context, size_t events_done);
    void *context;
    gm_layout *layout;      /* gets the resource's addresses and reserved bytes; may be NULL */
    bool has_private_pools; /* the resource has its own, and is given their blocks too */
} gm_replay_observer;

typedef struct {
    size_t events_done;           /* also the index of the event that failed, if one did */
    gm_error refusal;             /* its kind is GM_OK if the trace completed */
    uint64_t peak_reserved_bytes; /* the most seen during this replay */
    uint64_t other_live_bytes;    /* what the resource's other users held at the start */
    uint64_t private_bytes;       /* what was held for the private pools at the end */

    /* Whether it was the private pools' memory that failed, before that event or after the last. */
    bool failed_in_private_pools;
    uint64_t missing_private_bytes;
} gm_replay_result;

/* Stops at the first event that fails, which is a result and no failure of this call. Whatever
 * happens, every block is freed and reaped before it returns. It fails if it cannot start or clean
 * up, and with Script if the observer, which may be NULL, abandons it. */
gm_kind gm_replay(const gm_trace *trace, gm_resource *resource, const gm_replay_observer *observer,
                  gm_replay_result *result, gm_error *error);
