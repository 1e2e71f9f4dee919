/* Devices by name. Each is opened once and kept as long as the process: making a context takes
 * hundreds of milliseconds, and what a device has found must not vanish with a garbage collection.
 * Any thread may call these. The registry's lock is taken before any of a device's. */
#pragma once

#include "device/device.h"

/* "cuda", "cuda:N", "cpu" or "sim"; NULL for the default. The caller releases it. */
gm_kind gm_device_named(const char *name, gm_device **out, gm_error *error);

/* How many GPUs the NVIDIA driver has: 0 without one, and a failure if it is broken. */
gm_kind gm_device_count_gpus(int *count, gm_error *error);

/* Whether any device of this process is or ever was poisoned. It first waits for the named ones, so
 * that a fault in their queued work counts. */
bool gm_device_any_poisoned(void);

/* What `sim` is, and what a private simulator starts from. */
gm_sim_options gm_simulator_defaults(void);
gm_sim_options gm_cpu_defaults(void);
