/* File descriptors that are closed in a forked child.
 *
 * A flock belongs to the open file description, which a child shares. If the child kept its
 * descriptor, the lock would outlive a killed parent, and both processes could hold it at once. So
 * a fork handler closes the child's copies and sets their numbers to -1. An open gm_descriptor is
 * in a process-wide list, which has its own mutex, so it must not move. */
#pragma once

#include <sys/queue.h>

typedef struct gm_descriptor {
    int number; /* -1 while closed */
    LIST_ENTRY(gm_descriptor) link;
} gm_descriptor;

#define GM_NO_DESCRIPTOR ((gm_descriptor){.number = -1})

/* Both return 0 or an errno. */
int gm_descriptor_open(gm_descriptor *descriptor, const char *path, int flags);
int gm_descriptor_duplicate(gm_descriptor *descriptor, const gm_descriptor *original);

void gm_descriptor_close(gm_descriptor *descriptor);
