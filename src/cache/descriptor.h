/* File descriptors that a forked child does not keep.
 *
 * A lock belongs to the open file, which a child shares. If it kept its copy, the lock would
 * outlive a killed parent, and both could hold it at once. So the child's copies are closed as it
 * starts, and read -1 there. A gm_descriptor must not move while it is open. */
#pragma once

#include <sys/queue.h>

typedef struct gm_descriptor {
    int number; /* -1 while closed */
    LIST_ENTRY(gm_descriptor) link;
} gm_descriptor;

#define GM_NO_DESCRIPTOR ((gm_descriptor){.number = -1})

/* Each gives 0 or an errno. */
int gm_descriptor_open(gm_descriptor *descriptor, const char *path, int flags);
int gm_descriptor_duplicate(gm_descriptor *descriptor, const gm_descriptor *original);

void gm_descriptor_close(gm_descriptor *descriptor);
