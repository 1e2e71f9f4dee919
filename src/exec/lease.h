/* What a device lends to each executor: a hold on the primary context, and a stream. The first
 * executor also posts the sentinel, a hold that is never lent. Any thread may call these. */
#pragma once

#include "device/stream.h"

typedef struct {
    bool has_sentinel;
    size_t contexts; /* waiting for reuse */
    size_t streams;
} gm_lease_counts;

/* Gives a stream that stands for both. It is on gm_device_latest, after a recovery if the sentinel
 * was poisoned. The check waits for the device's work. */
gm_kind gm_lease_take(gm_device *device, gm_stream **out, gm_error *error);

/* Offers them to the next executor, unless the device is poisoned. The caller's reference to the
 * stream stays good. */
void gm_lease_return(const gm_stream *stream);

gm_lease_counts gm_lease_count(gm_device *device);

/* How many streams executors have, if the next executor would need a new one; else 0. */
size_t gm_leases_out_if_none_idle(gm_device *device);
