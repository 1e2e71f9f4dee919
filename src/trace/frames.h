/* Interns the call stack of a PyTorch allocation, and tags it with the frame that is most useful to
 * the program's author. */
#pragma once

#include "format/pickle.h"
#include "trace/builder.h"

/* PyTorch's records have about a dozen keys. Searching is linear, and a pickle can refer to one
 * dict any number of times, so a larger one would make reading quadratic. */
static inline bool gm_is_snapshot_record(const gm_pickle_value *value) {
    return value->type == GM_PICKLE_DICT && value->count <= 2 * 128;
}

/* A snapshot shares its stacks and frames among events, so the result for each is cached. The
 * three caches are indexed by pickle id, and hold zero for a value that has not been seen. */
typedef struct {
    const gm_pickle *pickle;
    gm_builder *builder;
    uint8_t *ranks;    /* of a frame */
    uint8_t *clues;    /* of a frame or a stack, plus one */
    uint32_t *results; /* a frame's name or a stack's place in `origins`, plus one */
    GM_ARRAY(gm_origin) origins;
} gm_frames;

/* Free `frames` even on failure. */
gm_kind gm_frames_init(gm_frames *frames, const gm_pickle *pickle, gm_builder *builder,
                       gm_error *error);
void gm_frames_free(gm_frames *frames);

/* Sets the request's tag, stack and clue. `stack` is a list of frames, the innermost first. If it
 * is not a list or has no useful frame, the tag is GM_UNTAGGED. */
gm_kind gm_frames_describe(gm_frames *frames, const gm_pickle_value *stack,
                           gm_recorded_request *request, gm_error *error);

gm_clue gm_frames_clue(gm_frames *frames, const gm_pickle_value *stack);

/* Whether the name of one of the stack's innermost frames has that word. */
bool gm_frames_are_in(const gm_pickle *pickle, const gm_pickle_value *stack, gm_text word);
