/* Loops shared among the host's processors. The worker threads start when a loop first needs them,
 * take no signals, and end when they have been idle for a while; a forked child starts its own.
 * Any number of threads may run loops at once, and a body may run a loop of its own. */
#pragma once

#include <stdint.h>

/* Does items [first, end). Calls that overlap in time have different values of `worker`, all below
 * both gm_parallel_workers() and the number of pieces, so it can index the loop's scratch memory.
 */
typedef void gm_parallel_body(void *context, uint64_t first, uint64_t end, uint32_t worker);

/* The most threads that share a loop, the caller among them: GPUMEM_THREADS, or else the processors
 * that the process may use. At least 1, and fixed by the first call. */
uint32_t gm_parallel_workers(void);

/* Covers [0, count) in pieces of `grain` items, which start at multiples of `grain` and are handed
 * out in rising order, and returns when all are done. It cannot fail: what no other thread takes,
 * the caller does. A piece should be some tens of microseconds of work or more. */
void gm_parallel_for(uint64_t count, uint64_t grain, gm_parallel_body *body, void *context);
