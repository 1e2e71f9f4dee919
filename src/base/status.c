#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const char *const kind_names[GM_KIND_COUNT] = {
    [GM_OK] = "Ok",
    [GM_OUT_OF_MEMORY] = "OutOfMemory",
    [GM_OUT_OF_BUDGET] = "OutOfBudget",
    [GM_DRIVER] = "Driver",
    [GM_STREAM_MISUSE] = "StreamMisuse",
    [GM_USE_AFTER_FREE] = "UseAfterFree",
    [GM_OUT_OF_BOUNDS] = "OutOfBounds",
    [GM_INVALID_ARGUMENT] = "InvalidArgument",
    [GM_NOT_READY] = "NotReady",
    [GM_FAILED_PRECONDITION] = "FailedPrecondition",
    [GM_POISONED] = "Poisoned",
    [GM_COMPILE] = "Compile",
    [GM_UNSUPPORTED] = "Unsupported",
    [GM_IO] = "Io",
    [GM_CORRUPT] = "Corrupt",
    [GM_TIMEOUT] = "Timeout",
    [GM_CRASHED] = "Crashed",
    [GM_SCRIPT] = "Script",
};

const char *gm_kind_name(gm_kind kind) {
    return kind_names[kind];
}

GM_PRINTF(2, 0) static void append(gm_error *error, const char *format, va_list arguments) {
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - used;
    int wanted = vsnprintf(error->message + used, room, format, arguments);
    if (wanted > 0 && (size_t)wanted >= room) {
        size_t last = sizeof error->message - 1;
        error->message[gm_text_shorten(error->message, last, last - 1)] = '\0';
    }
}

static void start(gm_error *error, gm_kind kind) {
    error->kind = kind;
    error->driver_code = 0;
    error->fault = 0;
    error->is_finding = false;
    snprintf(error->message, sizeof error->message, "%s: ", kind_names[kind]);
}

void gm_error_set(gm_error *error, gm_kind kind, const char *format, ...) {
    start(error, kind);
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void gm_error_set_system(gm_error *error, int number, const char *format, ...) {
    start(error, GM_IO);
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
    char words[128];
    gm_error_append(error, ": %s", strerror_r(number, words, sizeof words));
}

void gm_error_append(gm_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

const char *gm_error_detail(const gm_error *error) {
    return error->message + strlen(kind_names[error->kind]) + 2;
}
