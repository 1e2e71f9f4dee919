/* Works out what the checks need to know of each instruction in a function: see gm_ptx_traits.
 *
 * The analyses ignore the order of instructions, and keep one fact for each register. Compilers
 * give almost every value a register of its own, so little is lost. */
#include <stdlib.h>

#include "ptx/load/parser.h"
#include "ptx/run/special.h"

enum {
    MOST_PASSES = 32,
    LONGEST_COPY = 32, /* of a struct, in instructions */
    WIDEST_FIELD = 16,
    LONGEST_SPIN = 16, /* from a lock's compare-and-swap to its fence, in instructions */

    /* What a register's value is used for. */
    USED = 1,
    TESTED = 2,   /* it decides a branch */
    AWAITED = 4,  /* it decides whether a loop goes on */
    EXPECTED = 8, /* a compare-and-swap compares memory with it */
    STORED = 16,
    RELAYED = 32, /* it decides a branch through shared memory, or a loop as part of a sum */
    ACTED_ON = 64 /* the thread does more with it than put it in global memory */
};

/* A register points into shared variable number n - 1, or is one of these. */
#define UNSET UINT32_C(0)
#define NO_VARIABLE UINT32_MAX
#define ANY_VARIABLE (UINT32_MAX - 1)

typedef struct {
    gm_ptx_instruction *code;
    const gm_ptx_operand *operands;
    uint32_t entry;
    uint32_t count;
    bool is_kernel;
    uint32_t *uses;            /* by register */
    uint32_t *variables;       /* by register */
    uint32_t *definitions;     /* by register: how many; 2 also if a source has more than one */
    uint32_t *follows_lane;    /* by register: true if it has another value in each lane */
    uint32_t *loops_before;    /* by instruction: how many backward branches precede it */
    uint32_t *loop_depths;     /* by instruction: how many backward branches span it */
    uint64_t tested_variables; /* the `variable_bit` of each load that decides a branch */
    bool tests_global;         /* a load that may be from global memory decides a branch */
} analysis;

/* `names` has a space on both sides of each. */
static bool is_one_of(const gm_ptx_instruction *instruction, const char *names) {
    const char *opcode = instruction->form->opcode;
    size_t length = strlen(opcode);
    for (const char *at = names; length > 0 && (at = strstr(at + 1, opcode));) {
        if (at[-1] == ' ' && at[length] == ' ') {
            return true;
        }
    }
    return false;
}

static bool is_register(const gm_ptx_operand *operand) {
    return operand->kind == GM_PTX_REGISTER || operand->kind == GM_PTX_PREDICATE;
}

static gm_ptx_junk_rule junk_rule_of(const gm_ptx_instruction *instruction) {
    const gm_ptx_form *form = instruction->form;
    if (is_one_of(instruction, " ld ldu st atom red ")) {
        return GM_PTX_JUNK_IN_MEMORY;
    }
    if (is_one_of(instruction, " or prmt bfi lop3 shf slct ")) {
        return GM_PTX_JUNK_ENDS;
    }
    return is_one_of(instruction, " mov and ")       ? GM_PTX_JUNK_IF_ALL
           : is_one_of(instruction, " mul mad fma ") ? GM_PTX_JUNK_MULTIPLIED
           : is_one_of(instruction, " selp ")        ? GM_PTX_JUNK_SELECTED
           : is_one_of(instruction, " shfl ")        ? GM_PTX_JUNK_SHUFFLED
           : form->lane || form->loops               ? GM_PTX_JUNK_IF_ANY
                                                     : GM_PTX_JUNK_ENDS;
}

/* The place in the function that a branch goes to first. */
static uint32_t target_of(const analysis *self, uint32_t at) {
    const gm_ptx_instruction *instruction = &self->code[at];
    return instruction->targets.count == 0
               ? at + 1
               : (uint32_t)self->operands[instruction->targets.first].value - self->entry;
}

/* True if the instruction jumps back, or forward over a jump back: out of a loop, or past one. */
static bool steers_loop(const analysis *self, uint32_t at) {
    uint32_t target = target_of(self, at);
    return target <= at ||
           (target < self->count && self->loops_before[target] > self->loops_before[at]);
}

static uint32_t variable_of(const analysis *self, const gm_ptx_operand *operand) {
    return operand->kind == GM_PTX_REGISTER    ? self->variables[operand->slot]
           : operand->kind == GM_PTX_IN_SHARED ? operand->slot + 1
                                               : NO_VARIABLE;
}

