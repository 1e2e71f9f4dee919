/* A child process that leads a process group of its own, so that stopping it stops whatever it
 * started. It is spawned and not forked, because the NVIDIA driver refuses a forked child.
 * All zeros is no child. One thread at a time may use one. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/status.h"

/* The child's descriptors. It shares standard output and error, and its input is empty. */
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

/* Runs `program FILE`, where the file holds `script`. A bare name is looked for on PATH. */
gm_kind gm_child_start(gm_child *child, const char *program, const char *script, gm_error *error);

/* False too in a forked process, to which the child does not belong. */
bool gm_child_is_running(const gm_child *child);

/* Sends its group what Ctrl-C would, which a terminal sends only to ours. */
void gm_child_interrupt(const gm_child *child);

/* Closes the child's input, gives it `patience` nanoseconds to end, kills its group and reaps it.
 * Gives its wait status, or -1 if the host program took that. */
int gm_child_stop(gm_child *child, uint64_t patience);
