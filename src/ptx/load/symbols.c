/* Names in nested scopes. */
#include <stdio.h>

#include "base/random.h"
#include "ptx/load/parser.h"

enum {
    LONGEST_INDEX = 9, /* digits */
    LONGEST_STEM = 64  /* of a range of labels */
};

/* Labels, and the prefixes of register ranges such as %r<100>, have separate name spaces. */
typedef enum {
    PLAIN_NAMES = 1,
    RANGE_NAMES,
    LABEL_NAMES
} name_space;

static name_space name_space_of(const gm_ptx_symbol *symbol) {
    if (symbol->kind == GM_PTX_SYMBOL_LABEL) {
        return LABEL_NAMES;
    }
    return symbol->range ? RANGE_NAMES : PLAIN_NAMES;
}

static uint64_t key_of(gm_text name, name_space names) {
    uint64_t key = gm_mix(names);
    for (size_t i = 0; i < name.length; i++) {
        key = gm_mix(key ^ (unsigned char)name.data[i]);
    }
    return key;
}

/* The innermost symbol of that name; among ranges, the innermost that reaches `index`. */
static gm_ptx_symbol *find(const gm_ptx_parser *parser, gm_text name, name_space names,
                           uint32_t index) {
    const gm_map_entry *entry = gm_map_find(&parser->names, key_of(name, names));
    for (uint64_t next = entry ? entry->number : 0; next != 0;) {
        gm_ptx_symbol *symbol = &parser->symbols.items[next - 1];
        if (name_space_of(symbol) == names && symbol->name.length == name.length &&
            memcmp(symbol->name.data, name.data, name.length) == 0 &&
            (names != RANGE_NAMES || index < symbol->range)) {
            return symbol;
        }
        next = symbol->hidden;
    }
    return NULL;
}

gm_kind gm_ptx_declare(gm_ptx_parser *parser, gm_ptx_symbol symbol) {
    gm_ptx_symbol *earlier = find(parser, symbol.name, name_space_of(&symbol), 0);
    symbol.depth = parser->depth;
    symbol.serial = ++parser->serial;
    if (earlier && earlier->depth == parser->depth) {
        if (earlier->kind == GM_PTX_SYMBOL_EXTERNAL) {
            symbol.hidden = earlier->hidden;
            *earlier = symbol;
        } else if (symbol.kind != GM_PTX_SYMBOL_EXTERNAL) {
            return gm_ptx_refuse(parser, "'%.*s' is declared twice", GM_TEXT_ARGS(symbol.name));
        }
        return GM_OK;
    }
    if (parser->symbols.count == GM_PTX_MOST_NAMES) {
        return gm_ptx_refuse(parser, "more than %d names are in scope", GM_PTX_MOST_NAMES);
    }
    gm_map_entry *entry =
        gm_map_insert(&parser->names, key_of(symbol.name, name_space_of(&symbol)));
    if (!entry || !GM_ARRAY_RESERVE(&parser->symbols, 1)) {
        return gm_fail_host_memory(parser->error);
    }
    symbol.hidden = (uint32_t)entry->number;
    parser->symbols.items[parser->symbols.count++] = symbol;
    entry->number = parser->symbols.count;
    return GM_OK;
}

gm_ptx_symbol *gm_ptx_lookup(const gm_ptx_parser *parser, gm_text name, uint32_t *index) {
    gm_ptx_symbol *best = find(parser, name, PLAIN_NAMES, 0);
    *index = 0;
    uint32_t number = 0;
    uint32_t place = 1;
    /* A prefix may itself end in digits, so every split is tried. */
    for (size_t digits = 1; digits <= LONGEST_INDEX && digits < name.length; digits++) {
        gm_text stem = {name.data, name.length - digits};
        char digit = name.data[stem.length];
        if (!gm_ptx_is_digit(digit)) {
            break;
        }
        number += (uint32_t)(digit - '0') * place;
        place *= 10;
        gm_ptx_symbol *range = find(parser, stem, RANGE_NAMES, number);
        if (range && (!best || range->depth > best->depth)) {
            best = range;
            *index = number;
        }
    }
    return best;
}

