/* The holds on a device's context, and the lives that follow a recovery. Only src/device needs
 * these; device.c implements them. */
#pragma once

#include "device/device.h"

/* Opens another life of a retired device. The caller makes it the successor, or discards it. */
gm_kind gm_device_open_again(const gm_device *retired, gm_device **out, gm_error *error);
void gm_device_discard(gm_device *candidate);

/* Takes one more hold on the context; lets go of all. The caller has the setup lock. */
gm_kind gm_device_retain_context(gm_device *device, gm_error *error);
void gm_device_release_context(gm_device *device);
