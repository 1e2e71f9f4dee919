/* Tracks whether the program has been told of the fault that poisoned a device. gpumem often
 * detects a fault where it cannot report it, as in a finalizer.
 *
 * Each fault has a number, which gm_error carries. Any thread may call these functions. Their lock
 * is taken after any other. */
#pragma once

#include "device/device.h"

/* Numbers the fault in the device's `poison`, and keeps track of it until the device ends. */
void gm_faults_add(gm_device *device);
void gm_faults_remove(gm_device *device);

/* Whether any device of this process was ever poisoned. */
bool gm_faults_any(void);

/* `change` is 1 when the program receives an error for the fault, and -1 if it discards that. */
void gm_faults_count_report(unsigned fault, int change);

/* The first unreported fault of `device` or its successors, or NULL. It makes a hidden wait for
 * queued work. The result lasts as long as `device`. */
const gm_error *gm_faults_find_unseen(gm_device *device);
