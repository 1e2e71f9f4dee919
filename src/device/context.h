/* References to a device's primary context, and reopening it for a recovery. device.c implements
 * these, for recovery.c and exec/lease.c only. */
#pragma once

#include "device/device.h"

/* Opens a replacement for a retired device. The caller makes it the successor, or discards it. */
gm_kind gm_device_open_again(const gm_device *retired, gm_device **out, gm_error *error);
void gm_device_discard(gm_device *candidate);

/* Take one context reference, and release them all. On a shared device, hold `setup_lock`. */
gm_kind gm_device_retain_context(gm_device *device, gm_error *error);
void gm_device_release_context(gm_device *device);
