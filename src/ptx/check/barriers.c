/* Finds barriers and warp collectives that the wrong threads take part in. */
#include <stdlib.h>

#include "ptx/check/checker.h"
#include "ptx/instructions/form.h"

/* How the paths from one instruction relate to another. */
typedef enum {
    UNREACHABLE = 1,
    REACHABLE,
    UNAVOIDABLE /* no path leaves the function without passing it */
} reach;

/* A search of one function's instructions. Each is queued at most once. */
typedef struct {
    uint32_t entry;
    uint32_t count;
    uint32_t *queue;
    uint32_t *marks;
} search;

static void enqueue(search *self, uint64_t pc) {
    if (!self->marks[pc - self->entry]) {
        self->marks[pc - self->entry] = true;
        self->queue[self->count++] = (uint32_t)pc;
    }
}

static reach search_path(gm_ptx_machine *machine, uint32_t from, uint32_t to) {
    const gm_ptx_module *module = machine->module;
    const gm_ptx_function *function = &module->functions.items[module->code.items[from].function];
    size_t length = function->end - function->entry;
    uint32_t *words = calloc(2 * length, sizeof *words);
    if (!words) {
        machine->allowance.is_spent = true;
        return UNREACHABLE;
    }
    search self = {function->entry, 0, words, words + length};
    enqueue(&self, from);
    bool is_avoided = false;
    for (uint32_t i = 0; i < self.count; i++) {
        if (self.queue[i] == to) {
            continue;
        }
        const gm_ptx_instruction *instruction = &module->code.items[self.queue[i]];
        gm_ptx_flow flow = instruction->form->flow;
        is_avoided |=
            flow != GM_PTX_CONTINUES && flow != GM_PTX_CALLS && instruction->targets.count == 0;
        if (flow == GM_PTX_CONTINUES || flow == GM_PTX_CALLS || instruction->guard) {
            enqueue(&self, self.queue[i] + 1);
        }
        for (uint32_t j = 0; j < instruction->targets.count; j++) {
            enqueue(&self, module->operands.items[instruction->targets.first + j].value);
        }
    }
    machine->clock += length / 16;
    bool is_reached = self.marks[to - self.entry];
    free(words);
    return !is_reached ? UNREACHABLE : is_avoided ? REACHABLE : UNAVOIDABLE;
}

static reach reach_of(gm_ptx_machine *machine, uint32_t from, uint32_t to) {
    gm_map_entry *entry =
        gm_ptx_insert(&machine->allowance, &machine->checker->reachable, (uint64_t)from << 32 | to);
    if (entry && entry->number == 0) {
        entry->number = search_path(machine, from, to);
    }
    return entry ? (reach)entry->number : UNREACHABLE;
}

/* True if a thread at `later` has left `earlier` behind for good. */
static bool is_past(gm_ptx_machine *machine, uint32_t later, uint32_t earlier) {
    const gm_ptx_instruction *code = machine->module->code.items;
    return code[later].function == code[earlier].function &&
           reach_of(machine, earlier, later) != UNREACHABLE &&
           reach_of(machine, later, earlier) == UNREACHABLE;
}

static uint64_t first_target(const gm_ptx_module *module, uint32_t pc) {
    gm_ptx_operands targets = module->code.items[pc].targets;
    return targets.count > 0 ? module->operands.items[targets.first].value : pc + 1;
}

/* True if the barrier at `pc` and the block's last one are in a loop with a single exit. A second
 * exit may be an early return. */
static bool is_in_plain_loop(gm_ptx_machine *machine, uint32_t pc) {
    const gm_ptx_module *module = machine->module;
    const gm_ptx_block_checks *block = machine->block->checks;
    const gm_ptx_function *function = &module->functions.items[module->code.items[pc].function];
    machine->clock += (function->end - function->entry) / 16;
    uint32_t last = pc;
    while (last < function->end && first_target(module, last) > pc) {
        last++;
    }
    if (last == function->end || block->barrier_time == block->start_time) {
        return false;
    }
    uint64_t first = first_target(module, last);
    uint32_t exits = module->code.items[last].guard != 0;
    for (uint32_t at = (uint32_t)first; at < last; at++) {
        uint64_t target = first_target(module, at);
        exits += target < first || target > last;
    }
    return exits == 1 && block->barrier_pc >= first && block->barrier_pc < last;
}

/* `exited` are lanes of that warp that `waiter` has waited for in vain. An early return that stores
 * a default compiles to the same code as a branch around the barrier and then a store of either
 * value. So such a store counts only if the thread has left a loop of barriers by its only exit. A
 * store that the waiter need not reach may be that of an early return too. */
