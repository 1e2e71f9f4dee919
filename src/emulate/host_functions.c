/* The thread that runs host functions, one at a time, as NVIDIA's driver has. A function may wait
 * for any thread of the program, so none of those can run it. */
#include <semaphore.h>

#include "base/clock.h"
#include "base/process.h"
#include "emulate/emulate.h"

/* Order depends on timing only after a function that takes longer. */
#define PATIENCE (GM_SECOND / 10)

static sem_t started;
static sem_t ended;
static gm_cu_host_function function;
static void *argument;
static const char *origin;

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static void *serve(void *unused) {
    emu_forbid_calls();
    for (;;) {
        wait_for(&started);
        function(argument);
        sem_post(&ended);
    }
    return unused;
}

static void start(gm_cu_host_function next, void *data, const char *place) {
    function = next;
    argument = data;
    origin = place;
    sem_post(&started);
}

static bool has_ended(gm_sim_wait how) {
    if (how == GM_WAIT_TO_END) {
        emu_tell("waiting", "%s", *origin ? origin : "an unknown line");
        wait_for(&ended);
        emu_tell("waiting", "%s", "");
        return true;
    }
    if (how == GM_WAIT_NOT) {
        return sem_trywait(&ended) == 0;
    }
    struct timespec deadline = gm_clock_timespec(gm_clock_wall() + PATIENCE);
    int result;
    while ((result = sem_timedwait(&ended, &deadline)) != 0 && errno == EINTR) {
    }
    return result == 0;
}

void emu_serve_host_functions(void) {
    static const gm_sim_runner runner = {start, has_ended, emu_can_watch};
    sem_init(&started, 0, 0);
    sem_init(&ended, 0, 0);
    if (gm_thread_start_without_signals(serve, NULL) == 0) {
        gm_sim_set_runner(emu_simulator(), &runner);
    }
}
