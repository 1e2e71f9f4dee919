/* A child process in its own process group, so that stopping it also stops whatever it started. It
 * is spawned rather than forked, because the NVIDIA driver does not work in a forked child. A
 * zeroed gm_child has no process. It has no lock. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/status.h"

/* The descriptors that the child is given. It shares our standard output and error, and its
 * standard input is empty. */
enum {
    GM_CHILD_SOCKET = 3,
    GM_CHILD_SCRIPT = 4,
    GM_CHILD_PARENT = 5 /* readable once the parent has ended; closed on kernels before 5.3 */
};

typedef struct {
    pid_t pid;
    int socket; /* our end; it does not block */
    uint32_t epoch;
} gm_child;

/* Runs `program FILE`, where the file holds `script`. A name without a slash is searched for on
 * PATH. */
gm_kind gm_child_start(gm_child *child, const char *program, const char *script, gm_error *error);

/* Also returns false after a fork, because the child belongs to the parent. */
bool gm_child_is_running(const gm_child *child);

/* Sends SIGINT to the child's group, because a terminal sends Ctrl-C only to our own group. */
void gm_child_interrupt(const gm_child *child);

/* Closes the socket, waits up to `patience` nanoseconds for the child to exit, and then kills its
 * group and reaps it. Returns its wait status, or -1 if the host program has reaped it already. */
int gm_child_stop(gm_child *child, uint64_t patience);
