/* Says where in the input a failure lies. The code that finds a fault seldom knows the line, and
 * the code that knows the line does not know the file, so each adds its part on the way out. */
#pragma once

#include "base/status.h"

/* Puts the formatted place and a colon between the kind and the rest of the message. */
void gm_error_locate(gm_error *error, const char *format, ...) GM_PRINTF(2, 3);

/* Gives `kind` back, with the line added to `error` if it is a failure. */
static inline gm_kind gm_at_line(gm_kind kind, size_t line, gm_error *error) {
    if (kind != GM_OK) {
        gm_error_locate(error, "line %zu", line);
    }
    return kind;
}
