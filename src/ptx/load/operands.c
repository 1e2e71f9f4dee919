/* Reads one operand of an instruction as it is written, and resolves its names. */
#include "ptx/load/parser.h"
#include "ptx/run/special.h"

static gm_kind parse_offset(gm_ptx_parser *parser, uint64_t *offset) {
    *offset = 0;
    bool has_one = gm_ptx_sees(parser, "+") || gm_ptx_sees(parser, "-");
    return has_one ? gm_ptx_parse_integer(parser, offset) : GM_OK;
}

/* Takes a vector component such as `.x` or `.r`, and returns its index, or -1 if there is none. */
static int accept_component(gm_ptx_parser *parser) {
    static const char letters[] = "xyzwrgba";
    gm_ptx_token token = parser->token;
    bool is_letter = token.kind == GM_PTX_TOKEN_WORD && token.text.length == 2;
    const char *letter = is_letter ? strchr(letters, token.text.data[1]) : NULL;
    if (!letter) {
        return -1;
    }
    gm_ptx_take(parser);
    return (int)(letter - letters) % 4;
}

static gm_kind parse_selector(gm_ptx_parser *parser, gm_ptx_selector *selector) {
    gm_text word = parser->token.text;
    bool is_valid = word.length >= 3 && word.length <= 6 && strchr("bh", word.data[1]);
    for (size_t i = 2; is_valid && i < word.length; i++) {
        is_valid = word.data[i] >= '0' && word.data[i] <= '7';
        selector->picks = (uint16_t)(selector->picks << 4 | (word.data[i] & 7));
    }
    if (!is_valid) {
        return gm_ptx_unexpected(parser, "',' or ';'");
    }
    selector->bits = word.data[1] == 'b' ? 8 : 16;
    selector->digits = (uint8_t)(word.length - 2);
    gm_ptx_take(parser);
    return GM_OK;
}

/* Narrows a vector to the component that follows, or else spreads it over the terms. */
static gm_kind pick_components(gm_ptx_parser *parser, size_t elements, gm_ptx_argument *argument) {
    gm_ptx_operand whole = argument->terms[0].operand;
    int component = accept_component(parser);
    if (component >= (int)elements) {
        return gm_ptx_refuse(parser, "the vector has only %zu elements", elements);
    }
    argument->shape = component < 0 ? GM_PTX_VECTOR : GM_PTX_SCALAR;
    argument->count = component < 0 ? elements : 1;
    for (uint32_t i = 0; i < argument->count; i++) {
        uint32_t element = component < 0 ? i : (uint32_t)component;
        argument->terms[i] = (gm_ptx_term){.operand = whole};
        if (whole.kind == GM_PTX_SPECIAL) {
            argument->terms[i].operand.value = element;
        } else {
            argument->terms[i].operand.slot += element;
        }
    }
    return GM_OK;
}

static gm_kind parse_register(gm_ptx_parser *parser, const gm_ptx_symbol *symbol, uint32_t index,
                              gm_ptx_argument *argument) {
    gm_ptx_term *term = &argument->terms[0];
    term->operand.kind = symbol->type.kind == GM_PTX_PRED ? GM_PTX_PREDICATE : GM_PTX_REGISTER;
    term->operand.bits = symbol->type.bits;
    GM_TRY(gm_ptx_slot_of(parser, symbol, index, &term->operand.slot));
    if (symbol->elements > 1) {
        return pick_components(parser, symbol->elements, argument);
    }
    if (term->operand.kind == GM_PTX_PREDICATE) {
        return GM_OK;
    }
    return parser->token.kind == GM_PTX_TOKEN_WORD ? parse_selector(parser, &term->selector)
                                                   : parse_offset(parser, &term->operand.value);
}

static bool sees_name(const gm_ptx_parser *parser) {
    return parser->token.kind == GM_PTX_TOKEN_NAME && !gm_ptx_sees(parser, "WARP_SZ");
}

/* Reads what follows the bracket of `array[2]` or `array[register + 2]`. */
static gm_kind parse_subscript(gm_ptx_parser *parser, const gm_ptx_symbol *array,
                               gm_ptx_operand *operand) {
    uint8_t scale = (uint8_t)(array->type.bits / 8 * array->elements);
    uint64_t offset;
    if (sees_name(parser)) {
        uint32_t index;
        const gm_ptx_symbol *symbol = gm_ptx_lookup(parser, parser->token.text, &index);
        if (!symbol || symbol->kind != GM_PTX_SYMBOL_REGISTER || symbol->type.bits < 16) {
            return gm_ptx_unexpected(parser, "an integer register");
        }
        gm_ptx_take(parser);
        operand->scale = scale;
        GM_TRY(gm_ptx_slot_of(parser, symbol, index, &operand->index_slot));
        GM_TRY(parse_offset(parser, &offset));
    } else {
        GM_TRY(gm_ptx_parse_integer(parser, &offset));
    }
    operand->value += offset * scale;
    return gm_ptx_expect(parser, "]");
}

static gm_kind parse_variable(gm_ptx_parser *parser, const gm_ptx_symbol *symbol, uint32_t index,
                              gm_ptx_argument *argument) {
    gm_ptx_term *term = &argument->terms[0];
    term->operand = symbol->address;
    term->space = symbol->space;
    term->operand.value += index * symbol->bytes;
    term->is_whole =
        !gm_ptx_sees(parser, "[") && !gm_ptx_sees(parser, "+") && !gm_ptx_sees(parser, "-");
    if (gm_ptx_accept(parser, "[")) {
        argument->shape = GM_PTX_ELEMENT;
        GM_TRY(parse_subscript(parser, symbol, &term->operand));
    }
    uint64_t offset;
    GM_TRY(parse_offset(parser, &offset));
    term->operand.value += offset;
    return GM_OK;
}

