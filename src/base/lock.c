#include "base/lock.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void gm_lock_wait(gm_lock *lock) {
    const struct timespec longest = {.tv_nsec = 2000000};
    while (atomic_exchange_explicit(&lock->state, GM_LOCK_AWAITED, memory_order_acquire) !=
           GM_LOCK_FREE) {
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, GM_LOCK_AWAITED, &longest, NULL, 0);
    }
}

void gm_lock_wake(gm_lock *lock) {
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
