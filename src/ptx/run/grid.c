/* Starts blocks, and schedules them and their warps in an order given by the seed.
 *
 * One block runs to its end, unless it spins or runs long. Then others start, in case it is waiting
 * for one of them. */
#include "ptx/run/grid.h"

#include <sched.h>
#include <stdlib.h>

#include "ptx/check/check.h"
#include "ptx/instructions/form.h"

enum {
    /* Blocks are shuffled in batches, because programs may count on lower ones starting first. */
    BATCH = 128,
    MOST_RESIDENTS = 1024,
    LONGEST_BLOCK_TURN = 1 << 18,
    TURNS_IN_STEP_LIMIT = 16,
    SHORTEST_WARP_TURN = 64,
    LONGEST_WARP_TURN = 1024
};

struct gm_ptx_grid {
    gm_ptx_machine machine;
    gm_ptx_outcome outcome;
    uint64_t block_count;
    uint32_t batch[BATCH];
    uint64_t batch_size; /* all of a batch must fit at once, since any may wait for any other */

    uint64_t deadline;     /* on the machine's clock */
    uint64_t ended_blocks; /* the launch's count when the deadline was set */
    bool has_expired;

    /* The residents, oldest first, and then blocks that have ended and can be used again. */
    gm_ptx_block *blocks[MOST_RESIDENTS];
    size_t resident_count;
    size_t made_count;
    uint16_t thread_index[3][GM_PTX_MOST_WARPS * GM_PTX_LANES];
};

uint64_t gm_ptx_blocks_that_fit(const gm_ptx_entry *entry, const gm_ptx_launch *launch) {
    uint64_t threads = (uint64_t)launch->block[0] * launch->block[1] * launch->block[2];
    uint64_t warp_bytes = sizeof(gm_ptx_warp) + entry->register_count * sizeof(gm_ptx_register) +
                          entry->frame_bytes / GM_PTX_WIDEST_ACCESS * sizeof(gm_ptx_local_row);
    uint64_t block_bytes = (threads + GM_PTX_LANES - 1) / GM_PTX_LANES * warp_bytes +
                           entry->kernel.shared_bytes + launch->shared_bytes;
    return GM_PTX_MOST_RESIDENT_BYTES / block_bytes;
}

static void shuffle(gm_random *random, uint32_t *order, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = (uint32_t)((gm_random_next(random) >> 32) * (i + 1) >> 32);
        order[i] = order[place];
        order[place] = i;
    }
}

static void extend_deadline(gm_ptx_grid *run, uint64_t steps) {
    run->deadline = run->machine.clock + gm_min(steps, UINT64_MAX - run->machine.clock);
}

/* The caller holds the lock. */
static void renew_deadline(gm_ptx_grid *run) {
    extend_deadline(run, run->machine.launch->step_limit);
    run->ended_blocks = run->machine.common->ended_blocks;
    run->has_expired = false;
}

/* A thread may be spinning for a block of another thread, which the host may not even be running.
 * So a launch times out only when every thread has reached the step limit with no block ending. */
static bool has_timed_out(gm_ptx_grid *run) {
    gm_ptx_common *common = run->machine.common;
    if (run->machine.clock < run->deadline) {
        return false;
    }
    pthread_mutex_lock(&common->lock);
    if (run->ended_blocks != common->ended_blocks) {
        renew_deadline(run);
    } else {
        common->expired_threads += !run->has_expired;
        run->has_expired = true;
        extend_deadline(run, LONGEST_WARP_TURN);
    }
    bool have_all_expired = run->has_expired && common->expired_threads == common->running_threads;
    pthread_mutex_unlock(&common->lock);
    return have_all_expired;
}

static bool must_stop(const gm_ptx_grid *run) {
    return gm_ptx_has_failed(&run->machine) || atomic_load(&run->machine.common->has_failed);
}

static bool make_block(gm_ptx_grid *run) {
    gm_ptx_machine *machine = &run->machine;
    size_t head = sizeof(gm_ptx_block) + machine->warp_count * sizeof(gm_ptx_warp);
    size_t bytes = head + gm_round_up(machine->shared_bytes, sizeof(uint64_t));
    gm_ptx_block *block = calloc(1, bytes);
    if (!block) {
        gm_ptx_fail_launch(&machine->entry->kernel, machine->outcome, GM_PTX_HOST_MEMORY,
                           "the host is out of memory");
        return false;
    }
    block->shared = (uint8_t *)block + head;
    atomic_fetch_add(&machine->common->host_bytes, bytes);
    run->blocks[run->made_count++] = block;
    return true;
}

