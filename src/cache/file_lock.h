/* An exclusive lock on an open file, with a timeout and without starvation.
 *
 * The lock is flock's, so the kernel releases it when its holder dies. flock has no timeout, and a
 * waiter that polled would lose every time to a holder that locks again at once. So a wait is made
 * by a thread that blocks in the kernel, and that raises a flag meanwhile: a shared lock on the
 * file's first byte. A busy holder looks for flags every few milliseconds and stands back, but not
 * for long, since a waiter may have been stopped.
 *
 * All zeros is a lock that is not held. It belongs to one thread at a time. */
#pragma once

#include <stdint.h>

#include "cache/descriptor.h"

typedef struct {
    struct gm_lock_waiter *waiter; /* still blocked from a wait that timed out */
    uint64_t turn_began;
} gm_file_lock;

/* Gives 0, ETIMEDOUT or another errno. The deadline is on the steady clock. */
int gm_file_lock_acquire(gm_file_lock *lock, const gm_descriptor *file, uint64_t deadline);
void gm_file_lock_release(const gm_descriptor *file);

/* Call before the file is closed. A blocked waiter is left to end by itself. */
void gm_file_lock_forget(gm_file_lock *lock);
