/* Checks an instruction's arguments against the `operands` of a form, and gives them types. */
#include "ptx/load/parser.h"

/* One item of a form's `operands`. */
typedef struct {
    gm_ptx_type type;
    gm_ptx_space space;
    size_t elements;
    bool is_result;
    bool is_address;
    bool is_any_width;
    bool may_be_wider;
    bool may_pair;
    bool may_select;
    bool is_optional;
} expectation;

static const gm_ptx_type predicate = {GM_PTX_PRED, 1, 1, 0};

static gm_ptx_type type_of(char letter, const gm_ptx_mode *mode) {
    unsigned bits = mode->types[0].bits;
    switch (letter) {
    case 'A':
    case 'B':
    case 'C':
        return mode->types[letter - 'A'];
    case 'W':
        return (gm_ptx_type){mode->types[0].kind, (uint8_t)(bits * 2), 1, 0};
    case 'H':
    case 'Q':
        return (gm_ptx_type){GM_PTX_UNTYPED, (uint8_t)(bits / (letter == 'H' ? 2 : 4)), 1, 0};
    case 'h':
    case 'w':
        return (gm_ptx_type){GM_PTX_UNSIGNED, letter == 'h' ? 16 : 32, 1, 0};
    case 'f':
        return (gm_ptx_type){GM_PTX_REAL, 32, 1, GM_PTX_F32};
    case 'p':
        return predicate;
    default:
        return (gm_ptx_type){GM_PTX_UNSIGNED, 64, 1, 0};
    }
}

static expectation read_expectation(const char **cursor, const gm_ptx_instruction *instruction,
                                    size_t position) {
    const gm_ptx_mode *mode = &instruction->mode;
    const char *next = *cursor;
    expectation wanted = {.elements = 1, .is_result = *next == '='};
    next += wanted.is_result;
    wanted.type = type_of(*next, mode);
    wanted.space = *next == 's' ? GM_PTX_SHARED : *next == 'g' ? GM_PTX_GLOBAL : mode->space;
    wanted.is_address = strchr("msg", *next) != NULL;
    wanted.is_any_width = wanted.is_address || *next == 'n';
    if (*next == 'F') {
        gm_ptx_registers fragment = instruction->form->fragment(mode, position);
        wanted.type = fragment.type;
        wanted.elements = fragment.count;
    }
    for (next++; *next && *next != ' '; next++) {
        wanted.may_be_wider |= *next == '+';
        wanted.may_pair |= *next == '|';
        wanted.may_select |= *next == '.';
        wanted.is_optional |= *next == '?';
        if (*next == '*' || gm_ptx_is_digit(*next)) {
            wanted.elements = *next == '*' ? mode->elements : (size_t)(*next - '0');
        }
    }
    *cursor = next + (*next == ' ');
    return wanted;
}

/* The checks below return NULL on success, or else a description of the problem. */
static const char *check_shape(const expectation *wanted, const gm_ptx_argument *argument) {
    gm_ptx_shape shape = argument->shape;
    if (wanted->is_address) {
        return shape == GM_PTX_ADDRESS || shape == GM_PTX_ELEMENT ? NULL : "must be an address";
    }
    if (wanted->elements > 1) {
        bool fits = shape == GM_PTX_VECTOR && argument->count == wanted->elements;
        return fits ? NULL : "must be a vector of the instruction's length";
    }
    bool fits = shape == GM_PTX_SCALAR || shape == GM_PTX_ELEMENT ||
                (shape == GM_PTX_PAIR && wanted->may_pair);
    return fits ? NULL : "must be a scalar";
}

