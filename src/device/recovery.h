/* Recovery from a poisoned context. Any thread may call these. */
#pragma once

#include "device/device.h"

/* Gives GM_OK if the device's new context really works. */
typedef gm_kind gm_context_trial(gm_device *device, gm_error *error);

/* Releases the poisoned device's context and opens it again. If that passes the trial, the new
 * device becomes this one's successor. */
gm_kind gm_device_recover(gm_device *device, gm_context_trial *try_out, gm_error *error);

/* Repeats a release that failed on a poisoned context, once the device has a successor. */
void gm_device_release_after_recovery(gm_device *device, gm_leftover leftover);

/* device.c implements the rest, for recovery.c and exec/lease.c only. */
/* Opens a replacement for a retired device. The caller makes it the successor, or discards it. */
gm_kind gm_device_open_again(const gm_device *retired, gm_device **out, gm_error *error);
void gm_device_discard(gm_device *candidate);

/* Take one context reference, and release them all. On a shared device, hold `setup_lock`. */
gm_kind gm_device_retain_context(gm_device *device, gm_error *error);
void gm_device_release_context(gm_device *device);
