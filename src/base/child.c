#include "base/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/process.h"

enum {
    GIVEN_COUNT = 3,
    FIRST_UNUSED = GM_CHILD_SOCKET + GIVEN_COUNT
};

static void close_if_open(int descriptor) {
    if (descriptor >= 0) {
        close(descriptor);
    }
}

/* Moves a descriptor above the numbers that the child is given, so that duplicating one onto its
 * number cannot overwrite another. */
static int lift(int descriptor) {
    return gm_move_descriptor_up(descriptor, FIRST_UNUSED);
}

static int arrange_descriptors(posix_spawn_file_actions_t *actions, const int given[GIVEN_COUNT]) {
    int number = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int i = 0; i < GIVEN_COUNT && number == 0; i++) {
        number = given[i] < 0
                     ? posix_spawn_file_actions_addclose(actions, GM_CHILD_SOCKET + i)
                     : posix_spawn_file_actions_adddup2(actions, given[i], GM_CHILD_SOCKET + i);
    }
#if defined __GLIBC__ && __GLIBC_MINOR__ >= 34
    /* Lua's files stay open across exec, and a pipe held by the child would never reach its end. */
    number = number ? number : posix_spawn_file_actions_addclosefrom_np(actions, FIRST_UNUSED);
#endif
    return number;
}

/* sigfillset will not do: with an old glibc, the spawn fails on a signal that cannot be reset. */
static sigset_t resettable_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number != SIGKILL && number != SIGSTOP && (number <= SIGSYS || number >= SIGRTMIN)) {
            sigaddset(&signals, number);
        }
    }
    return signals;
}

/* Returns 0 or an errno. */
static int spawn(pid_t *pid, const char *program, const int given[GIVEN_COUNT]) {
    sigset_t none;
    sigset_t all = resettable_signals();
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int number = arrange_descriptors(&actions, given);
    if (number == 0) {
        _Static_assert(GM_CHILD_SCRIPT == 4, "the path below names it");
        char *words[] = {(char *)program, "/proc/self/fd/4", NULL};
        number = posix_spawnp(pid, program, &actions, &attributes, words, environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return number;
}

gm_kind gm_child_start(gm_child *child, const char *program, const char *script, gm_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return gm_fail_system(error, errno, "cannot start %s", program);
    }
    int ours = lift(ends[0]);
    int theirs = lift(ends[1]);
    int file = lift(memfd_create("gpumem-worker", MFD_CLOEXEC));
    int number = ours < 0 || theirs < 0 || file < 0 || fcntl(ours, F_SETFL, O_NONBLOCK) != 0
                     ? errno
                     : gm_write_all_without_signals(file, 0, script, strlen(script));
    int given[GIVEN_COUNT] = {theirs, file, lift((int)syscall(SYS_pidfd_open, getpid(), 0))};
    pid_t pid = 0;
    number = number ? number : spawn(&pid, program, given);
    for (int i = 0; i < GIVEN_COUNT; i++) {
        close_if_open(given[i]);
    }
    if (number != 0) {
        close_if_open(ours);
        return gm_fail_system(error, number, "cannot start %s", program);
    }
    *child = (gm_child){.pid = pid, .socket = ours, .epoch = gm_process_epoch()};
    return GM_OK;
}

typedef enum {
    RUNNING,
    ENDED,
    NOT_OURS /* the host reaped it, so its number may be someone else's by now */
} standing;

static standing look_at(const gm_child *child) {
    siginfo_t info = {0};
    if (child->pid == 0 || child->epoch != gm_process_epoch() ||
        waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
        return NOT_OURS;
    }
    return info.si_pid == 0 ? RUNNING : ENDED;
}

bool gm_child_is_running(const gm_child *child) {
    return look_at(child) == RUNNING;
}

void gm_child_interrupt(const gm_child *child) {
    if (gm_child_is_running(child)) {
        kill(-child->pid, SIGINT);
    }
}

int gm_child_stop(gm_child *child, uint64_t patience) {
    if (gm_child_is_running(child)) {
        shutdown(child->socket, SHUT_WR);
    }
    uint64_t deadline = gm_clock_steady() + patience;
    while (gm_child_is_running(child) && gm_clock_steady() < deadline) {
        gm_clock_sleep(GM_SECOND / 2000);
    }
    int status = -1;
    if (look_at(child) != NOT_OURS) {
        kill(-child->pid, SIGKILL);
        kill(child->pid, SIGKILL); /* it may have left its group */
        while (waitpid(child->pid, &status, 0) < 0 && errno == EINTR) {
        }
    }
    if (child->pid != 0) {
        close(child->socket);
    }
    *child = (gm_child){0};
    return status;
}
