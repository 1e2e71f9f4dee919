/* The allocator behind malloc and free in kernels. It has no lock: a kernel that can call either
 * runs on one thread, and other kernels only look addresses up. */
#pragma once

#include "ptx/program.h"

bool gm_ptx_heap_spans(const gm_ptx_heap *heap, uint64_t address);

/* Returns the new block's address, or 0 if there is no room. Adds the work done, in instructions,
 * to `*cost`, as the next does too. */
uint64_t gm_ptx_heap_allocate(gm_ptx_heap *heap, uint64_t bytes, uint64_t *cost);

/* Returns false, and changes nothing, unless a live block starts at `address`. */
bool gm_ptx_heap_release(gm_ptx_heap *heap, uint64_t address, uint64_t *cost);

/* Returns the host address of a heap address. `*room` gets the bytes from there to the end of its
 * block, or 0 if it is in none. */
uint8_t *gm_ptx_heap_locate(gm_ptx_heap *heap, uint64_t address, uint64_t *room);
