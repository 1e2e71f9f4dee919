/* The checks inside a kernel: what the interpreter tells them. They exist only in a launch that has
 * a `report` callback, which runs on one host thread. The machine owns its checker.
 *
 * Call these only while gm_ptx_is_checked is true. Each concerns the machine's current block, warp
 * and instruction. */
#pragma once

#include "ptx/run/access.h"

/* False in an unchecked launch, and once the checks have run out of memory. */
static inline bool gm_ptx_is_checked(const gm_ptx_machine *machine) {
    return machine->checker && !machine->allowance.is_spent;
}

/* checker.c. The first and the last are for any launch; the last reports all findings. */
void gm_ptx_checks_begin(gm_ptx_machine *machine);
void gm_ptx_checks_start_block(gm_ptx_machine *machine, gm_ptx_block *block);
void gm_ptx_checks_note_oldest(gm_ptx_machine *machine, const gm_ptx_block *oldest_running);
void gm_ptx_checks_end(gm_ptx_machine *machine, gm_ptx_outcome *outcome);

/* accesses.c: call these before any byte moves. The second is for the shared fast path. */
void gm_ptx_check_span(gm_ptx_machine *machine, const gm_ptx_request *request,
                       const gm_ptx_span *span);
void gm_ptx_check_shared_load(gm_ptx_machine *machine, const uint32_t *offsets, uint32_t bytes);

/* copies.c: cp.async. A wait leaves the latest `kept_groups` pending. */
void gm_ptx_order_commit(gm_ptx_machine *machine);
void gm_ptx_order_copies(gm_ptx_machine *machine, uint64_t kept_groups, bool takes_uncommitted);

/* order.c */
void gm_ptx_order_fence(gm_ptx_machine *machine);
void gm_ptx_order_lanes(gm_ptx_machine *machine, uint32_t lanes, bool orders_stores);

/* The warp has arrived at a barrier with a thread count; and a barrier is about to open. */
void gm_ptx_order_arrival(gm_ptx_machine *machine, unsigned number);
void gm_ptx_order_barrier(gm_ptx_machine *machine, unsigned number);

/* For the mbarrier at a shared offset: a lane arrives, its phase ends, and a lane sees that. */
void gm_ptx_order_phase_arrival(gm_ptx_machine *machine, unsigned lane, uint32_t offset);
void gm_ptx_order_phase_end(gm_ptx_machine *machine, uint32_t offset);
void gm_ptx_order_phase_wait(gm_ptx_machine *machine, unsigned lane, uint32_t offset);

/* barriers.c: the active lanes give these masks; `lanes` complete a warp collective; a barrier is
 * about to open; and a lane waits for threads that never come. */
void gm_ptx_check_masks(gm_ptx_machine *machine, const uint64_t *masks);
void gm_ptx_check_collective(gm_ptx_machine *machine, uint32_t lanes);
void gm_ptx_check_barrier(gm_ptx_machine *machine, unsigned number);
void gm_ptx_check_deadlock(gm_ptx_machine *machine, unsigned lane);

/* junk.c: call the first before each instruction of a warp that `has_junk`, even if no lane is
 * active. The second gives a lane of a shuffle the state of its source lane. */
void gm_ptx_follow_junk(gm_ptx_machine *machine, const gm_ptx_instruction *instruction,
                        uint32_t active);
void gm_ptx_shuffle_junk(gm_ptx_machine *machine, unsigned lane, unsigned source);
