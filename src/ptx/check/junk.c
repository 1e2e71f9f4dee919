/* Junk is a value from unwritten shared or local memory, or from a lane that took no part in a
 * shuffle. Correct kernels load and compute with junk that they then discard, so it is followed
 * through registers and shared memory, and reported only where it has an effect: in global memory,
 * as an address, or in a branch. Where it is not certain that a result is junk, it is not. */
#include "base/size.h"
#include "ptx/check/checker.h"
#include "ptx/instructions/form.h"

enum {
    CAUSE_SHIFT = 4 /* in a block's `written` */
};

typedef struct {
    uint32_t lanes;
    uint32_t cause;
} junk;

static bool is_register(const gm_ptx_operand *operand) {
    return operand->kind == GM_PTX_REGISTER || operand->kind == GM_PTX_PREDICATE;
}

static junk junk_of(const gm_ptx_machine *machine, const gm_ptx_operand *operand) {
    if (!is_register(operand)) {
        return (junk){0};
    }
    const gm_ptx_register *source = &machine->registers[operand->slot];
    return (junk){source->junk & machine->active, source->junk_cause};
}

static junk either(junk a, junk b) {
    return (junk){a.lanes | b.lanes, a.lanes ? a.cause : b.cause};
}

static void add_junk(gm_ptx_machine *machine, const gm_ptx_operand *operand, junk added) {
    if (is_register(operand) && added.lanes != 0 && added.cause != 0) {
        gm_ptx_register *target = &machine->registers[operand->slot];
        target->junk |= added.lanes;
        target->junk_cause = added.cause;
        if (!machine->warp->has_junk) { /* so this instruction's operands were not noted */
            memset(machine->checker->stored_junk, 0, sizeof machine->checker->stored_junk);
        }
        machine->warp->has_junk = true;
        machine->warp->stack->has_had_junk = true;
    }
}

/* Returns 0 if the allowance is spent. An instruction's cause names its first junk in a block. */
static uint32_t make_cause(gm_ptx_machine *machine, gm_ptx_problem problem, unsigned lane,
                           gm_ptx_space space, uint64_t detail) {
    gm_ptx_checker *checker = machine->checker;
    gm_ptx_access_kind kind = machine->instruction->traits.updates ? GM_PTX_ATOMIC : GM_PTX_LOAD;
    gm_ptx_note note = {problem, gm_ptx_party_of(machine, lane, kind), .space = space,
                        .detail = detail};
    gm_map_entry *entry = gm_ptx_insert(&machine->allowance, &checker->cause_of_pc, note.first.pc);
    if (!entry || (entry->number == 0 && !GM_ARRAY_PUSH(&checker->causes, note))) {
        machine->allowance.is_spent = true;
        return 0;
    }
    entry->number = entry->number ? entry->number : checker->causes.count;
    if (checker->causes.items[entry->number - 1].first.block != note.first.block) {
        checker->causes.items[entry->number - 1] = note;
    }
    return (uint32_t)entry->number;
}

static void note_use(gm_ptx_machine *machine, junk used) {
    GM_PTX_EACH_LANE(lane, used.lanes) {
        gm_ptx_note note = machine->checker->causes.items[used.cause - 1];
        note.second = gm_ptx_party_of(machine, lane, GM_PTX_STORE);
        gm_ptx_note_problem(machine, note);
    }
}

/* The lanes in which a source is a zero that is not junk. */
static uint32_t sound_zeros(const gm_ptx_machine *machine, const gm_ptx_operand *operand) {
    gm_ptx_lanes scratch;
    return gm_ptx_lanes_equal(gm_ptx_read(machine, operand, scratch), machine->active, 0) &
           ~junk_of(machine, operand).lanes;
}