/* The number of the block that is the launch's `index`th to start. */
static uint64_t block_number(gm_ptx_grid *run, uint64_t index) {
    if (run->machine.launch->map) {
        return index;
    }
    uint64_t place = index % run->batch_size;
    if (place == 0) {
        shuffle(&run->machine.random, run->batch,
                (uint32_t)gm_min(run->block_count - index, run->batch_size));
    }
    return index - place + run->batch[place];
}

static void start_block(gm_ptx_grid *run) {
    gm_ptx_machine *machine = &run->machine;
    uint64_t index = atomic_fetch_add(&machine->common->started_blocks, 1);
    if (index >= run->block_count || (run->resident_count == run->made_count && !make_block(run))) {
        return;
    }
    const uint32_t *size = machine->launch->grid;
    gm_ptx_block *block = run->blocks[run->resident_count++];
    block->number = block_number(run, index);
    block->index[0] = (uint32_t)(block->number % size[0]);
    block->index[1] = (uint32_t)(block->number / size[0] % size[1]);
    block->index[2] = (uint32_t)(block->number / size[0] / size[1]);
    block->warps_alive = machine->warp_count;
    block->barriers_in_use = 0;
    memset(block->barriers, 0, sizeof block->barriers);
    gm_ptx_fill_junk(machine, block->shared, gm_round_up(machine->shared_bytes, sizeof(uint64_t)));
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        gm_ptx_warp *warp = &block->warps[i];
        uint64_t threads = gm_min(machine->thread_count - i * GM_PTX_LANES, GM_PTX_LANES);
        warp->index = i;
        warp->alive = (uint32_t)gm_ptx_ones((unsigned)threads);
        warp->paths[0] = (gm_ptx_path){.lanes = warp->alive};
        warp->path_count = 1;
        warp->divergence = 0;
        warp->inputs_are_tainted = false;
        warp->has_junk = false;
        memset(warp->polls, 0, sizeof warp->polls);
    }
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_checks_start_block(machine, block);
    }
}

static bool has_blocks_to_start(const gm_ptx_grid *run) {
    return atomic_load(&run->machine.common->started_blocks) < run->block_count;
}

static bool can_start_block(const gm_ptx_grid *run) {
    /* A block that has ended leaves its memory to the next. */
    bool has_room = run->resident_count < run->made_count ||
                    (run->resident_count < MOST_RESIDENTS &&
                     atomic_load(&run->machine.common->host_bytes) < GM_PTX_MOST_RESIDENT_BYTES);
    return has_blocks_to_start(run) && (has_room || run->resident_count == 0);
}

/* Finds a path that keeps the block from ending, and makes its warp and instruction current. */
static const gm_ptx_path *find_stalled(gm_ptx_machine *machine, gm_ptx_block *block) {
    const gm_ptx_path *stalled = NULL;
    machine->block = block;
    for (gm_ptx_warp *warp = block->warps; warp < block->warps + machine->warp_count; warp++) {
        for (size_t i = 0; warp->stack && i < warp->path_count; i++) {
            if (!stalled || warp->paths[i].state < stalled->state) {
                stalled = &warp->paths[i];
                machine->warp = warp;
            }
        }
    }
    if (stalled) {
        machine->instruction =
            &machine->module->code.items[stalled->pc - (stalled->state != GM_PTX_READY)];
    }
    return stalled;
}

