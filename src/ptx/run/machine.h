/* The state of a launch, and the operations that instructions use. gm_ptx_run owns all of it. Each
 * host thread has a machine and blocks of its own, and shares only the gm_ptx_common.
 *
 * A path is a set of a warp's lanes that are at the same instruction. Each lane has its own column
 * of registers and local memory, so paths at different call depths can have overlapping frames. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/random.h"
#include "ptx/check/clock.h"
#include "ptx/program.h"
#include "ptx/run/origin.h"

enum {
    GM_PTX_MOST_WARPS = 32,
    GM_PTX_BARRIERS = 16,
    GM_PTX_REMEMBERED_POLLS = 8,
    GM_PTX_CACHED_MAPPINGS = 256
};

#define GM_PTX_ALL_LANES UINT32_MAX

typedef uint64_t gm_ptx_lanes[GM_PTX_LANES];

typedef struct {
    gm_ptx_lanes lanes;
    gm_ptx_provenance provenance;
    uint32_t predicate; /* for a predicate register, one bit a lane */
    uint32_t junk;      /* lanes whose value is junk; see check/junk.c */
    uint32_t junk_cause;
    uint32_t padding;
} gm_ptx_register;

/* Local memory is interleaved so that it can grow. No aligned access spans two of these. */
typedef struct {
    uint8_t lanes[GM_PTX_LANES][GM_PTX_WIDEST_ACCESS];
    gm_ptx_provenance words[GM_PTX_WIDEST_ACCESS / sizeof(uint64_t)];
    uint32_t written[GM_PTX_LANES]; /* one bit a byte, for the checks */
} gm_ptx_local_row;

/* A warp's registers and local memory. When the warp exits, a later one reuses them. */
typedef struct gm_ptx_stack {
    gm_ptx_register *registers;
    size_t register_count;
    gm_ptx_local_row *rows;
    size_t row_count;
    bool has_had_junk; /* in a register */
    struct gm_ptx_stack *next_spare;
} gm_ptx_stack;

typedef enum {
    GM_PTX_READY,
    GM_PTX_AWAITING_LANES,       /* at a shuffle, a vote or the like */
    GM_PTX_AWAITING_CONVERGENCE, /* at a matrix instruction, which needs all 32 lanes */
    GM_PTX_AWAITING_WARP,        /* at a barrier that the rest of the warp has yet to reach */
    GM_PTX_AWAITING_BLOCK
} gm_ptx_path_state;

typedef struct {
    uint32_t lanes;
    uint32_t pc; /* the next instruction; a path that waits does so at the one before */
    uint32_t register_base;
    uint32_t frame_base;
    uint32_t frame_end;
    uint32_t depth;
    gm_ptx_path_state state;
    uint8_t barrier;
    bool has_yielded; /* it seems to be spinning, so other paths run first */
} gm_ptx_path;

typedef struct {
    gm_ptx_path paths[GM_PTX_LANES];
    size_t path_count;
    uint32_t index; /* in its block */
    uint32_t alive;
    uint32_t carries;
    gm_ptx_stack *stack;
    uint64_t
        polls[GM_PTX_REMEMBERED_POLLS]; /* hashes of recent polling loads, to detect spinning */
    uint64_t divergence;                /* instructions run while another path was kept waiting */

    /* The inputs and member masks of the lanes that are at a warp collective. */
    gm_ptx_lanes inputs;
    uint32_t members[GM_PTX_LANES];
    bool inputs_are_tainted;

    bool has_junk; /* the checks must follow it through each instruction */
} gm_ptx_warp;

typedef struct {
    uint32_t expected_warps; /* 0 for all */
    uint32_t arrived_warps;
    uint32_t waiting_warps;
    uint32_t all_votes;
    uint32_t true_votes;
} gm_ptx_barrier;

typedef struct gm_ptx_checker gm_ptx_checker;
typedef struct gm_ptx_block_checks gm_ptx_block_checks;

typedef struct {
    uint32_t index[3];
    uint64_t number;
    uint32_t warps_alive;
    uint8_t *shared;
    gm_ptx_block_checks *checks; /* the checker owns it */
    gm_ptx_barrier barriers[GM_PTX_BARRIERS];
    uint32_t barriers_in_use; /* those that any warp has reached */
    gm_ptx_warp warps[];
} gm_ptx_block;

