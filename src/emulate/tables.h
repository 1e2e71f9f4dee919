/* The rows of driver_calls.h and runtime_calls.h, as dispatch.c finds them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct emu_call {
    const char *name;
    const char *symbol;     /* the name with its version's suffix */
    int version;            /* of the toolkit that introduced it; in the runtime, 12, 13 or 0 */
    bool is_anytime;        /* it needs no device, and may give something else than an error code */
    void (*function)(void); /* NULL if it is not supported */
} emu_call;

/* Each ends with a row without a name. Of two rows for a symbol, the first counts. */
extern const emu_call emu_driver_calls[];
extern const emu_call emu_runtime_calls[];

/* The exported function, or NULL. */
void (*emu_driver_export(const char *symbol))(void);
