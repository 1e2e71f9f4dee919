/* Works out what PyTorch's blocks are for, from where they were allocated and freed. */
#pragma once

#include "trace/trace.h"

/* What a stack shows the program to be doing. Its innermost frame with a clue decides. */
typedef enum {
    GM_CLUE_NONE,
    GM_CLUE_NO_STACK,
    GM_CLUE_EARLY,  /* the block predates the recording, and has no stack */
    GM_CLUE_OPAQUE, /* code that allocates for its own ends, whoever calls it */
    GM_CLUE_WEIGHTS,
    GM_CLUE_FORWARD,
    GM_CLUE_KV_CACHE,
    GM_CLUE_SEED, /* the gradient of the loss, which lives as long as its backward pass */
    GM_CLUE_BACKWARD,
    GM_CLUE_ACCUMULATE,
    GM_CLUE_ZERO_GRAD,
    GM_CLUE_STEP,
    GM_CLUE_STATE
} gm_clue;

/* `path` is empty for a C++ frame and for a profiler's operator. */
gm_clue gm_clue_of(gm_text path, gm_text name);

/* Sets every block's role from its clues. */
gm_kind gm_trace_find_roles(gm_trace *trace, gm_error *error);
