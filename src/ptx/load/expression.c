/* Literals and constant expressions, which have C's operators and 64 bits. */
#include <locale.h>
#include <stdlib.h>

#include "base/size.h"
#include "ptx/load/parser.h"

enum {
    LONGEST_DECIMAL = 1200
};

static bool is_real(gm_ptx_constant constant) {
    return constant.kind >= GM_PTX_CONSTANT_DOUBLE;
}

static double real_of(gm_ptx_constant constant) {
    switch (constant.kind) {
    case GM_PTX_CONSTANT_SIGNED:
        return (double)(int64_t)constant.bits;
    case GM_PTX_CONSTANT_UNSIGNED:
        return (double)constant.bits;
    case GM_PTX_CONSTANT_SINGLE:
        return gm_ptx_float(constant.bits);
    default:
        return gm_double_of(constant.bits);
    }
}

static gm_ptx_constant make_real(double value) {
    return (gm_ptx_constant){GM_PTX_CONSTANT_DOUBLE, gm_double_bits(value)};
}

static gm_ptx_constant make_truth(bool value) {
    return (gm_ptx_constant){GM_PTX_CONSTANT_SIGNED, value};
}

bool gm_ptx_constant_as(gm_ptx_constant constant, gm_ptx_type type, uint64_t *bits) {
    if (!is_real(constant) && (type.kind != GM_PTX_REAL || type.format > GM_PTX_F64)) {
        *bits =
            type.kind == GM_PTX_PRED ? constant.bits != 0 : constant.bits & gm_ptx_ones(type.bits);
        return true;
    }
    if ((type.kind != GM_PTX_REAL && type.kind != GM_PTX_UNTYPED) || type.bits < 16) {
        return false;
    }
    if (type.bits == 16) {
        gm_ptx_format format = type.kind == GM_PTX_REAL ? type.format : GM_PTX_F16;
        *bits = gm_ptx_narrow(format, real_of(constant), GM_PTX_NEAREST);
    } else if (type.bits == 64) {
        *bits = gm_double_bits(real_of(constant));
    } else if (constant.kind == GM_PTX_CONSTANT_SINGLE) {
        *bits = constant.bits;
    } else {
        *bits = gm_float_bits((float)real_of(constant));
    }
    return true;
}

static bool read_digits(gm_text text, size_t start, unsigned base, uint64_t *value) {
    *value = 0;
    for (size_t i = start; i < text.length; i++) {
        char character = text.data[i];
        unsigned digit = gm_ptx_is_digit(character) ? (unsigned)(character - '0')
                                                    : (unsigned)((character | 0x20) - 'a') + 10;
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value)) {
            return false;
        }
    }
    return start < text.length;
}

static bool read_integer(gm_text text, int prefix, gm_ptx_constant *constant) {
    bool is_unsigned = text.data[text.length - 1] == 'U';
    text.length -= is_unsigned;
    unsigned base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : text.data[0] == '0' ? 8 : 10;
    if (!read_digits(text, base == 16 || base == 2 ? 2 : 0, base, &constant->bits)) {
        return false;
    }
    is_unsigned = is_unsigned || constant->bits > INT64_MAX;
    constant->kind = is_unsigned ? GM_PTX_CONSTANT_UNSIGNED : GM_PTX_CONSTANT_SIGNED;
    return true;
}

