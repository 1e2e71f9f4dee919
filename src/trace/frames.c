#include "trace/frames.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/scan.h"

/* The innermost frame of the highest rank wins. */
typedef enum {
    UNSEEN,
    NAMELESS,
    PLUMBING,      /* any other C++ */
    OPERATOR,      /* C++: aten::mul */
    RUNTIME,       /* Python: torch itself, the standard library, generated code */
    BACKWARD_NODE, /* C++: MulBackward0. The backward pass has threads with no Python stack. */
    LIBRARY,       /* Python: any other installed package */
    USER
} rank;

/* Only this much of a path or a name is looked at, however many frames share a long one. */
enum {
    LONGEST_TEXT = 1024
};

gm_kind gm_frames_init(gm_frames *frames, const gm_pickle *pickle, gm_builder *builder,
                       gm_error *error) {
    *frames = (gm_frames){
        .pickle = pickle,
        .builder = builder,
        .ranks = calloc(pickle->values.count, sizeof *frames->ranks),
        .clues = calloc(pickle->values.count, sizeof *frames->clues),
        .results = calloc(pickle->values.count, sizeof *frames->results),
    };
    return frames->ranks && frames->clues && frames->results ? GM_OK : gm_fail_host_memory(error);
}

void gm_frames_free(gm_frames *frames) {
    free(frames->ranks);
    free(frames->clues);
    free(frames->results);
    free(frames->origins.items);
}

static gm_text path_of(const gm_pickle *pickle, const gm_pickle_value *frame) {
    gm_text path = gm_pickle_text(pickle, gm_pickle_get(pickle, frame, GM_TEXT("filename")));
    return gm_text_from(path, path.length - gm_min(path.length, LONGEST_TEXT));
}

static gm_text name_of(const gm_pickle *pickle, const gm_pickle_value *frame) {
    gm_text name = gm_pickle_text(pickle, gm_pickle_get(pickle, frame, GM_TEXT("name")));
    return (gm_text){name.data, gm_text_prefix(name, LONGEST_TEXT)};
}

/* Takes the last part off a POSIX or Windows path. */
static gm_text take_last_part(gm_text *path) {
    size_t start = path->length;
    while (start > 0 && path->data[start - 1] != '/' && path->data[start - 1] != '\\') {
        start--;
    }
    gm_text part = gm_text_from(*path, start);
    path->length = start > 0 ? start - 1 : 0;
    return part;
}

/* A checkout of PyTorch is outside site-packages, but so is a user's own folder named torch. */
static bool is_part_of_torch(gm_text child) {
    static const char *const parts[] = {"nn",    "autograd",    "optim", "cuda", "amp",
                                        "utils", "distributed", "fx",    "jit",  "functional.py"};
    for (size_t i = 0; i < GM_COUNT(parts); i++) {
        if (gm_text_equals(child, parts[i])) {
            return true;
        }
    }
    return gm_text_starts_with(child, GM_TEXT("_"));
}

/* lib/python3.12 on POSIX; on Windows, Lib in an installation or in a conda environment. */
static bool is_standard_library(gm_text above, gm_text child) {
    gm_text parent = take_last_part(&above);
    return gm_text_starts_with(child, GM_TEXT("python3")) ||
           gm_text_find(parent, GM_TEXT("ython3")) || gm_text_find(parent, GM_TEXT("ython-3")) ||
           gm_text_ends_with(parent, GM_TEXT("conda3")) ||
           gm_text_equals(take_last_part(&above), "envs");
}

