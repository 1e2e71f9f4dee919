/* Steps through a JSON document that is too large for a tree, giving each item as its text. It
 * follows only brackets, strings and separators, so whoever uses an item must still parse it. */
#pragma once

#include "base/text.h"

typedef struct {
    gm_text rest;
    char closer;
    bool is_broken; /* the text is no JSON at `rest`, or ends too soon */
    gm_text key;    /* in an object; as written, without its quotes */
} gm_skim;

/* `text` starts with a list or an object, and may go on after it. Anything else is broken. */
gm_skim gm_skim_open(gm_text text);

/* Moves to the start of the next value, and reads its key. False at the end, or if broken. */
bool gm_skim_next(gm_skim *skim);

/* Takes the value at which gm_skim_next stopped. */
gm_text gm_skim_take(gm_skim *skim);