static void time_out(gm_ptx_machine *machine, gm_ptx_block *block, bool is_deadlock) {
    const gm_ptx_path *stalled = find_stalled(machine, block);
    if (!stalled) {
        gm_ptx_fail_launch(&machine->entry->kernel, machine->outcome, GM_PTX_TIMEOUT, "timed out");
        return;
    }
    unsigned lane = gm_ptx_first_lane(stalled->lanes);
    if (is_deadlock && gm_ptx_is_checked(machine)) {
        gm_ptx_check_deadlock(machine, lane);
    }
    if (!is_deadlock) {
        gm_ptx_fault(machine, GM_PTX_TIMEOUT, lane,
                     "timed out: no block has ended in %llu instructions",
                     (unsigned long long)machine->launch->step_limit);
    } else if (stalled->state == GM_PTX_AWAITING_LANES) {
        gm_ptx_fault(machine, GM_PTX_TIMEOUT, lane,
                     "a deadlock: it waits for lanes of the mask 0x%08x that never come",
                     machine->warp->members[lane]);
    } else if (stalled->state == GM_PTX_AWAITING_CONVERGENCE) {
        gm_ptx_fault(machine, GM_PTX_TIMEOUT, lane,
                     "a deadlock: '%s' needs all 32 threads of a warp, and some never come",
                     machine->instruction->form->opcode);
    } else {
        gm_ptx_fault(machine, GM_PTX_TIMEOUT, lane,
                     "a deadlock: it waits at barrier %u for threads that never come",
                     stalled->barrier);
    }
}

/* Gives each warp a turn, and returns the most progress that any made. */
static gm_ptx_turn run_round(gm_ptx_grid *run, gm_ptx_block *block, uint64_t longest) {
    gm_ptx_machine *machine = &run->machine;
    uint32_t order[GM_PTX_MOST_WARPS] = {0};
    shuffle(&machine->random, order, machine->warp_count);
    uint64_t changes = machine->changes;
    gm_ptx_turn best = GM_PTX_STUCK;
    for (uint32_t i = 0; i < machine->warp_count && !gm_ptx_has_failed(machine); i++) {
        if (machine->clock >= run->deadline) {
            return GM_PTX_RAN;
        }
        uint64_t length = SHORTEST_WARP_TURN + gm_random_next(&machine->random) % LONGEST_WARP_TURN;
        length = gm_min(gm_min(length, longest), run->deadline - machine->clock);
        gm_ptx_turn turn = gm_ptx_run_warp(machine, &block->warps[order[i]], length);
        best = turn > best ? turn : best;
    }
    return machine->changes != changes ? GM_PTX_RAN : best;
}

/* Returns true if the block did more than spin. */
static bool run_block(gm_ptx_grid *run, gm_ptx_block *block, uint64_t instructions) {
    gm_ptx_machine *machine = &run->machine;
    machine->block = block;
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_checks_note_oldest(machine, run->blocks[0]);
    }
    uint64_t end = machine->clock + instructions;
    bool has_run = false;
    do {
        gm_ptx_turn turn = run_round(run, block, instructions / block->warps_alive + 1);
        if (block->warps_alive == 0 || gm_ptx_has_failed(machine)) {
            return true;
        }
        if (turn == GM_PTX_STUCK) {
            time_out(machine, block, true);
        } else if (has_timed_out(run)) {
            time_out(machine, run->blocks[0], false);
        } else if (turn == GM_PTX_SPUN) {
            return has_run;
        }
        has_run = true;
    } while (machine->clock < end && !must_stop(run));
    return true;
}

static void retire(gm_ptx_grid *run, size_t place) {
    gm_ptx_block *block = run->blocks[place];
    run->resident_count--;
    for (size_t i = place; i < run->resident_count; i++) {
        run->blocks[i] = run->blocks[i + 1];
    }
    run->blocks[run->resident_count] = block;
    gm_ptx_common *common = run->machine.common;
    pthread_mutex_lock(&common->lock);
    common->ended_blocks++;
    common->expired_threads = 0;
    renew_deadline(run);
    pthread_mutex_unlock(&common->lock);
}

/* The oldest block gets as much time as all the others together, so that long blocks keep ending
 * within the instruction limit, however many have started. */
bool gm_ptx_grid_run(gm_ptx_grid *run, uint64_t steps) {
    gm_ptx_machine *machine = &run->machine;
    uint64_t turn = gm_min(gm_min(LONGEST_BLOCK_TURN, steps),
                           machine->launch->step_limit / TURNS_IN_STEP_LIMIT);
    uint64_t started = machine->clock;
    uint64_t last_change = started; /* when a block last started or ended */
    bool has_run = true;
    while (!must_stop(run) && (run->resident_count > 0 || has_blocks_to_start(run))) {
        if (machine->clock - started >= steps) {
            return false;
        }
        if (!has_run && machine->common->is_parallel) {
            sched_yield();
        }
        bool is_needed =
            run->resident_count == 0 || !has_run || machine->clock - last_change >= turn;
        if (is_needed && can_start_block(run)) {
            start_block(run);
            last_change = machine->clock;
        }
        has_run = false;
        for (size_t i = 0; i < run->resident_count && !must_stop(run);) {
            has_run |= run_block(run, run->blocks[i], i == 0 ? turn : turn / run->resident_count);
            if (run->blocks[i]->warps_alive == 0) {
                retire(run, i);
                last_change = machine->clock;
            } else {
                i++;
            }
        }
    }
    return true;
}

