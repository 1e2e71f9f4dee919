/* Splits PTX into tokens, which point into the source. It never fails: an unknown character becomes
 * punctuation, which the parser rejects or skips. */
#pragma once

#include <stdint.h>

#include "base/text.h"

typedef enum {
    GM_PTX_TOKEN_END,
    GM_PTX_TOKEN_NAME,
    GM_PTX_TOKEN_WORD, /* a directive or a modifier; the text has its dot */
    GM_PTX_TOKEN_NUMBER,
    GM_PTX_TOKEN_STRING, /* the text has its quotes */
    GM_PTX_TOKEN_PUNCTUATION
} gm_ptx_token_kind;

typedef struct {
    gm_ptx_token_kind kind;
    gm_text text;
    uint32_t line;
} gm_ptx_token;

typedef struct {
    const char *next;
    const char *end;
    uint32_t line;
} gm_ptx_lexer;

/* A NUL ends the source, as it does for the driver. */
gm_ptx_lexer gm_ptx_lexer_start(gm_text source);

gm_ptx_token gm_ptx_lexer_next(gm_ptx_lexer *lexer);

static inline bool gm_ptx_is_digit(char character) {
    return character >= '0' && character <= '9';
}
