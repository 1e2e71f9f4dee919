/* Counts the records that one logging resource has lost. A sink may learn of a loss long after the
 * write, when a buffer is flushed or a callback runs, so the counter is shared and reference
 * counted. Any thread may use it. It has its own lock, under which no other is taken. */
#pragma once

#include <stdint.h>

typedef struct gm_drops gm_drops;

typedef struct {
    char text[512];
} gm_drop_reason;

/* Returns NULL if the host is out of memory. */
gm_drops *gm_drops_create(void);
void gm_drops_retain(gm_drops *drops);
void gm_drops_release(gm_drops *drops);

void gm_drops_add(gm_drops *drops, uint64_t count, const char *reason);

/* Returns the count so far. If that is not zero, it sets `reason` to that of the latest loss. */
uint64_t gm_drops_read(gm_drops *drops, gm_drop_reason *reason);
