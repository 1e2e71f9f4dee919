/* supervise RUN TIMEOUT FOLDER OUTPUT [NAME=VALUE...] -- PROGRAM [ARGUMENT...]
 *
 * Runs a program for `gpumem exec`, and leaves no process of it behind. Orphans become our
 * children, so even one that starts a session of its own is found. RUN is the run's own
 * folder. An empty TIMEOUT, FOLDER or OUTPUT is none.
 *
 * Descriptor 3 is a pipe to gpumem: it gets one line on how the program ended, and
 * if gpumem closes it first, or dies, the program is killed. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    REPLY = 3
};

enum {
    RUN = 1,
    TIMEOUT,
    FOLDER,
    OUTPUT,
    FIRST_SETTING
};

/* For processes that outlive the program. */
#define GRACE (5 * GM_SECOND)

static bool redirect(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return file >= 0 && dup2(file, STDOUT_FILENO) >= 0 && dup2(file, STDERR_FILENO) >= 0;
}

static bool put_first(const char *variable, const char *first) {
    const char *rest = getenv(variable);
    char *joined;
    return asprintf(&joined, rest && *rest ? "%s=%s:%s" : "%s=%s", variable, first, rest) >= 0 &&
           putenv(joined) == 0;
}

/* The loader's lists cannot hold a name with a space or a colon, so they get a link to our folder.
 * AddressSanitizer would refuse to start after a library that is preloaded. */
static bool use_standins(char *own_path, const char *run) {
    char folder[PATH_MAX];
    char link[PATH_MAX];
    char runtimes[3 * PATH_MAX];
    snprintf(link, sizeof link, "%s/gpumem-exec", run);
    snprintf(runtimes, sizeof runtimes, "%s/libcudart.so.13:%s/libcudart.so.12", link, link);
    return realpath(dirname(own_path), folder) && symlink(folder, link) == 0 &&
           put_first("LD_LIBRARY_PATH", link) && put_first("LD_PRELOAD", runtimes) &&
           put_first("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static _Noreturn void become_program(char **words, const sigset_t *mask) {
    sigprocmask(SIG_SETMASK, mask, NULL);
    char **program = words + FIRST_SETTING;
    for (; strcmp(*program, "--") != 0; program++) {
        putenv(*program);
    }
    if (!use_standins(words[0], words[RUN])) {
        dprintf(REPLY, "unstarted cannot prepare %s: %s\n", words[RUN], strerror(errno));
    } else if (*words[FOLDER] && chdir(words[FOLDER]) != 0) {
        dprintf(REPLY, "unstarted cannot enter %s: %s\n", words[FOLDER], strerror(errno));
    } else if (*words[OUTPUT] && !redirect(words[OUTPUT])) {
        dprintf(REPLY, "unstarted cannot write %s: %s\n", words[OUTPUT], strerror(errno));
    } else {
        execvp(program[1], program + 1);
        dprintf(REPLY, "unstarted cannot run %s: %s\n", program[1], strerror(errno));
    }
    _exit(EXIT_FAILURE);
}

/* A process's name may hold anything, so its parent is found after the last parenthesis. */
static pid_t parent_in(const char *path) {
    char line[512] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    const char *end = strrchr(line, ')');
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

/* Killing a child makes its children ours. */
static void kill_all(void) {
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        glob_t found;
        if (glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found) != 0) {
            return;
        }
        for (size_t i = 0; i < found.gl_pathc; i++) {
            pid_t child = (pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
            if (parent_in(found.gl_pathv[i]) == getpid() && kill(child, SIGKILL) == 0) {
                waitpid(child, NULL, 0);
            }
        }
        globfree(&found);
    }
}

/* Returns once no process is left, or none is to be waited for. */
static void watch(pid_t program, int signals, uint64_t deadline) {
    for (;;) {
        int status;
        pid_t ended = waitpid(-1, &status, WNOHANG);
        if (ended == program && WIFSIGNALED(status)) {
            dprintf(REPLY, "signal %d (%s)\n", WTERMSIG(status), strsignal(WTERMSIG(status)));
        } else if (ended == program) {
            dprintf(REPLY, "exit %d\n", WEXITSTATUS(status));
        }
        uint64_t now = gm_clock_steady();
        if (ended == program) {
            program = -2;
            deadline = deadline < now + GRACE ? deadline : now + GRACE;
        }
        if (ended > 0) {
            continue;
        }
        if (ended < 0 || now >= deadline) {
            dprintf(REPLY, "timeout\n"); /* only the first line counts */
            return;
        }
        struct pollfd signs[] = {{.fd = signals, .events = POLLIN}, {.fd = REPLY}};
        struct timespec patience = gm_clock_timespec(deadline - now);
        struct signalfd_siginfo caught = {.ssi_signo = SIGCHLD};
        if ((ppoll(signs, 2, &patience, NULL) > 0 && signs[1].revents) ||
            (signs[0].revents && read(signals, &caught, sizeof caught) > 0 &&
             caught.ssi_signo != SIGCHLD)) {
            dprintf(REPLY, "signal %u (%s)\n", caught.ssi_signo, strsignal((int)caught.ssi_signo));
            return;
        }
    }
}

int main(int count, char **words) {
    if (count < FIRST_SETTING + 2 || fcntl(REPLY, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("supervise is a part of gpumem exec\n", stderr);
        return EXIT_FAILURE;
    }
    sigset_t watched;
    sigset_t usual;
    sigemptyset(&watched);
    const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigaddset(&watched, numbers[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &usual);
    int signals = signalfd(-1, &watched, SFD_CLOEXEC);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    off_t input = lseek(STDIN_FILENO, 0, SEEK_CUR);
    pid_t program = signals < 0 ? -1 : fork();
    if (program == 0) {
        become_program(words, &usual);
    }
    if (program < 0) {
        dprintf(REPLY, "unstarted cannot start a process: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    watch(program, signals,
          gm_clock_steady() + gm_clock_nanos(*words[TIMEOUT] ? strtod(words[TIMEOUT], NULL) : 1e9));
    kill_all();
    if (input >= 0) {
        lseek(STDIN_FILENO, input, SEEK_SET); /* for the next run */
    }
    return EXIT_SUCCESS;
}
