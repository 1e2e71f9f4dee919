/* Starting threads, and detecting forks. Any thread may call these functions. */
#pragma once

#include <stdint.h>

/* Starts counting forks. Safe to call many times. */
void gm_process_watch_forks(void);

/* The epoch increases in a forked child. An object that was made in another epoch belongs to the
 * parent, and destroying it would use the parent's locks, files and driver. */
uint32_t gm_process_epoch(void);

/* The kernel's id of the calling thread. */
uint32_t gm_thread_id(void);

/* Starts a detached thread with every signal blocked, so that it receives none of the host's
 * signals and is never interrupted. Returns 0 or an errno. */
int gm_thread_start_without_signals(void *(*run)(void *), void *argument);