gm_kind gm_ptx_slot_of(gm_ptx_parser *parser, const gm_ptx_symbol *symbol, uint32_t index,
                       uint32_t *slot) {
    gm_map_entry *entry = gm_map_insert(&parser->slots, (uint64_t)symbol->serial << 32 | index);
    if (!entry) {
        return gm_fail_host_memory(parser->error);
    }
    if (entry->number == 0) {
        entry->number = parser->register_count;
        parser->register_count += symbol->elements;
    }
    if (parser->register_count > GM_PTX_MOST_REGISTERS) {
        return gm_ptx_refuse(parser, "a function uses over %d registers", GM_PTX_MOST_REGISTERS);
    }
    *slot = (uint32_t)entry->number;
    return GM_OK;
}

gm_kind gm_ptx_push_operand(gm_ptx_parser *parser, gm_ptx_operand operand) {
    if (parser->module->operands.count == GM_PTX_MOST_OPERANDS) {
        return gm_ptx_refuse(parser, "the module has over %d operands", GM_PTX_MOST_OPERANDS);
    }
    bool pushed = GM_ARRAY_PUSH(&parser->module->operands, operand);
    return pushed ? GM_OK : gm_fail_host_memory(parser->error);
}

static gm_kind push_reference(gm_ptx_parser *parser, gm_text name, uint32_t suffix) {
    gm_ptx_reference reference = {name, suffix, (uint32_t)parser->module->operands.count,
                                  parser->line};
    if (++parser->reference_count > GM_PTX_MOST_NAMES) {
        return gm_ptx_refuse(parser, "the module has over %d branch targets", GM_PTX_MOST_NAMES);
    }
    if (!GM_ARRAY_PUSH(&parser->references, reference)) {
        return gm_fail_host_memory(parser->error);
    }
    return gm_ptx_push_operand(parser, (gm_ptx_operand){.kind = GM_PTX_IMMEDIATE, .bits = 32});
}

gm_kind gm_ptx_parse_label_use(gm_ptx_parser *parser, bool may_be_range) {
    gm_text name;
    GM_TRY(gm_ptx_expect_name(parser, &name));
    if (!may_be_range || name.length > LONGEST_STEM || !gm_ptx_accept(parser, "<")) {
        return push_reference(parser, name, 0);
    }
    uint32_t count;
    GM_TRY(gm_ptx_parse_count(parser, GM_PTX_MOST_NAMES, &count));
    for (uint32_t i = 0; i < count; i++) {
        GM_TRY(push_reference(parser, name, i + 1));
    }
    return gm_ptx_expect(parser, ">");
}

static const gm_ptx_symbol *find_label(const gm_ptx_parser *parser, gm_ptx_reference reference) {
    if (reference.suffix == 0) {
        return find(parser, reference.name, LABEL_NAMES, 0);
    }
    char name[LONGEST_STEM + 16];
    snprintf(name, sizeof name, "%.*s%u", (int)reference.name.length, reference.name.data,
             reference.suffix - 1);
    return find(parser, gm_text_of(name), LABEL_NAMES, 0);
}

static void resolve_references(gm_ptx_parser *parser, size_t first) {
    size_t kept = first;
    for (size_t i = first; i < parser->references.count; i++) {
        gm_ptx_reference reference = parser->references.items[i];
        const gm_ptx_symbol *label = find_label(parser, reference);
        if (label && label->depth == parser->depth) {
            parser->module->operands.items[reference.operand].value = label->address.value;
        } else {
            parser->references.items[kept++] = reference;
        }
    }
    parser->references.count = kept;
}

void gm_ptx_close_scope(gm_ptx_parser *parser, size_t first_reference) {
    resolve_references(parser, first_reference);
    for (; parser->symbols.count > 0; parser->symbols.count--) {
        const gm_ptx_symbol *symbol = &parser->symbols.items[parser->symbols.count - 1];
        if (symbol->depth < parser->depth) {
            break;
        }
        uint64_t key = key_of(symbol->name, name_space_of(symbol));
        if (symbol->hidden) {
            gm_map_find(&parser->names, key)->number = symbol->hidden;
        } else {
            gm_map_remove(&parser->names, key);
        }
    }
    parser->depth--;
}
