/* Searching and splitting borrowed strings, and quoting them in messages. */
#pragma once

#include <string.h>

#include "base/text.h"

static inline gm_text gm_text_from(gm_text text, size_t offset) {
    return (gm_text){text.data + offset, text.length - offset};
}

static inline bool gm_text_starts_with(gm_text text, gm_text prefix) {
    return text.length >= prefix.length && memcmp(text.data, prefix.data, prefix.length) == 0;
}

static inline bool gm_text_ends_with(gm_text text, gm_text suffix) {
    return text.length >= suffix.length &&
           gm_text_starts_with(gm_text_from(text, text.length - suffix.length), suffix);
}

/* Where `part` first occurs, or NULL. */
static inline const char *gm_text_find(gm_text text, gm_text part) {
    return text.length < part.length ? NULL
                                     : memmem(text.data, text.length, part.data, part.length);
}

/* Removes ASCII white space and no-break spaces from both ends. */
gm_text gm_text_trim(gm_text text);

/* Removes the first line from `rest`, and returns it without its LF, CRLF or CR. */
gm_text gm_text_take_line(gm_text *rest);

typedef struct {
    char text[96];
} gm_excerpt;

/* The start of `text`, with a question mark for each byte that a terminal should not be sent. */
gm_excerpt gm_text_excerpt(gm_text text);

/* An argument for a "%s". It is valid until the end of the full expression. */
#define GM_EXCERPT(source) (gm_text_excerpt(source).text)
