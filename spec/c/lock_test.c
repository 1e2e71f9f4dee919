/* The hand-made lock of base/lock.h: exclusion, waking, and recovery from a missed wake-up. */
#include <linux/futex.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "check.h"

enum {
    THREADS = 8,
    ROUNDS = 20000,
    SECONDS_UNTIL_HUNG = 120
};

static gm_lock lock;
static uint64_t entries; /* guarded by the lock, and not atomic, so that TSan checks the ordering */

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static void *enter_many_times(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        gm_lock_acquire(&lock);
        uint64_t before = entries;
        /* Sleeping here makes the others contend, even on one processor. */
        if (round % 1000 == 0) {
            gm_clock_sleep(GM_SECOND / 10000);
        }
        entries = before + 1;
        gm_lock_release(&lock);
    }
    return unused;
}

static void admits_one_thread_at_a_time(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = start(enter_many_times, NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    CHECK(entries == (uint64_t)THREADS * ROUNDS);
    CHECK(atomic_load(&lock.state) == GM_LOCK_FREE);
}

/* Takes the lock, and returns once `waiter` has asked for it and has had time to fall asleep. */
static pthread_t hold_against(void *(*waiter)(void *), void *argument) {
    gm_lock_acquire(&lock);
    pthread_t thread = start(waiter, argument);
    do {
        gm_clock_sleep(GM_SECOND / 50);
    } while (atomic_load(&lock.state) != GM_LOCK_AWAITED);
    return thread;
}

/* Waits as gm_lock_wait does, but with no timeout to hide a release that wakes nobody. */
static void *sleep_until_woken(void *was_woken) {
    atomic_store(&lock.state, GM_LOCK_AWAITED);
    *(bool *)was_woken =
        syscall(SYS_futex, &lock.state, FUTEX_WAIT_PRIVATE, GM_LOCK_AWAITED, NULL, NULL, 0) == 0;
    return NULL;
}

static void wakes_a_sleeping_waiter(void) {
    /* On a busy machine the release may come before the waiter sleeps, which shows nothing. */
    for (bool was_woken = false; !was_woken;) {
        pthread_t thread = hold_against(sleep_until_woken, &was_woken);
        gm_lock_release(&lock);
        CHECK(pthread_join(thread, NULL) == 0);
    }
}

static void *enter_once(void *unused) {
    gm_lock_acquire(&lock);
    entries++;
    gm_lock_release(&lock);
    return unused;
}

static void recovers_from_a_missed_wake_up(void) {
    entries = 0;
    pthread_t thread = hold_against(enter_once, NULL);
    CHECK(entries == 0);
    /* All that a release does if it loaded the state just before the waiter changed it. */
    atomic_store_explicit(&lock.state, GM_LOCK_FREE, memory_order_release);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(entries == 1);
}

int main(void) {
    alarm(SECONDS_UNTIL_HUNG);
    admits_one_thread_at_a_time();
    wakes_a_sleeping_waiter();
    recovers_from_a_missed_wake_up();
    return 0;
}