/* A bit for the shared variable that a memory instruction accesses, or 0. Variables may share one.
 */
static uint64_t variable_bit(const analysis *self, const gm_ptx_instruction *instruction) {
    uint32_t variable = variable_of(self, &self->operands[instruction->sources.first]);
    if (variable != UNSET && variable < ANY_VARIABLE) {
        return UINT64_C(1) << variable % 64;
    }
    return instruction->mode.space == GM_PTX_SHARED ? 1 : 0;
}

/* The uses that an instruction itself makes of source number `i`. */
static uint32_t direct_use(const analysis *self, const gm_ptx_instruction *instruction,
                           uint32_t i) {
    if (instruction->mode.variant == GM_PTX_COMPARE_AND_SWAP && i == 1) {
        return USED | EXPECTED;
    }
    /* What a caller or a callee does with a value is not known. */
    bool is_passed = instruction->mode.space == GM_PTX_PARAM && instruction->results.count == 0;
    if (is_passed) {
        return USED | TESTED | AWAITED | EXPECTED;
    }
    if (instruction->form->flow == GM_PTX_BRANCHES) {
        return USED | TESTED | AWAITED;
    }
    if (i == 0 || instruction->traits.junk_rule != GM_PTX_JUNK_IN_MEMORY) {
        return USED;
    }
    return USED | STORED | (self->tested_variables & variable_bit(self, instruction) ? RELAYED : 0);
}

/* True if source number `i` has an effect besides the instruction's results. A value in global
 * memory has none, unless the function may load and test it. */
static bool acts_on(const analysis *self, const gm_ptx_instruction *instruction, uint32_t i) {
    if (i > 0 && instruction->mode.space == GM_PTX_GLOBAL && is_one_of(instruction, " st ")) {
        return self->tests_global;
    }
    return instruction->results.count == 0 || instruction->form->flow != GM_PTX_CONTINUES ||
           instruction->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY;
}

static uint32_t uses_of_results(const analysis *self, const gm_ptx_instruction *instruction) {
    uint32_t uses = 0;
    for (uint32_t i = 0; i < instruction->results.count; i++) {
        const gm_ptx_operand *result = &self->operands[instruction->results.first + i];
        uses |= is_register(result) ? self->uses[result->slot] : 0;
    }
    return uses;
}

static bool add_uses(analysis *self, uint32_t slot, uint32_t uses) {
    bool is_new = (uses & ~self->uses[slot]) != 0;
    self->uses[slot] |= uses;
    return is_new;
}

/* This and the `spread` functions return true if they have learned anything. */
static bool note_tested_load(analysis *self, const gm_ptx_instruction *instruction) {
    uint64_t bit = variable_bit(self, instruction);
    bool is_global =
        bit == 0 && instruction->mode.space <= GM_PTX_GLOBAL && is_one_of(instruction, " ld ");
    bool is_new = (bit & ~self->tested_variables) != 0 || (is_global && !self->tests_global);
    self->tested_variables |= bit;
    self->tests_global |= is_global;
    return is_new;
}

static bool spread_uses(analysis *self, uint32_t at) {
    const gm_ptx_instruction *instruction = &self->code[at];
    uint32_t passed = uses_of_results(self, instruction);
    if (passed & EXPECTED && !is_one_of(instruction, " mov cvt ")) {
        passed &= ~(uint32_t)EXPECTED;
    }
    /* An address is no flag. Nor is a sum of floats, or one that is stored, unless a loop awaits
     * it. */
    bool is_data = passed & STORED || instruction->mode.types[0].kind == GM_PTX_REAL;
    bool has_changed = false;
    if (instruction->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY) {
        has_changed = passed & TESTED && note_tested_load(self, instruction);
        passed = 0;
    } else if (passed & TESTED && is_data && is_one_of(instruction, " add mul fma min max ")) {
        passed = ACTED_ON | (passed & (AWAITED | RELAYED) ? RELAYED : 0);
    }
    passed &= ~(uint32_t)STORED;
    for (uint32_t i = 0; i < instruction->sources.count; i++) {
        const gm_ptx_operand *source = &self->operands[instruction->sources.first + i];
        if (is_register(source) || source->scale) {
            has_changed |= add_uses(self, source->scale ? source->index_slot : source->slot,
                                    passed | direct_use(self, instruction, i) |
                                        (acts_on(self, instruction, i) ? ACTED_ON : 0));
        }
    }
    if (instruction->guard) {
        bool is_loop =
            instruction->form->flow != GM_PTX_CONTINUES &&
            (steers_loop(self, at) || (!self->code[at + 1].guard && steers_loop(self, at + 1)));
        has_changed |=
            add_uses(self, instruction->guard, USED | ACTED_ON | TESTED | (is_loop ? AWAITED : 0));
    }
    return has_changed;
}

