/* Runs a grid: starts blocks in an order given by the seed, and schedules them and their warps.
 *
 * One block runs to its end, unless it spins or runs long. Then others start, in case it is waiting
 * for one of them. */
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

enum {
    /* Blocks are shuffled in batches, because programs may count on lower ones starting first. */
    BATCH = 128,
    MOST_RESIDENTS = 1024,
    LONGEST_BLOCK_TURN = 1 << 18,
    TURNS_IN_STEP_LIMIT = 16,
    SHORTEST_WARP_TURN = 64,
    LONGEST_WARP_TURN = 1024
};

/* No more blocks start while the launch holds this much host memory. */
#define MOST_RESIDENT_BYTES (256 * GM_MIB)

typedef struct {
    gm_ptx_machine machine;
    uint64_t block_count;
    uint64_t started;
    uint32_t batch[BATCH];
    uint64_t deadline; /* on the machine's clock */

    /* The residents, oldest first, and then blocks that have ended and can be used again. */
    gm_ptx_block *blocks[MOST_RESIDENTS];
    size_t resident_count;
    size_t made_count;
    uint16_t thread_index[3][GM_PTX_MOST_WARPS * GM_PTX_LANES];
} grid;

static void shuffle(gm_random *random, uint32_t *order, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t place = (uint32_t)((gm_random_next(random) >> 32) * (i + 1) >> 32);
        order[i] = order[place];
        order[place] = i;
    }
}

static void fail_launch(const gm_ptx_kernel *kernel, gm_ptx_outcome *outcome, gm_ptx_ending ending,
                        const char *reason) {
    outcome->ending = ending;
    snprintf(outcome->message, sizeof outcome->message, "kernel '%.200s': %s", kernel->name,
             reason);
}

static void renew_deadline(grid *run) {
    uint64_t clock = run->machine.clock;
    run->deadline = clock + gm_min(run->machine.launch->step_limit, UINT64_MAX - clock);
}

static bool make_block(grid *run) {
    gm_ptx_machine *machine = &run->machine;
    size_t head = sizeof(gm_ptx_block) + machine->warp_count * sizeof(gm_ptx_warp);
    size_t bytes = head + gm_round_up(machine->shared_bytes, sizeof(uint64_t));
    gm_ptx_block *block = calloc(1, bytes);
    if (!block) {
        fail_launch(&machine->entry->kernel, machine->outcome, GM_PTX_HOST_MEMORY,
                    "the host is out of memory");
        return false;
    }
    block->shared = (uint8_t *)block + head;
    machine->host_bytes += bytes;
    run->blocks[run->made_count++] = block;
    return true;
}

static uint64_t next_block_number(grid *run) {
    uint64_t place = run->started % BATCH;
    if (place == 0) {
        shuffle(&run->machine.random, run->batch,
                (uint32_t)gm_min(run->block_count - run->started, BATCH));
    }
    return run->started++ - place + run->batch[place];
}

static void start_block(grid *run) {
    if (run->resident_count == run->made_count && !make_block(run)) {
        return;
    }
    gm_ptx_machine *machine = &run->machine;
    const uint32_t *size = machine->launch->grid;
    gm_ptx_block *block = run->blocks[run->resident_count++];
    block->number = next_block_number(run);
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
        memset(warp->polls, 0, sizeof warp->polls);
    }
}

