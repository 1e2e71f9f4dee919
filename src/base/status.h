/* Error handling. A function that can fail returns a gm_kind, which is GM_OK (zero) on success. On
 * failure it also fills in the caller's gm_error. Nothing here allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    GM_OK,
    GM_OUT_OF_MEMORY,
    GM_OUT_OF_BUDGET,
    GM_DRIVER,
    GM_STREAM_MISUSE,
    GM_USE_AFTER_FREE,
    GM_OUT_OF_BOUNDS,
    GM_INVALID_ARGUMENT,
    GM_NOT_READY,
    GM_FAILED_PRECONDITION,
    GM_POISONED,
    GM_COMPILE,
    GM_UNSUPPORTED,
    GM_IO,
    GM_CORRUPT,
    GM_TIMEOUT,
    GM_CRASHED,
    GM_SCRIPT,
    GM_KIND_COUNT
} gm_kind;

enum {
    GM_MESSAGE_CAPACITY = 1024
};

typedef struct {
    gm_kind kind;
    int driver_code;                   /* the CUresult of a failed driver call, or 0 */
    unsigned fault;                    /* for Poisoned, the number of the fault; else 0 */
    bool is_finding;                   /* it is also in the device's findings */
    char message[GM_MESSAGE_CAPACITY]; /* starts with the kind's name and a colon */
} gm_error;

#define GM_PRINTF(format_index, first_index)                                                       \
    __attribute__((format(printf, format_index, first_index)))

/* Returns from the calling function if `call` fails. */
#define GM_TRY(call)                                                                               \
    do {                                                                                           \
        gm_kind tried_kind = (call);                                                               \
        if (tried_kind != GM_OK) {                                                                 \
            return tried_kind;                                                                     \
        }                                                                                          \
    } while (0)

/* The name that scripts see, such as "Ok" or "OutOfMemory". */
const char *gm_kind_name(gm_kind kind);

/* The arguments must not point into `error`. */
void gm_error_set(gm_error *error, gm_kind kind, const char *format, ...) GM_PRINTF(3, 4);

/* Fills in `error` and evaluates to `kind`. It is a macro so that static analysis sees the
 * result. */
#define gm_fail(error, kind, ...) (gm_error_set((error), (kind), __VA_ARGS__), (gm_kind)(kind))
#define gm_fail_host_memory(error) gm_fail((error), GM_OUT_OF_MEMORY, "the host is out of memory")

/* Sets an Io error whose message is the formatted text, a colon, and the description of the errno
 * `number`. */
void gm_error_set_system(gm_error *error, int number, const char *format, ...) GM_PRINTF(3, 4);
#define gm_fail_system(error, ...) (gm_error_set_system((error), __VA_ARGS__), (gm_kind)GM_IO)

void gm_error_append(gm_error *error, const char *format, ...) GM_PRINTF(2, 3);

/* The message without the kind in front. */
const char *gm_error_detail(const gm_error *error);
