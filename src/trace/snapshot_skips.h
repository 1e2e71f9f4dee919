/* PyTorch leaves out the kinds of events that its option skip_actions names, and a snapshot does
 * not say which they were. This module infers them from the events that remain. */
#pragma once

#include "trace/snapshot_data.h"

/* Makes the events agree with the final state. If completed frees are missing, requests to free
 * replace them. If the allocations or all frees are missing, only the segment events are kept, and
 * the trace is marked as incomplete. */
gm_kind gm_snapshot_repair_skips(gm_builder *builder, gm_snapshot_data *data, gm_error *error);

/* Sets `*skips` if no event reserves a segment, and yet each segment starts with a recorded block
 * for which PyTorch would have reserved it. The segments are then no evidence of work from before
 * the recording. */
gm_kind gm_snapshot_skips_segment_allocs(const gm_snapshot_data *data, bool *skips,
                                         gm_error *error);