static rank rank_python(gm_text path) {
    if (gm_text_starts_with(path, GM_TEXT("<frozen")) ||
        gm_text_starts_with(path, GM_TEXT("<eval_with_key"))) {
        return RUNTIME;
    }
    gm_text child = take_last_part(&path);
    while (path.length > 0) {
        gm_text folder = take_last_part(&path);
        if (gm_text_equals(folder, "site-packages") || gm_text_equals(folder, "dist-packages")) {
            return gm_text_equals(child, "torch") ? RUNTIME : LIBRARY;
        }
        bool is_lib = gm_text_equals_folded(folder, "lib") || gm_text_equals(folder, "lib64");
        if ((is_lib && is_standard_library(path, child)) ||
            (gm_text_equals(folder, "torch") && is_part_of_torch(child)) ||
            gm_text_starts_with(folder, GM_TEXT("torchinductor_"))) {
            return RUNTIME;
        }
        child = folder;
    }
    return USER;
}

/* From "scope::Class::method(arguments)", the class; empty if the name has another form. */
static gm_text class_of(gm_text name, gm_text scope, gm_text method) {
    const char *end = gm_text_starts_with(name, scope) ? gm_text_find(name, method) : NULL;
    if (end == NULL) {
        return GM_TEXT("");
    }
    const char *start = end;
    while (start > name.data && start[-1] != ':') {
        start--;
    }
    return (gm_text){start, (size_t)(end - start)};
}

static gm_text backward_node_of(gm_text name) {
    return class_of(name, GM_TEXT("torch::autograd::"), GM_TEXT("::apply("));
}

static gm_text operator_of(gm_text name) {
    return class_of(name, GM_TEXT("at::_ops::"), GM_TEXT("::call("));
}

static bool is_python(gm_text path) {
    return gm_text_ends_with(path, GM_TEXT(".py")) || gm_text_starts_with(path, GM_TEXT("<"));
}

static rank rank_frame(const gm_pickle *pickle, const gm_pickle_value *frame) {
    if (!gm_is_snapshot_record(frame)) {
        return NAMELESS;
    }
    gm_text path = path_of(pickle, frame);
    if (is_python(path)) {
        return rank_python(path);
    }
    gm_text name = name_of(pickle, frame);
    if (backward_node_of(name).length > 0) {
        return BACKWARD_NODE;
    }
    return operator_of(name).length > 0 ? OPERATOR : name.length > 0 ? PLUMBING : NAMELESS;
}

static gm_kind make_tag(gm_frames *frames, const gm_pickle_value *frame, rank kind, uint32_t *tag,
                        gm_error *error) {
    const gm_pickle *pickle = frames->pickle;
    gm_text name = name_of(pickle, frame);
    char text[300];
    if (kind == BACKWARD_NODE) {
        snprintf(text, sizeof text, "%.*s", GM_TEXT_ARGS(backward_node_of(name)));
    } else if (kind == OPERATOR) {
        snprintf(text, sizeof text, "aten::%.*s", GM_TEXT_ARGS(operator_of(name)));
    } else if (kind == PLUMBING) {
        snprintf(text, sizeof text, "%.*s", GM_TEXT_ARGS(name));
    } else {
        gm_text path = path_of(pickle, frame);
        gm_text file = take_last_part(&path);
        const gm_pickle_value *line = gm_pickle_get(pickle, frame, GM_TEXT("line"));
        snprintf(text, sizeof text, "%.*s:%" PRIu64 " %.*s", GM_TEXT_ARGS(file),
                 line->type == GM_PICKLE_UNSIGNED ? line->integer : 0, GM_TEXT_ARGS(name));
    }
    return gm_builder_tag(frames->builder, gm_text_of(text), tag, error);
}

static rank rank_of(gm_frames *frames, const gm_pickle_value *frame) {
    uint8_t *known = &frames->ranks[gm_pickle_id_of(frames->pickle, frame)];
    if (*known == UNSEEN) {
        *known = (uint8_t)rank_frame(frames->pickle, frame);
    }
    return (rank)*known;
}

static gm_clue clue_of_frame(gm_frames *frames, const gm_pickle_value *frame) {
    const gm_pickle *pickle = frames->pickle;
    if (!gm_is_snapshot_record(frame)) {
        return GM_CLUE_NONE;
    }
    uint8_t *known = &frames->clues[gm_pickle_id_of(pickle, frame)];
    if (*known == 0) {
        gm_text path = path_of(pickle, frame);
        path = is_python(path) ? path : GM_TEXT("");
        *known = (uint8_t)(gm_clue_of(path, name_of(pickle, frame)) + 1);
    }
    return (gm_clue)(*known - 1);
}

