/* The operands of branches and calls, which have grammars of their own. A call's first source is
 * the function's address, and its arguments follow. */
#include "ptx/load/parser.h"

static uint32_t operand_count(const gm_ptx_parser *parser) {
    return (uint32_t)parser->module->operands.count;
}

/* Reads a register or a constant that picks where to go. */
static gm_kind parse_choice(gm_ptx_parser *parser) {
    gm_ptx_argument argument;
    GM_TRY(gm_ptx_parse_argument(parser, &argument));
    gm_ptx_term *term = &argument.terms[0];
    if (argument.shape != GM_PTX_SCALAR ||
        (term->operand.kind != GM_PTX_REGISTER && !term->is_constant)) {
        return gm_ptx_refuse(parser, "the target must be given by an integer register");
    }
    term->operand.value += term->constant.bits;
    return gm_ptx_push_operand(parser, term->operand);
}

static gm_kind parse_indexed_branch(gm_ptx_parser *parser, gm_ptx_instruction *instruction) {
    instruction->sources = (gm_ptx_operands){operand_count(parser), 1};
    GM_TRY(parse_choice(parser));
    GM_TRY(gm_ptx_expect(parser, ","));
    uint32_t index;
    const gm_ptx_symbol *list = gm_ptx_lookup(parser, parser->token.text, &index);
    if (!list || list->kind != GM_PTX_SYMBOL_TARGETS) {
        return gm_ptx_unexpected(parser, "the label of a .branchtargets");
    }
    gm_ptx_take(parser);
    instruction->targets = list->targets;
    return GM_OK;
}

/* A constant keeps its kind in `slot`, until the link tells what type the callee wants. */
static gm_kind push_passed(gm_ptx_parser *parser, const gm_ptx_term *term, bool is_result) {
    gm_ptx_operand operand = term->operand;
    bool is_register = operand.kind == GM_PTX_REGISTER || operand.kind == GM_PTX_PREDICATE;
    bool is_parameter =
        operand.kind == GM_PTX_IN_FRAME && term->space == GM_PTX_PARAM && term->is_whole;
    bool is_valid = is_parameter ||
                    (is_result ? (is_register && operand.value == 0) || operand.kind == GM_PTX_SINK
                               : is_register || term->is_constant);
    if (!is_valid) {
        return gm_ptx_refuse(parser, "a call passes registers, constants and .param variables");
    }
    if (term->is_constant) {
        operand.slot = term->constant.kind;
        operand.value = term->constant.bits;
    }
    return gm_ptx_push_operand(parser, operand);
}

/* Reads what follows an opening parenthesis. */
static gm_kind parse_passed(gm_ptx_parser *parser, bool is_result) {
    if (gm_ptx_accept(parser, ")")) {
        return GM_OK;
    }
    do {
        gm_ptx_argument argument;
        GM_TRY(gm_ptx_parse_argument(parser, &argument));
        if (argument.shape != GM_PTX_SCALAR && argument.shape != GM_PTX_VECTOR) {
            return gm_ptx_refuse(parser, "a call cannot pass an address in brackets or a pair");
        }
        for (size_t i = 0; i < argument.count; i++) {
            GM_TRY(push_passed(parser, &argument.terms[i], is_result));
        }
    } while (gm_ptx_accept(parser, ","));
    return gm_ptx_expect(parser, ")");
}

static gm_kind parse_callee(gm_ptx_parser *parser, bool *is_direct) {
    uint32_t index;
    const gm_ptx_symbol *symbol = gm_ptx_lookup(parser, parser->token.text, &index);
    *is_direct = symbol && symbol->kind == GM_PTX_SYMBOL_FUNCTION;
    if (*is_direct) {
        gm_ptx_take(parser);
        return gm_ptx_push_operand(parser, symbol->address);
    }
    if (parser->token.kind != GM_PTX_TOKEN_NAME || gm_ptx_sees(parser, "WARP_SZ")) {
        return gm_ptx_unexpected(parser, "a function");
    }
    parser->module->functions.items[parser->function].calls_indirectly = true;
    return parse_choice(parser);
}

static gm_kind parse_call(gm_ptx_parser *parser, gm_ptx_instruction *instruction) {
    uint32_t first = operand_count(parser);
    if (gm_ptx_accept(parser, "(")) {
        GM_TRY(parse_passed(parser, true));
        GM_TRY(gm_ptx_expect(parser, ","));
    }
    instruction->results = (gm_ptx_operands){first, operand_count(parser) - first};
    first = operand_count(parser);
    bool is_direct;
    GM_TRY(parse_callee(parser, &is_direct));
    bool has_more = gm_ptx_accept(parser, ",");
    if (has_more && gm_ptx_accept(parser, "(")) {
        GM_TRY(parse_passed(parser, false));
        has_more = gm_ptx_accept(parser, ",");
    }
    instruction->sources = (gm_ptx_operands){first, operand_count(parser) - first};
    if (instruction->results.count + instruction->sources.count > GM_PTX_MOST_CALL_OPERANDS) {
        return gm_ptx_refuse(parser, "a call has over %d operands", GM_PTX_MOST_CALL_OPERANDS);
    }
    if (is_direct && !has_more) {
        return GM_OK;
    }
    /* The list only helps a compiler: each call is checked against the function that it reaches. */
    uint32_t index;
    if (!has_more || !gm_ptx_lookup(parser, parser->token.text, &index)) {
        return gm_ptx_unexpected(parser, "a prototype or a list of targets");
    }
    gm_ptx_take(parser);
    return GM_OK;
}

gm_kind gm_ptx_parse_transfer(gm_ptx_parser *parser, gm_ptx_instruction *instruction) {
    if (instruction->form->flow == GM_PTX_CALLS) {
        return parse_call(parser, instruction);
    }
    if (strcmp(instruction->form->opcode, "brx") == 0) {
        return parse_indexed_branch(parser, instruction);
    }
    instruction->targets = (gm_ptx_operands){operand_count(parser), 1};
    return gm_ptx_parse_label_use(parser, false);
}
