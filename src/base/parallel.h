/* Parallel loops on the host's processors. Worker threads start when a loop first needs them, block
 * all signals, and exit after being idle for a while. A forked child starts its own. Any number of
 * threads may run loops at once, and loops may nest. */
#pragma once

#include <stdint.h>

/* Processes the items in [first, end). Concurrent calls get different values of `worker`, so it can
 * index the loop's scratch memory. It is below both gm_parallel_workers() and the number of
 * pieces. */
typedef void gm_parallel_body(void *context, uint64_t first, uint64_t end, uint32_t worker);

/* The maximum number of threads in one loop, including the caller: GPUMEM_THREADS, or else the
 * number of processors that the process may use. It is at least 1, and is fixed by the first
 * call. */
uint32_t gm_parallel_workers(void);

/* Splits [0, count) into pieces of `grain` items, hands them out in ascending order, and returns
 * when all are done. It cannot fail, because the caller runs any piece that no other thread takes.
 * A piece should be at least some tens of microseconds of work. */
void gm_parallel_for(uint64_t count, uint64_t grain, gm_parallel_body *body, void *context);
