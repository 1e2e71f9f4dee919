/* Consumes tokens, and formats syntax errors. */
#include <stdarg.h>
#include <stdio.h>

#include "ptx/load/parser.h"

void gm_ptx_set_error(gm_ptx_parser *parser, const char *format, ...) {
    char reason[GM_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    gm_error_set(parser->error, GM_COMPILE, "PTX line %u: %s", parser->line, reason);
}

gm_kind gm_ptx_refuse_function(gm_ptx_parser *parser, const char *format, ...) {
    gm_ptx_function *function = &parser->module->functions.items[parser->function];
    if (function->refusal) {
        return GM_OK;
    }
    char reason[GM_MESSAGE_CAPACITY / 2];
    int used = snprintf(reason, sizeof reason, "PTX line %u: ", parser->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason + used, sizeof reason - (size_t)used, format, arguments);
    va_end(arguments);
    function->refusal = strdup(reason);
    return function->refusal ? GM_OK : gm_fail_host_memory(parser->error);
}

void gm_ptx_set_unexpected(gm_ptx_parser *parser, const char *wanted) {
    gm_text found = parser->token.text;
    if (parser->token.kind == GM_PTX_TOKEN_END) {
        gm_ptx_set_error(parser, "expected %s, but the text ends", wanted);
        return;
    }
    parser->line = parser->token.line;
    unsigned char first = (unsigned char)found.data[0];
    if (first < ' ' || first > '~') {
        gm_ptx_set_error(parser, "expected %s, not the byte 0x%02X", wanted, first);
    } else {
        gm_ptx_set_error(parser, "expected %s, not '%.*s'", wanted, GM_TEXT_ARGS(found));
    }
}

gm_ptx_token gm_ptx_take(gm_ptx_parser *parser) {
    gm_ptx_token token = parser->token;
    parser->line = token.line;
    parser->token = gm_ptx_lexer_next(&parser->lexer);
    return token;
}

bool gm_ptx_sees(const gm_ptx_parser *parser, const char *text) {
    gm_text next = parser->token.text;
    return next.length > 0 && next.data[0] == text[0] && gm_text_equals(next, text);
}

bool gm_ptx_accept(gm_ptx_parser *parser, const char *text) {
    if (!gm_ptx_sees(parser, text)) {
        return false;
    }
    gm_ptx_take(parser);
    return true;
}

gm_kind gm_ptx_expect(gm_ptx_parser *parser, const char *text) {
    if (gm_ptx_accept(parser, text)) {
        return GM_OK;
    }
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    return gm_ptx_unexpected(parser, quoted);
}

gm_kind gm_ptx_expect_name(gm_ptx_parser *parser, gm_text *name) {
    if (parser->token.kind != GM_PTX_TOKEN_NAME) {
        return gm_ptx_unexpected(parser, "a name");
    }
    *name = gm_ptx_take(parser).text;
    return GM_OK;
}

gm_kind gm_ptx_skip_group(gm_ptx_parser *parser, const char *open, const char *close) {
    GM_TRY(gm_ptx_expect(parser, open));
    for (size_t depth = 1; depth > 0; gm_ptx_take(parser)) {
        if (parser->token.kind == GM_PTX_TOKEN_END) {
            return gm_ptx_expect(parser, close);
        }
        depth += gm_ptx_sees(parser, open);
        depth -= gm_ptx_sees(parser, close);
    }
    return GM_OK;
}
