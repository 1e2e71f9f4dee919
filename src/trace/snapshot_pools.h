/* Finds which of a snapshot's memory belongs to private pools, and when. */
#pragma once

#include "trace/snapshot_data.h"

/* Sets the `pool` of each allocation, of each release and of each of `early_blocks`, and the
 * trace's early segments and the peak of each private pool. A segment event's `private_bytes` are
 * what the private pools reserve after it, and `*early_bytes` what they reserve before the first
 * event. */
gm_kind gm_snapshot_find_private(gm_trace *trace, gm_snapshot_data *data,
                                 gm_snapshot_events *early_blocks, uint64_t *early_bytes,
                                 gm_error *error);