static bool can_start_block(const grid *run) {
    bool has_room =
        run->resident_count < MOST_RESIDENTS && run->machine.host_bytes < MOST_RESIDENT_BYTES;
    return run->started < run->block_count && (has_room || run->resident_count == 0);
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
        fail_launch(&machine->entry->kernel, machine->outcome, GM_PTX_TIMEOUT, "timed out");
        return;
    }
    unsigned lane = gm_ptx_first_lane(stalled->lanes);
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
static gm_ptx_turn run_round(grid *run, gm_ptx_block *block, uint64_t longest) {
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
static bool run_block(grid *run, gm_ptx_block *block, uint64_t instructions) {
    gm_ptx_machine *machine = &run->machine;
    machine->block = block;
    uint64_t end = machine->clock + instructions;
    bool has_run = false;
    do {
        gm_ptx_turn turn = run_round(run, block, instructions / block->warps_alive + 1);
        if (block->warps_alive == 0 || gm_ptx_has_failed(machine)) {
            return true;
        }
        if (turn == GM_PTX_STUCK) {
            time_out(machine, block, true);
        } else if (machine->clock >= run->deadline) {
            time_out(machine, run->blocks[0], false);
        } else if (turn == GM_PTX_SPUN) {
            return has_run;
        }
        has_run = true;
    } while (machine->clock < end && !gm_ptx_has_failed(machine));
    return true;
}

static void retire(grid *run, size_t place) {
    gm_ptx_block *block = run->blocks[place];
    run->resident_count--;
    for (size_t i = place; i < run->resident_count; i++) {
        run->blocks[i] = run->blocks[i + 1];
    }
    run->blocks[run->resident_count] = block;
    renew_deadline(run);
}

/* The oldest block gets as much time as all the others together, so that long blocks keep ending
 * within the instruction limit, however many have started. */
static void run_grid(grid *run) {
    gm_ptx_machine *machine = &run->machine;
    uint64_t turn = gm_min(LONGEST_BLOCK_TURN, machine->launch->step_limit / TURNS_IN_STEP_LIMIT);
    uint64_t last_change = 0; /* when a block last started or ended */
    bool has_run = false;
    while (!gm_ptx_has_failed(machine) &&
           (run->resident_count > 0 || run->started < run->block_count)) {
        bool is_needed =
            run->resident_count == 0 || !has_run || machine->clock - last_change >= turn;
        if (is_needed && can_start_block(run)) {
            start_block(run);
            last_change = machine->clock;
        }
        has_run = false;
        for (size_t i = 0; i < run->resident_count && !gm_ptx_has_failed(machine);) {
            has_run |= run_block(run, run->blocks[i], i == 0 ? turn : turn / run->resident_count);
            if (run->blocks[i]->warps_alive == 0) {
                retire(run, i);
                last_change = machine->clock;
            } else {
                i++;
            }
        }
    }
}

static void prepare(grid *run) {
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
    run->block_count = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    renew_deadline(run);
}

static void clean_up(grid *run) {
    for (size_t i = 0; i < run->made_count; i++) {
        for (uint32_t j = 0; j < run->machine.warp_count; j++) {
            gm_ptx_stack_give_back(&run->machine, &run->blocks[i]->warps[j]);
        }
        free(run->blocks[i]);
    }
    gm_ptx_stacks_free(&run->machine);
}

void gm_ptx_run(const gm_ptx_module *module, const gm_ptx_kernel *kernel,
                const gm_ptx_launch *launch, gm_ptx_outcome *outcome) {
    outcome->ending = GM_PTX_FINISHED;
    outcome->instructions = 0;
    outcome->message[0] = '\0';
    const char *refusal = module->can_run ? kernel->refusal : "only its signature was loaded";
    if (refusal) {
        fail_launch(kernel, outcome, GM_PTX_ILLEGAL_INSTRUCTION, refusal);
        return;
    }
    grid *run = calloc(1, sizeof *run);
    uint32_t *shared_offsets = calloc(module->shared_variables.count + 1, sizeof *shared_offsets);
    if (run && shared_offsets) {
        run->machine = (gm_ptx_machine){.module = module,
                                        .entry = (const gm_ptx_entry *)kernel,
                                        .launch = launch,
                                        .outcome = outcome,
                                        .shared_offsets = shared_offsets};
        prepare(run);
        run_grid(run);
        clean_up(run);
    } else {
        fail_launch(kernel, outcome, GM_PTX_HOST_MEMORY, "the host is out of memory");
    }
    free(shared_offsets);
    free(run);
}