static gm_kind parse_named(gm_ptx_parser *parser, gm_ptx_argument *argument) {
    gm_ptx_operand *operand = &argument->terms[0].operand;
    gm_text name = gm_ptx_take(parser).text;
    uint32_t index;
    const gm_ptx_symbol *symbol = gm_ptx_lookup(parser, name, &index);
    bool is_vector;
    if (!symbol && gm_ptx_special_find(name, operand, &is_vector)) {
        parser->module->has_reserved_shared |= gm_ptx_special_needs_reserve(operand);
        return is_vector ? pick_components(parser, 4, argument) : GM_OK;
    }
    if (!symbol) {
        return gm_ptx_refuse(parser, "'%.*s' is not declared", GM_TEXT_ARGS(name));
    }
    switch (symbol->kind) {
    case GM_PTX_SYMBOL_REGISTER:
        return parse_register(parser, symbol, index, argument);
    case GM_PTX_SYMBOL_VARIABLE:
        return parse_variable(parser, symbol, index, argument);
    case GM_PTX_SYMBOL_FUNCTION:
        parser->module->functions.items[symbol->address.slot].is_address_taken = true;
        *operand = symbol->address;
        return GM_OK;
    case GM_PTX_SYMBOL_EXTERNAL:
        return gm_ptx_refuse(parser, "'%.*s' is not defined in this module", GM_TEXT_ARGS(name));
    default:
        return gm_ptx_refuse(parser, "'%.*s' has no value", GM_TEXT_ARGS(name));
    }
}

/* Takes a prefix operator if a register follows it. Otherwise it is part of a constant. */
static bool accept_prefix(gm_ptx_parser *parser, const char *mark) {
    if (!gm_ptx_sees(parser, mark)) {
        return false;
    }
    gm_ptx_lexer ahead = parser->lexer;
    gm_ptx_token next = gm_ptx_lexer_next(&ahead);
    return next.kind == GM_PTX_TOKEN_NAME && !gm_text_equals(next.text, "WARP_SZ") &&
           gm_ptx_accept(parser, mark);
}

/* Anything without braces, bars or brackets around it. */
static gm_kind parse_simple(gm_ptx_parser *parser, gm_ptx_argument *argument) {
    gm_ptx_term *term = &argument->terms[0];
    *term = (gm_ptx_term){.operand = {.kind = GM_PTX_SINK, .bits = 64}};
    argument->shape = GM_PTX_SCALAR;
    argument->count = 1;
    if (gm_ptx_accept(parser, "_")) {
        return GM_OK;
    }
    bool is_inverted = accept_prefix(parser, "!");
    bool is_negated = accept_prefix(parser, "-");
    if (!sees_name(parser)) {
        if (parser->token.kind != GM_PTX_TOKEN_NUMBER && !gm_ptx_sees(parser, "WARP_SZ") &&
            (parser->token.text.length != 1 || !strchr("+-!~(", parser->token.text.data[0]))) {
            return gm_ptx_unexpected(parser, "an operand");
        }
        term->is_constant = true;
        term->operand.kind = GM_PTX_IMMEDIATE;
        return gm_ptx_parse_constant(parser, &term->constant);
    }
    GM_TRY(parse_named(parser, argument));
    term->selector.negated = is_negated;
    if (is_inverted && term->operand.kind != GM_PTX_PREDICATE) {
        return gm_ptx_refuse(parser, "'!' takes a predicate");
    }
    term->operand.value |= is_inverted ? UINT32_MAX : 0;
    return GM_OK;
}

static gm_kind append_scalar(gm_ptx_parser *parser, gm_ptx_argument *argument) {
    gm_ptx_argument scalar;
    GM_TRY(parse_simple(parser, &scalar));
    if (scalar.count > 1 || argument->count == GM_PTX_MOST_ELEMENTS) {
        return gm_ptx_refuse(parser, "an operand has too many elements");
    }
    argument->terms[argument->count++] = scalar.terms[0];
    return GM_OK;
}

gm_kind gm_ptx_parse_argument(gm_ptx_parser *parser, gm_ptx_argument *argument) {
    argument->count = 0;
    if (gm_ptx_accept(parser, "{")) {
        do {
            GM_TRY(append_scalar(parser, argument));
        } while (gm_ptx_accept(parser, ","));
        argument->shape = argument->count > 1 ? GM_PTX_VECTOR : GM_PTX_SCALAR;
        return gm_ptx_expect(parser, "}");
    }
    if (gm_ptx_accept(parser, "[")) {
        argument->shape = GM_PTX_ADDRESS;
        GM_TRY(append_scalar(parser, argument));
        GM_TRY(gm_ptx_expect(parser, "]"));
        gm_ptx_accept(parser, ".unified");
        return GM_OK;
    }
    GM_TRY(parse_simple(parser, argument));
    if (argument->shape == GM_PTX_SCALAR && gm_ptx_accept(parser, "|")) {
        argument->shape = GM_PTX_PAIR;
        return append_scalar(parser, argument);
    }
    return GM_OK;
}
