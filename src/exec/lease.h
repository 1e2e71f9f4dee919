/* A device lends each executor a stream and a reference to the primary context. The first executor
 * also takes one extra context reference, the sentinel, which the device keeps. Any thread may call
 * these functions. */
#pragma once

#include "device/stream.h"

typedef struct {
    bool has_sentinel;
    size_t contexts; /* waiting for reuse */
    size_t streams;
} gm_lease_counts;

/* Waits for the device's work, and recovers the device if it is poisoned. The resulting stream
 * belongs to gm_device_latest, and represents the context reference too. */
gm_kind gm_lease_take(gm_device *device, gm_stream **out, gm_error *error);

/* Makes the lease available to the next executor, unless the device is poisoned. The caller keeps
 * its reference to the stream. */
void gm_lease_return(const gm_stream *stream);

gm_lease_counts gm_lease_count(gm_device *device);

/* The number of leases in use, or 0 if one is idle. */
size_t gm_leases_out_if_none_idle(gm_device *device);
