/* Builds a trace from log records in memory. */
#pragma once

#include "log/record.h"
#include "trace/trace.h"

/* Reads the records of the busiest GPU as it would a log, and fills in the trace's `orders`.
 * Messages give a record's position, from 1, as its line. Records that have a `stack` must be in
 * order, and supply the reserved bytes. The caller releases the trace, which does not point into
 * the records. */
gm_kind gm_trace_from_records(const gm_record *records, size_t count, gm_trace **out,
                              gm_error *error);