static bool read_decimal(gm_text text, gm_ptx_constant *constant) {
    char copy[LONGEST_DECIMAL + 1];
    if (text.length > LONGEST_DECIMAL) {
        return false;
    }
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';
    if (strspn(copy, "0123456789.eE+-") != text.length || !strpbrk(copy, ".eE")) {
        return false;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* the host's may use commas */
    if (!plain) {
        return false;
    }
    char *end;
    *constant = make_real(strtod_l(copy, &end, plain));
    freelocale(plain);
    return *end == '\0';
}

static gm_kind parse_literal(gm_ptx_parser *parser, gm_ptx_constant *constant) {
    if (parser->token.kind != GM_PTX_TOKEN_NUMBER) {
        return gm_ptx_unexpected(parser, "a number");
    }
    gm_text text = gm_ptx_take(parser).text;
    int prefix = text.length > 2 && text.data[0] == '0' ? text.data[1] | 0x20 : 0;
    bool is_valid;
    if (prefix == 'f' || prefix == 'd') {
        constant->kind = prefix == 'f' ? GM_PTX_CONSTANT_SINGLE : GM_PTX_CONSTANT_DOUBLE;
        is_valid =
            text.length == (prefix == 'f' ? 10U : 18U) && read_digits(text, 2, 16, &constant->bits);
    } else {
        is_valid = read_integer(text, prefix, constant) || read_decimal(text, constant);
    }
    return is_valid ? GM_OK : gm_ptx_refuse(parser, "'%.*s' is no number", GM_TEXT_ARGS(text));
}

typedef enum {
    EITHER,
    BOTH,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    COMPARE,
    SHIFT_LEFT,
    SHIFT_RIGHT,
    PLUS,
    MINUS,
    TIMES,
    DIVIDE,
    MODULO
} operation;

typedef struct {
    const char *mark;
    int precedence;
    operation does;
    unsigned relations;
} infix;

static const infix infixes[] = {
    {"||", 1, EITHER, 0},
    {"&&", 2, BOTH, 0},
    {"|", 3, BIT_OR, 0},
    {"^", 4, BIT_XOR, 0},
    {"&", 5, BIT_AND, 0},
    {"==", 6, COMPARE, GM_PTX_EQUAL},
    {"!=", 6, COMPARE, GM_PTX_LESS | GM_PTX_GREATER | GM_PTX_UNORDERED},
    {"<", 7, COMPARE, GM_PTX_LESS},
    {"<=", 7, COMPARE, GM_PTX_LESS | GM_PTX_EQUAL},
    {">", 7, COMPARE, GM_PTX_GREATER},
    {">=", 7, COMPARE, GM_PTX_GREATER | GM_PTX_EQUAL},
    {"<<", 8, SHIFT_LEFT, 0},
    {">>", 8, SHIFT_RIGHT, 0},
    {"+", 9, PLUS, 0},
    {"-", 9, MINUS, 0},
    {"*", 10, TIMES, 0},
    {"/", 10, DIVIDE, 0},
    {"%", 10, MODULO, 0},
};

static gm_kind apply_to_reals(gm_ptx_parser *parser, const infix *sign, gm_ptx_constant *left,
                              gm_ptx_constant right) {
    double a = real_of(*left);
    double b = real_of(right);
    unsigned relation = a < b    ? GM_PTX_LESS
                        : a > b  ? GM_PTX_GREATER
                        : a == b ? GM_PTX_EQUAL
                                 : GM_PTX_UNORDERED;
    switch (sign->does) {
    case COMPARE:
        *left = make_truth((sign->relations & relation) != 0);
        return GM_OK;
    case PLUS:
    case MINUS:
        *left = make_real(sign->does == PLUS ? a + b : a - b);
        return GM_OK;
    case TIMES:
    case DIVIDE:
        *left = make_real(sign->does == TIMES ? a * b : a / b);
        return GM_OK;
    default:
        return gm_ptx_refuse(parser, "'%s' takes integers", sign->mark);
    }
}

static gm_ptx_constant apply_to_integers(const infix *sign, gm_ptx_constant left,
                                         gm_ptx_constant right) {
    uint64_t a = left.bits;
    uint64_t b = right.bits;
    bool is_signed = left.kind == GM_PTX_CONSTANT_SIGNED && right.kind == GM_PTX_CONSTANT_SIGNED;
    gm_ptx_constant_kind kind = is_signed ? GM_PTX_CONSTANT_SIGNED : GM_PTX_CONSTANT_UNSIGNED;
    bool is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    unsigned relation = is_less ? GM_PTX_LESS : a == b ? GM_PTX_EQUAL : GM_PTX_GREATER;
    uint64_t fill = left.kind == GM_PTX_CONSTANT_SIGNED && (int64_t)a < 0 ? UINT64_MAX : 0;
    switch (sign->does) {
    case EITHER:
        return make_truth(a || b);
    case BOTH:
        return make_truth(a && b);
    case COMPARE:
        return make_truth((sign->relations & relation) != 0);
    case BIT_OR:
        return (gm_ptx_constant){kind, a | b};
    case BIT_XOR:
        return (gm_ptx_constant){kind, a ^ b};
    case BIT_AND:
        return (gm_ptx_constant){kind, a & b};
    case SHIFT_LEFT:
        return (gm_ptx_constant){left.kind, a << b % 64};
    case SHIFT_RIGHT:
        return (gm_ptx_constant){left.kind, ((a ^ fill) >> b % 64) ^ fill};
    case PLUS:
        return (gm_ptx_constant){kind, a + b};
    case MINUS:
        return (gm_ptx_constant){kind, a - b};
    case TIMES:
        return (gm_ptx_constant){kind, a * b};
    case DIVIDE:
        return (gm_ptx_constant){kind,
                                 is_signed ? (uint64_t)((__int128)(int64_t)a / (int64_t)b) : a / b};
    default:
        return (gm_ptx_constant){GM_PTX_CONSTANT_SIGNED, a % b};
    }
}

static gm_kind parse_conditional(gm_ptx_parser *parser, int depth, gm_ptx_constant *value);
static gm_kind parse_unary(gm_ptx_parser *parser, int depth, gm_ptx_constant *value);

static gm_kind parse_parenthesis(gm_ptx_parser *parser, int depth, gm_ptx_constant *value) {
    bool to_signed = gm_ptx_accept(parser, ".s64");
    if (!to_signed && !gm_ptx_accept(parser, ".u64")) {
        GM_TRY(parse_conditional(parser, depth, value));
        return gm_ptx_expect(parser, ")");
    }
    GM_TRY(gm_ptx_expect(parser, ")"));
    GM_TRY(parse_unary(parser, depth, value));
    if (is_real(*value)) {
        return gm_ptx_refuse(parser, "a cast takes an integer");
    }
    value->kind = to_signed ? GM_PTX_CONSTANT_SIGNED : GM_PTX_CONSTANT_UNSIGNED;
    return GM_OK;
}

static gm_kind parse_unary(gm_ptx_parser *parser, int depth, gm_ptx_constant *value) {
    if (depth > GM_PTX_MOST_NESTING) {
        return gm_ptx_refuse(parser, "an expression nests more than %d deep", GM_PTX_MOST_NESTING);
    }
    if (gm_ptx_accept(parser, "(")) {
        return parse_parenthesis(parser, depth + 1, value);
    }
    if (gm_ptx_accept(parser, "WARP_SZ")) {
        *value = (gm_ptx_constant){GM_PTX_CONSTANT_SIGNED, GM_PTX_LANES};
        return GM_OK;
    }
    if (parser->token.text.length != 1 || !strchr("+-!~", parser->token.text.data[0])) {
        return parse_literal(parser, value);
    }
    char mark = gm_ptx_take(parser).text.data[0];
    GM_TRY(parse_unary(parser, depth + 1, value));
    if (mark == '-' && is_real(*value)) {
        value->bits ^= UINT64_C(1) << (value->kind == GM_PTX_CONSTANT_SINGLE ? 31 : 63);
    } else if (mark == '-') {
        value->bits = -value->bits;
    } else if (mark != '+' && is_real(*value)) {
        return gm_ptx_refuse(parser, "'%c' takes an integer", mark);
    } else if (mark == '!') {
        *value = make_truth(value->bits == 0);
    } else if (mark == '~') {
        *value = (gm_ptx_constant){GM_PTX_CONSTANT_UNSIGNED, ~value->bits};
    }
    return GM_OK;
}

static const infix *next_infix(const gm_ptx_parser *parser) {
    for (size_t i = 0; i < GM_COUNT(infixes); i++) {
        if (gm_ptx_sees(parser, infixes[i].mark)) {
            return &infixes[i];
        }
    }
    return NULL;
}

static gm_kind parse_binary(gm_ptx_parser *parser, int depth, int weakest, gm_ptx_constant *value) {
    GM_TRY(parse_unary(parser, depth, value));
    for (const infix *sign; (sign = next_infix(parser)) && sign->precedence >= weakest;) {
        gm_ptx_take(parser);
        gm_ptx_constant right;
        GM_TRY(parse_binary(parser, depth + 1, sign->precedence + 1, &right));
        if (is_real(*value) || is_real(right)) {
            GM_TRY(apply_to_reals(parser, sign, value, right));
        } else if (sign->does >= DIVIDE && right.bits == 0) {
            return gm_ptx_refuse(parser, "a constant is divided by zero");
        } else {
            *value = apply_to_integers(sign, *value, right);
        }
    }
    return GM_OK;
}

static gm_kind parse_conditional(gm_ptx_parser *parser, int depth, gm_ptx_constant *value) {
    GM_TRY(parse_binary(parser, depth, 0, value));
    if (!gm_ptx_accept(parser, "?")) {
        return GM_OK;
    }
    gm_ptx_constant if_true;
    gm_ptx_constant if_false;
    GM_TRY(parse_conditional(parser, depth + 1, &if_true));
    GM_TRY(gm_ptx_expect(parser, ":"));
    GM_TRY(parse_conditional(parser, depth + 1, &if_false));
    *value = value->bits ? if_true : if_false;
    return GM_OK;
}

gm_kind gm_ptx_parse_constant(gm_ptx_parser *parser, gm_ptx_constant *constant) {
    return parse_conditional(parser, 0, constant);
}

gm_kind gm_ptx_parse_integer(gm_ptx_parser *parser, uint64_t *value) {
    gm_ptx_constant constant;
    GM_TRY(gm_ptx_parse_constant(parser, &constant));
    *value = constant.bits;
    return is_real(constant) ? gm_ptx_refuse(parser, "an integer is needed here") : GM_OK;
}

gm_kind gm_ptx_parse_count(gm_ptx_parser *parser, uint32_t most, uint32_t *count) {
    gm_ptx_constant constant;
    GM_TRY(parse_literal(parser, &constant));
    if (is_real(constant) || constant.bits > most) {
        return gm_ptx_refuse(parser, "an integer of at most %u is needed here", most);
    }
    *count = (uint32_t)constant.bits;
    return GM_OK;
}
