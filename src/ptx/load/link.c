/* Resolves calls and finds what each kernel can reach, once the whole module has been read. */
#include <stdlib.h>

#include "base/size.h"
#include "ptx/load/parser.h"

enum {
    MOST_STEPS = 1 << 28, /* over all kernels' searches, which may each cover the whole module */
    STEPS_PER_PLACEMENT = 64
};

/* A search of the code that one kernel can reach. A mark is the last kernel to visit that item. */
typedef struct {
    gm_ptx_parser *parser;
    gm_ptx_entry *entry;
    uint32_t mark;
    uint32_t *function_marks;
    uint32_t *variable_marks;
    uint32_t *queue;
    size_t queued;
    bool has_indirect_targets;
    uint64_t steps;
} reach;

static void resolve_functions(gm_ptx_parser *parser) {
    gm_ptx_function *functions = parser->module->functions.items;
    for (size_t i = 0; i < parser->module->functions.count; i++) {
        gm_ptx_function *function = &functions[i];
        if (!function->is_defined && function->alias_of) {
            gm_ptx_function original = functions[function->alias_of - 1];
            original.name = function->name;
            original.is_address_taken = function->is_address_taken;
            original.refusal = function->refusal;
            *function = original;
        }
        if (!function->is_defined) {
            function->builtin = gm_ptx_builtin_find(function->name, function->parameters.count);
        }
        function->frame_bytes =
            (uint32_t)gm_round_up(function->frame_bytes, parser->frame_alignment);
    }
}

/* NULL unless the instruction is a direct call. */
static const gm_ptx_function *callee_of(const gm_ptx_module *module,
                                        const gm_ptx_instruction *instruction) {
    if (instruction->form->flow != GM_PTX_CALLS) {
        return NULL;
    }
    const gm_ptx_operand *address = &module->operands.items[instruction->sources.first];
    return address->kind == GM_PTX_IMMEDIATE ? gm_ptx_function_at(module, address->value) : NULL;
}

static void type_constants(gm_ptx_module *module, const gm_ptx_instruction *call,
                           const gm_ptx_function *callee) {
    for (uint32_t i = 0; i < callee->parameters.count; i++) {
        gm_ptx_operand *argument = &module->operands.items[call->sources.first + 1 + i];
        const gm_ptx_operand *formal = &module->operands.items[callee->parameters.first + i];
        bool is_single = formal->kind == GM_PTX_IN_FRAME ? formal->slot == 4 : formal->bits == 32;
        gm_ptx_type type = {formal->index_slot ? GM_PTX_REAL : GM_PTX_UNTYPED, is_single ? 32 : 64,
                            1, is_single ? GM_PTX_F32 : GM_PTX_F64};
        if (argument->kind == GM_PTX_IMMEDIATE) {
            gm_ptx_constant constant = {argument->slot, argument->value};
            gm_ptx_constant_as(constant, type, &argument->value);
        }
    }
}

static gm_kind check_calls(gm_ptx_parser *parser) {
    gm_ptx_module *module = parser->module;
    for (size_t i = 0; i < module->code.count; i++) {
        const gm_ptx_instruction *call = &module->code.items[i];
        const gm_ptx_function *callee = callee_of(module, call);
        if (!callee) {
            continue;
        }
        parser->line = call->line;
        if (callee->is_kernel) {
            return gm_ptx_refuse(parser, "the kernel '%.300s' cannot be called", callee->name);
        }
        if (!callee->is_defined && !callee->builtin) {
            parser->function = call->function;
            GM_TRY(gm_ptx_refuse_function(parser, "the external function '%.300s' is not supported",
                                          callee->name));
            continue;
        }
        if (!gm_ptx_call_fits(module, call, callee)) {
            return gm_ptx_refuse(parser, "the call does not match the parameters of '%.300s'",
                                 callee->name);
        }
        type_constants(module, call, callee);
    }
    return GM_OK;
}

static void enqueue(reach *search, size_t function) {
    if (search->function_marks[function] != search->mark) {
        search->function_marks[function] = search->mark;
        search->queue[search->queued++] = (uint32_t)function;
    }
}

/* Passes a function's properties on to a kernel that reaches it. */
static void inherit(const gm_ptx_module *module, gm_ptx_entry *entry,
                    const gm_ptx_function *function) {
    if (!entry->kernel.refusal && function->is_defined) {
        uint32_t original = module->code.items[function->entry].function; /* if it is an alias */
        entry->kernel.refusal = module->functions.items[original].refusal;
    }
    entry->kernel.uses_heap |= function->builtin && function->builtin->uses_heap;
    entry->needs_one_thread |= function->builtin && function->builtin->needs_one_thread;
    entry->needs_one_thread |= function->calls_indirectly && !function->is_kernel;
    entry->register_count += function->register_count;
    entry->frame_bytes += function->frame_bytes;
}

static bool may_signal_host(const gm_ptx_mode *mode) {
    return mode->space != GM_PTX_SHARED &&
           (mode->scope == GM_PTX_SYSTEM_SCOPE || mode->order == GM_PTX_VOLATILE);
}