static void check_exited(gm_ptx_machine *machine, gm_ptx_party waiter, uint32_t warp_index,
                         uint32_t exited, bool is_barrier) {
    const gm_ptx_warp_checks *warp = &machine->block->checks->warps[warp_index];
    bool has_left_loop =
        is_barrier && (exited & warp->workers) != 0 && is_in_plain_loop(machine, waiter.pc);
    GM_PTX_EACH_LANE(lane, exited & warp->workers) {
        uint32_t pc = warp->last_store[lane];
        bool is_certain = !machine->module->code.items[pc].traits.may_be_merged || has_left_loop;
        if (is_certain && is_past(machine, pc, waiter.pc) &&
            reach_of(machine, waiter.pc, pc) == UNAVOIDABLE) {
            gm_ptx_party skipper = {pc, waiter.block, warp_index * GM_PTX_LANES + lane,
                                    GM_PTX_STORE};
            gm_ptx_note_problem(machine, (gm_ptx_note){GM_PTX_BARRIER_SKIPPED, waiter, skipper,
                                                       GM_PTX_GENERIC, 0, 0});
        }
    }
}

/* Whole warps may meet from different branches, as producers and consumers do. `barrier`, unlike
 * `bar`, lets even lanes do so. */
static void check_same_barrier(gm_ptx_machine *machine, gm_ptx_party a, gm_ptx_party b) {
    const gm_ptx_instruction *code = machine->module->code.items;
    if (a.pc == b.pc || strcmp(code[a.pc].form->opcode, "bar") != 0 ||
        strcmp(code[b.pc].form->opcode, "bar") != 0) {
        return;
    }
    if (a.thread / GM_PTX_LANES == b.thread / GM_PTX_LANES || is_past(machine, a.pc, b.pc) ||
        is_past(machine, b.pc, a.pc)) {
        gm_ptx_note_problem(machine,
                            (gm_ptx_note){GM_PTX_BARRIERS_DIFFER, a, b, GM_PTX_GENERIC, 0, 0});
    }
}

void gm_ptx_check_barrier(gm_ptx_machine *machine, unsigned number) {
    const gm_ptx_block *block = machine->block;
    if (block->barriers[number].expected_warps != 0 || block->warps_alive == 0) {
        return;
    }
    gm_ptx_party last = {0};
    bool has_waiter = false;
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        const gm_ptx_warp *warp = &block->warps[i];
        for (const gm_ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            if (path->state != GM_PTX_AWAITING_BLOCK || path->barrier != number) {
                continue;
            }
            gm_ptx_party waiter = {path->pc - 1, (uint32_t)block->number,
                                   i * GM_PTX_LANES + gm_ptx_first_lane(path->lanes), GM_PTX_LOAD};
            check_same_barrier(machine, has_waiter ? last : waiter, waiter);
            last = waiter;
            has_waiter = true;
        }
    }
    for (uint32_t i = 0; has_waiter && i < machine->warp_count; i++) {
        check_exited(machine, last, i, ~block->warps[i].alive, true);
    }
    block->checks->barrier_pc = last.pc;
}

void gm_ptx_check_masks(gm_ptx_machine *machine, const uint64_t *masks) {
    GM_PTX_EACH_LANE(lane, machine->active) {
        if (!(masks[lane] >> lane & 1)) {
            gm_ptx_party party = gm_ptx_party_of(machine, lane, GM_PTX_LOAD);
            gm_ptx_note_problem(machine, (gm_ptx_note){GM_PTX_NOT_IN_MASK, party, party,
                                                       GM_PTX_GENERIC, (uint32_t)masks[lane], 0});
        }
    }
}

void gm_ptx_check_collective(gm_ptx_machine *machine, uint32_t lanes) {
    const gm_ptx_warp *warp = machine->warp;
    for (uint32_t left = lanes; left != 0;) {
        unsigned lane = gm_ptx_first_lane(left);
        uint32_t group = warp->members[lane] & warp->alive;
        gm_ptx_party party = gm_ptx_party_of(machine, lane, GM_PTX_LOAD);
        GM_PTX_EACH_LANE(other, group) {
            if ((warp->members[other] & warp->alive) != group) {
                gm_ptx_note_problem(machine,
                                    (gm_ptx_note){GM_PTX_MASKS_DIFFER, party,
                                                  gm_ptx_party_of(machine, other, GM_PTX_LOAD),
                                                  GM_PTX_GENERIC, warp->members[lane], 0});
            }
        }
        check_exited(machine, party, warp->index, warp->members[lane] & ~warp->alive, false);
        gm_ptx_order_lanes(machine, group, machine->instruction->results.count == 0);
        left &= ~group;
    }
}

void gm_ptx_check_deadlock(gm_ptx_machine *machine, unsigned lane) {
    gm_ptx_party party = gm_ptx_party_of(machine, lane, GM_PTX_LOAD);
    gm_ptx_note_problem(machine,
                        (gm_ptx_note){GM_PTX_NEVER_JOINED, party, party, GM_PTX_GENERIC, 0, 0});
}
