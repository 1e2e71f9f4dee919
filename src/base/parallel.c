#include "base/parallel.h"

#include <assert.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/quota.h"
#include "base/size.h"

#define IDLE_NANOS (2 * GM_SECOND)

/* A loop lives on its caller's stack. It is in the pool's list while it has both pieces left and
 * room for another helper thread. */
typedef struct loop {
    gm_parallel_body *body;
    void *context;
    uint64_t count;
    uint64_t grain;
    uint64_t pieces;
    atomic_uint_fast64_t next_piece;

    /* Guarded by the pool's mutex. */
    struct loop *next;
    uint32_t room;
    uint32_t joined;
    uint32_t working;
} loop;

/* The mutex guards the rest. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t listed;
    pthread_cond_t left;
    loop *loops;
    uint32_t threads;
} pool;

/* Fixed by the first call. */
static uint32_t most_workers;
static cpu_set_t processors;

/* This also runs in a forked child, where the parent's threads and their loops are gone. */
static void empty_pool(void) {
    pthread_mutex_init(&pool.mutex, NULL);
    gm_clock_init_condition(&pool.listed);
    pthread_cond_init(&pool.left, NULL);
    pool.loops = NULL;
    pool.threads = 0;
}

static void set_up(void) {
    /* The main thread's mask, because the caller may be a thread that its host has pinned. */
    long count = sched_getaffinity(getpid(), sizeof processors, &processors) == 0
                     ? CPU_COUNT(&processors)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    const char *setting = getenv("GPUMEM_THREADS");
    long asked = setting ? strtol(setting, NULL, 10) : 0;
    uint64_t workers = asked > 0
                           ? (uint64_t)asked
                           : gm_min(count > 0 ? (uint64_t)count : 1,
                                    gm_quota_processors("/proc/self/cgroup", "/sys/fs/cgroup"));
    most_workers = (uint32_t)gm_min(workers, CPU_SETSIZE);
    empty_pool();
    pthread_atfork(NULL, NULL, empty_pool);
}

uint32_t gm_parallel_workers(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    return most_workers;
}

static void do_pieces(loop *self, uint32_t worker) {
    uint64_t piece;
    while ((piece = atomic_fetch_add_explicit(&self->next_piece, 1, memory_order_relaxed)) <
           self->pieces) {
        uint64_t first = piece * self->grain;
        self->body(self->context, first, first + gm_min(self->grain, self->count - first), worker);
    }
}

static void unlist(const loop *self) {
    for (loop **link = &pool.loops; *link; link = &(*link)->next) {
        if (*link == self) {
            *link = self->next;
            return;
        }
    }
}

static loop *wait_for_loop(void) {
    struct timespec deadline = gm_clock_timespec(gm_clock_steady() + IDLE_NANOS);
    while (!pool.loops && pthread_cond_timedwait(&pool.listed, &pool.mutex, &deadline) == 0) {
    }
    return pool.loops;
}

static void *help(void *unused) {
    pthread_setname_np(pthread_self(), "gpumem-compute");
    if (CPU_COUNT(&processors) > 0) {
        sched_setaffinity(0, sizeof processors, &processors);
    }
    pthread_mutex_lock(&pool.mutex);
    for (loop *job; (job = wait_for_loop()) != NULL;) {
        uint32_t worker = ++job->joined;
        job->working++;
        if (job->joined == job->room) {
            unlist(job);
        }
        pthread_mutex_unlock(&pool.mutex);
        do_pieces(job, worker);
        pthread_mutex_lock(&pool.mutex);
        unlist(job);
        if (--job->working == 0) {
            pthread_cond_broadcast(&pool.left);
        }
    }
    pool.threads--;
    pthread_mutex_unlock(&pool.mutex);
    return unused;
}

static void ask_for_help(loop *self) {
    uint32_t room = self->room;
    pthread_mutex_lock(&pool.mutex);
    self->next = pool.loops;
    pool.loops = self;
    while (pool.threads < room && gm_thread_start_without_signals(help, NULL) == 0) {
        pool.threads++;
    }
    pthread_mutex_unlock(&pool.mutex);
    for (uint32_t i = 0; i < room; i++) {
        pthread_cond_signal(&pool.listed);
    }
}

static void wait_for_helpers(loop *self) {
    pthread_mutex_lock(&pool.mutex);
    unlist(self);
    while (self->working > 0) {
        pthread_cond_wait(&pool.left, &pool.mutex);
    }
    pthread_mutex_unlock(&pool.mutex);
}

void gm_parallel_for(uint64_t count, uint64_t grain, gm_parallel_body *body, void *context) {
    assert(grain > 0);
    loop self = {.body = body, .context = context, .count = count, .grain = gm_max(grain, 1)};
    self.pieces = count / self.grain + (count % self.grain != 0);
    if (self.pieces <= 1 || gm_parallel_workers() == 1) {
        do_pieces(&self, 0);
        return;
    }
    self.room = (uint32_t)gm_min(self.pieces, most_workers) - 1;
    ask_for_help(&self);
    do_pieces(&self, 0);
    wait_for_helpers(&self);
}
