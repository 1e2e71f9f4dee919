#include "base/process.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Written only in a new child, which has one thread. */
static uint32_t epoch;
static _Thread_local uint32_t thread_id;

static void enter_child(void) {
    epoch++;
    thread_id = 0;
}

static void register_handler(void) {
    pthread_atfork(NULL, NULL, enter_child);
}

void gm_process_watch_forks(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
}

uint32_t gm_process_epoch(void) {
    return epoch;
}

uint32_t gm_thread_id(void) {
    if (thread_id == 0) {
        thread_id = (uint32_t)syscall(SYS_gettid);
    }
    return thread_id;
}

int gm_thread_start_without_signals(void *(*run)(void *), void *argument) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure ? failure : pthread_detach(thread);
}
