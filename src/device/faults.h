/* Whether the program has seen the fault that poisoned a device. gpumem's own calls notice most
 * faults first, often where there is nobody to tell, as in a finalizer.
 *
 * Each fault has a number, which travels in the gm_error. Any thread may call these. Their lock is
 * taken after any other. */
#pragma once

#include "device/device.h"

/* Numbers the fault in the device's `poison`, and keeps track of it until the device ends. */
void gm_faults_add(gm_device *device);
void gm_faults_remove(gm_device *device);

/* Whether any device of this process was ever poisoned. */
bool gm_faults_any(void);

/* 1 as the program is given a failure that tells of the fault, and -1 if it throws that away. */
void gm_faults_count_report(unsigned fault, int change);

/* The first that the program has not seen, of `device` and those that replaced it, or NULL. It
 * waits for queued work, unknown to a simulator's checks. `device` keeps the result alive. */
const gm_error *gm_faults_find_unseen(gm_device *device);
