/* Reads and writes operands, and runs the instructions that only compute on registers. */
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"
#include "ptx/run/special.h"

enum {
    MOST_SOURCES = 4,
    ALIGNMENT_BITS = 12 /* a mask that changes no higher bit leaves a pointer a pointer */
};

/* Vector units without a shift for each lane can still use a table. */
static const uint32_t lane_bits[GM_PTX_LANES] = {
    1U << 0,  1U << 1,  1U << 2,  1U << 3,  1U << 4,  1U << 5,  1U << 6,  1U << 7,
    1U << 8,  1U << 9,  1U << 10, 1U << 11, 1U << 12, 1U << 13, 1U << 14, 1U << 15,
    1U << 16, 1U << 17, 1U << 18, 1U << 19, 1U << 20, 1U << 21, 1U << 22, 1U << 23,
    1U << 24, 1U << 25, 1U << 26, 1U << 27, 1U << 28, 1U << 29, 1U << 30, 1U << 31,
};

uint32_t gm_ptx_mask_of(const uint64_t *values) {
    uint32_t mask = 0;
    for (size_t i = 0; i < GM_PTX_LANES; i++) {
        mask |= -((uint32_t)values[i] & 1) & lane_bits[i];
    }
    return mask;
}

static uint64_t uniform_value(const gm_ptx_machine *machine, const gm_ptx_operand *operand) {
    switch (operand->kind) {
    case GM_PTX_IN_GLOBAL:
        return operand->value + machine->module->global_base;
    case GM_PTX_IN_SHARED:
        return operand->value + machine->shared_offsets[operand->slot];
    case GM_PTX_IN_FRAME:
        return operand->value + machine->path->frame_base;
    default:
        return operand->value;
    }
}

static void add_lanes(uint64_t *restrict sums, const uint64_t *lanes, uint64_t addend,
                      uint64_t ones) {
    for (size_t i = 0; i < GM_PTX_LANES; i++) {
        sums[i] = (lanes[i] + addend) & ones;
    }
}

void gm_ptx_read_copy(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                      uint64_t *lanes) {
    uint64_t ones = gm_ptx_ones(operand->bits);
    if (operand->kind == GM_PTX_REGISTER) {
        add_lanes(lanes, machine->registers[operand->slot].lanes, operand->value, ones);
    } else if (operand->kind == GM_PTX_PREDICATE) {
        uint32_t predicate = machine->registers[operand->slot].predicate ^ (uint32_t)operand->value;
        for (size_t i = 0; i < GM_PTX_LANES; i++) {
            lanes[i] = (uint32_t)((predicate & lane_bits[i]) != 0);
        }
    } else if (operand->kind == GM_PTX_SPECIAL) {
        gm_ptx_lanes whole;
        gm_ptx_special_read(machine, operand, whole);
        add_lanes(lanes, whole, 0, ones);
    } else {
        uint64_t value = uniform_value(machine, operand) & ones;
        for (size_t i = 0; i < GM_PTX_LANES; i++) {
            lanes[i] = value;
        }
        const uint64_t *subscripts =
            machine->registers[operand->scale ? operand->index_slot : 0].lanes;
        for (size_t i = 0; operand->scale && i < GM_PTX_LANES; i++) {
            lanes[i] = (value + subscripts[i] * operand->scale) & ones;
        }
    }
}

const uint64_t *gm_ptx_read(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                            uint64_t *scratch) {
    if (operand->kind == GM_PTX_REGISTER && operand->value == 0) {
        return machine->registers[operand->slot].lanes;
    }
    gm_ptx_read_copy(machine, operand, scratch);
    return scratch;
}

uint64_t gm_ptx_origin_of(const gm_ptx_machine *machine, const gm_ptx_operand *operand) {
    if (operand->kind != GM_PTX_REGISTER) {
        /* A variable's address is a pointer too, but no argument. */
        return operand->kind == GM_PTX_IN_GLOBAL ? GM_PTX_UNKNOWN_ORIGIN : GM_PTX_NO_ORIGIN;
    }
    return gm_ptx_origin_get(&machine->registers[operand->slot].provenance, machine->active);
}

void gm_ptx_write(gm_ptx_machine *machine, const gm_ptx_operand *operand, const uint64_t *values,
                  uint64_t origin) {
    if (operand->kind == GM_PTX_SINK) {
        return;
    }
    gm_ptx_register *target = &machine->registers[operand->slot];
    uint32_t active = machine->active;
    if (operand->kind == GM_PTX_PREDICATE) {
        target->predicate = (target->predicate & ~active) | (gm_ptx_mask_of(values) & active);
        return;
    }
    gm_ptx_origin_set(&target->provenance, active,
                      operand->bits == 64 ? origin : gm_ptx_origin_lose(origin));
    uint64_t ones = gm_ptx_ones(operand->bits);
    if (active == GM_PTX_ALL_LANES && values != target->lanes) {
        add_lanes(target->lanes, values, 0, ones);
        return;
    }
    GM_PTX_EACH_LANE(lane, active) {
        target->lanes[lane] = values[lane] & ones;
    }
}

