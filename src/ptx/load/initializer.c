/* The first contents of global and constant variables. */
#include "base/size.h"
#include "ptx/load/parser.h"

typedef struct {
    gm_ptx_parser *parser;
    const gm_ptx_symbol *symbol;
    uint64_t spans[GM_PTX_MOST_DIMENSIONS + 2]; /* scalars in one item of each level of braces */
    size_t levels;
    uint64_t next; /* scalar */
} filling;

static gm_kind put_global(gm_ptx_parser *parser, uint64_t offset, uint64_t value, size_t bytes) {
    gm_ptx_module *module = parser->module;
    size_t count = module->extents.count;
    bool continues =
        count > 0 &&
        module->extents.items[count - 1].offset + module->extents.items[count - 1].bytes == offset;
    if ((!continues && !GM_ARRAY_PUSH(&module->extents, (gm_ptx_extent){offset, 0})) ||
        !gm_buffer_append(&module->contents, &value, bytes)) {
        return gm_fail_host_memory(parser->error);
    }
    module->extents.items[module->extents.count - 1].bytes += bytes;
    return GM_OK;
}

/* Reads `name`, `generic(name)` or either with an offset. */
static gm_kind parse_address(gm_ptx_parser *parser, gm_ptx_operand *address) {
    gm_text name;
    GM_TRY(gm_ptx_expect_name(parser, &name));
    bool is_generic = gm_text_equals(name, "generic") && gm_ptx_accept(parser, "(");
    if (is_generic) {
        GM_TRY(gm_ptx_expect_name(parser, &name));
        GM_TRY(gm_ptx_expect(parser, ")"));
    }
    uint32_t index;
    const gm_ptx_symbol *target = gm_ptx_lookup(parser, name, &index);
    if (target && target->kind == GM_PTX_SYMBOL_FUNCTION) {
        parser->module->functions.items[target->address.slot].is_address_taken = true;
    } else if (!target || target->kind != GM_PTX_SYMBOL_VARIABLE ||
               (target->space != GM_PTX_GLOBAL && target->space != GM_PTX_CONST)) {
        return gm_ptx_refuse(parser, "'%.*s' is no function, and no global or constant variable",
                             GM_TEXT_ARGS(name));
    }
    uint64_t offset = 0;
    if (gm_ptx_sees(parser, "+") || gm_ptx_sees(parser, "-")) {
        GM_TRY(gm_ptx_parse_integer(parser, &offset));
    }
    *address = target->address;
    address->value += index * target->bytes + offset;
    address->value += is_generic ? gm_ptx_window(target->space) : 0;
    return GM_OK;
}

static bool sees_address(const gm_ptx_parser *parser) {
    return parser->token.kind == GM_PTX_TOKEN_NAME && !gm_ptx_sees(parser, "WARP_SZ");
}

/* `0xFF00(value)` picks one byte of a value, and sets `shift` to its place. */
static gm_kind parse_value(gm_ptx_parser *parser, gm_ptx_type type, gm_ptx_operand *value,
                           int *shift) {
    if (sees_address(parser)) {
        return parse_address(parser, value);
    }
    gm_ptx_constant constant;
    GM_TRY(gm_ptx_parse_constant(parser, &constant));
    if (!gm_ptx_accept(parser, "(")) {
        bool fits = gm_ptx_constant_as(constant, type, &value->value);
        return fits ? GM_OK : gm_ptx_refuse(parser, "an integer is needed here");
    }
    *shift = constant.bits ? __builtin_ctzll(constant.bits) : 0;
    if (*shift % 8 != 0 || constant.bits >> *shift != 0xFF || type.bits != 8) {
        return gm_ptx_refuse(parser, "a mask must pick one byte, for an array of bytes");
    }
    GM_TRY(sees_address(parser) ? parse_address(parser, value)
                                : gm_ptx_parse_integer(parser, &value->value));
    return gm_ptx_expect(parser, ")");
}

static gm_kind parse_scalar(filling *fill) {
    gm_ptx_parser *parser = fill->parser;
    const gm_ptx_symbol *symbol = fill->symbol;
    gm_ptx_operand value = {.kind = GM_PTX_IMMEDIATE};
    int shift = 0;
    GM_TRY(parse_value(parser, symbol->type, &value, &shift));
    uint8_t bytes = symbol->type.bits / 8;
    uint64_t offset = symbol->address.value + fill->next++ * bytes;
    gm_ptx_relocation relocation = {offset, value.value, (uint8_t)symbol->space, bytes,
                                    (uint8_t)shift};
    if (value.kind == GM_PTX_IN_GLOBAL &&
        !GM_ARRAY_PUSH(&parser->module->relocations, relocation)) {
        return gm_fail_host_memory(parser->error);
    }
    uint64_t bits = value.value >> shift;
    if (symbol->space == GM_PTX_GLOBAL) {
        return put_global(parser, offset, bits, bytes);
    }
    GM_TRY(gm_ptx_grow_constants(parser, offset + bytes));
    memcpy(parser->module->constants.items + offset, &bits, bytes);
    return GM_OK;
}

/* Fills one item of `level`. Inner braces may be left out, and what is not given stays zero. */
static gm_kind parse_item(filling *fill, size_t level) {
    gm_ptx_parser *parser = fill->parser;
    if (level == fill->levels || !gm_ptx_accept(parser, "{")) {
        return parse_scalar(fill);
    }
    uint64_t end = fill->next + fill->spans[level];
    if (!gm_ptx_sees(parser, "}")) {
        do {
            GM_TRY(parse_item(fill, level + 1));
            if (fill->next > end) {
                return gm_ptx_refuse(parser, "'%.*s' has too many initializers",
                                     GM_TEXT_ARGS(fill->symbol->name));
            }
        } while (gm_ptx_accept(parser, ","));
    }
    fill->next = level > 0 ? end : fill->next;
    return gm_ptx_expect(parser, "}");
}

gm_kind gm_ptx_parse_initializer(gm_ptx_parser *parser, gm_ptx_declaration *declaration) {
    gm_ptx_symbol *symbol = &declaration->symbol;
    size_t dimensions = declaration->dimension_count;
    filling fill = {.parser = parser, .symbol = symbol};
    fill.levels = dimensions + (symbol->elements > 1);
    fill.spans[dimensions] = symbol->elements;
    for (size_t i = dimensions; i-- > 0;) {
        uint64_t length = declaration->dimensions[i];
        fill.spans[i] = length ? fill.spans[i + 1] * length : GM_PTX_MOST_GLOBAL_BYTES;
    }
    GM_TRY(parse_item(&fill, 0));
    if (symbol->bytes == 0) {
        uint64_t items = (fill.next + fill.spans[1] - 1) / fill.spans[1];
        symbol->bytes = items * fill.spans[1] * (symbol->type.bits / 8U);
    }
    return GM_OK;
}