static gm_kind visit(reach *search, const gm_ptx_function *function) {
    const gm_ptx_module *module = search->parser->module;
    inherit(module, search->entry, function);
    if (function->calls_indirectly && !search->has_indirect_targets) {
        search->has_indirect_targets = true;
        search->steps += module->functions.count;
        for (size_t i = 0; i < module->functions.count; i++) {
            if (module->functions.items[i].is_address_taken &&
                !module->functions.items[i].is_kernel) {
                enqueue(search, i);
            }
        }
    }
    for (uint32_t pc = function->entry; pc < function->end; pc++) {
        const gm_ptx_instruction *instruction = &module->code.items[pc];
        const gm_ptx_function *callee = callee_of(module, instruction);
        if (callee) {
            enqueue(search, (size_t)(callee - module->functions.items));
            /* Every cycle of direct calls has one that does not go back in the text. */
            search->entry->needs_one_thread |=
                !function->is_kernel && callee->entry >= function->entry && callee->is_defined;
        }
        search->entry->kernel.may_signal_host |= may_signal_host(&instruction->mode);
        search->entry->orders_warps |= instruction->traits.orders_warps;
        search->entry->orders_blocks |= instruction->traits.orders_blocks;
        search->steps += 1 + instruction->sources.count;
        for (uint32_t i = 0; i < instruction->sources.count; i++) {
            const gm_ptx_operand *source = &module->operands.items[instruction->sources.first + i];
            if (source->kind != GM_PTX_IN_SHARED ||
                search->variable_marks[source->slot] == search->mark) {
                continue;
            }
            search->variable_marks[source->slot] = search->mark;
            search->steps += STEPS_PER_PLACEMENT;
            if (!GM_ARRAY_PUSH(&search->entry->placements, (gm_ptx_placement){source->slot, 0})) {
                return gm_fail_host_memory(search->parser->error);
            }
        }
    }
    return search->steps <= MOST_STEPS
               ? GM_OK
               : gm_ptx_refuse(search->parser, "too many kernels share too much code");
}

static int by_variable(const void *left, const void *right) {
    uint32_t a = ((const gm_ptx_placement *)left)->variable;
    uint32_t b = ((const gm_ptx_placement *)right)->variable;
    return (a > b) - (a < b);
}

/* Static variables lie in the order of their declarations; all dynamic ones start after them. */
static gm_kind place_shared(gm_ptx_parser *parser, gm_ptx_entry *entry) {
    const gm_ptx_shared_variable *variables = parser->module->shared_variables.items;
    gm_ptx_placement *placements = entry->placements.items;
    size_t count = entry->placements.count;
    if (count > 1) {
        qsort(placements, count, sizeof *placements, by_variable);
    }
    uint64_t end = 0;
    uint64_t dynamic_alignment = 1;
    for (size_t i = 0; i < count; i++) {
        gm_ptx_shared_variable variable = variables[placements[i].variable];
        if (variable.is_dynamic) {
            dynamic_alignment = gm_max(gm_max(dynamic_alignment, 16), variable.alignment);
        } else {
            end = gm_round_up(end, variable.alignment);
            placements[i].offset = (uint32_t)end;
            end += variable.bytes;
        }
    }
    end = gm_round_up(end, dynamic_alignment);
    if (end > GM_PTX_MOST_SHARED_BYTES) {
        return gm_ptx_refuse(parser, "shared memory is limited to %s",
                             GM_SIZE(GM_PTX_MOST_SHARED_BYTES));
    }
    entry->kernel.shared_bytes = (uint32_t)end;
    for (size_t i = 0; i < count; i++) {
        if (variables[placements[i].variable].is_dynamic) {
            placements[i].offset = (uint32_t)end;
        }
    }
    return GM_OK;
}

static gm_kind lay_out_kernels(reach *search) {
    gm_ptx_module *module = search->parser->module;
    for (size_t i = 0; i < module->entries.count; i++) {
        search->entry = &module->entries.items[i];
        search->parser->line = search->entry->line;
        search->mark++;
        search->queued = 0;
        search->has_indirect_targets = false;
        enqueue(search, search->entry->function);
        for (size_t next = 0; next < search->queued; next++) {
            GM_TRY(visit(search, &module->functions.items[search->queue[next]]));
        }
        GM_TRY(place_shared(search->parser, search->entry));
    }
    return GM_OK;
}

/* A module with no kernel left to run is refused at once, with the first reason. */
static gm_kind check_usable(const gm_ptx_module *module, gm_error *error) {
    const char *refusal = NULL;
    for (size_t i = module->entries.count; i-- > 0;) {
        refusal = module->entries.items[i].kernel.refusal;
        if (!refusal) {
            return GM_OK;
        }
    }
    for (size_t i = 0; !refusal && i < module->functions.count; i++) {
        refusal = module->functions.items[i].refusal;
    }
    return refusal ? gm_fail(error, GM_COMPILE, "%s", refusal) : GM_OK;
}

gm_kind gm_ptx_link(gm_ptx_parser *parser) {
    gm_ptx_place_constants(parser->module);
    resolve_functions(parser);
    GM_TRY(check_calls(parser));
    size_t functions = parser->module->functions.count;
    size_t variables = parser->module->shared_variables.count;
    uint32_t *words = calloc(2 * functions + variables + 1, sizeof *words);
    if (!words) {
        return gm_fail_host_memory(parser->error);
    }
    reach search = {.parser = parser,
                    .function_marks = words,
                    .queue = words + functions,
                    .variable_marks = words + 2 * functions};
    gm_kind kind = lay_out_kernels(&search);
    free(words);
    return kind == GM_OK ? check_usable(parser->module, parser->error) : kind;
}
