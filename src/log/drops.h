/* One writer's count of lost records. A sink may learn of a loss long after the write, when a
 * buffer is flushed or a callback runs, so the count is shared and reference counted. Any thread
 * may use it; its lock is taken after any other. */
#pragma once

#include <stdint.h>

typedef struct gm_drops gm_drops;

typedef struct {
    char text[512];
} gm_drop_reason;

/* NULL if the host is out of memory. */
gm_drops *gm_drops_create(void);
void gm_drops_retain(gm_drops *drops);
void gm_drops_release(gm_drops *drops);

void gm_drops_add(gm_drops *drops, uint64_t count, const char *reason);

/* The count so far. Sets `reason` to the last one if there was any. */
uint64_t gm_drops_read(gm_drops *drops, gm_drop_reason *reason);
