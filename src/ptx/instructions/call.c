/* Calls and returns. Parameters are copied between the two frames, so that a callee needs to know
 * nothing of its caller but the place to return to. */
#include "base/size.h"
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

static uint32_t bytes_of(const gm_ptx_operand *operand) {
    return operand->kind == GM_PTX_IN_FRAME ? operand->slot : (operand->bits + 7U) / 8;
}

/* Scalars of different sizes match, since compilers widen small ones. */
static bool all_fit(const gm_ptx_module *module, gm_ptx_operands actuals, gm_ptx_operands formals) {
    for (uint32_t i = 0; actuals.count == formals.count && i < actuals.count; i++) {
        uint32_t actual = bytes_of(&module->operands.items[actuals.first + i]);
        uint32_t formal = bytes_of(&module->operands.items[formals.first + i]);
        if (actual != formal && gm_max(actual, formal) > sizeof(uint64_t)) {
            return false;
        }
    }
    return actuals.count == formals.count;
}

static gm_ptx_operands arguments_of(const gm_ptx_instruction *call) {
    return (gm_ptx_operands){call->sources.first + 1, call->sources.count - 1};
}

bool gm_ptx_call_fits(const gm_ptx_module *module, const gm_ptx_instruction *call,
                      const gm_ptx_function *callee) {
    return all_fit(module, arguments_of(call), callee->parameters) &&
           (call->results.count == 0 || all_fit(module, call->results, callee->results));
}

/* These copy the word at `offset` in a parameter of the current frame. */
static uint64_t read_word(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                          uint32_t offset, uint64_t *values) {
    if (operand->kind != GM_PTX_IN_FRAME) {
        gm_ptx_read_copy(machine, operand, values);
        return gm_ptx_origin_of(machine, operand);
    }
    uint64_t place = machine->path->frame_base + operand->value + offset;
    uint64_t ones = gm_ptx_ones(8 * (unsigned)gm_min(gm_max(operand->slot - offset, 1), 8));
    for (unsigned lane = 0; lane < GM_PTX_LANES; lane++) {
        values[lane] = gm_ptx_load_bytes(gm_ptx_local_bytes(machine, lane, place), 8) & ones;
    }
    return gm_ptx_origin_get(gm_ptx_local_word(machine, place), machine->active);
}

static void write_word(gm_ptx_machine *machine, const gm_ptx_operand *operand, uint32_t offset,
                       const uint64_t *values, uint64_t origin) {
    if (operand->kind != GM_PTX_IN_FRAME) {
        gm_ptx_write(machine, operand, values, origin);
        return;
    }
    uint64_t place = machine->path->frame_base + operand->value + offset;
    GM_PTX_EACH_LANE(lane, machine->active) {
        memcpy(gm_ptx_local_bytes(machine, lane, place), &values[lane], 8);
        gm_ptx_local_row_at(machine, place)->written[lane] |= 0xFFU << place % GM_PTX_WIDEST_ACCESS;
    }
    gm_ptx_origin_set(gm_ptx_local_word(machine, place), machine->active, origin);
}

uint64_t gm_ptx_passed_get(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                           unsigned lane) {
    gm_ptx_lanes values;
    read_word(machine, operand, 0, values);
    return values[lane];
}

void gm_ptx_passed_set(gm_ptx_machine *machine, const gm_ptx_operand *operand,
                       const uint64_t *values) {
    write_word(machine, operand, 0, values, GM_PTX_NO_ORIGIN);
}

/* `from` and `to` are the same lanes, seen in two frames. */
static void pass(gm_ptx_machine *machine, gm_ptx_path *from, gm_ptx_operands sources,
                 gm_ptx_path *to, gm_ptx_operands targets) {
    const gm_ptx_operand *operands = machine->module->operands.items;
    for (uint32_t i = 0; i < targets.count; i++) {
        const gm_ptx_operand *target = &operands[targets.first + i];
        for (uint32_t offset = 0; offset < bytes_of(target); offset += sizeof(uint64_t)) {
            gm_ptx_lanes values;
            gm_ptx_select(machine, from, machine->instruction);
            uint64_t origin = read_word(machine, &operands[sources.first + i], offset, values);
            gm_ptx_select(machine, to, machine->instruction);
            write_word(machine, target, offset, values, origin);
            machine->clock++;
        }
    }
}

