/* Finds which of a snapshot's memory belongs to private pools, and when. */
#pragma once

#include "trace/snapshot_data.h"

/* Sets the `pool` of each allocation and each of `early_blocks`, and the peak of each of the
 * trace's private pools. A segment event loses its address for `private_bytes`: what those pools
 * reserve after it. `*early_bytes` is what they reserve before the first event. */
gm_kind gm_snapshot_find_private(gm_trace *trace, gm_snapshot_data *data,
                                 gm_snapshot_events *early_blocks, uint64_t *early_bytes,
                                 gm_error *error);
