/* Declarations of registers and variables, and their places in each space. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "ptx/load/parser.h"

enum {
    GAP_BETWEEN_GLOBALS = 64,
    CONSTANTS_ALIGNMENT = 256
};

static const struct {
    const char *word;
    gm_ptx_space space;
} spaces[] = {
    {".reg", GM_PTX_GENERIC}, {".global", GM_PTX_GLOBAL}, {".shared", GM_PTX_SHARED},
    {".local", GM_PTX_LOCAL}, {".const", GM_PTX_CONST},   {".param", GM_PTX_PARAM},
};

static bool find_space(const gm_ptx_parser *parser, gm_ptx_space *space) {
    for (size_t i = 0; i < GM_COUNT(spaces); i++) {
        if (gm_ptx_sees(parser, spaces[i].word)) {
            *space = spaces[i].space;
            return true;
        }
    }
    return false;
}

bool gm_ptx_sees_variables(const gm_ptx_parser *parser) {
    gm_ptx_space space;
    return find_space(parser, &space);
}

static gm_kind parse_alignment(gm_ptx_parser *parser, uint32_t *alignment) {
    GM_TRY(gm_ptx_parse_count(parser, GM_PTX_MOST_ALIGNMENT, alignment));
    if (__builtin_popcount(*alignment) != 1) {
        return gm_ptx_refuse(parser, "an alignment must be a power of two");
    }
    return GM_OK;
}

/* `.ptr.global.align 16` describes what is pointed at, not the parameter. */
static gm_kind skip_pointee(gm_ptx_parser *parser) {
    uint32_t alignment;
    if (gm_ptx_sees_variables(parser)) {
        gm_ptx_take(parser);
    }
    return gm_ptx_accept(parser, ".align") ? parse_alignment(parser, &alignment) : GM_OK;
}

static gm_kind parse_type_name(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_text word = gm_ptx_without_dot(gm_ptx_take(parser).text);
    bool is_handle = gm_text_equals(word, "texref") || gm_text_equals(word, "samplerref") ||
                     gm_text_equals(word, "surfref");
    if (is_handle && parser->module->can_run) {
        return gm_ptx_refuse(parser, "'.%.*s' is not supported", GM_TEXT_ARGS(word));
    }
    gm_ptx_type *type = &declaration->symbol.type;
    const char *name = gm_ptx_type_find(is_handle ? GM_TEXT("b64") : word, type);
    if (!name || declaration->type_name || (type->bits < 8 && type->kind != GM_PTX_PRED)) {
        return gm_ptx_refuse(parser, "'.%.*s' is out of place in a declaration",
                             GM_TEXT_ARGS(word));
    }
    declaration->type_name = name;
    return GM_OK;
}

gm_kind gm_ptx_parse_type(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    symbol->elements = 1;
    while (parser->token.kind == GM_PTX_TOKEN_WORD) {
        if (gm_ptx_accept(parser, ".align")) {
            GM_TRY(parse_alignment(parser, &declaration->alignment));
        } else if (gm_ptx_accept(parser, ".attribute")) {
            gm_ptx_lexer ahead = parser->lexer;
            parser->module->has_managed |=
                gm_text_equals(gm_ptx_lexer_next(&ahead).text, ".managed");
            GM_TRY(gm_ptx_skip_group(parser, "(", ")"));
        } else if (gm_ptx_accept(parser, ".ptr")) {
            GM_TRY(skip_pointee(parser));
        } else if (gm_ptx_sees(parser, ".v2") || gm_ptx_sees(parser, ".v4") ||
                   gm_ptx_sees(parser, ".v8")) {
            symbol->elements = (uint8_t)(gm_ptx_take(parser).text.data[2] - '0');
        } else {
            GM_TRY(parse_type_name(parser, declaration));
        }
    }
    if (!declaration->type_name) {
        return gm_ptx_unexpected(parser, "a type");
    }
    bool is_predicate = symbol->type.kind == GM_PTX_PRED;
    if (is_predicate && symbol->kind != GM_PTX_SYMBOL_REGISTER) {
        return gm_ptx_refuse(parser, "only a register can be a predicate");
    }
    uint32_t bytes = symbol->type.bits / 8U * symbol->elements;
    if (symbol->elements > 1 && (is_predicate || bytes > GM_PTX_WIDEST_ACCESS)) {
        return gm_ptx_refuse(parser, "there is no such vector of .%s", declaration->type_name);
    }
    if (symbol->type.bits == 128) {
        symbol->type.bits = 64;
        symbol->elements *= 2;
    }
    declaration->alignment = (uint32_t)gm_max(declaration->alignment, bytes);
    return GM_OK;
}

