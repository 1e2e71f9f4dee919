#include "cache/file_lock.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/refcount.h"

#define LONGEST_TURN (GM_SECOND / 200)

/* Long enough for the kernel to wake a waiter. */
#define PAUSE_AFTER_TURN (GM_SECOND / 10000)

/* A put holds the lock for microseconds, and writers that take turns at every put spend more on
 * waking each other than on writing. So a waiter first naps a few times, for about one turn. */
#define FIRST_NAP (GM_SECOND / 20000)

typedef struct gm_lock_waiter {
    gm_refcount refs;
    gm_descriptor file; /* the same open file, and so the same lock, as its owner's */
    int operation;
    uint32_t epoch;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t finished;
    bool wanted;
    bool done;
    int result;
} waiter;

static void release_waiter(waiter *self) {
    if (gm_refcount_release(&self->refs)) {
        pthread_cond_destroy(&self->finished);
        pthread_mutex_destroy(&self->mutex);
        free(self);
    }
}

static void *block_for_lock(void *argument) {
    waiter *self = argument;
    int file = self->file.number;
    int result = flock(file, self->operation) == 0 ? 0 : errno;
    pthread_mutex_lock(&self->mutex);
    if (!self->wanted) {
        flock(file, LOCK_UN);
    }
    gm_descriptor_close(&self->file);
    self->result = result;
    self->done = true;
    pthread_cond_signal(&self->finished);
    pthread_mutex_unlock(&self->mutex);
    release_waiter(self);
    return NULL;
}

static int start_waiter(gm_file_lock *lock, const gm_descriptor *file, int operation) {
    waiter *self = malloc(sizeof *self);
    if (self == NULL) {
        return ENOMEM;
    }
    *self = (waiter){.file = GM_NO_DESCRIPTOR,
                     .operation = operation,
                     .epoch = gm_process_epoch(),
                     .wanted = true};
    atomic_init(&self->refs.owners, 2);
    pthread_mutex_init(&self->mutex, NULL);
    gm_clock_init_condition(&self->finished);
    int failure = gm_descriptor_duplicate(&self->file, file);
    failure = failure ? failure : gm_thread_start_without_signals(block_for_lock, self);
    if (failure) {
        gm_descriptor_close(&self->file);
        free(self);
        return failure;
    }
    lock->waiter = self;
    return 0;
}

/* Reuses the helper thread of a wait that timed out. Returns false if it has finished meanwhile. */
static bool resume_waiter(gm_file_lock *lock) {
    waiter *self = lock->waiter;
    pthread_mutex_lock(&self->mutex);
    bool resumed = !self->done;
    self->wanted = resumed;
    pthread_mutex_unlock(&self->mutex);
    if (!resumed) {
        gm_file_lock_forget(lock);
    }
    return resumed;
}

static int await_waiter(gm_file_lock *lock, uint64_t deadline) {
    waiter *self = lock->waiter;
    struct timespec limit = gm_clock_timespec(deadline);
    pthread_mutex_lock(&self->mutex);
    while (!self->done && pthread_cond_timedwait(&self->finished, &self->mutex, &limit) == 0) {
    }
    bool done = self->done;
    int result = done ? self->result : ETIMEDOUT;
    self->wanted = false;
    pthread_mutex_unlock(&self->mutex);
    if (done) {
        gm_file_lock_forget(lock);
        lock->turn_began = gm_clock_steady();
    }
    return result;
}

/* Sleeps for twice as long as the last time, unless that would pass a turn or the deadline. */
static bool nap(uint64_t *nanos, uint64_t deadline) {
    *nanos = *nanos ? 2 * *nanos : FIRST_NAP;
    if (2 * *nanos > LONGEST_TURN || gm_clock_steady() + *nanos > deadline) {
        return false;
    }
    gm_clock_sleep(*nanos);
    return true;
}

/* A turn is a run of holds with no pause between them. */
static void pause_after_long_turn(gm_file_lock *lock) {
    uint64_t now = gm_clock_steady();
    if (now - lock->released_at > PAUSE_AFTER_TURN) {
        lock->turn_began = now;
    } else if (now - lock->turn_began > LONGEST_TURN) {
        gm_clock_sleep(PAUSE_AFTER_TURN);
        lock->turn_began = gm_clock_steady();
    }
}

int gm_file_lock_acquire(gm_file_lock *lock, const gm_descriptor *file, bool is_read_only,
                         uint64_t deadline) {
    if (lock->waiter && resume_waiter(lock)) {
        return await_waiter(lock, deadline);
    }
    pause_after_long_turn(lock);
    int operation = is_read_only ? LOCK_SH : LOCK_EX;
    for (uint64_t nanos = 0; flock(file->number, operation | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK) {
            return errno;
        }
        if (!nap(&nanos, deadline)) {
            int failure =
                gm_clock_steady() < deadline ? start_waiter(lock, file, operation) : ETIMEDOUT;
            return failure ? failure : await_waiter(lock, deadline);
        }
    }
    return 0;
}

void gm_file_lock_release(gm_file_lock *lock, const gm_descriptor *file) {
    flock(file->number, LOCK_UN);
    lock->released_at = gm_clock_steady();
}

void gm_file_lock_forget(gm_file_lock *lock) {
    /* In a forked child the waiter has no thread, and its mutex may be held. */
    if (lock->waiter && lock->waiter->epoch == gm_process_epoch()) {
        release_waiter(lock->waiter);
    }
    lock->waiter = NULL;
}
