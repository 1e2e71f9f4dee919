/* Writes that do not stall the host. A driver may wait for the stream before it copies more than
 * 64 KiB of ordinary host memory, so larger writes pass through page-locked buffers that the device
 * keeps. Any thread may call this. */
#pragma once

#include "device/stream.h"

/* The caller may reuse `data` on return. This blocks only if 256 MiB are already in flight, or if
 * the host cannot lock more memory. */
gm_kind gm_stream_write_staged(gm_stream *stream, uint64_t ptr, const void *data, uint64_t bytes,
                               gm_error *error);

void gm_staging_free(gm_device *device);
