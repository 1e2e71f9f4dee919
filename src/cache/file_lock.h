/* An exclusive lock on an open file, with a timeout and without starvation.
 *
 * The lock is flock's, so the kernel releases it when its holder dies. flock has no timeout, and a
 * waiter that polled would lose every time to a holder that locks again at once. So a wait is made
 * by a thread that blocks in the kernel, and a busy holder pauses every few milliseconds, which
 * lets that thread in.
 *
 * Nothing here may take a byte-range lock on the file: on NFS flock is one, over the whole file,
 * and the two would block each other.
 *
 * All zeros is a lock that is not held. It belongs to one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cache/descriptor.h"

typedef struct {
    struct gm_lock_waiter *waiter; /* still blocked from a wait that timed out */
    uint64_t turn_began;           /* these two are on the steady clock */
    uint64_t released_at;
} gm_file_lock;

/* Gives 0, ETIMEDOUT or another errno. The deadline is on the steady clock. A file that is open
 * only for reading gets a shared lock, since NFS gives it no other. */
int gm_file_lock_acquire(gm_file_lock *lock, const gm_descriptor *file, bool is_read_only,
                         uint64_t deadline);
void gm_file_lock_release(gm_file_lock *lock, const gm_descriptor *file);

/* Call before the file is closed. A blocked waiter is left to end by itself. */
void gm_file_lock_forget(gm_file_lock *lock);