void gm_ptx_write_all(gm_ptx_machine *machine, const gm_ptx_operand *operand, uint64_t value) {
    gm_ptx_lanes values;
    for (size_t i = 0; i < GM_PTX_LANES; i++) {
        values[i] = value;
    }
    gm_ptx_write(machine, operand, values, GM_PTX_NO_ORIGIN);
}

static bool keeps_high_bits(const gm_ptx_machine *machine, const uint64_t *before,
                            const uint64_t *after) {
    uint64_t changed = 0;
    GM_PTX_EACH_LANE(lane, machine->active) {
        changed |= before[lane] ^ after[lane];
    }
    return changed >> ALIGNMENT_BITS == 0;
}

/* Selects between 1 and 0, because the operands' own values may be equal. */
static uint64_t origin_of_choice(const gm_ptx_machine *machine, const uint64_t *conditions,
                                 const uint64_t *origins) {
    const gm_ptx_instruction *instruction = machine->instruction;
    uint32_t firsts = 0;
    GM_PTX_EACH_LANE(lane, machine->active) {
        gm_ptx_lane in = {&instruction->mode, 1, 0, conditions[lane], 0};
        firsts |= (uint32_t)instruction->form->lane(in) << lane;
    }
    if (firsts == machine->active) {
        return origins[0];
    }
    return firsts == 0 ? origins[1] : gm_ptx_origin_merge(origins[0], origins[1]);
}

/* At least one source has an origin. */
static uint64_t origin_of_result(const gm_ptx_machine *machine, const uint64_t *const *sources,
                                 const uint64_t *result) {
    uint64_t origins[MOST_SOURCES] = {0};
    size_t tainted = 0;
    size_t last = 0;
    for (size_t i = 0; i < machine->instruction->sources.count; i++) {
        origins[i] = gm_ptx_origin_of(machine, &machine->sources[i]);
        if (origins[i] != GM_PTX_NO_ORIGIN) {
            tainted++;
            last = i;
        }
    }
    gm_ptx_passing passing = machine->instruction->form->passing;
    if (passing == GM_PTX_PASSES_AGREED) {
        return gm_ptx_origin_merge(origins[0], origins[1]);
    }
    if (passing == GM_PTX_PASSES_CHOSEN) {
        return origin_of_choice(machine, sources[2], origins);
    }
    bool passes =
        passing == GM_PTX_PASSES_EITHER || (passing == GM_PTX_PASSES_FIRST && last == 0) ||
        (passing == GM_PTX_PASSES_ADDEND && last == 2) ||
        (passing == GM_PTX_PASSES_ALIGNED && keeps_high_bits(machine, sources[last], result));
    return passes && tainted == 1 ? origins[last] : GM_PTX_UNKNOWN_ORIGIN;
}

void gm_ptx_compute(gm_ptx_machine *machine) {
    static const gm_ptx_lanes zeros;
    const gm_ptx_instruction *instruction = machine->instruction;
    gm_ptx_lanes scratch[MOST_SOURCES];
    const uint64_t *sources[MOST_SOURCES] = {zeros, zeros, zeros, zeros};
    uint64_t any_origin = GM_PTX_NO_ORIGIN;
    for (size_t i = 0; i < instruction->sources.count; i++) {
        sources[i] = gm_ptx_read(machine, &machine->sources[i], scratch[i]);
        any_origin |= gm_ptx_origin_of(machine, &machine->sources[i]);
    }
    gm_ptx_lanes result;
    if (instruction->loop) {
        instruction->loop(&instruction->mode, result, sources);
    } else {
        const gm_ptx_form *form = instruction->form;
        memset(result, 0, sizeof result);
        GM_PTX_EACH_LANE(i, machine->active) {
            gm_ptx_lane in = {&instruction->mode, sources[0][i], sources[1][i], sources[2][i],
                              sources[3][i]};
            result[i] = form->is_partwise ? gm_ptx_each_part(in, form->lane) : form->lane(in);
        }
    }
    gm_ptx_write(machine, machine->results, result,
                 any_origin ? origin_of_result(machine, sources, result) : GM_PTX_NO_ORIGIN);
    if (instruction->results.count > 1) {
        for (size_t i = 0; i < GM_PTX_LANES; i++) {
            result[i] >>= 1;
        }
        gm_ptx_write(machine, &machine->results[1], result, GM_PTX_NO_ORIGIN);
    }
}

GM_PTX_WIDE_TARGET __attribute__((flatten)) void gm_ptx_compute_wide(gm_ptx_machine *machine) {
    gm_ptx_compute(machine);
}
