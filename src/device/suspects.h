/* The kernels that were launched and are not known to have finished. A driver reports a fault at
 * some later call and never says whose it was, so these are the ones that could be to blame. The
 * device's lock guards them. */
#pragma once

#include <stdint.h>

#include "base/status.h"

#define GM_EVERY_STREAM UINT64_MAX

enum {
    GM_MOST_SUSPECTS = 8
};

typedef struct {
    char name[64];
    uint64_t stream_id;
    uint64_t tick; /* of its last launch there */
} gm_suspect;

typedef struct {
    gm_suspect items[GM_MOST_SUSPECTS];
    size_t count;
    gm_suspect unlisted; /* summarizes those that did not fit; unused if its tick is 0 */
} gm_suspects;

void gm_suspects_add(gm_suspects *suspects, const char *name, uint64_t stream_id, uint64_t tick);

/* Removes the stream's launches up to `tick`, which have finished. */
void gm_suspects_clear(gm_suspects *suspects, uint64_t stream_id, uint64_t tick);

/* Appends the suspects' names to the error's message. */
void gm_suspects_blame(const gm_suspects *suspects, gm_error *error);
