/* PyTorch leaves out the kinds of events that its option skip_actions names, and a snapshot does
 * not say which they were. This tells from what is left. */
#pragma once

#include "trace/snapshot_data.h"

/* Leaves events that agree with the final state. Requests to free stand in for completed frees.
 * Without the allocations, or without any frees, only the segment events stay, and the trace is
 * marked as incomplete. */
gm_kind gm_snapshot_repair_skips(gm_builder *builder, gm_snapshot_data *data, gm_error *error);

/* Whether each segment starts with a recorded block that PyTorch would have reserved it for, though
 * no event reserves one. Then the segments are no sign of work from before the recording. */
gm_kind gm_snapshot_skips_segment_allocs(const gm_snapshot_data *data, bool *skips,
                                         gm_error *error);