static junk junk_of_result(const gm_ptx_machine *machine) {
    const gm_ptx_operand *sources = machine->sources;
    size_t count = machine->instruction->sources.count;
    junk any = {0};
    uint32_t all = machine->active;
    for (size_t i = 0; i < count; i++) {
        junk source = junk_of(machine, &sources[i]);
        any = either(any, source);
        all &= is_register(&sources[i]) ? source.lanes : all;
    }
    gm_ptx_lanes scratch;
    switch (any.lanes ? machine->instruction->traits.junk_rule : GM_PTX_JUNK_ENDS) {
    case GM_PTX_JUNK_IF_ANY:
        return any;
    case GM_PTX_JUNK_IF_ALL:
        return (junk){any.lanes & all, any.cause};
    case GM_PTX_JUNK_MULTIPLIED:
        any.lanes &= ~sound_zeros(machine, &sources[0]) & ~sound_zeros(machine, &sources[1]);
        return count > 2 ? either(any, junk_of(machine, &sources[2])) : any;
    case GM_PTX_JUNK_SELECTED: {
        uint32_t firsts = gm_ptx_mask_of(gm_ptx_read(machine, &sources[2], scratch));
        any.lanes = (junk_of(machine, &sources[0]).lanes & firsts) |
                    (junk_of(machine, &sources[1]).lanes & ~firsts) |
                    junk_of(machine, &sources[2]).lanes;
        return any;
    }
    default:
        return (junk){0};
    }
}

/* Lanes whose results nobody wants often branch on what a shuffle gave them. */
static void check_branch(gm_ptx_machine *machine) {
    const gm_ptx_instruction *instruction = machine->instruction;
    if (!instruction->guard || instruction->form->flow == GM_PTX_CONTINUES) {
        return;
    }
    junk guard =
        junk_of(machine, &(gm_ptx_operand){.kind = GM_PTX_PREDICATE, .slot = instruction->guard});
    if (guard.lanes &&
        machine->checker->causes.items[guard.cause - 1].problem == GM_PTX_UNWRITTEN_USED) {
        note_use(machine, guard);
    }
}

static void note_operands(gm_ptx_machine *machine) {
    gm_ptx_checker *checker = machine->checker;
    const gm_ptx_instruction *instruction = machine->instruction;
    note_use(machine, junk_of(machine, machine->sources));
    for (size_t i = 0; i < instruction->mode.elements && i + 1 < instruction->sources.count; i++) {
        junk stored = junk_of(machine, &machine->sources[i + 1]);
        checker->stored_junk[i] = stored.lanes;
        checker->stored_cause = stored.lanes ? stored.cause : checker->stored_cause;
    }
}

void gm_ptx_follow_junk(gm_ptx_machine *machine, const gm_ptx_instruction *instruction,
                        uint32_t active) {
    gm_ptx_select(machine, machine->path, instruction);
    check_branch(machine);
    machine->active = active;
    if (instruction->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY) {
        note_operands(machine);
    } else if (instruction->traits.junk_rule == GM_PTX_JUNK_SHUFFLED) {
        gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
        junk input = junk_of(machine, machine->sources);
        warp->junk_inputs = (warp->junk_inputs & ~active) | input.lanes;
        warp->junk_input_cause = input.lanes ? input.cause : warp->junk_input_cause;
    }
    junk result = junk_of_result(machine);
    for (size_t i = 0; i < instruction->results.count; i++) {
        if (is_register(&machine->results[i])) {
            machine->registers[machine->results[i].slot].junk &= ~active;
            add_junk(machine, &machine->results[i], result);
        }
    }
}

void gm_ptx_shuffle_junk(gm_ptx_machine *machine, unsigned lane, unsigned source) {
    const gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    uint32_t cause = warp->junk_inputs >> source & 1 ? warp->junk_input_cause : 0;
    if (!((machine->warp->members[lane] & machine->warp->alive) >> source & 1)) {
        cause = make_cause(machine, GM_PTX_ABSENT_LANE_USED, lane, GM_PTX_GENERIC, source);
    }
    add_junk(machine, machine->results, (junk){1U << lane, cause});
}

/* Returns 0 if any byte holds a value, since compilers load padding along with fields. */
static uint32_t cause_in_shared(gm_ptx_machine *machine, uint64_t offset, uint32_t bytes,
                                unsigned lane) {
    const uint32_t *words = &machine->block->checks->written[offset / GM_PTX_WORD];
    for (size_t i = 0; i * GM_PTX_WORD < bytes; i++) {
        if (words[i] & gm_ptx_bytes_in_word(offset, bytes)) {
            return 0;
        }
    }
    uint32_t cause = words[0] >> CAUSE_SHIFT;
    return cause ? cause : make_cause(machine, GM_PTX_UNWRITTEN_USED, lane, GM_PTX_SHARED, offset);
}

