#include "base/lock.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

void gm_lock_wait(gm_lock *lock) {
    while (atomic_exchange_explicit(&lock->state, GM_LOCK_AWAITED, memory_order_acquire) !=
           GM_LOCK_FREE) {
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, GM_LOCK_AWAITED, NULL, NULL, 0);
    }
}

void gm_lock_wake(gm_lock *lock) {
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
