/* An exclusive lock on an open file, with a timeout and without starvation.
 *
 * It uses flock, so the kernel releases it when its holder dies. flock has no timeout, and a waiter
 * that polled would always lose to a holder that locks again at once. So a helper thread blocks in
 * flock on the waiter's behalf, and a busy holder pauses every few milliseconds to let that thread
 * in.
 *
 * Nothing here may take a byte-range lock on the file. On NFS, flock is a byte-range lock over the
 * whole file, and the two would block each other.
 *
 * A zeroed lock is not held. It belongs to one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cache/descriptor.h"

typedef struct {
    struct gm_lock_waiter *waiter; /* still blocked from a wait that timed out */
    uint64_t turn_began;           /* these two are on the steady clock */
    uint64_t released_at;
} gm_file_lock;

/* Returns 0, ETIMEDOUT or another errno. The deadline is on the steady clock. A read-only file gets
 * a shared lock, because NFS allows it no other. */
int gm_file_lock_acquire(gm_file_lock *lock, const gm_descriptor *file, bool is_read_only,
                         uint64_t deadline);
void gm_file_lock_release(gm_file_lock *lock, const gm_descriptor *file);

/* Call this before closing the file. A helper thread that is still blocked exits by itself
 * later. */
void gm_file_lock_forget(gm_file_lock *lock);
