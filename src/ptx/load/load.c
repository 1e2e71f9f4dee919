/* The top level of a module's text. */
#include <stdlib.h>

#include "base/size.h"
#include "ptx/load/parser.h"

static unsigned number_from(gm_text text, size_t start) {
    unsigned number = 0;
    for (size_t i = start; i < text.length && gm_ptx_is_digit(text.data[i]); i++) {
        number = (unsigned)gm_min(number * 10 + (unsigned)(text.data[i] - '0'), UINT16_MAX);
    }
    return number;
}

static gm_kind parse_target(gm_ptx_parser *parser) {
    do {
        gm_text name;
        GM_TRY(gm_ptx_expect_name(parser, &name));
        const char *mark = memchr(name.data, '_', name.length);
        gm_text prefix = {name.data, mark ? (size_t)(mark - name.data) : 0};
        if (!gm_text_equals(prefix, "sm") && !gm_text_equals(prefix, "compute")) {
            continue; /* an option, such as `debug` */
        }
        parser->module->target = number_from(name, prefix.length + 1);
    } while (gm_ptx_accept(parser, ","));
    return parser->module->target ? GM_OK
                                  : gm_ptx_refuse(parser, "the target names no sm_ version");
}

static gm_kind parse_preamble(gm_ptx_parser *parser) {
    GM_TRY(gm_ptx_expect(parser, ".version"));
    gm_text version = parser->token.text;
    const char *point = parser->token.kind == GM_PTX_TOKEN_NUMBER
                            ? memchr(version.data, '.', version.length)
                            : NULL;
    if (point == NULL) {
        return gm_ptx_unexpected(parser, "a version such as 8.0");
    }
    parser->module->version =
        100 * number_from(version, 0) + number_from(version, (size_t)(point - version.data) + 1);
    gm_ptx_take(parser);
    GM_TRY(gm_ptx_expect(parser, ".target"));
    return parse_target(parser);
}

static gm_kind parse_address_size(gm_ptx_parser *parser) {
    uint32_t bits;
    GM_TRY(gm_ptx_parse_count(parser, UINT32_MAX, &bits));
    return bits == 64 ? GM_OK : gm_ptx_refuse(parser, "only '.address_size 64' is supported");
}

static gm_kind parse_declaration(gm_ptx_parser *parser) {
    bool is_external = gm_ptx_accept(parser, ".extern");
    if (gm_ptx_sees(parser, ".visible") || gm_ptx_sees(parser, ".weak") ||
        gm_ptx_sees(parser, ".common")) {
        gm_ptx_take(parser);
    }
    if (gm_ptx_accept(parser, ".entry")) {
        return gm_ptx_parse_function(parser, true);
    }
    if (gm_ptx_accept(parser, ".func")) {
        return gm_ptx_parse_function(parser, false);
    }
    if (gm_ptx_sees(parser, ".tex")) {
        gm_ptx_take(parser);
        return gm_ptx_refuse(parser, "'.tex' is not supported");
    }
    return gm_ptx_sees_variables(parser) ? gm_ptx_parse_variables(parser, is_external)
                                         : gm_ptx_unexpected(parser, "a declaration");
}

static gm_kind parse_directive(gm_ptx_parser *parser) {
    if (gm_ptx_accept(parser, ".address_size")) {
        return parse_address_size(parser);
    }
    if (gm_ptx_accept(parser, ".target")) {
        return parse_target(parser);
    }
    if (gm_ptx_accept(parser, ".file")) {
        return gm_ptx_parse_file(parser);
    }
    if (gm_ptx_accept(parser, ".pragma")) {
        return gm_ptx_parse_pragma(parser);
    }
    if (gm_ptx_accept(parser, ".alias")) {
        return gm_ptx_parse_alias(parser);
    }
    if (gm_ptx_accept(parser, ".section")) {
        gm_ptx_take(parser);
        return gm_ptx_skip_group(parser, "{", "}");
    }
    return gm_ptx_accept(parser, ";") ? GM_OK : parse_declaration(parser);
}

/* Lists the names that follow `.global` or `.const`. Each is the first in its declarator. */
static gm_kind skim_variables(gm_ptx_parser *parser) {
    bool wants_name = true;
    while (parser->token.kind != GM_PTX_TOKEN_END && !gm_ptx_accept(parser, ";")) {
        if (gm_ptx_sees(parser, "{")) {
            GM_TRY(gm_ptx_skip_group(parser, "{", "}"));
            continue;
        }
        gm_ptx_token token = gm_ptx_take(parser);
        if (wants_name && token.kind == GM_PTX_TOKEN_NAME) {
            GM_TRY(gm_ptx_list_variable(parser, &(gm_ptx_symbol){.name = token.text}));
            wants_name = false;
        }
        wants_name |= gm_text_equals(token.text, ",");
    }
    return GM_OK;
}

static gm_kind skim(gm_ptx_parser *parser) {
    if (gm_ptx_sees(parser, "{")) {
        return gm_ptx_skip_group(parser, "{", "}");
    }
    if (gm_ptx_sees(parser, "(")) {
        return gm_ptx_skip_group(parser, "(", ")");
    }
    if (gm_ptx_accept(parser, ".global") || gm_ptx_accept(parser, ".const")) {
        return skim_variables(parser);
    }
    bool is_kernel = gm_text_equals(gm_ptx_take(parser).text, ".entry");
    return is_kernel ? gm_ptx_parse_function(parser, true) : GM_OK;
}

static gm_kind parse_module(gm_ptx_parser *parser) {
    bool can_run = parser->module->can_run;
    GM_TRY(parse_preamble(parser));
    while (parser->token.kind != GM_PTX_TOKEN_END) {
        GM_TRY(can_run ? parse_directive(parser) : skim(parser));
    }
    return can_run ? gm_ptx_link(parser) : GM_OK;
}

static gm_kind load(gm_text source, bool can_run, gm_ptx_module **out, gm_error *error) {
    *out = NULL;
    uint64_t most_bytes = can_run ? GM_PTX_MOST_SOURCE_BYTES : GM_GIB;
    if (source.length > most_bytes) {
        return gm_fail(error, GM_COMPILE, "PTX line 1: the text is over %s", GM_SIZE(most_bytes));
    }
    gm_ptx_module *module = calloc(1, sizeof *module);
    if (!module) {
        return gm_fail_host_memory(error);
    }
    module->can_run = can_run;
    if (!GM_ARRAY_RESERVE(&module->operands, 1)) { /* so that an empty run of them has an address */
        gm_ptx_free(module);
        return gm_fail_host_memory(error);
    }
    gm_ptx_parser parser = {.module = module,
                            .error = error,
                            .lexer = gm_ptx_lexer_start(source),
                            .line = 1,
                            .frame_alignment = GM_PTX_WIDEST_ACCESS};
    parser.token = gm_ptx_lexer_next(&parser.lexer);
    gm_kind kind = parse_module(&parser);
    free(parser.symbols.items);
    free(parser.references.items);
    gm_map_free(&parser.names);
    gm_map_free(&parser.slots);
    if (kind != GM_OK) {
        gm_ptx_free(module);
        return kind;
    }
    *out = module;
    return GM_OK;
}

gm_kind gm_ptx_load(gm_text source, gm_ptx_module **out, gm_error *error) {
    return load(source, true, out, error);
}

gm_kind gm_ptx_load_signatures(gm_text source, gm_ptx_module **out, gm_error *error) {
    return load(source, false, out, error);
}