static uint32_t merge(uint32_t a, uint32_t b) {
    return a == UNSET || a == b ? b : b == UNSET ? a : ANY_VARIABLE;
}

static uint32_t variable_of_result(const analysis *self, const gm_ptx_instruction *instruction) {
    const gm_ptx_operand *sources = &self->operands[instruction->sources.first];
    if (instruction->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY) {
        return NO_VARIABLE;
    }
    if (instruction->traits.junk_rule == GM_PTX_JUNK_SELECTED) {
        return merge(variable_of(self, &sources[0]), variable_of(self, &sources[1]));
    }
    uint32_t found = NO_VARIABLE;
    for (uint32_t i = 0; i < instruction->sources.count; i++) {
        uint32_t variable = variable_of(self, &sources[i]);
        if (variable == UNSET) {
            return UNSET;
        }
        if (variable != NO_VARIABLE) {
            bool passes = is_one_of(instruction, " add ") ||
                          (i == 0 && is_one_of(instruction, " sub ")) ||
                          (i == 2 && is_one_of(instruction, " mad ")) ||
                          (instruction->sources.count == 1 && instruction->results.count == 1 &&
                           is_one_of(instruction, " mov cvt cvta "));
            found = passes && found == NO_VARIABLE ? variable : ANY_VARIABLE;
        }
    }
    return found;
}

static bool spread_variables(analysis *self, uint32_t at) {
    const gm_ptx_instruction *instruction = &self->code[at];
    bool has_changed = false;
    for (uint32_t i = 0; i < instruction->results.count; i++) {
        const gm_ptx_operand *result = &self->operands[instruction->results.first + i];
        if (result->kind == GM_PTX_REGISTER) {
            uint32_t *known = &self->variables[result->slot];
            uint32_t merged = merge(*known, variable_of_result(self, instruction));
            has_changed |= merged != *known;
            *known = merged;
        }
    }
    return has_changed;
}

static bool follows_lane(const analysis *self, const gm_ptx_operand *operand) {
    return operand->kind == GM_PTX_SPECIAL
               ? gm_ptx_special_counts_lanes(operand)
               : operand->kind == GM_PTX_REGISTER && self->follows_lane[operand->slot];
}

static bool spread_lanes(analysis *self, uint32_t at) {
    const gm_ptx_instruction *instruction = &self->code[at];
    if (instruction->results.count != 1 ||
        !is_one_of(instruction, " mov cvt cvta add sub mul mad shl or xor ")) {
        return false;
    }
    const gm_ptx_operand *result = &self->operands[instruction->results.first];
    if (result->kind != GM_PTX_REGISTER || self->follows_lane[result->slot]) {
        return false;
    }
    for (uint32_t i = 0; i < instruction->sources.count; i++) {
        self->follows_lane[result->slot] |=
            follows_lane(self, &self->operands[instruction->sources.first + i]);
    }
    return self->follows_lane[result->slot];
}

static bool has_merged_source(const analysis *self, const gm_ptx_instruction *instruction) {
    for (uint32_t i = 0; i < instruction->sources.count; i++) {
        const gm_ptx_operand *source = &self->operands[instruction->sources.first + i];
        if (is_register(source) && self->definitions[source->slot] > 1) {
            return true;
        }
    }
    return instruction->form->flow == GM_PTX_CALLS;
}

static bool define_results(analysis *self, uint32_t at, uint32_t count) {
    const gm_ptx_instruction *instruction = &self->code[at];
    bool has_changed = false;
    for (uint32_t i = 0; i < instruction->results.count; i++) {
        const gm_ptx_operand *result = &self->operands[instruction->results.first + i];
        if (is_register(result) && self->definitions[result->slot] < 2) {
            self->definitions[result->slot] += count;
            has_changed = true;
        }
    }
    return has_changed;
}

static bool spread_merging(analysis *self, uint32_t at) {
    return has_merged_source(self, &self->code[at]) && define_results(self, at, 2);
}

/* True if a store writes a value just as it was loaded, right above another store's bytes. That is
 * how a struct's padding is copied. */
