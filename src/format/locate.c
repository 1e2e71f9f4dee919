#include "format/locate.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

void gm_error_locate(gm_error *error, const char *format, ...) {
    char place[GM_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);
    /* A very long path must not push the cause out of the message. */
    place[gm_text_shorten(place, strlen(place), sizeof place / 2)] = '\0';
    gm_error inner = *error;
    gm_error_set(error, inner.kind, "%s: %s", place, gm_error_detail(&inner));
}
