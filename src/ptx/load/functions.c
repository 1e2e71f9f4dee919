/* Kernels and functions, from their directive to their body. */
#include <stdlib.h>

#include "base/size.h"
#include "ptx/load/parser.h"

static gm_ptx_function *current(const gm_ptx_parser *parser) {
    return &parser->module->functions.items[parser->function];
}

/* Makes the function of that name the current one, and declares it if it is new. */
static gm_kind find_function(gm_ptx_parser *parser, gm_text name, bool is_kernel) {
    gm_ptx_module *module = parser->module;
    uint32_t index;
    const gm_ptx_symbol *earlier = gm_ptx_lookup(parser, name, &index);
    if (earlier && earlier->kind == GM_PTX_SYMBOL_FUNCTION &&
        module->functions.items[earlier->address.slot].is_kernel == is_kernel) {
        parser->function = earlier->address.slot;
        return GM_OK;
    }
    if (module->functions.count == GM_PTX_MOST_FUNCTIONS) {
        return gm_ptx_refuse(parser, "the module has over %d functions", GM_PTX_MOST_FUNCTIONS);
    }
    parser->function = (uint32_t)module->functions.count;
    gm_ptx_function function = {.name = strndup(name.data, name.length), .is_kernel = is_kernel};
    if (!function.name || !GM_ARRAY_PUSH(&module->functions, function)) {
        free(function.name);
        return gm_fail_host_memory(parser->error);
    }
    gm_ptx_operand address = {.kind = GM_PTX_IMMEDIATE,
                              .bits = 64,
                              .slot = parser->function,
                              .value = gm_ptx_function_address(parser->function)};
    return gm_ptx_declare(
        parser, (gm_ptx_symbol){.name = name, .kind = GM_PTX_SYMBOL_FUNCTION, .address = address});
}

static gm_kind place_kernel_parameter(gm_ptx_parser *parser, gm_ptx_declaration *declaration,
                                      gm_ptx_entry *entry) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    uint64_t offset = gm_round_up(entry->kernel.parameter_bytes, declaration->alignment);
    if (offset + symbol->bytes > GM_PTX_MOST_PARAMETER_BYTES) {
        return gm_ptx_refuse(parser, "a kernel's parameters are limited to %d bytes",
                             GM_PTX_MOST_PARAMETER_BYTES);
    }
    gm_ptx_parameter parameter = {declaration->type_name, GM_PTX_BITS, (uint32_t)offset,
                                  (uint32_t)symbol->bytes};
    if (declaration->dimension_count > 0 || (symbol->elements > 1 && symbol->type.kind)) {
        parameter.type = "b8";
    } else if (symbol->type.kind != GM_PTX_UNTYPED) {
        parameter.type_class = symbol->type.kind == GM_PTX_REAL ? GM_PTX_FLOAT : GM_PTX_INTEGER;
    }
    entry->kernel.parameter_bytes = parameter.offset + parameter.bytes;
    symbol->address =
        (gm_ptx_operand){.kind = GM_PTX_IMMEDIATE, .bits = 64, .value = GM_PTX_ARGUMENTS + offset};
    return GM_ARRAY_PUSH(&entry->parameters, parameter) ? GM_OK
                                                        : gm_fail_host_memory(parser->error);
}

/* `index_slot` marks a floating-point parameter, so that constant arguments can be converted. */
static gm_kind push_formal(gm_ptx_parser *parser, const gm_ptx_symbol *symbol) {
    gm_ptx_operand operand = symbol->address;
    operand.index_slot = symbol->type.kind == GM_PTX_REAL;
    if (symbol->kind != GM_PTX_SYMBOL_REGISTER) {
        return gm_ptx_push_operand(parser, operand);
    }
    operand.kind = symbol->type.kind == GM_PTX_PRED ? GM_PTX_PREDICATE : GM_PTX_REGISTER;
    operand.bits = symbol->type.bits;
    GM_TRY(gm_ptx_slot_of(parser, symbol, 0, &operand.slot));
    for (size_t i = 0; i < symbol->elements; i++, operand.slot++) {
        GM_TRY(gm_ptx_push_operand(parser, operand));
    }
    return GM_OK;
}

