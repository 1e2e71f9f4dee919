/* Sparse vector clocks. A clock maps keys to times, and NULL is the empty one. Clocks are immutable
 * tries that share their nodes, so a copy is free and a join costs only as much as the two differ.
 * A pool owns all nodes, and each variable that holds a clock owns one reference. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The host memory that a launch's checks may still take. */
typedef struct {
    uint64_t bytes;
    bool is_spent; /* an allocation was refused, so the checks' state is no longer complete */
} gm_ptx_allowance;

/* Returns false, and marks the allowance as spent, if it has fewer bytes. */
bool gm_ptx_allow(gm_ptx_allowance *allowance, uint64_t bytes);

/* Zeroed memory for free(), or NULL with the allowance marked as spent. */
void *gm_ptx_allocate(gm_ptx_allowance *allowance, size_t bytes);

/* Loads and stores before these times are known. A shuffle orders loads only. */
typedef struct {
    uint32_t loads;
    uint32_t stores;
} gm_ptx_times;

typedef struct gm_ptx_clock gm_ptx_clock;

typedef struct {
    gm_ptx_allowance *allowance;
    struct gm_ptx_clock_chunk *chunks;
    gm_ptx_clock *spare;
    struct gm_ptx_clock_memo *memos; /* recent joins, since a warp's lanes make much the same */
    uint32_t made;
    uint64_t steps; /* nodes that joins have visited */
} gm_ptx_clock_pool;

/* These two raise `*clock`. If the allowance runs out, it may lack some of what was added. */
void gm_ptx_clock_join(gm_ptx_clock_pool *pool, gm_ptx_clock **clock, gm_ptx_clock *other);
void gm_ptx_clock_raise(gm_ptx_clock_pool *pool, gm_ptx_clock **clock, uint64_t key,
                        gm_ptx_times times);

/* Zeros if the key is absent. */
gm_ptx_times gm_ptx_clock_get(const gm_ptx_clock *clock, uint64_t key);

void gm_ptx_clock_clear(gm_ptx_clock_pool *pool, gm_ptx_clock **clock);

/* Frees every clock of the pool, cleared or not. */
void gm_ptx_clock_pool_free(gm_ptx_clock_pool *pool);
