/* The statements of a function's body. */
#include <stdlib.h>

#include "base/size.h"
#include "ptx/load/parser.h"

static gm_kind expect_string(gm_ptx_parser *parser, gm_text *contents) {
    if (parser->token.kind != GM_PTX_TOKEN_STRING) {
        return gm_ptx_unexpected(parser, "a string");
    }
    gm_text quoted = gm_ptx_take(parser).text;
    *contents = (gm_text){quoted.data + 1, quoted.length - 2};
    return GM_OK;
}

gm_kind gm_ptx_parse_pragma(gm_ptx_parser *parser) {
    do {
        gm_text ignored;
        GM_TRY(expect_string(parser, &ignored));
    } while (gm_ptx_accept(parser, ","));
    return gm_ptx_expect(parser, ";");
}

/* Debugging directives end at the line's end, and their remaining fields are not needed. */
static void skip_line(gm_ptx_parser *parser) {
    while (parser->token.line == parser->line && parser->token.kind != GM_PTX_TOKEN_END) {
        gm_ptx_take(parser);
    }
}

gm_kind gm_ptx_parse_file(gm_ptx_parser *parser) {
    uint32_t number;
    gm_text name;
    GM_TRY(gm_ptx_parse_count(parser, GM_PTX_MOST_NAMES, &number));
    GM_TRY(expect_string(parser, &name));
    if (parser->token.kind == GM_PTX_TOKEN_STRING) { /* the first was its folder */
        GM_TRY(expect_string(parser, &name));
    }
    if (gm_ptx_sees(parser, ",")) {
        skip_line(parser);
    }
    gm_map_entry *entry = gm_map_insert(&parser->module->files, number);
    if (entry) {
        free(entry->pointer);
        entry->pointer = strndup(name.data, name.length);
    }
    return entry && entry->pointer ? GM_OK : gm_fail_host_memory(parser->error);
}

/* Takes a place as the current one if it is in the function's own file. */
static void prefer_own_file(gm_ptx_parser *parser, const uint32_t place[2]) {
    if (place[0] == parser->own_file) {
        parser->source_file = place[0];
        parser->source_line = place[1];
    }
}

/* Code inlined from a header, such as atomicAdd, gets the line that calls it. */
static gm_kind parse_location(gm_ptx_parser *parser) {
    uint32_t place[3];
    for (size_t i = 0; i < GM_COUNT(place); i++) {
        GM_TRY(gm_ptx_parse_count(parser, UINT32_MAX, &place[i]));
    }
    if (!gm_ptx_sees(parser, ",")) {
        parser->own_file = place[0];
    }
    for (bool has_more = gm_ptx_sees(parser, ","); has_more;
         has_more = parser->token.line == parser->line && parser->token.kind != GM_PTX_TOKEN_END) {
        if (gm_text_equals(gm_ptx_take(parser).text, "inlined_at")) {
            uint32_t caller[2];
            GM_TRY(gm_ptx_parse_count(parser, UINT32_MAX, &caller[0]));
            GM_TRY(gm_ptx_parse_count(parser, UINT32_MAX, &caller[1]));
            prefer_own_file(parser, caller);
        }
    }
    prefer_own_file(parser, place);
    return GM_OK;
}

static gm_kind parse_branch_targets(gm_ptx_parser *parser, gm_ptx_operands *targets) {
    targets->first = (uint32_t)parser->module->operands.count;
    do {
        GM_TRY(gm_ptx_parse_label_use(parser, true));
    } while (gm_ptx_accept(parser, ","));
    targets->count = (uint32_t)parser->module->operands.count - targets->first;
    return gm_ptx_expect(parser, ";");
}

gm_kind gm_ptx_skip_statement(gm_ptx_parser *parser) {
    while (!gm_ptx_sees(parser, ";") && parser->token.kind != GM_PTX_TOKEN_END) {
        gm_ptx_take(parser);
    }
    return gm_ptx_expect(parser, ";");
}

