/* A mutex for hot paths: one atomic instruction in all when nobody waits, where pthread_mutex_t
 * costs two. All zeros is unlocked.
 *
 * The release is a load and then a store. It misses a waiter that falls asleep between the two,
 * which takes a holder that was preempted just there; so waiters also wake by themselves. */
#pragma once

#include <assert.h>
#include <stdatomic.h>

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