static bool may_copy_padding(const analysis *self, uint32_t at) {
    const gm_ptx_operand *own = &self->operands[self->code[at].sources.first];
    if (!is_one_of(&self->code[at], " st ") || own[0].kind != GM_PTX_REGISTER ||
        own[1].kind != GM_PTX_REGISTER) {
        return false;
    }
    bool is_loaded = false;
    bool follows_field = false;
    for (uint32_t i = at > LONGEST_COPY ? at - LONGEST_COPY : 0;
         i < self->count && i < at + LONGEST_COPY; i++) {
        const gm_ptx_instruction *other = &self->code[i];
        if (other->traits.junk_rule != GM_PTX_JUNK_IN_MEMORY) {
            continue;
        }
        const gm_ptx_operand *address = &self->operands[other->sources.first];
        follows_field |= other->results.count == 0 && address->kind == GM_PTX_REGISTER &&
                         address->slot == own[0].slot &&
                         own[0].value - address->value - 1 < WIDEST_FIELD;
        for (uint32_t j = 0; j < other->results.count; j++) {
            is_loaded |= self->operands[other->results.first + j].slot == own[1].slot;
        }
    }
    return is_loaded && follows_field;
}

/* True if the next thing that a thread does after this compare-and-swap is a fence of block scope.
 */
static bool has_narrow_fence(const analysis *self, uint32_t at) {
    for (uint32_t i = at; i < self->count && i < at + LONGEST_SPIN; i++) {
        const gm_ptx_instruction *next = &self->code[i];
        if (is_one_of(next, " fence membar ")) {
            return next->mode.scope == GM_PTX_BLOCK_SCOPE;
        }
        if (next->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY &&
            next->mode.variant != GM_PTX_COMPARE_AND_SWAP) {
            break;
        }
    }
    return false;
}

/* Adds what a load's RELAYED amounts to. The elements of a volatile shared array are more often
 * data than flags, so in shared memory it counts only at a fixed address. */
static uint32_t resolve_relay(const analysis *self, uint32_t at, uint32_t uses) {
    const gm_ptx_instruction *instruction = &self->code[at];
    if (!(uses & RELAYED) || !is_one_of(instruction, " ld ") ||
        (variable_bit(self, instruction) != 0 &&
         self->operands[instruction->sources.first].kind == GM_PTX_REGISTER)) {
        return uses;
    }
    return uses | TESTED | (self->loop_depths[at] > 0 ? AWAITED : 0);
}

static void assign_strength(const analysis *self, uint32_t at, uint32_t uses) {
    gm_ptx_instruction *instruction = &self->code[at];
    const gm_ptx_mode *mode = &instruction->mode;
    gm_ptx_traits *traits = &instruction->traits;
    bool is_ordered = mode->order >= GM_PTX_RELAXED;
    bool is_volatile = !is_ordered && gm_ptx_has(mode, GM_PTX_POLLS);
    if (is_one_of(instruction, " ld ")) {
        traits->observes = is_ordered || (is_volatile && uses & TESTED);
        traits->is_polled = traits->observes && uses & AWAITED;
        traits->is_glance = is_volatile && traits->observes && !traits->is_polled &&
                            self->is_kernel && self->loop_depths[at] == 0 &&
                            follows_lane(self, &self->operands[instruction->sources.first]);
        traits->strength = traits->observes || uses & EXPECTED ? GM_PTX_INDIVISIBLE
                           : is_volatile                       ? GM_PTX_UNCACHED
                                                               : GM_PTX_WEAK;
    } else if (is_one_of(instruction, " st ")) {
        traits->strength = is_ordered    ? GM_PTX_INDIVISIBLE
                           : is_volatile ? GM_PTX_UNCACHED
                                         : GM_PTX_WEAK;
    } else if (is_one_of(instruction, " atom red ")) {
        traits->strength = GM_PTX_INDIVISIBLE;
        traits->updates = true;
        traits->needs_far_fence = !is_ordered && has_narrow_fence(self, at);
        traits->observes = uses & (self->is_kernel ? ACTED_ON : USED) ||
                           mode->order == GM_PTX_ACQUIRE || mode->order == GM_PTX_ACQUIRE_RELEASE;
    } else if (is_one_of(instruction, " mbarrier cp ")) {
        traits->is_async = instruction->sources.count >= 3 && is_one_of(instruction, " cp ");
        traits->updates = !traits->is_async;
        /* `inval` counts as atomic, since cuda::pipeline puts only a match between it and the
         * other lanes' arrivals. */
        bool initializes = strncmp(instruction->form->words, "init", 4) == 0;
        traits->strength = traits->is_async || initializes ? GM_PTX_WEAK : GM_PTX_INDIVISIBLE;
        traits->observes = strstr(instruction->form->words, "_wait") != NULL;
    }
    unsigned is_narrow = mode->scope == GM_PTX_BLOCK_SCOPE;
    traits->conflict_class =
        (uint8_t)(traits->strength + 4U * traits->observes + 8U * traits->is_polled +
                  16U * traits->updates + 32U * is_narrow + 64U * traits->is_glance);
}

