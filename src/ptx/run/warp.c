/* Runs one warp: picks which of its paths goes next, and joins those that meet. */
#include "base/size.h"
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

enum {
    /* A path that keeps the others waiting for so many instructions lets them run, in case it
     * spins in a way that is not recognized. */
    LONGEST_DIVERGENCE = 1 << 16,
    YIELDS_IN_STEP_LIMIT = 128
};

void gm_ptx_select(gm_ptx_machine *machine, gm_ptx_path *path,
                   const gm_ptx_instruction *instruction) {
    machine->path = path;
    machine->registers = machine->warp->stack->registers + path->register_base;
    machine->instruction = instruction;
    machine->results = machine->module->operands.items + instruction->results.first;
    machine->sources = machine->module->operands.items + instruction->sources.first;
    machine->active = path->lanes;
}

gm_ptx_path *gm_ptx_split(gm_ptx_machine *machine, gm_ptx_path *path, uint32_t lanes) {
    assert(lanes != 0 && (lanes & ~path->lanes) == 0);
    machine->must_choose = true;
    if (lanes == path->lanes) {
        return path;
    }
    gm_ptx_path *part = &machine->warp->paths[machine->warp->path_count++];
    assert(machine->warp->path_count <= GM_PTX_LANES);
    *part = *path;
    part->lanes = lanes;
    path->lanes &= ~lanes;
    return part;
}

void gm_ptx_exit(gm_ptx_machine *machine) {
    gm_ptx_warp *warp = machine->warp;
    gm_ptx_path *path = gm_ptx_split(machine, machine->path, machine->active);
    warp->alive &= ~path->lanes;
    *path = warp->paths[--warp->path_count];
    if (warp->alive == 0) {
        assert(warp->path_count == 0 && machine->block->warps_alive > 0);
        machine->block->warps_alive--;
        gm_ptx_stack_give_back(machine, warp);
    }
    gm_ptx_release_lanes(machine);
    gm_ptx_release_barriers(machine);
}

static bool is_at_same_place(const gm_ptx_path *a, const gm_ptx_path *b) {
    return a->pc == b->pc && a->state == b->state && a->register_base == b->register_base &&
           a->frame_base == b->frame_base && a->depth == b->depth;
}

bool gm_ptx_converge(gm_ptx_machine *machine) {
    gm_ptx_warp *warp = machine->warp;
    if (machine->active == GM_PTX_ALL_LANES) {
        if (gm_ptx_is_checked(machine)) {
            gm_ptx_order_lanes(machine, GM_PTX_ALL_LANES, true);
        }
        return true;
    }
    if (warp->alive != GM_PTX_ALL_LANES) {
        gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, gm_ptx_first_lane(machine->active),
                     "'%s' needs all 32 threads of a warp, and this warp has %d",
                     machine->instruction->form->opcode, __builtin_popcount(warp->alive));
        return false;
    }
    gm_ptx_path *arrived = gm_ptx_split(machine, machine->path, machine->active);
    arrived->state = GM_PTX_AWAITING_CONVERGENCE;
    for (size_t i = 0; i < warp->path_count; i++) {
        if (!is_at_same_place(&warp->paths[i], arrived)) {
            return false;
        }
    }
    warp->paths[0].lanes = GM_PTX_ALL_LANES;
    warp->paths[0].state = GM_PTX_READY;
    warp->paths[0].pc--;
    warp->path_count = 1;
    return false;
}

void gm_ptx_note_poll(gm_ptx_machine *machine, const uint64_t *addresses, const uint64_t *values) {
    uint64_t hash = (uint64_t)machine->path->pc << 32 | machine->active;
    GM_PTX_EACH_LANE(lane, machine->active) {
        hash = hash * 31 + addresses[lane] * UINT64_C(0x9E3779B97F4A7C15) + values[lane];
    }
    uint64_t *last = &machine->warp->polls[gm_mix(machine->path->pc) % GM_PTX_REMEMBERED_POLLS];
    if (*last == hash) {
        machine->path->has_yielded = true;
        machine->must_choose = true;
    }
    *last = hash;
}