/* A `cause` of 0 stores a value. */
static void store_in_shared(gm_ptx_machine *machine, uint64_t offset, uint32_t bytes,
                            uint32_t cause) {
    uint32_t *words = &machine->block->checks->written[offset / GM_PTX_WORD];
    uint32_t bits = gm_ptx_bytes_in_word(offset, bytes);
    for (size_t i = 0; i * GM_PTX_WORD < bytes; i++) {
        words[i] = cause ? (words[i] & 0xF & ~bits) | cause << CAUSE_SHIFT : words[i] | bits;
    }
}

static uint32_t stored_cause(const gm_ptx_machine *machine, size_t element, uint32_t lanes) {
    bool is_junk = machine->warp->has_junk && machine->checker->stored_junk[element] & lanes;
    return is_junk ? machine->checker->stored_cause : 0;
}

static void access_shared(gm_ptx_machine *machine, gm_ptx_access_kind kind, size_t element,
                          uint64_t offset, uint32_t bytes, uint32_t lanes) {
    const gm_ptx_instruction *instruction = machine->instruction;
    uint32_t cause = kind == GM_PTX_STORE
                         ? 0
                         : cause_in_shared(machine, offset, bytes, gm_ptx_first_lane(lanes));
    if (element < instruction->results.count) {
        add_junk(machine, &machine->results[element], (junk){lanes, cause});
    }
    if (kind == GM_PTX_LOAD) {
        return;
    }
    uint8_t variant = instruction->mode.variant;
    bool may_define = variant == GM_PTX_EXCHANGE || variant == GM_PTX_AND || variant == GM_PTX_OR;
    store_in_shared(machine, offset, bytes,
                    cause && !may_define ? cause : stored_cause(machine, element, lanes));
}

static void access_local(gm_ptx_machine *machine, gm_ptx_access_kind kind, size_t element,
                         uint64_t offset, uint32_t bytes, unsigned lane) {
    uint32_t *written = &gm_ptx_local_row_at(machine, offset)->written[lane];
    uint32_t bits = (uint32_t)gm_ptx_ones(bytes) << offset % GM_PTX_WIDEST_ACCESS;
    if (kind != GM_PTX_LOAD) {
        *written |= bits;
    } else if ((*written & bits) == 0 && machine->instruction->mode.space != GM_PTX_PARAM) {
        add_junk(machine, &machine->results[element],
                 (junk){1U << lane,
                        make_cause(machine, GM_PTX_UNWRITTEN_USED, lane, GM_PTX_LOCAL, offset)});
    }
}

void gm_ptx_access_junk(gm_ptx_machine *machine, const gm_ptx_request *request, gm_ptx_space space,
                        uint64_t address, uint32_t lanes) {
    const gm_ptx_instruction *instruction = machine->instruction;
    if (instruction->traits.junk_rule != GM_PTX_JUNK_IN_MEMORY) {
        if (space == GM_PTX_SHARED && request->kind != GM_PTX_LOAD) {
            store_in_shared(machine, address, request->bytes, 0);
        } else if (space == GM_PTX_LOCAL && request->kind != GM_PTX_LOAD) {
            access_local(machine, request->kind, 0, address, request->bytes,
                         gm_ptx_first_lane(lanes));
        }
        return;
    }
    uint32_t bytes = instruction->mode.types[0].bits / 8U;
    /* Part of a vector may be a struct's padding too. */
    bool is_all_junk = !instruction->traits.may_copy_padding;
    for (size_t i = 0; i < instruction->mode.elements; i++, address += bytes) {
        if (space == GM_PTX_SHARED) {
            access_shared(machine, request->kind, i, address, bytes, lanes);
        } else if (space == GM_PTX_LOCAL) {
            access_local(machine, request->kind, i, address, bytes, gm_ptx_first_lane(lanes));
        }
        is_all_junk &= space == GM_PTX_GLOBAL && stored_cause(machine, i, lanes) != 0;
    }
    if (is_all_junk) {
        note_use(machine, (junk){lanes, machine->checker->stored_cause});
    }
}
