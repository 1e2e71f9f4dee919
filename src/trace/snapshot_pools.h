/* Finds which of a snapshot's memory belongs to private pools, and when. */
#pragma once

#include "trace/snapshot_data.h"

/* Sets the `pool` of each allocation and of each of `early_blocks`, and the peak of each private
 * pool in the trace. In each segment event it replaces the address with `private_bytes`, which is
 * what the private pools reserve after that event. `*early_bytes` is what they reserve before the
 * first event. */
gm_kind gm_snapshot_find_private(gm_trace *trace, gm_snapshot_data *data,
                                 gm_snapshot_events *early_blocks, uint64_t *early_bytes,
                                 gm_error *error);