/* What the host threads of one launch share. */
typedef struct {
    bool is_parallel; /* set before a second thread starts */
    atomic_bool has_failed;
    atomic_uint_fast64_t started_blocks;
    atomic_uint_fast64_t host_bytes; /* held by stacks and blocks */

    /* See gm_ptx_lock_memory. It is taken before `lock`. */
    pthread_mutex_t memory_lock;

    /* Guards the rest, the launch's outcome, and calls of the launch's `map`. */
    pthread_mutex_t lock;
    uint64_t ended_blocks;
    uint32_t running_threads;
    uint32_t expired_threads; /* those that have reached the step limit since a block last ended */
} gm_ptx_common;

struct gm_ptx_machine {
    gm_ptx_common *common;
    const gm_ptx_module *module;
    const gm_ptx_entry *entry;
    const gm_ptx_launch *launch;
    gm_ptx_outcome *outcome; /* this thread's own */
    gm_random random;
    uint32_t thread_count;
    uint32_t warp_count;
    uint32_t shared_bytes;
    uint32_t *shared_offsets;                                   /* by variable */
    uint16_t (*thread_index)[GM_PTX_MOST_WARPS * GM_PTX_LANES]; /* by component and thread */
    gm_ptx_stack *spare_stacks;
    uint64_t clock;   /* counts instructions, and the work of those that do a lot */
    uint64_t slept;   /* nanoseconds */
    uint64_t changes; /* counts instructions that may have changed shared or global memory */
    bool has_stored_taint;
    gm_ptx_checker *checker; /* see check/check.h */
    gm_ptx_allowance allowance;

    /* The instruction being executed. */
    gm_ptx_block *block;
    gm_ptx_warp *warp;
    gm_ptx_path *path;
    gm_ptx_register *registers; /* the path's frame */
    const gm_ptx_instruction *instruction;
    const gm_ptx_operand *results;
    const gm_ptx_operand *sources;
    uint32_t active;  /* the path's lanes that passed the guard; never none */
    bool must_choose; /* the paths have changed, or the launch has failed */

    gm_ptx_mapping mappings[GM_PTX_CACHED_MAPPINGS]; /* recent results of the launch's `map` */
};

static inline bool gm_ptx_has_failed(const gm_ptx_machine *machine) {
    return machine->outcome->ending != GM_PTX_FINISHED;
}

static inline unsigned gm_ptx_first_lane(uint32_t lanes) {
    return (unsigned)__builtin_ctz(lanes);
}