static gm_kind parse_dimension(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    uint64_t length = 0;
    if (declaration->dimension_count > 0 || !gm_ptx_sees(parser, "]")) {
        GM_TRY(gm_ptx_parse_integer(parser, &length));
    }
    if (declaration->dimension_count == GM_PTX_MOST_DIMENSIONS ||
        (length == 0 && declaration->dimension_count > 0)) {
        return gm_ptx_refuse(parser, "an array has an empty dimension, or too many");
    }
    /* Until the last dimension is read, one that has no size counts as one element. */
    uint64_t *bytes = &declaration->symbol.bytes;
    if (length > GM_PTX_MOST_GLOBAL_BYTES / *bytes) {
        return gm_ptx_refuse(parser, "an array is over %s", GM_SIZE(GM_PTX_MOST_GLOBAL_BYTES));
    }
    *bytes *= gm_max(length, 1);
    declaration->dimensions[declaration->dimension_count++] = length;
    return gm_ptx_expect(parser, "]");
}

gm_kind gm_ptx_parse_declarator(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    GM_TRY(gm_ptx_expect_name(parser, &symbol->name));
    symbol->bytes = symbol->type.bits / 8U * symbol->elements;
    if (gm_ptx_accept(parser, "<")) {
        if (symbol->space == GM_PTX_PARAM) {
            symbol->bytes = gm_round_up(symbol->bytes, sizeof(uint64_t));
        }
        GM_TRY(gm_ptx_parse_count(parser, INT32_MAX, &symbol->range));
        return gm_ptx_expect(parser, ">");
    }
    while (symbol->kind != GM_PTX_SYMBOL_REGISTER && gm_ptx_accept(parser, "[")) {
        GM_TRY(parse_dimension(parser, declaration));
    }
    if (declaration->dimension_count > 0 && declaration->dimensions[0] == 0) {
        symbol->bytes = 0;
    }
    return GM_OK;
}

static uint64_t whole_bytes(const gm_ptx_symbol *symbol) {
    return symbol->bytes * gm_max(symbol->range, 1);
}

static gm_kind check_room(gm_ptx_parser *parser, uint64_t end, uint64_t most, const char *space) {
    return end <= most ? GM_OK
                       : gm_ptx_refuse(parser, "%s memory is limited to %s", space, GM_SIZE(most));
}

gm_kind gm_ptx_place_in_frame(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    /* Calls copy parameters in whole words. */
    uint64_t unit = symbol->space == GM_PTX_PARAM ? sizeof(uint64_t) : 1;
    uint64_t offset = gm_round_up(parser->frame_top, gm_max(declaration->alignment, unit));
    uint64_t end = offset + gm_max(whole_bytes(symbol), 1);
    end = gm_round_up(end, unit);
    GM_TRY(check_room(parser, end, GM_PTX_MOST_LOCAL_BYTES, "local"));
    symbol->address = (gm_ptx_operand){
        .kind = GM_PTX_IN_FRAME, .bits = 64, .slot = (uint32_t)symbol->bytes, .value = offset};
    parser->frame_top = (uint32_t)end;
    parser->frame_floor = symbol->space == GM_PTX_LOCAL ? parser->frame_top : parser->frame_floor;
    parser->frame_bytes = (uint32_t)gm_max(parser->frame_bytes, end);
    parser->frame_alignment = (uint32_t)gm_max(parser->frame_alignment, declaration->alignment);
    return GM_OK;
}

/* The array of dynamic shared memory that has this name in this scope, or NULL. */
static gm_ptx_shared_variable *find_dynamic(const gm_ptx_parser *parser, gm_text name) {
    uint32_t index;
    const gm_ptx_symbol *symbol = gm_ptx_lookup(parser, name, &index);
    if (!symbol || symbol->depth != parser->depth || symbol->address.kind != GM_PTX_IN_SHARED) {
        return NULL;
    }
    gm_ptx_shared_variable *variable =
        &parser->module->shared_variables.items[symbol->address.slot];
    return variable->is_dynamic ? variable : NULL;
}

static gm_kind declare_shared(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    gm_ptx_module *module = parser->module;
    gm_ptx_shared_variable *earlier =
        symbol->bytes == 0 ? find_dynamic(parser, symbol->name) : NULL;
    if (earlier) {
        earlier->alignment = (uint32_t)gm_max(earlier->alignment, declaration->alignment);
        return GM_OK;
    }
    GM_TRY(check_room(parser, whole_bytes(symbol), GM_PTX_MOST_SHARED_BYTES, "shared"));
    gm_ptx_shared_variable variable = {(uint32_t)whole_bytes(symbol), declaration->alignment,
                                       symbol->bytes == 0,
                                       strndup(symbol->name.data, symbol->name.length)};
    symbol->address = (gm_ptx_operand){
        .kind = GM_PTX_IN_SHARED, .bits = 64, .slot = (uint32_t)module->shared_variables.count};
    if (!variable.name || !GM_ARRAY_PUSH(&module->shared_variables, variable)) {
        free(variable.name);
        return gm_fail_host_memory(parser->error);
    }
    return gm_ptx_declare(parser, *symbol);
}

