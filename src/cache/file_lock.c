#include "cache/file_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/refcount.h"

#define LONGEST_TURN (GM_SECOND / 200)

/* A put holds the lock for microseconds, and writers that take turns at every put spend more on
 * waking each other than on writing. So a waiter first naps a few times, for about one turn. */
#define FIRST_NAP (GM_SECOND / 20000)

typedef struct gm_lock_waiter {
    gm_refcount refs;
    gm_descriptor file; /* the same open file, and so the same lock, as its owner's */
    uint32_t epoch;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t finished;
    bool wanted;
    bool done;
    int result;
} waiter;

/* The flag only adds fairness, so a file system that has no such locks does without. */
static void set_flag(int file, short type) {
    struct flock flag = {.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
    fcntl(file, F_OFD_SETLK, &flag);
}

static bool is_awaited(int file) {
    struct flock flag = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    return fcntl(file, F_OFD_GETLK, &flag) == 0 && flag.l_type != F_UNLCK;
}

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
    set_flag(file, F_RDLCK);
    int result = flock(file, LOCK_EX) == 0 ? 0 : errno;
    set_flag(file, F_UNLCK);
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

static int start_waiter(gm_file_lock *lock, const gm_descriptor *file) {
    waiter *self = malloc(sizeof *self);
    if (self == NULL) {
        return ENOMEM;
    }
    *self = (waiter){.file = GM_NO_DESCRIPTOR, .epoch = gm_process_epoch(), .wanted = true};
    atomic_init(&self->refs.owners, 2);
    pthread_mutex_init(&self->mutex, NULL);
    gm_clock_init_condition(&self->finished);
    int failure = gm_descriptor_duplicate(&self->file, file);
    failure = failure ? failure : gm_thread_start_deaf(block_for_lock, self);
    if (failure) {
        gm_descriptor_close(&self->file);
        free(self);
        return failure;
    }
    lock->waiter = self;
    return 0;
}

/* Wants the lock again from a waiter that was given up on, unless that has ended meanwhile. */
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

int gm_file_lock_acquire(gm_file_lock *lock, const gm_descriptor *file, uint64_t deadline) {
    if (lock->waiter && resume_waiter(lock)) {
        return await_waiter(lock, deadline);
    }
    if (gm_clock_steady() - lock->turn_began > LONGEST_TURN) {
        for (uint64_t nanos = 0; is_awaited(file->number) && nap(&nanos, deadline);) {
        }
        lock->turn_began = gm_clock_steady();
    }
    for (uint64_t nanos = 0; flock(file->number, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK) {
            return errno;
        }
        if (!nap(&nanos, deadline)) {
            int failure = gm_clock_steady() < deadline ? start_waiter(lock, file) : ETIMEDOUT;
            return failure ? failure : await_waiter(lock, deadline);
        }
    }
    return 0;
}

void gm_file_lock_release(const gm_descriptor *file) {
    flock(file->number, LOCK_UN);
}

void gm_file_lock_forget(gm_file_lock *lock) {
    /* In a forked child the waiter has no thread, and its mutex may be held. */
    if (lock->waiter && lock->waiter->epoch == gm_process_epoch()) {
        release_waiter(lock->waiter);
    }
    lock->waiter = NULL;
}
