/* A mutex for hot paths. An uncontended lock and unlock cost one atomic read-modify-write, where
 * pthread_mutex_t costs two. A zeroed lock is unlocked, and it is not recursive.
 *
 * A release is a plain load followed by a store. If the holder is preempted between the two, it can
 * miss a waiter that falls asleep meanwhile. So waiters also wake up every 2 ms and try again. */
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    atomic_int state;
} gm_lock;

enum {
    GM_LOCK_FREE,
    GM_LOCK_HELD,
    GM_LOCK_AWAITED
};

void gm_lock_wait(gm_lock *lock);
void gm_lock_wake(gm_lock *lock);

/* For assertions. It cannot tell which thread holds the lock. */
static inline bool gm_lock_is_held(const gm_lock *lock) {
    return atomic_load_explicit(&lock->state, memory_order_relaxed) != GM_LOCK_FREE;
}

static inline void gm_lock_acquire(gm_lock *lock) {
    int expected = GM_LOCK_FREE;
    if (!atomic_compare_exchange_strong_explicit(&lock->state, &expected, GM_LOCK_HELD,
                                                 memory_order_acquire, memory_order_relaxed)) {
        gm_lock_wait(lock);
    }
}

static inline void gm_lock_release(gm_lock *lock) {
    int state = atomic_load_explicit(&lock->state, memory_order_relaxed);
    assert(state != GM_LOCK_FREE);
    atomic_store_explicit(&lock->state, GM_LOCK_FREE, memory_order_release);
    if (state != GM_LOCK_HELD) {
        gm_lock_wake(lock);
    }
}