static void enter(gm_ptx_machine *machine, gm_ptx_path *path, const gm_ptx_function *callee) {
    const gm_ptx_instruction *call = machine->instruction;
    gm_ptx_path inside = *path;
    inside.register_base += machine->module->functions.items[call->function].register_count;
    inside.frame_base = path->frame_end;
    inside.depth++;
    if (!gm_ptx_enter(machine, &inside, callee)) {
        return;
    }
    pass(machine, path, arguments_of(call), &inside, callee->parameters);
    gm_ptx_register *frame = machine->warp->stack->registers + inside.register_base;
    GM_PTX_EACH_LANE(lane, path->lanes) {
        frame[GM_PTX_RETURN_SLOT].lanes[lane] = path->pc;
    }
    *path = inside;
}

static const gm_ptx_function *find_callee(gm_ptx_machine *machine, unsigned lane,
                                          uint64_t address) {
    const gm_ptx_function *callee = gm_ptx_function_at(machine->module, address);
    if (!callee || callee->is_kernel || (!callee->is_defined && !callee->builtin)) {
        gm_ptx_fault(machine, GM_PTX_INVALID_PC, lane,
                     "a call to 0x%llx, where there is no function", (unsigned long long)address);
        return NULL;
    }
    if (!gm_ptx_call_fits(machine->module, machine->instruction, callee)) {
        gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, lane,
                     "a call that does not match the parameters of '%.200s'", callee->name);
        return NULL;
    }
    return callee;
}

void gm_ptx_call(gm_ptx_machine *machine) {
    gm_ptx_path *caller = machine->path;
    gm_ptx_lanes addresses; /* a copy, because the registers may move */
    read_word(machine, machine->sources, 0, addresses);
    for (uint32_t left = machine->active; left != 0 && !gm_ptx_has_failed(machine);) {
        unsigned first = gm_ptx_first_lane(left);
        const gm_ptx_function *callee = find_callee(machine, first, addresses[first]);
        if (!callee) {
            return;
        }
        uint32_t alike = gm_ptx_lanes_equal(addresses, left, addresses[first]);
        gm_ptx_path *path = gm_ptx_split(machine, caller, alike);
        gm_ptx_select(machine, path, machine->instruction);
        if (callee->builtin) {
            callee->builtin->execute(machine);
        } else {
            enter(machine, path, callee);
        }
        left &= ~alike;
    }
}

static void leave(gm_ptx_machine *machine, gm_ptx_path *path, uint32_t pc) {
    const gm_ptx_module *module = machine->module;
    const gm_ptx_instruction *call = &module->code.items[pc - 1];
    const gm_ptx_function *caller = &module->functions.items[call->function];
    gm_ptx_path outside = *path;
    assert(call->form->flow == GM_PTX_CALLS && path->register_base >= caller->register_count);
    outside.pc = pc;
    outside.register_base -= caller->register_count;
    outside.frame_end = path->frame_base;
    outside.frame_base -= caller->frame_bytes;
    outside.depth--;
    pass(machine, path, module->functions.items[machine->instruction->function].results, &outside,
         call->results);
    *path = outside;
}

void gm_ptx_return(gm_ptx_machine *machine) {
    gm_ptx_path *inside = machine->path;
    if (inside->depth == 0) {
        gm_ptx_exit(machine);
        return;
    }
    const uint64_t *places = machine->registers[GM_PTX_RETURN_SLOT].lanes;
    for (uint32_t left = machine->active; left != 0;) {
        uint64_t pc = places[gm_ptx_first_lane(left)];
        uint32_t alike = gm_ptx_lanes_equal(places, left, pc);
        leave(machine, gm_ptx_split(machine, inside, alike), (uint32_t)pc);
        left &= ~alike;
    }
}