gm_clue gm_frames_clue(gm_frames *frames, const gm_pickle_value *stack) {
    if (gm_pickle_length(stack) == 0) {
        return GM_CLUE_NO_STACK;
    }
    uint8_t *known = &frames->clues[gm_pickle_id_of(frames->pickle, stack)];
    if (*known == 0) {
        gm_clue clue = GM_CLUE_NONE;
        for (size_t i = 0; i < gm_pickle_length(stack) && clue == GM_CLUE_NONE; i++) {
            clue = clue_of_frame(frames, gm_pickle_item(frames->pickle, stack, i));
        }
        *known = (uint8_t)(clue + 1);
    }
    return (gm_clue)(*known - 1);
}

/* Dozens of frames of the interpreter and the dispatcher would bury the others, so they are kept
 * only in a stack that has neither Python nor a backward node. */
static gm_kind judge_stack(gm_frames *frames, const gm_pickle_value *stack, gm_origin *origin,
                           gm_error *error) {
    const gm_pickle *pickle = frames->pickle;
    rank best = PLUMBING;
    for (size_t i = 0; i < gm_pickle_length(stack) && best < USER; i++) {
        best = (rank)gm_max(best, rank_of(frames, gm_pickle_item(pickle, stack, i)));
    }
    for (size_t i = gm_pickle_length(stack); i-- > 0;) {
        const gm_pickle_value *frame = gm_pickle_item(pickle, stack, i);
        rank kind = rank_of(frames, frame);
        if (kind < (best > OPERATOR ? OPERATOR : PLUMBING)) {
            continue;
        }
        uint32_t *known = &frames->results[gm_pickle_id_of(pickle, frame)];
        if (*known == 0) {
            GM_TRY(make_tag(frames, frame, kind, known, error));
            ++*known;
        }
        GM_TRY(gm_builder_call(frames->builder, *known - 1, &origin->stack, error));
        origin->tag = kind == best && best > PLUMBING ? *known - 1 : origin->tag;
    }
    return GM_OK;
}

gm_kind gm_frames_describe(gm_frames *frames, const gm_pickle_value *stack,
                           gm_recorded_request *request, gm_error *error) {
    gm_origin origin = {.tag = GM_UNTAGGED, .clue = (uint8_t)gm_frames_clue(frames, stack)};
    uint32_t *known = &frames->results[gm_pickle_id_of(frames->pickle, stack)];
    if (gm_pickle_length(stack) > 0 && *known != 0) {
        origin = frames->origins.items[*known - 1];
    } else if (gm_pickle_length(stack) > 0) {
        GM_TRY(judge_stack(frames, stack, &origin, error));
        if (!GM_ARRAY_PUSH(&frames->origins, origin)) {
            return gm_fail_host_memory(error);
        }
        *known = (uint32_t)frames->origins.count;
    }
    request->tag = origin.tag;
    request->stack = origin.stack;
    request->clue = origin.clue;
    return GM_OK;
}

bool gm_frames_are_in(const gm_pickle *pickle, const gm_pickle_value *stack, gm_text word) {
    /* Events may share a stack and its names, so unbounded searches would be quadratic. */
    enum {
        DEEPEST = 64,
        LONGEST = 64
    };
    for (size_t i = 0; i < gm_min(gm_pickle_length(stack), DEEPEST); i++) {
        const gm_pickle_value *frame = gm_pickle_item(pickle, stack, i);
        if (gm_is_snapshot_record(frame)) {
            gm_text name = gm_pickle_text(pickle, gm_pickle_get(pickle, frame, GM_TEXT("name")));
            name.length = gm_min(name.length, LONGEST);
            if (gm_text_find(name, word) != NULL) {
                return true;
            }
        }
    }
    return false;
}