static gm_kind parse_labelled(gm_ptx_parser *parser, gm_text name) {
    gm_ptx_symbol symbol = {.name = name, .kind = GM_PTX_SYMBOL_LABEL};
    symbol.address.value = parser->module->code.count;
    if (gm_ptx_accept(parser, ".branchtargets")) {
        symbol.kind = GM_PTX_SYMBOL_TARGETS;
        GM_TRY(parse_branch_targets(parser, &symbol.targets));
    } else if (gm_ptx_accept(parser, ".callprototype") || gm_ptx_accept(parser, ".calltargets")) {
        symbol.kind = GM_PTX_SYMBOL_PROTOTYPE;
        GM_TRY(gm_ptx_skip_statement(parser));
    }
    return gm_ptx_declare(parser, symbol);
}

static gm_kind parse_guarded(gm_ptx_parser *parser) {
    gm_ptx_instruction instruction = {.guard_inversion =
                                          gm_ptx_accept(parser, "!") ? UINT32_MAX : 0};
    uint32_t index;
    const gm_ptx_symbol *guard = gm_ptx_lookup(parser, parser->token.text, &index);
    if (!guard || guard->type.kind != GM_PTX_PRED) {
        return gm_ptx_unexpected(parser, "a predicate register");
    }
    gm_ptx_take(parser);
    GM_TRY(gm_ptx_slot_of(parser, guard, index, &instruction.guard));
    gm_text opcode;
    GM_TRY(gm_ptx_expect_name(parser, &opcode));
    return gm_ptx_parse_instruction(parser, opcode, instruction);
}

static gm_kind parse_scope(gm_ptx_parser *parser);

static gm_kind parse_statement(gm_ptx_parser *parser) {
    if (parser->token.kind == GM_PTX_TOKEN_NAME) {
        gm_text name = gm_ptx_take(parser).text;
        return gm_ptx_accept(parser, ":")
                   ? parse_labelled(parser, name)
                   : gm_ptx_parse_instruction(parser, name, (gm_ptx_instruction){0});
    }
    if (gm_ptx_accept(parser, "@")) {
        return parse_guarded(parser);
    }
    if (gm_ptx_sees(parser, "{")) {
        return parse_scope(parser);
    }
    if (gm_ptx_accept(parser, ".loc")) {
        return parse_location(parser);
    }
    if (gm_ptx_accept(parser, ".pragma")) {
        return gm_ptx_parse_pragma(parser);
    }
    if (gm_ptx_accept(parser, ".file")) {
        return gm_ptx_parse_file(parser);
    }
    bool is_external = gm_ptx_accept(parser, ".extern");
    if (gm_ptx_sees_variables(parser)) {
        return gm_ptx_parse_variables(parser, is_external);
    }
    bool is_empty = !is_external && gm_ptx_accept(parser, ";");
    return is_empty ? GM_OK : gm_ptx_unexpected(parser, "an instruction, a declaration or '}'");
}

static gm_kind parse_scope(gm_ptx_parser *parser) {
    GM_TRY(gm_ptx_expect(parser, "{"));
    if (++parser->depth > GM_PTX_MOST_NESTING) {
        return gm_ptx_refuse(parser, "scopes nest more than %d deep", GM_PTX_MOST_NESTING);
    }
    size_t first_reference = parser->references.count;
    uint32_t frame_top = parser->frame_top;
    while (!gm_ptx_accept(parser, "}")) {
        GM_TRY(parse_statement(parser));
    }
    gm_ptx_close_scope(parser, first_reference);
    parser->frame_top = (uint32_t)gm_max(frame_top, parser->frame_floor);
    return GM_OK;
}

gm_kind gm_ptx_parse_body(gm_ptx_parser *parser) {
    GM_TRY(parse_scope(parser));
    if (parser->references.count > 0) {
        gm_ptx_reference reference = parser->references.items[0];
        parser->line = reference.line;
        return gm_ptx_refuse(parser, "there is no label '%.*s'", GM_TEXT_ARGS(reference.name));
    }
    return GM_OK;
}
