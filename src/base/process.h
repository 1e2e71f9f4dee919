/* Who is running: the thread, and whether the process has forked. */
#pragma once

#include <stdint.h>

/* Starts counting forks. Safe to call many times. */
void gm_process_watch_forks(void);

/* Rises in a forked child. An object that was made under another value belongs to the parent, and
 * cleaning it up would use the parent's locks, files and driver. */
uint32_t gm_process_epoch(void);

/* The kernel's id of the calling thread. */
uint32_t gm_thread_id(void);