gm_kind gm_ptx_list_variable(gm_ptx_parser *parser, const gm_ptx_symbol *symbol) {
    gm_ptx_variable variable = {.offset = symbol->address.value,
                                .bytes = whole_bytes(symbol),
                                .is_constant = symbol->space == GM_PTX_CONST};
    if (!gm_symbol_create(symbol->name, &variable.symbol) ||
        !GM_ARRAY_PUSH(&parser->module->variables, variable)) {
        free(variable.symbol.linked);
        return gm_fail_host_memory(parser->error);
    }
    return GM_OK;
}

void gm_ptx_place_constants(gm_ptx_module *module) {
    if (module->constants.count == 0) {
        return;
    }
    uint64_t gap = module->global_bytes > 0 ? GAP_BETWEEN_GLOBALS : 0;
    module->constants_offset = gm_round_up(module->global_bytes + gap, CONSTANTS_ALIGNMENT);
    module->global_bytes = module->constants_offset + module->constants.count;
    for (size_t i = 0; i < module->variables.count; i++) {
        gm_ptx_variable *variable = &module->variables.items[i];
        variable->offset += variable->is_constant ? module->constants_offset : 0;
    }
}

/* The name is declared before the initializer, which may use it. */
static gm_kind declare_static(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    gm_ptx_module *module = parser->module;
    bool is_global = symbol->space == GM_PTX_GLOBAL;
    uint64_t gap = module->global_bytes > 0 ? GAP_BETWEEN_GLOBALS : 0;
    uint64_t used = is_global ? module->global_bytes + gap : module->constants.count;
    symbol->address = (gm_ptx_operand){.kind = is_global ? GM_PTX_IN_GLOBAL : GM_PTX_IMMEDIATE,
                                       .bits = 64,
                                       .value = gm_round_up(used, declaration->alignment)};
    GM_TRY(gm_ptx_declare(parser, *symbol));
    if (gm_ptx_accept(parser, "=")) {
        GM_TRY(gm_ptx_parse_initializer(parser, declaration));
    }
    uint64_t end = symbol->address.value + whole_bytes(symbol);
    GM_TRY(gm_ptx_list_variable(parser, symbol));
    if (is_global) {
        module->global_bytes = end;
        return check_room(parser, end, GM_PTX_MOST_GLOBAL_BYTES, "a module's global");
    }
    return gm_ptx_grow_constants(parser, end);
}

gm_kind gm_ptx_grow_constants(gm_ptx_parser *parser, uint64_t end) {
    gm_buffer *constants = &parser->module->constants;
    GM_TRY(check_room(parser, end, GM_PTX_MOST_CONST_BYTES, "constant"));
    if (end > constants->count) {
        if (!GM_ARRAY_RESERVE(constants, end - constants->count)) {
            return gm_fail_host_memory(parser->error);
        }
        memset(constants->items + constants->count, 0, end - constants->count);
        constants->count = end;
    }
    return GM_OK;
}

static gm_kind declare(gm_ptx_parser *parser, gm_ptx_declaration *declaration, bool is_external) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    if (symbol->space == GM_PTX_SHARED) {
        return declare_shared(parser, declaration);
    }
    if (symbol->space == GM_PTX_GLOBAL || symbol->space == GM_PTX_CONST) {
        if (!is_external || gm_ptx_sees(parser, "=")) {
            return declare_static(parser, declaration);
        }
        symbol->kind = GM_PTX_SYMBOL_EXTERNAL;
    } else if (parser->depth == 0) {
        return gm_ptx_refuse(parser, "'%.*s' must be declared inside a function",
                             GM_TEXT_ARGS(symbol->name));
    } else if (symbol->kind == GM_PTX_SYMBOL_VARIABLE) {
        GM_TRY(gm_ptx_place_in_frame(parser, declaration));
    }
    return gm_ptx_declare(parser, *symbol);
}

gm_kind gm_ptx_parse_variables(gm_ptx_parser *parser, bool is_external) {
    gm_ptx_declaration common = {0};
    find_space(parser, &common.symbol.space);
    common.symbol.kind =
        gm_ptx_sees(parser, ".reg") ? GM_PTX_SYMBOL_REGISTER : GM_PTX_SYMBOL_VARIABLE;
    gm_ptx_take(parser);
    GM_TRY(gm_ptx_parse_type(parser, &common));
    do {
        gm_ptx_declaration declaration = common;
        GM_TRY(gm_ptx_parse_declarator(parser, &declaration));
        GM_TRY(declare(parser, &declaration, is_external));
    } while (gm_ptx_accept(parser, ","));
    return gm_ptx_expect(parser, ";");
}
