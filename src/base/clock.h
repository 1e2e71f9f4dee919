/* Clocks and sleeping. Times are in nanoseconds. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define GM_SECOND UINT64_C(1000000000)

static inline uint64_t gm_clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * GM_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t gm_clock_wall(void) {
    return gm_clock_read(CLOCK_REALTIME);
}

static inline uint64_t gm_clock_steady(void) {
    return gm_clock_read(CLOCK_MONOTONIC);
}

/* Converts a timeout that is not negative. It is capped at about thirty years, so that a deadline
 * cannot overflow. */
static inline uint64_t gm_clock_nanos(double seconds) {
    return (uint64_t)((seconds < 1e9 ? seconds : 1e9) * (double)GM_SECOND);
}

static inline struct timespec gm_clock_timespec(uint64_t nanos) {
    return (struct timespec){(time_t)(nanos / GM_SECOND), (long)(nanos % GM_SECOND)};
}

/* Initializes a condition variable whose timed waits use the steady clock. */
static inline void gm_clock_init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static inline void gm_clock_sleep(uint64_t nanos) {
    struct timespec left = gm_clock_timespec(nanos);
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}
