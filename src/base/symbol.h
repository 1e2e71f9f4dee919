/* The readable form of a name that C++ may have mangled. */
#pragma once

#include "base/text.h"

/* One allocation holds the strings, so free(symbol.linked) destroys it. */
typedef struct {
    char *linked;           /* as it was given: "_ZN2ns5scaleIfEEvPT_" */
    const char *name;       /* "ns::scale<float>"; the same as `linked` unless that is mangled */
    const char *parameters; /* "(float*)"; empty unless it is a mangled function's */
} gm_symbol;

/* False if the host is out of memory. */
bool gm_symbol_create(gm_text linked, gm_symbol *symbol);

/* In a demangled text, finds the last `wanted` that is outside all brackets, or the bracket that
 * opens the last outermost pair of that kind. NULL if there is none. */
const char *gm_symbol_find_last(gm_text text, char wanted);
