/* Looking into borrowed text, and quoting it in messages. */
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

/* Without ASCII white space or no-break spaces at either end. */
gm_text gm_text_trim(gm_text text);

/* Takes the first line off `rest` and gives it without its LF, CRLF or CR. */
gm_text gm_text_take_line(gm_text *rest);

typedef struct {
    char text[96];
} gm_excerpt;

/* The start of `text`, with a question mark for each byte that a terminal should not be sent. */
gm_excerpt gm_text_excerpt(gm_text text);

/* For a message's "%s": lasts to the end of the full expression. */
#define GM_EXCERPT(source) (gm_text_excerpt(source).text)