/* `entry` is NULL unless the parameter belongs to a kernel. */
static gm_kind parse_parameter(gm_ptx_parser *parser, gm_ptx_entry *entry) {
    gm_ptx_declaration declaration = {0};
    gm_ptx_symbol *symbol = &declaration.symbol;
    if (entry || !gm_ptx_accept(parser, ".reg")) {
        GM_TRY(gm_ptx_expect(parser, ".param"));
        symbol->kind = GM_PTX_SYMBOL_VARIABLE;
        symbol->space = GM_PTX_PARAM;
    }
    GM_TRY(gm_ptx_parse_type(parser, &declaration));
    GM_TRY(gm_ptx_parse_declarator(parser, &declaration));
    if (symbol->range || (symbol->bytes == 0 && declaration.dimension_count > 0)) {
        return gm_ptx_refuse(parser, "a parameter must have one name and a fixed size");
    }
    if (entry) {
        GM_TRY(place_kernel_parameter(parser, &declaration, entry));
    } else if (symbol->kind == GM_PTX_SYMBOL_VARIABLE) {
        GM_TRY(gm_ptx_place_in_frame(parser, &declaration));
    }
    if (gm_text_equals(symbol->name, "_")) {
        parser->serial++; /* it has no name, yet needs registers of its own */
    } else {
        GM_TRY(gm_ptx_declare(parser, *symbol));
    }
    symbol->serial = parser->serial;
    return entry ? GM_OK : push_formal(parser, symbol);
}

static gm_kind parse_parameters(gm_ptx_parser *parser, gm_ptx_entry *entry, gm_ptx_operands *list) {
    *list = (gm_ptx_operands){(uint32_t)parser->module->operands.count, 0};
    if (!gm_ptx_accept(parser, "(") || gm_ptx_accept(parser, ")")) {
        return GM_OK;
    }
    do {
        GM_TRY(parse_parameter(parser, entry));
    } while (gm_ptx_accept(parser, ","));
    list->count = (uint32_t)parser->module->operands.count - list->first;
    return gm_ptx_expect(parser, ")");
}

/* Reads up to three numbers. Those not given are 1. */
static gm_kind parse_extents(gm_ptx_parser *parser, uint32_t *extents) {
    extents[0] = extents[1] = extents[2] = 1;
    for (size_t i = 0; i < 3 && parser->token.kind == GM_PTX_TOKEN_NUMBER; i++) {
        GM_TRY(gm_ptx_parse_count(parser, UINT32_MAX, &extents[i]));
        if (!gm_ptx_accept(parser, ",")) {
            break;
        }
    }
    return GM_OK;
}

static bool is_tuning_hint(gm_text word) {
    static const char *const words[] = {
        ".maxnreg",  ".minnctapersm", ".maxnctapersm",         ".maxclusterrank",
        ".noreturn", ".abi_preserve", ".abi_preserve_control",
    };
    for (size_t i = 0; i < GM_COUNT(words); i++) {
        if (gm_text_equals(word, words[i])) {
            return true;
        }
    }
    return false;
}

static gm_kind parse_tuning(gm_ptx_parser *parser, gm_ptx_kernel *kernel) {
    while (parser->token.kind == GM_PTX_TOKEN_WORD) {
        if (gm_ptx_accept(parser, ".pragma")) {
            GM_TRY(gm_ptx_parse_pragma(parser));
            continue;
        }
        gm_text word = gm_ptx_take(parser).text;
        uint32_t extents[3];
        GM_TRY(parse_extents(parser, extents));
        if (gm_text_equals(word, ".maxntid")) {
            uint64_t plane = gm_min((uint64_t)extents[0] * extents[1], UINT32_MAX);
            kernel->most_threads = (uint32_t)gm_min(plane * extents[2], UINT32_MAX);
        } else if (gm_text_equals(word, ".reqntid")) {
            memcpy(kernel->required_block, extents, sizeof extents);
        } else if (parser->module->can_run && !is_tuning_hint(word)) {
            GM_TRY(
                gm_ptx_refuse_function(parser, "'%.*s' is not supported here", GM_TEXT_ARGS(word)));
        }
    }
    return GM_OK;
}

static gm_kind define(gm_ptx_parser *parser) {
    gm_ptx_module *module = parser->module;
    if (current(parser)->is_defined) {
        return gm_ptx_refuse(parser, "'%.300s' is defined twice", current(parser)->name);
    }
    current(parser)->is_defined = true;
    if (!module->can_run) {
        return gm_ptx_skip_group(parser, "{", "}");
    }
    current(parser)->entry = (uint32_t)module->code.count;
    GM_TRY(gm_ptx_parse_body(parser));
    GM_TRY(gm_ptx_emit_return(parser));
    gm_ptx_function *function = current(parser);
    function->end = (uint32_t)module->code.count;
    function->register_count = parser->register_count;
    function->frame_bytes = parser->frame_bytes;
    GM_TRY(gm_ptx_assign_traits(module, function, parser->error));
    return gm_ptx_order(module, function, parser->error);
}

