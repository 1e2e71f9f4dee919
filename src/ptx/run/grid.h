/* One host thread's share of a launch: it takes blocks from the grid, and schedules their warps. */
#pragma once

#include "base/size.h"
#include "ptx/run/machine.h"

/* No more blocks start while the launch holds this much host memory. */
#define GM_PTX_MOST_RESIDENT_BYTES (256 * GM_MIB)

/* About how many of the launch's blocks that holds. */
uint64_t gm_ptx_blocks_that_fit(const gm_ptx_entry *entry, const gm_ptx_launch *launch);

typedef struct gm_ptx_grid gm_ptx_grid;

/* Returns NULL if the host is out of memory. The arguments must outlive the result. */
gm_ptx_grid *gm_ptx_grid_create(gm_ptx_common *common, const gm_ptx_module *module,
                                const gm_ptx_entry *entry, const gm_ptx_launch *launch);

/* Runs for about `steps` instructions. Returns true if this thread has nothing more to do. */
bool gm_ptx_grid_run(gm_ptx_grid *run, uint64_t steps);

/* Adds this thread's result to the launch's, where the first failure stays, and frees `run`. */
void gm_ptx_grid_finish(gm_ptx_grid *run, gm_ptx_outcome *outcome);

/* fault.c: records a failure for which no thread of the kernel is to blame. */
void gm_ptx_fail_launch(const gm_ptx_kernel *kernel, gm_ptx_outcome *outcome, gm_ptx_ending ending,
                        const char *reason);

static inline uint64_t gm_ptx_block_count(const gm_ptx_launch *launch) {
    return (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
}
