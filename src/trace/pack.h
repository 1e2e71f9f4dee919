/* A trace and its layouts as the bytes that a report carries. lua/gpumem/report/unpack.js reads
 * them, from the same file, so the format may change freely.
 *
 * Every number is unsigned LEB128. A moment is a count of events; a block is live from the moment
 * after its allocation to the one before its free has happened.
 *
 *   whole   events, count, count * stream id, count, count * block, stacks, times, steps (live),
 *           layout...
 *   block   moments since the last block began, moments that it lives, bytes, stream, tag
 *   tag     its number in order of first use; the first use is followed by a length and the bytes
 *   stacks  count, count * (caller, tag), and if there is any such frame, the names of the roles as
 *           count, count * (length, bytes), and for each block its stack and its role
 *   times   stride, count, count * nanoseconds since the last; at the moments 0, stride, 2 * stride
 *   steps   count, count * (moments since the last step, bytes)
 *   layout  steps (reserved), count, count * (address, length), and if there is any such region,
 *           for each block 1 + its offset in the regions laid end to end, or 0 if it has none
 *
 * Regions are the ranges of addresses that were ever used. The live steps are there only if blocks
 * were left out: otherwise they follow from the blocks. */
#pragma once

#include "trace/trace.h"

/* Appends the packed trace in base64. If there are more than `most_blocks` blocks, it keeps those
 * that are live at the peak and then the largest by bytes times lifetime, and it thins the steps
 * while keeping their maxima. */
gm_kind gm_trace_pack(const gm_trace *trace, const gm_layout *const *layouts, size_t layout_count,
                      size_t most_blocks, gm_buffer *out, gm_error *error);

/* Returns false if the layout has no addresses, or if they are only identifiers: too close together
 * for the blocks that were live at the peak. */
bool gm_layout_has_addresses(const gm_layout *layout, const gm_trace *trace);
