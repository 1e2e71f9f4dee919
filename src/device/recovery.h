/* The attempt to cure a poisoned device inside the process. It never resets the context, which the
 * host may be using: it lets go of our holds, takes a new one, and tries it out. */
#pragma once

#include "device/device.h"

/* On success the device has a working heir. Poisoned, with advice, if the driver's fault stays. */
gm_kind gm_device_recover(gm_device *device, gm_error *error);

/* Has the poisoned device's heir make the release, now or once there is one. */
void gm_device_leave_over(gm_device *device, gm_leftover leftover);