/* Runs the statement that follows once for each lane in the mask. */
#define GM_PTX_EACH_LANE(lane, mask)                                                               \
    for (uint32_t lane##_left = (mask), lane = 0;                                                  \
         lane##_left != 0 && (lane = gm_ptx_first_lane(lane##_left), true);                        \
         lane##_left &= lane##_left - 1)

/* Those of `lanes` that hold `value`. */
static inline uint32_t gm_ptx_lanes_equal(const uint64_t *values, uint32_t lanes, uint64_t value) {
    uint32_t equal = 0;
    GM_PTX_EACH_LANE(lane, lanes) {
        equal |= (uint32_t)(values[lane] == value) << lane;
    }
    return equal;
}

/* registers.c: returns an operand's 32 values: the register itself, or a copy in `scratch`. */
const uint64_t *gm_ptx_read(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                            uint64_t *scratch);
void gm_ptx_read_copy(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                      uint64_t *lanes);
uint64_t gm_ptx_origin_of(const gm_ptx_machine *machine, const gm_ptx_operand *operand);

/* Changes only the active lanes. */
void gm_ptx_write(gm_ptx_machine *machine, const gm_ptx_operand *operand, const uint64_t *values,
                  uint64_t origin);
void gm_ptx_write_all(gm_ptx_machine *machine, const gm_ptx_operand *operand, uint64_t value);

/* The lanes whose lowest bit is set. */
uint32_t gm_ptx_mask_of(const uint64_t *values);

/* Executes a form that has `lane` or `loops`. A second result gets the first one's bit 1. */
void gm_ptx_compute(gm_ptx_machine *machine);
void gm_ptx_compute_wide(gm_ptx_machine *machine); /* the same, for hosts with wide vectors */

/* warp.c: makes `path` the one being executed, at `instruction`, with all its lanes active. */
void gm_ptx_select(gm_ptx_machine *machine, gm_ptx_path *path,
                   const gm_ptx_instruction *instruction);

/* Moves `lanes` to a new path and returns it. If they are all of `path`, returns `path`. */
gm_ptx_path *gm_ptx_split(gm_ptx_machine *machine, gm_ptx_path *path, uint32_t lanes);

/* For an instruction that all 32 lanes execute as one. Returns true if they are all active.
 * Otherwise the active ones wait, and execute it again when the others have arrived. */
bool gm_ptx_converge(gm_ptx_machine *machine);

/* Ends the active lanes' threads. */
void gm_ptx_exit(gm_ptx_machine *machine);

/* Records what a polling load or atomic read. A path that reads the same values again yields. */
void gm_ptx_note_poll(gm_ptx_machine *machine, const uint64_t *addresses, const uint64_t *values);

typedef enum {
    GM_PTX_STUCK, /* nothing could run */
    GM_PTX_SPUN,  /* every runnable path is spinning */
    GM_PTX_RAN
} gm_ptx_turn;

gm_ptx_turn gm_ptx_run_warp(gm_ptx_machine *machine, gm_ptx_warp *warp, uint64_t instructions);

/* stack.c: gives the current warp a stack. Returns false if that fails the launch. */
bool gm_ptx_stack_take(gm_ptx_machine *machine);
void gm_ptx_stack_give_back(gm_ptx_machine *machine, gm_ptx_warp *warp);
void gm_ptx_stacks_free(gm_ptx_machine *machine);

/* Makes room for the function's frame at the path's bases, which may move the registers, and fills
 * its local memory with junk. False if the launch fails. */
bool gm_ptx_enter(gm_ptx_machine *machine, gm_ptx_path *path, const gm_ptx_function *function);

/* `bytes` is a multiple of 8. */
void gm_ptx_fill_junk(gm_ptx_machine *machine, uint8_t *memory, size_t bytes);

static inline gm_ptx_local_row *gm_ptx_local_row_at(const gm_ptx_machine *machine,
                                                    uint64_t offset) {
    return &machine->warp->stack->rows[offset / GM_PTX_WIDEST_ACCESS];
}

static inline uint8_t *gm_ptx_local_bytes(const gm_ptx_machine *machine, unsigned lane,
                                          uint64_t offset) {
    return &gm_ptx_local_row_at(machine, offset)->lanes[lane][offset % GM_PTX_WIDEST_ACCESS];
}

static inline gm_ptx_provenance *gm_ptx_local_word(const gm_ptx_machine *machine, uint64_t offset) {
    return &gm_ptx_local_row_at(machine, offset)
                ->words[offset % GM_PTX_WIDEST_ACCESS / sizeof(uint64_t)];
}

/* fault.c: fails the launch at a lane of the current warp, unless it has failed already. */
void gm_ptx_fault(gm_ptx_machine *machine, gm_ptx_ending ending, unsigned lane, const char *format,
                  ...) GM_PRINTF(4, 5);

void gm_ptx_thread_of(const gm_ptx_machine *machine, unsigned lane, uint32_t *thread);

/* These resume the lanes that wait at a warp collective or a barrier, if it is now complete. */
void gm_ptx_release_lanes(gm_ptx_machine *machine);
void gm_ptx_release_barriers(gm_ptx_machine *machine);

/* Calls and returns, in instructions/call.c. */
void gm_ptx_call(gm_ptx_machine *machine);
void gm_ptx_return(gm_ptx_machine *machine);

/* One lane of a call's argument or result, of at most 8 bytes. */
uint64_t gm_ptx_passed_get(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                           unsigned lane);
void gm_ptx_passed_set(gm_ptx_machine *machine, const gm_ptx_operand *operand,
                       const uint64_t *values);
