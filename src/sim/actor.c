/* Each thread's current caller and source location, and whether its calls are hidden from the
 * checks. */
#include <stdio.h>
#include <string.h>

#include "sim/gpu.h"

static _Thread_local unsigned hidden_depth;
static _Thread_local gm_sim_origin thread_origin;
static _Thread_local gm_sim_caller thread_caller;

void gm_sim_swap_caller(gm_sim_caller *caller) {
    gm_sim_caller other = thread_caller;
    thread_caller = *caller;
    *caller = other;
}

const char *gm_sim_foreign_call(void) {
    return thread_caller.call;
}

bool gm_sim_null_is_per_thread(void) {
    return thread_caller.null_is_per_thread;
}

void gm_sim_hide(void) {
    hidden_depth++;
}

void gm_sim_unhide(void) {
    assert(hidden_depth > 0);
    hidden_depth--;
}

bool gm_sim_is_hidden(void) {
    return hidden_depth > 0 && !thread_caller.is_never_hidden;
}

void gm_sim_set_origin(const char *file, int line) {
    /* The end of a long path says the most. */
    size_t length = strlen(file);
    size_t room = sizeof thread_origin.text - sizeof ":2147483647";
    const char *cut = "";
    if (length > room) {
        cut = "...";
        file += length - room + strlen(cut);
        const char *slash = strchr(file, '/');
        file = slash ? slash : file;
    }
    snprintf(thread_origin.text, sizeof thread_origin.text, line > 0 ? "%s%s:%d" : "%s%s", cut,
             file, line);
}

gm_sim_origin gm_sim_get_origin(void) {
    return thread_origin;
}

void gm_sim_swap_origin(gm_sim_origin *origin) {
    gm_sim_origin other = thread_origin;
    thread_origin = *origin;
    *origin = other;
}

gm_actor gm_sim_new_actor(gm_sim *gpu, const gm_sim_stream *stream) {
    gm_actor actor = {.serial = ++gpu->schedule.serial, .stream_id = stream ? stream->id : 0};
    actor.card = stream && gpu->options.cards > 1 ? stream->card->number : -1;
    actor.stream_noun = stream && stream->noun ? stream->noun : stream ? "stream" : NULL;
    actor.call = thread_caller.call;
    memcpy(actor.origin, thread_origin.text, sizeof actor.origin);
    return actor;
}