static void prepare(gm_ptx_grid *run) {
    gm_ptx_machine *machine = &run->machine;
    const gm_ptx_launch *launch = machine->launch;
    machine->random.state = gm_mix(launch->seed);
    machine->thread_count = launch->block[0] * launch->block[1] * launch->block[2];
    machine->warp_count = (machine->thread_count + GM_PTX_LANES - 1) / GM_PTX_LANES;
    assert(machine->warp_count >= 1 && machine->warp_count <= GM_PTX_MOST_WARPS);
    machine->shared_bytes = machine->entry->kernel.shared_bytes + launch->shared_bytes;
    if (machine->module->has_reserved_shared) {
        machine->shared_bytes = (uint32_t)gm_round_up(machine->shared_bytes, GM_PTX_WIDEST_ACCESS) +
                                GM_PTX_RESERVED_SHARED_BYTES;
    }
    machine->thread_index = run->thread_index;
    for (uint32_t i = 0; i < machine->thread_count; i++) {
        run->thread_index[0][i] = (uint16_t)(i % launch->block[0]);
        run->thread_index[1][i] = (uint16_t)(i / launch->block[0] % launch->block[1]);
        run->thread_index[2][i] = (uint16_t)(i / launch->block[0] / launch->block[1]);
    }
    for (size_t i = 0; i < machine->entry->placements.count; i++) {
        gm_ptx_placement placement = machine->entry->placements.items[i];
        machine->shared_offsets[placement.variable] = placement.offset;
    }
    run->block_count = gm_ptx_block_count(launch);
    run->batch_size = gm_min(gm_ptx_blocks_that_fit(machine->entry, launch) / 2 + 1, BATCH);
}

gm_ptx_grid *gm_ptx_grid_create(gm_ptx_common *common, const gm_ptx_module *module,
                                const gm_ptx_entry *entry, const gm_ptx_launch *launch) {
    gm_ptx_grid *run = calloc(1, sizeof *run);
    uint32_t *shared_offsets = calloc(module->shared_variables.count + 1, sizeof *shared_offsets);
    if (!run || !shared_offsets) {
        free(shared_offsets);
        free(run);
        return NULL;
    }
    run->machine = (gm_ptx_machine){.common = common,
                                    .module = module,
                                    .entry = entry,
                                    .launch = launch,
                                    .outcome = &run->outcome,
                                    .shared_offsets = shared_offsets};
    prepare(run);
    gm_ptx_checks_begin(&run->machine);
    pthread_mutex_lock(&common->lock);
    common->running_threads++;
    renew_deadline(run);
    pthread_mutex_unlock(&common->lock);
    return run;
}

void gm_ptx_grid_finish(gm_ptx_grid *run, gm_ptx_outcome *outcome) {
    gm_ptx_common *common = run->machine.common;
    pthread_mutex_lock(&common->lock);
    common->running_threads--;
    gm_ptx_checks_end(&run->machine, outcome);
    outcome->instructions += run->outcome.instructions;
    if (gm_ptx_has_failed(&run->machine) && !atomic_exchange(&common->has_failed, true)) {
        outcome->ending = run->outcome.ending;
        memcpy(outcome->message, run->outcome.message, sizeof outcome->message);
    }
    pthread_mutex_unlock(&common->lock);
    for (size_t i = 0; i < run->made_count; i++) {
        for (uint32_t j = 0; j < run->machine.warp_count; j++) {
            gm_ptx_stack_give_back(&run->machine, &run->blocks[i]->warps[j]);
        }
        free(run->blocks[i]);
    }
    gm_ptx_stacks_free(&run->machine);
    free(run->machine.shared_offsets);
    free(run);
}
