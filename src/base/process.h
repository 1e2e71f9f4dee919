/* Threads, and whether the process has forked. Any thread may call these. */
#pragma once

#include <stdint.h>

/* Starts counting forks. Safe to call many times. */
void gm_process_watch_forks(void);

/* Rises in a forked child. An object that was made under another value belongs to the parent, and
 * cleaning it up would use the parent's locks, files and driver. */
uint32_t gm_process_epoch(void);

/* The kernel's id of the calling thread. */
uint32_t gm_thread_id(void);

/* Starts a detached thread with every signal blocked, so that it takes none of the host's and is
 * never interrupted. Gives 0 or an errno. */
int gm_thread_start_deaf(void *(*run)(void *), void *argument);