static void assign_ordering(gm_ptx_instruction *instruction) {
    const gm_ptx_mode *mode = &instruction->mode;
    bool releases = mode->order == GM_PTX_RELEASE || mode->order == GM_PTX_ACQUIRE_RELEASE ||
                    is_one_of(instruction, " fence membar ");
    bool has_count = instruction->sources.count > 1 + instruction->results.count &&
                     is_one_of(instruction, " bar barrier ");
    instruction->traits.orders_blocks = releases && mode->scope != GM_PTX_BLOCK_SCOPE;
    instruction->traits.orders_warps =
        releases || has_count || is_one_of(instruction, " mbarrier ");
}

/* Returns false if the facts have not settled within the passes allowed. */
static bool settle(analysis *self, bool (*spread)(analysis *, uint32_t), bool goes_backward) {
    bool has_changed = true;
    for (int pass = 0; has_changed && pass < MOST_PASSES; pass++) {
        has_changed = false;
        for (uint32_t i = 0; i < self->count; i++) {
            has_changed |= spread(self, goes_backward ? self->count - 1 - i : i);
        }
    }
    return !has_changed;
}

static void find_loops(analysis *self) {
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t target = target_of(self, i);
        self->loops_before[i + 1] = self->loops_before[i] + (target <= i);
        if (target <= i) {
            self->loop_depths[target]++;
            self->loop_depths[i + 1]--;
        }
    }
    for (uint32_t i = 1; i < self->count; i++) {
        self->loop_depths[i] += self->loop_depths[i - 1];
    }
}

gm_kind gm_ptx_assign_traits(gm_ptx_module *module, const gm_ptx_function *function,
                             gm_error *error) {
    size_t registers = function->register_count;
    uint32_t count = function->end - function->entry;
    uint32_t *words = calloc(4 * registers + 2 * ((size_t)count + 1), sizeof *words);
    if (!words) {
        return gm_fail_host_memory(error);
    }
    analysis self = {.code = module->code.items + function->entry,
                     .operands = module->operands.items,
                     .entry = function->entry,
                     .count = count,
                     .is_kernel = function->is_kernel,
                     .uses = words,
                     .variables = words + registers,
                     .definitions = words + 2 * registers,
                     .follows_lane = words + 3 * registers,
                     .loops_before = words + 4 * registers,
                     .loop_depths = words + 4 * registers + count + 1};
    find_loops(&self);
    for (uint32_t i = 0; i < count; i++) {
        self.code[i].traits.junk_rule = (uint8_t)junk_rule_of(&self.code[i]);
        define_results(&self, i, 1);
    }
    for (uint32_t i = 0; i < function->parameters.count; i++) {
        const gm_ptx_operand *parameter = &self.operands[function->parameters.first + i];
        if (parameter->kind == GM_PTX_REGISTER) {
            self.variables[parameter->slot] = ANY_VARIABLE;
        }
    }
    bool knows_variables = settle(&self, spread_variables, false);
    bool knows_uses = settle(&self, spread_uses, true);
    settle(&self, spread_lanes, false);
    bool knows_merging = settle(&self, spread_merging, false);
    for (gm_ptx_instruction *at = self.code; at < self.code + count; at++) {
        uint32_t place = (uint32_t)(at - self.code);
        uint32_t uses =
            knows_uses ? uses_of_results(&self, at) : USED | ACTED_ON | TESTED | AWAITED;
        assign_strength(&self, place, resolve_relay(&self, place, uses));
        assign_ordering(at);
        at->traits.may_copy_padding = may_copy_padding(&self, place);
        at->traits.may_be_merged = !knows_merging || has_merged_source(&self, at);
        uint32_t variable = knows_variables && at->sources.count > 0
                                ? variable_of(&self, &self.operands[at->sources.first])
                                : UNSET;
        bool has_address = at->traits.junk_rule == GM_PTX_JUNK_IN_MEMORY || at->traits.is_async;
        at->traits.variable = has_address && variable < ANY_VARIABLE ? variable : 0;
    }
    free(words);
    return GM_OK;
}
