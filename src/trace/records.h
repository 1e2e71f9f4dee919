/* A trace from records that never went through a file. */
#pragma once

#include "log/record.h"
#include "trace/trace.h"

/* Reads them as a log of the busiest GPU, whose lines are their positions from 1, and fills the
 * trace's `orders`. Records that have a `stack` must be in order; they give the reserved bytes.
 * The caller releases the trace, which keeps nothing of the records. */
gm_kind gm_trace_from_records(const gm_record *records, size_t count, gm_trace **out,
                              gm_error *error);
