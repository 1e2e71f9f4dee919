/* Branches, calls, returns, exits and traps. */
#include "base/size.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

enum {
    LONGEST_SLEEP = 1000000 /* nanoseconds */
};

static uint32_t target(const gm_ptx_machine *machine, uint64_t index) {
    return (uint32_t)machine->module->operands.items[machine->instruction->targets.first + index]
        .value;
}

static void branch(gm_ptx_machine *machine) {
    gm_ptx_path *path = machine->path;
    if (machine->active != path->lanes) {
        path = gm_ptx_split(machine, path, machine->active);
    }
    path->pc = target(machine, 0);
}

static void branch_by_index(gm_ptx_machine *machine) {
    gm_ptx_lanes scratch;
    const uint64_t *indexes = gm_ptx_read(machine, machine->sources, scratch);
    uint32_t count = machine->instruction->targets.count;
    for (uint32_t left = machine->active; left != 0;) {
        unsigned first = gm_ptx_first_lane(left);
        if (indexes[first] >= count) {
            gm_ptx_fault(machine, GM_PTX_INVALID_PC, first, "a branch to target %llu of %u",
                         (unsigned long long)indexes[first], count);
            return;
        }
        uint32_t alike = gm_ptx_lanes_equal(indexes, left, indexes[first]);
        gm_ptx_split(machine, machine->path, alike)->pc = target(machine, indexes[first]);
        left &= ~alike;
    }
}

static void trap(gm_ptx_machine *machine) {
    gm_ptx_fault(machine, GM_PTX_TRAP, gm_ptx_first_lane(machine->active), "it executed '%s'",
                 machine->instruction->form->opcode);
}

static void sleep_briefly(gm_ptx_machine *machine) {
    gm_ptx_lanes scratch;
    const uint64_t *nanoseconds = gm_ptx_read(machine, machine->sources, scratch);
    machine->slept += gm_min(nanoseconds[gm_ptx_first_lane(machine->active)], LONGEST_SLEEP);
}

/* Only a call through a forged function pointer gets here. */
static void refuse(gm_ptx_machine *machine) {
    gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, gm_ptx_first_lane(machine->active),
                 "the instruction is not supported");
}

const gm_ptx_form gm_ptx_unsupported_form = {"", "", "", .execute = refuse};

const gm_ptx_form gm_ptx_control_forms[] = {
    {"bra", "[uni]", NULL, .execute = branch, .flow = GM_PTX_BRANCHES},
    {"brx", "idx [uni]", NULL, .execute = branch_by_index, .flow = GM_PTX_BRANCHES},
    {"call", "[uni]", NULL, .execute = gm_ptx_call, .flow = GM_PTX_CALLS},
    {"ret", "[uni]", "", .execute = gm_ptx_return, .flow = GM_PTX_RETURNS},
    {"exit", "", "", .execute = gm_ptx_exit, .flow = GM_PTX_RETURNS},
    {"trap", "", "", .execute = trap, .flow = GM_PTX_ABORTS},
    {"brkpt", "", "", .execute = trap, .flow = GM_PTX_ABORTS},
    {"nanosleep", "u32", "A", .execute = sleep_briefly},
    {0},
};