/* Lanes inside a call are behind those that wait for them outside it. */
static bool is_behind(const gm_ptx_machine *machine, const gm_ptx_path *a, const gm_ptx_path *b) {
    const gm_ptx_instruction *code = machine->module->code.items;
    return a->depth != b->depth ? a->depth > b->depth : code[a->pc].rank < code[b->pc].rank;
}

/* The path that is furthest behind, joined with any that are at the same place. NULL if all wait
 * or have yielded. */
static gm_ptx_path *choose(const gm_ptx_machine *machine, gm_ptx_warp *warp) {
    gm_ptx_path *best = NULL;
    for (gm_ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->state == GM_PTX_READY && !path->has_yielded &&
            (!best || is_behind(machine, path, best))) {
            best = path;
        }
    }
    for (size_t i = warp->path_count; best && i-- > 0;) {
        gm_ptx_path *other = &warp->paths[i];
        if (other != best && is_at_same_place(best, other)) {
            best->lanes |= other->lanes;
            *other = warp->paths[--warp->path_count];
            best = best == &warp->paths[warp->path_count] ? other : best;
        }
    }
    return best;
}

/* Runs until the paths change, a join point is reached, or the clock reaches `deadline`. */
static void run_path(gm_ptx_machine *machine, gm_ptx_path *path, uint64_t deadline) {
    const gm_ptx_instruction *code = machine->module->code.items;
    const gm_ptx_operand *operands = machine->module->operands.items;
    const gm_ptx_warp *warp = machine->warp;
    bool is_alone = warp->path_count == 1;
    uint64_t executed = 0;
    assert(path->state == GM_PTX_READY && (path->lanes & ~machine->warp->alive) == 0);
    gm_ptx_select(machine, path, &code[path->pc]);
    machine->must_choose = false;
    do {
        const gm_ptx_instruction *instruction = &code[path->pc++];
        uint32_t active = path->lanes;
        if (instruction->guard) {
            active &=
                machine->registers[instruction->guard].predicate ^ instruction->guard_inversion;
        }
        executed++;
        machine->clock++;
        if (warp->has_junk && gm_ptx_is_checked(machine)) {
            gm_ptx_follow_junk(machine, instruction, active);
        }
        if (active) {
            machine->instruction = instruction;
            machine->results = operands + instruction->results.first;
            machine->sources = operands + instruction->sources.first;
            machine->active = active;
            instruction->execute(machine);
        }
    } while (!machine->must_choose && machine->clock < deadline &&
             (is_alone || !code[path->pc].is_join_point));
    machine->outcome->instructions += executed;
    machine->warp->divergence = is_alone ? 0 : machine->warp->divergence + executed;
}

static bool start(gm_ptx_machine *machine, gm_ptx_warp *warp) {
    const gm_ptx_function *kernel = &machine->module->functions.items[machine->entry->function];
    machine->instruction = &machine->module->code.items[kernel->entry];
    return gm_ptx_stack_take(machine) && gm_ptx_enter(machine, &warp->paths[0], kernel);
}

/* Returns true if any path had yielded. */
static bool clear_yields(gm_ptx_warp *warp) {
    bool any = false;
    for (size_t i = 0; i < warp->path_count; i++) {
        any |= warp->paths[i].has_yielded;
        warp->paths[i].has_yielded = false;
    }
    return any;
}

gm_ptx_turn gm_ptx_run_warp(gm_ptx_machine *machine, gm_ptx_warp *warp, uint64_t instructions) {
    machine->warp = warp;
    if (warp->alive == 0 || (!warp->stack && !start(machine, warp))) {
        return GM_PTX_STUCK;
    }
    uint64_t longest =
        gm_min(LONGEST_DIVERGENCE, machine->launch->step_limit / YIELDS_IN_STEP_LIMIT);
    uint64_t started = machine->clock;
    uint64_t deadline = started + instructions;
    while (machine->clock < deadline && !gm_ptx_has_failed(machine)) {
        gm_ptx_path *path = choose(machine, warp);
        if (!path) {
            if (clear_yields(warp)) {
                return GM_PTX_SPUN;
            }
            return machine->clock == started ? GM_PTX_STUCK : GM_PTX_RAN;
        }
        if (warp->divergence > longest) {
            warp->divergence = 0;
            path->has_yielded = true;
        } else {
            run_path(machine, path, deadline);
        }
    }
    return GM_PTX_RAN;
}