static const char *check_term(const expectation *wanted, const gm_ptx_term *term) {
    const gm_ptx_operand *operand = &term->operand;
    bool is_register = operand->kind == GM_PTX_REGISTER || operand->kind == GM_PTX_PREDICATE;
    if (operand->kind == GM_PTX_SINK) {
        return wanted->is_result ? NULL : "cannot be '_'";
    }
    if (wanted->is_result && (!is_register || operand->value != 0)) {
        return "must be a register";
    }
    if ((term->selector.bits || term->selector.negated) && !wanted->may_select) {
        return "cannot have a sign or a selector";
    }
    if (!term->is_constant && (operand->bits == 1) != (wanted->type.bits == 1)) {
        return operand->bits == 1 ? "cannot be a predicate" : "must be a predicate";
    }
    bool fits = !is_register || wanted->is_any_width || operand->bits == wanted->type.bits ||
                (wanted->may_be_wider && operand->bits > wanted->type.bits);
    return fits ? NULL : "is a register of the wrong size";
}

static const char *give_type(const expectation *wanted, const gm_ptx_term *term,
                             gm_ptx_operand *operand) {
    const char *problem = check_term(wanted, term);
    if (problem) {
        return problem;
    }
    *operand = term->operand;
    if (operand->kind != GM_PTX_REGISTER) {
        operand->bits = wanted->type.bits;
    }
    if (term->is_constant && !gm_ptx_constant_as(term->constant, wanted->type, &operand->value)) {
        return "must be an integer";
    }
    if (wanted->is_address && term->space != GM_PTX_GENERIC) {
        bool is_in_frame = operand->kind == GM_PTX_IN_FRAME;
        gm_ptx_space home = is_in_frame ? GM_PTX_LOCAL : term->space;
        if (wanted->space == GM_PTX_GENERIC) {
            operand->value += gm_ptx_window(home);
        } else if (wanted->space != term->space && wanted->space != home) {
            return "is a variable of another space";
        }
    }
    return NULL;
}

static gm_kind bind_argument(gm_ptx_parser *parser, gm_ptx_instruction *instruction,
                             expectation wanted, const gm_ptx_argument *argument, size_t position) {
    gm_ptx_operands *run = wanted.is_result ? &instruction->results : &instruction->sources;
    for (size_t i = 0; i < argument->count; i++) {
        gm_ptx_operand operand;
        const char *problem = give_type(&wanted, &argument->terms[i], &operand);
        if (problem) {
            return gm_ptx_refuse(parser, "operand %zu %s", position + 1, problem);
        }
        GM_TRY(gm_ptx_push_operand(parser, operand));
        run->count++;
        wanted.type = argument->shape == GM_PTX_PAIR ? predicate : wanted.type;
    }
    if (wanted.may_pair && argument->shape != GM_PTX_PAIR) {
        GM_TRY(gm_ptx_push_operand(parser, (gm_ptx_operand){.kind = GM_PTX_SINK, .bits = 1}));
        run->count++;
    }
    if (wanted.may_select) {
        instruction->mode.selectors[position] = argument->terms[0].selector;
    }
    return GM_OK;
}

gm_kind gm_ptx_bind(gm_ptx_parser *parser, gm_ptx_instruction *instruction,
                    const gm_ptx_argument *arguments, size_t count, size_t *progress) {
    instruction->results.first = (uint32_t)parser->module->operands.count;
    const char *cursor = instruction->form->operands;
    size_t position = 0;
    for (*progress = 0; *cursor; position++) {
        expectation wanted = read_expectation(&cursor, instruction, position);
        if (position == count) {
            if (wanted.is_optional) {
                break;
            }
            return gm_ptx_refuse(parser, "there are too few operands");
        }
        const char *problem = check_shape(&wanted, &arguments[position]);
        if (problem) {
            return gm_ptx_refuse(parser, "operand %zu %s", position + 1, problem);
        }
        ++*progress;
        GM_TRY(bind_argument(parser, instruction, wanted, &arguments[position], position));
        ++*progress;
    }
    instruction->sources.first = instruction->results.first + instruction->results.count;
    return position < count ? gm_ptx_refuse(parser, "there are too many operands") : GM_OK;
}