static void open_function(gm_ptx_parser *parser) {
    gm_map_free(&parser->slots);
    parser->slots = (gm_map){0};
    parser->depth = 1;
    parser->register_count = GM_PTX_RETURN_SLOT + 1;
    parser->frame_top = 0;
    parser->frame_floor = 0;
    parser->frame_bytes = 0;
    parser->source_line = 0;
}

/* The name belongs to the module's scope, yet a function's results come before it. */
static gm_kind parse_name(gm_ptx_parser *parser, bool is_kernel) {
    gm_ptx_lexer lexer = parser->lexer;
    gm_ptx_token token = parser->token;
    if (!is_kernel && gm_ptx_sees(parser, "(")) {
        GM_TRY(gm_ptx_skip_group(parser, "(", ")"));
    }
    gm_text name;
    GM_TRY(gm_ptx_expect_name(parser, &name));
    GM_TRY(find_function(parser, name, is_kernel));
    parser->lexer = lexer;
    parser->token = token;
    return GM_OK;
}

static gm_kind parse_rest(gm_ptx_parser *parser, gm_ptx_entry *entry, bool *has_body) {
    gm_ptx_operands results = {0};
    gm_ptx_operands parameters;
    gm_ptx_kernel unused;
    open_function(parser);
    if (!entry) {
        GM_TRY(parse_parameters(parser, NULL, &results));
    }
    gm_ptx_take(parser);
    GM_TRY(parse_parameters(parser, entry, &parameters));
    GM_TRY(parse_tuning(parser, entry ? &entry->kernel : &unused));
    if (!current(parser)->is_defined) {
        current(parser)->results = results;
        current(parser)->parameters = parameters;
    }
    *has_body = !gm_ptx_accept(parser, ";");
    GM_TRY(*has_body ? define(parser) : GM_OK);
    gm_ptx_close_scope(parser, 0);
    return GM_OK;
}

gm_kind gm_ptx_parse_function(gm_ptx_parser *parser, bool is_kernel) {
    if (gm_ptx_accept(parser, ".attribute")) {
        GM_TRY(gm_ptx_skip_group(parser, "(", ")"));
    }
    GM_TRY(parse_name(parser, is_kernel));
    gm_ptx_entry entry = {.function = parser->function, .line = parser->line};
    bool has_body = false;
    gm_kind kind = parse_rest(parser, is_kernel ? &entry : NULL, &has_body);
    if (kind == GM_OK && is_kernel && has_body) {
        bool is_named = gm_symbol_create(gm_text_of(current(parser)->name), &entry.kernel.symbol);
        entry.kernel.name = entry.kernel.symbol.name;
        entry.kernel.parameters = entry.parameters.items;
        entry.kernel.parameter_count = entry.parameters.count;
        if (is_named && GM_ARRAY_PUSH(&parser->module->entries, entry)) {
            return GM_OK;
        }
        kind = gm_fail_host_memory(parser->error);
    }
    free(entry.kernel.symbol.linked);
    free(entry.parameters.items);
    return kind;
}

static gm_kind parse_function_name(gm_ptx_parser *parser, uint32_t *function) {
    uint32_t index;
    const gm_ptx_symbol *symbol = gm_ptx_lookup(parser, parser->token.text, &index);
    if (!symbol || symbol->kind != GM_PTX_SYMBOL_FUNCTION ||
        parser->module->functions.items[symbol->address.slot].is_kernel) {
        return gm_ptx_unexpected(parser, "the name of a function");
    }
    gm_ptx_take(parser);
    *function = symbol->address.slot;
    return GM_OK;
}

gm_kind gm_ptx_parse_alias(gm_ptx_parser *parser) {
    uint32_t alias;
    uint32_t original;
    GM_TRY(parse_function_name(parser, &alias));
    GM_TRY(gm_ptx_expect(parser, ","));
    GM_TRY(parse_function_name(parser, &original));
    parser->module->functions.items[alias].alias_of = original + 1;
    return gm_ptx_expect(parser, ";");
}
