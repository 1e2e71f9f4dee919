/* A block's barriers. Lanes first wait for the rest of their warp, and the warp then counts as 32
 * threads, however many it has. Threads that have exited are not waited for. */
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

static const gm_ptx_instruction *awaited(const gm_ptx_machine *machine, const gm_ptx_path *path) {
    return &machine->module->code.items[path->pc - 1];
}

static void count_warp_if_whole(gm_ptx_machine *machine, unsigned number) {
    gm_ptx_warp *warp = machine->warp;
    for (size_t i = 0; i < warp->path_count; i++) {
        if (warp->paths[i].state != GM_PTX_AWAITING_WARP || warp->paths[i].barrier != number) {
            return;
        }
    }
    bool waits = false;
    for (gm_ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        bool goes_on = gm_ptx_has(&awaited(machine, path)->mode, GM_PTX_ARRIVE_ONLY);
        path->state = goes_on ? GM_PTX_READY : GM_PTX_AWAITING_BLOCK;
        waits |= !goes_on;
    }
    if (gm_ptx_is_checked(machine) && machine->block->barriers[number].expected_warps != 0) {
        gm_ptx_order_arrival(machine, number);
    }
    machine->block->barriers_in_use |= 1U << number;
    machine->block->barriers[number].arrived_warps++;
    machine->block->barriers[number].waiting_warps += waits;
}

static void wake(gm_ptx_machine *machine, gm_ptx_path *path, gm_ptx_barrier barrier) {
    const gm_ptx_instruction *instruction = awaited(machine, path);
    path->state = GM_PTX_READY;
    if (instruction->results.count == 0) {
        return;
    }
    gm_ptx_select(machine, path, instruction);
    gm_ptx_variant variant = instruction->mode.variant;
    gm_ptx_write_all(machine, machine->results,
                     variant == GM_PTX_COUNT ? barrier.true_votes
                     : variant == GM_PTX_AND ? barrier.true_votes == barrier.all_votes
                                             : barrier.true_votes != 0);
}

/* A barrier does not wait for arrivals that only exited warps could supply. */
static bool is_full(const gm_ptx_machine *machine, gm_ptx_barrier barrier) {
    uint32_t alive = machine->block->warps_alive;
    uint32_t exited = machine->warp_count - alive;
    if (barrier.expected_warps == 0) {
        return barrier.arrived_warps >= alive;
    }
    uint32_t excused = barrier.waiting_warps == alive ? exited : 0;
    return barrier.arrived_warps + excused >= barrier.expected_warps;
}

static void open_if_full(gm_ptx_machine *machine, unsigned number) {
    gm_ptx_block *block = machine->block;
    gm_ptx_barrier barrier = block->barriers[number];
    if (!is_full(machine, barrier)) {
        return;
    }
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_check_barrier(machine, number);
        gm_ptx_order_barrier(machine, number);
    }
    gm_ptx_warp *current = machine->warp;
    for (gm_ptx_warp *warp = block->warps; warp < block->warps + machine->warp_count; warp++) {
        machine->warp = warp;
        for (gm_ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (path->state == GM_PTX_AWAITING_BLOCK && path->barrier == number) {
                wake(machine, path, barrier);
            }
        }
    }
    machine->warp = current;
    block->barriers[number] = (gm_ptx_barrier){0};
    block->barriers_in_use &= ~(1U << number);
}

void gm_ptx_release_barriers(gm_ptx_machine *machine) {
    const gm_ptx_warp *warp = machine->warp;
    if (warp->path_count > 0 && warp->paths[0].state == GM_PTX_AWAITING_WARP) {
        count_warp_if_whole(machine, warp->paths[0].barrier);
    }
    for (uint32_t left = machine->block->barriers_in_use; left != 0; left &= left - 1) {
        open_if_full(machine, (unsigned)__builtin_ctz(left));
    }
}

static void arrive(gm_ptx_machine *machine) {
    const gm_ptx_instruction *instruction = machine->instruction;
    unsigned lane = gm_ptx_first_lane(machine->active);
    size_t votes = instruction->results.count;
    gm_ptx_lanes scratch;
    uint64_t number = gm_ptx_read(machine, &machine->sources[0], scratch)[lane];
    bool has_count = instruction->sources.count - votes > 1;
    uint64_t threads = has_count ? gm_ptx_read(machine, &machine->sources[1], scratch)[lane] : 0;
    if (number >= GM_PTX_BARRIERS || threads % GM_PTX_LANES != 0) {
        gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, lane,
                     "barrier %llu for %llu threads: there are %d barriers, for whole warps",
                     (unsigned long long)number, (unsigned long long)threads, GM_PTX_BARRIERS);
        return;
    }
    gm_ptx_barrier *barrier = &machine->block->barriers[number];
    barrier->expected_warps = (uint32_t)(threads / GM_PTX_LANES);
    if (votes) {
        const gm_ptx_operand *vote = &machine->sources[instruction->sources.count - 1];
        uint32_t true_votes = gm_ptx_mask_of(gm_ptx_read(machine, vote, scratch)) & machine->active;
        barrier->true_votes += (uint32_t)__builtin_popcount(true_votes);
        barrier->all_votes += (uint32_t)__builtin_popcount(machine->active);
    }
    gm_ptx_path *path = gm_ptx_split(machine, machine->path, machine->active);
    path->state = GM_PTX_AWAITING_WARP;
    path->barrier = (uint8_t)number;
    gm_ptx_release_barriers(machine);
}

const gm_ptx_form gm_ptx_barrier_forms[] = {
    {"bar", "[cta] sync", "w w?", .execute = arrive},
    {"bar", "[cta] arrive", "w w", .execute = arrive},
    {"bar", "[cta] red popc u32", "=A w p", .execute = arrive},
    {"bar", "[cta] red popc u32", "=A w w p", .execute = arrive},
    {"bar", "[cta] red and|or pred", "=A w p", .execute = arrive},
    {"bar", "[cta] red and|or pred", "=A w w p", .execute = arrive},
    {"barrier", "[cta] [aligned] sync", "w w?", .execute = arrive},
    {"barrier", "[cta] [aligned] arrive", "w w", .execute = arrive},
    {"barrier", "[cta] [aligned] red popc u32", "=A w p", .execute = arrive},
    {"barrier", "[cta] [aligned] red popc u32", "=A w w p", .execute = arrive},
    {"barrier", "[cta] [aligned] red and|or pred", "=A w p", .execute = arrive},
    {"barrier", "[cta] [aligned] red and|or pred", "=A w w p", .execute = arrive},
    {0},
};
