/* Adds a place in the input to an error message. The code that finds an error seldom knows the
 * line, and the code that knows the line does not know the file, so each caller adds its part as
 * the error is returned. */
#pragma once

#include "base/status.h"

/* Puts the formatted place and a colon between the kind and the rest of the message. */
void gm_error_locate(gm_error *error, const char *format, ...) GM_PRINTF(2, 3);

/* Returns `kind`, and adds the line to `error` if it is a failure. */
static inline gm_kind gm_at_line(gm_kind kind, size_t line, gm_error *error) {
    if (kind != GM_OK) {
        gm_error_locate(error, "line %zu", line);
    }
    return kind;
}
