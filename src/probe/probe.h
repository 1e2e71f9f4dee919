/* Experiments that find out how a driver behaves where cuda.h does not say. Each is called a
 * question. They call the driver's table directly, because src/device hides that behaviour.
 *
 * A question leaves the process unfit for anything else: it may poison the primary context, and it
 * frees nothing on a GPU. Only one thread of a process may ask. */
#pragma once

#include "device/device.h"

typedef struct gm_probe gm_probe;

typedef struct {
    const char *name;
    const char *text;
    gm_kind (*ask)(gm_probe *probe);
    bool is_relied_on; /* gpumem needs the answer to be the same as the simulator's */
    bool faults;       /* it makes a kernel fault */
} gm_question;

/* Returns NULL past the last question. The first one checks that the device works at all. */
const gm_question *gm_question_at(size_t index);

typedef struct {
    char text[768];
} gm_answer;

/* `ordinal` chooses a GPU; for another backend, a software device is created. Unsupported means
 * that the question does not apply to the device. Any other failure means that a call that should
 * work did not. */
gm_kind gm_question_ask(const gm_question *question, gm_backend backend, int ordinal,
                        gm_answer *answer, gm_error *error);
