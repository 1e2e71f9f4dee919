#include "cache/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "base/io.h"

/* Held across each open, close and fork, so that a child never sees an out-of-date list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gm_descriptor) open_descriptors;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void close_all_in_child(void) {
    for (gm_descriptor *each = LIST_FIRST(&open_descriptors); each; each = LIST_NEXT(each, link)) {
        close(each->number);
        each->number = -1;
    }
    LIST_INIT(&open_descriptors);
    drop_lock();
}

static void watch_forks(void) {
    pthread_atfork(take_lock, drop_lock, close_all_in_child);
}

/* Adds a newly opened descriptor to the list, and releases the lock that the caller took. */
static int enlist(gm_descriptor *descriptor, int number) {
    int failure = number < 0 ? errno : 0;
    if (number >= 0) {
        descriptor->number = number;
        LIST_INSERT_HEAD(&open_descriptors, descriptor, link);
    }
    drop_lock();
    return failure;
}

int gm_descriptor_open(gm_descriptor *descriptor, const char *path, int flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    take_lock();
    /* Without O_NONBLOCK, opening a named pipe would wait for its other end. */
    return enlist(descriptor, gm_open(path, flags | O_NONBLOCK, 0666));
}

int gm_descriptor_duplicate(gm_descriptor *descriptor, const gm_descriptor *original) {
    take_lock();
    return enlist(descriptor, fcntl(original->number, F_DUPFD_CLOEXEC, GM_FIRST_DESCRIPTOR));
}

void gm_descriptor_close(gm_descriptor *descriptor) {
    if (descriptor->number < 0) {
        return;
    }
    take_lock();
    LIST_REMOVE(descriptor, link);
    close(descriptor->number);
    descriptor->number = -1;
    drop_lock();
}
