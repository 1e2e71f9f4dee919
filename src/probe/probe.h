/* Questions that cuda.h leaves open, put straight to a driver's table. They bypass src/device,
 * which hides the very answers that they are after.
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
    bool is_relied_on; /* gpumem goes wrong unless the answer is the simulator's */
    bool faults;       /* it makes a kernel fault */
} gm_question;

/* NULL past the last. The first asks whether the device works at all. */
const gm_question *gm_question_at(size_t index);

typedef struct {
    char text[768];
} gm_answer;

/* `ordinal` is a GPU's; a software device is made for the question. Unsupported means that the
 * question has no meaning there, and any other failure that a call which should work did not. */
gm_kind gm_question_ask(const gm_question *question, gm_backend backend, int ordinal,
                        gm_answer *answer, gm_error *error);
