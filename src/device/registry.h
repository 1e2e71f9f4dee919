/* The named devices. Each is opened once and kept until the process ends, because a context takes
 * hundreds of milliseconds to create and its findings must survive garbage collection. Any thread
 * may call these functions. The registry's lock is taken before any of a device's. */
#pragma once

#include "device/device.h"

/* "cuda", "cuda:N", "cpu" or "sim"; NULL for the default. The caller releases it. */
gm_kind gm_device_named(const char *name, gm_device **out, gm_error *error);

/* How many GPUs the NVIDIA driver has: 0 without one, and a failure if it is broken. */
gm_kind gm_device_count_gpus(int *count, gm_error *error);

/* Whether any device of this process is or ever was poisoned. It first waits for the named ones, so
 * that a fault in their queued work counts. */
bool gm_device_any_poisoned(void);

/* The options of the `sim` device, which are also the defaults of a private simulator. */
gm_sim_options gm_simulator_defaults(void);
gm_sim_options gm_cpu_defaults(void);

/* The GPU of that ordinal, which is not negative, in the device's machine. The caller releases it.
 */
gm_kind gm_device_sibling(gm_device *device, int64_t ordinal, gm_device **out, gm_error *error);
