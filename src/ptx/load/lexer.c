#include "ptx/load/lexer.h"

#include <string.h>

#include "base/size.h"

gm_ptx_lexer gm_ptx_lexer_start(gm_text source) {
    const char *data = source.length ? source.data : "";
    return (gm_ptx_lexer){data, data + strnlen(data, source.length), 1};
}

static char peek(const gm_ptx_lexer *lexer, size_t ahead) {
    if (ahead >= (size_t)(lexer->end - lexer->next)) {
        return '\0';
    }
    return lexer->next[ahead];
}

static bool sees(const gm_ptx_lexer *lexer, const char *text) {
    for (size_t i = 0; text[i]; i++) {
        if (peek(lexer, i) != text[i]) {
            return false;
        }
    }
    return true;
}

static bool is_name_character(char character) {
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           gm_ptx_is_digit(character) || character == '_' || character == '$';
}

static void skip_to(gm_ptx_lexer *lexer, const char *place) {
    for (; lexer->next < place; lexer->next++) {
        lexer->line += *lexer->next == '\n';
    }
}

/* The preprocessor's line marks and old debugging data are of no use here. */
static bool sees_ignored_line(const gm_ptx_lexer *lexer) {
    return sees(lexer, "//") || sees(lexer, "#line") || sees(lexer, "@@DWARF") ||
           (sees(lexer, "# ") && gm_ptx_is_digit(peek(lexer, 2)));
}

/* False at a comment that never ends. */
static bool skip_blanks(gm_ptx_lexer *lexer) {
    for (;;) {
        char first = peek(lexer, 0);
        size_t left = (size_t)(lexer->end - lexer->next);
        if (first == ' ' || (first >= '\t' && first <= '\r')) {
            skip_to(lexer, lexer->next + 1);
        } else if (sees_ignored_line(lexer)) {
            const char *newline = memchr(lexer->next, '\n', left);
            lexer->next = newline ? newline : lexer->end;
        } else if (sees(lexer, "/*")) {
            const char *close = memmem(lexer->next + 2, left - 2, "*/", 2);
            if (!close) {
                return false;
            }
            skip_to(lexer, close + 2);
        } else {
            return true;
        }
    }
}

static void scan_name(gm_ptx_lexer *lexer, bool is_word) {
    lexer->next++;
    for (;;) {
        if (is_name_character(peek(lexer, 0))) {
            lexer->next++;
        } else if (is_word && sees(lexer, "::")) {
            lexer->next += 2;
        } else {
            return;
        }
    }
}

static void scan_number(gm_ptx_lexer *lexer) {
    bool is_decimal = true; /* only there does a sign after an `e` belong to the number */
    for (;;) {
        char character = peek(lexer, 0);
        if (!is_name_character(character) && character != '.') {
            return;
        }
        lexer->next++;
        bool is_exponent = is_decimal && (character == 'e' || character == 'E');
        if (is_exponent && (peek(lexer, 0) == '+' || peek(lexer, 0) == '-')) {
            lexer->next++;
        }
        is_decimal = is_decimal && (gm_ptx_is_digit(character) || character == '.');
    }
}

/* A string that its line does not close is a mark. */
static gm_ptx_token_kind scan_string(gm_ptx_lexer *lexer) {
    lexer->next++;
    while (peek(lexer, 0) != '"') {
        if (peek(lexer, 0) == '\0' || peek(lexer, 0) == '\n') {
            return GM_PTX_TOKEN_PUNCTUATION;
        }
        lexer->next += sees(lexer, "\\\"") || sees(lexer, "\\\\") ? 2 : 1;
    }
    lexer->next++;
    return GM_PTX_TOKEN_STRING;
}

static void scan_mark(gm_ptx_lexer *lexer) {
    static const char *const pairs[] = {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
    for (size_t i = 0; i < GM_COUNT(pairs); i++) {
        if (sees(lexer, pairs[i])) {
            lexer->next += 2;
            return;
        }
    }
    size_t length = gm_text_character((gm_text){lexer->next, (size_t)(lexer->end - lexer->next)});
    lexer->next += length ? length : 1;
}

static gm_ptx_token_kind scan(gm_ptx_lexer *lexer) {
    char first = peek(lexer, 0);
    char second = peek(lexer, 1);
    if (first == '\0') {
        return GM_PTX_TOKEN_END;
    }
    bool is_geometry = peek(lexer, 2) == 'd'; /* the .2d of a texture instruction */
    if (gm_ptx_is_digit(first) || (first == '.' && gm_ptx_is_digit(second) && !is_geometry)) {
        scan_number(lexer);
        return GM_PTX_TOKEN_NUMBER;
    }
    if (is_name_character(first) || ((first == '%' || first == '.') && is_name_character(second))) {
        scan_name(lexer, first == '.');
        return first == '.' ? GM_PTX_TOKEN_WORD : GM_PTX_TOKEN_NAME;
    }
    if (first == '"') {
        return scan_string(lexer);
    }
    scan_mark(lexer);
    return GM_PTX_TOKEN_PUNCTUATION;
}

gm_ptx_token gm_ptx_lexer_next(gm_ptx_lexer *lexer) {
    bool is_closed = skip_blanks(lexer);
    gm_ptx_token token = {GM_PTX_TOKEN_PUNCTUATION, {lexer->next, 2}, lexer->line};
    if (!is_closed) {
        lexer->next = lexer->end;
        return token;
    }
    token.kind = scan(lexer);
    token.text.length = (size_t)(lexer->next - token.text.data);
    return token;
}
