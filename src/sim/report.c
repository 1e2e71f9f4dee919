/* Formats each finding: both operations, their streams and lines, the block, and the fix. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim/gpu.h"

typedef struct {
    char text[640];
} phrase;

gm_whereabouts gm_actor_whereabouts(const gm_actor *actor) {
    gm_whereabouts words = {"by the host"};
    if (actor->is_host) {
        return words;
    }
    const char *noun = actor->stream_noun ? actor->stream_noun : "stream";
    bool has_number = actor->stream_id != 0 || actor->call == NULL;
    int length =
        sprintf(words.text, has_number ? "on %s %" PRIu64 : "on %s", noun, actor->stream_id);
    if (actor->card >= 0) {
        sprintf(words.text + length, " of GPU %d", actor->card);
    }
    return words;
}

/* "the fill on stream 2 (test.lua:12)", or "the cudaMalloc (test.cu:12)" */
static phrase name_actor(const char *name, const gm_actor *actor, const char *place) {
    phrase words;
    bool is_somewhere = actor->stream_noun || actor->is_host || actor->call == NULL;
    bool has_origin = actor->origin[0] != '\0';
    bool has_place = place[0] != '\0';
    snprintf(words.text, sizeof words.text, "the %s%s%s%s%s%s%s%s", name, is_somewhere ? " " : "",
             is_somewhere ? gm_actor_whereabouts(actor).text : "",
             has_origin || has_place ? " (" : "", actor->origin,
             has_origin && has_place ? "; " : "", place, has_origin || has_place ? ")" : "");
    return words;
}

static phrase name_work(gm_touch touch, const char *place) {
    char line[sizeof touch.work->source_file + 32];
    if (place[0] == '\0' && touch.line != 0) {
        snprintf(line, sizeof line, "at %s:%u", touch.work->source_file, touch.line);
        place = line;
    }
    return name_actor(touch.work->name, &touch.work->actor, place);
}

/* Foreign code's is named after its call. */
static phrase name_call(const char *name, const gm_actor *actor) {
    return name_actor(actor->call ? actor->call : name, actor, "");
}

static phrase name_allocation(const gm_sim_block *block) {
    return block->is_variable ? (phrase){"the module's variable"}
                              : name_call("allocation", &block->allocator);
}

/* The advice for the author of that work: of a script, or of foreign code. */
static const char *advise(gm_touch touch, const char *in_lua, const char *in_cuda) {
    return touch.work->actor.call ? in_cuda : in_lua;
}

static gm_text tag_of(const gm_sim_block *block) {
    return (gm_text){block->tag, block->tag_length};
}

/* "writes block 'weights' (4096 bytes) at offset 16" */
static phrase describe_access(gm_touch touch, uint64_t ptr) {
    static const char *const verbs[] = {"reads", "writes", "atomically updates"};
    phrase words;
    if (touch.block == NULL) {
        snprintf(words.text, sizeof words.text, "%s 0x%" PRIx64, verbs[touch.kind], ptr);
        return words;
    }
    gm_text tag = tag_of(touch.block);
    snprintf(words.text, sizeof words.text,
             "%s block '%.*s' (%" PRIu64 " bytes) at offset %" PRId64, verbs[touch.kind],
             GM_TEXT_ARGS(tag), touch.block->bytes, (int64_t)(ptr - touch.block->node.key));
    return words;
}

/* Its streams are in the order in which the host asked for the two operations. */
static gm_finding finding_of(gm_finding_kind kind, gm_touch touch, uint64_t ptr,
                             const gm_actor *other) {
    const gm_actor *actor = &touch.work->actor;
    bool is_first = other && other->serial < actor->serial;
    const gm_actor *actors[] = {is_first ? other : actor, is_first ? actor : other};
    gm_finding finding = {.kind = kind};
    for (size_t i = 0; i < GM_COUNT(actors); i++) {
        if (actors[i] && !actors[i]->is_host) {
            finding.streams[finding.stream_count++] = actors[i]->stream_id;
        }
    }
    if (touch.block) {
        finding.tag = tag_of(touch.block);
        finding.offset = (int64_t)(ptr - touch.block->node.key);
        finding.generation = touch.block->generation;
    }
    return finding;
}

static const char *cure_for_race(gm_touch first, gm_touch second) {
    if (second.work->actor.is_host) {
        return "the host does not wait for a stream by itself, so synchronize the stream first, or "
               "an event recorded on it";
    }
    if (first.work->actor.call || second.work->actor.call) {
        return first.work->actor.stream_id != 0 && second.work->actor.stream_id != 0
                   ? "order them with cudaEventRecord after the first, and cudaStreamWaitEvent "
                     "before the second"
                   : "a default stream does not order every other, and cudaMemset and cudaMemcpy "
                     "to the device may return early, so use one stream, or cudaEventRecord and "
                     "cudaStreamWaitEvent";
    }
    if (first.block != second.block) {
        return "put the second in stream:use, so that it waits for the allocation";
    }
    return first.block->is_variable
               ? "make the second stream wait for an event"
               : "put both in stream:use, or make the second stream wait for an event, as in "
                 "second:wait(first:record())";
}

void gm_report_race(gm_sim *gpu, gm_touch one, gm_touch other, uint64_t ptr) {
    bool in_order = one.work->actor.serial < other.work->actor.serial;
    gm_touch first = in_order ? one : other;
    gm_touch second = in_order ? other : one;
    gm_findings_add(gpu->findings, finding_of(GM_FOUND_RACE, second, ptr, &first.work->actor),
                    "%s %s, and %s %s%s, with nothing to order them; %s", name_work(first, "").text,
                    describe_access(first, ptr).text, name_work(second, "").text,
                    describe_access(second, ptr).text,
                    first.block == second.block ? "" : ", which reuses that memory",
                    cure_for_race(first, second));
}

void gm_report_early_use(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    gm_findings_add(gpu->findings, finding_of(GM_FOUND_RACE, touch, ptr, &touch.block->allocator),
                    "%s %s without waiting for %s, which is ordered on that stream alone; %s",
                    name_work(touch, place).text, describe_access(touch, ptr).text,
                    name_allocation(touch.block).text,
                    advise(touch, "put it in stream:use", "wait for it with cudaStreamWaitEvent"));
}

void gm_report_use_after_free(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    const gm_sim_block *block = touch.block;
    gm_finding finding = finding_of(GM_FOUND_USE_AFTER_FREE, touch, ptr, &block->freer);
    phrase freer = name_call(block->collected ? "collector's free" : "free", &block->freer);
    if (block->freer.serial < touch.work->actor.serial) {
        gm_findings_add(gpu->findings, finding, "%s %s after %s; free it after its last use",
                        name_work(touch, place).text, describe_access(touch, ptr).text, freer.text);
        return;
    }
    /* No place: that is known only on the seeds where the free came first. */
    gm_findings_add(
        gpu->findings, finding,
        "%s %s, and %s does not wait for it; %s, or synchronize its stream before the free",
        name_work(touch, "").text, describe_access(touch, ptr).text, freer.text,
        advise(touch, "put it in stream:use", "order them with cudaStreamWaitEvent"));
}

void gm_report_early_release(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *call) {
    gm_findings_add(gpu->findings, finding_of(GM_FOUND_USE_AFTER_FREE, touch, ptr, NULL),
                    "%s %s, and %s gave that memory back before the host had waited for it",
                    name_work(touch, "").text, describe_access(touch, ptr).text, call);
}

void gm_report_uninitialized(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    const gm_sim_block *source = touch.block->junk_source;
    gm_text source_tag = source ? tag_of(source) : GM_TEXT("");
    gm_findings_add(
        gpu->findings, finding_of(GM_FOUND_UNINITIALIZED_READ, touch, ptr, &touch.block->allocator),
        "%s %s, which nothing has written since %s%s%.*s%s; %s", name_work(touch, place).text,
        describe_access(touch, ptr).text, name_allocation(touch.block).text,
        source ? ", except perhaps a copy of unwritten bytes from block '" : "",
        GM_TEXT_ARGS(source_tag), source ? "'" : "",
        touch.block->is_cut_short
            ? "a launch had fewer threads than elements, so round its count of blocks up"
            : advise(touch, "new memory is not cleared, so fill or write it first",
                     "new memory is not cleared, so cudaMemset or write it first"));
}

void gm_report_out_of_bounds(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    const gm_sim_block *block = touch.block;
    gm_finding finding =
        finding_of(GM_FOUND_OUT_OF_BOUNDS, touch, ptr, block ? &block->allocator : NULL);
    if (block == NULL) {
        gm_findings_add(gpu->findings, finding, "%s %s, which is in no block",
                        name_work(touch, place).text, describe_access(touch, ptr).text);
        return;
    }
    gm_findings_add(gpu->findings, finding,
                    "%s %s, %s %s; check the index against the block's size",
                    name_work(touch, place).text, describe_access(touch, ptr).text,
                    ptr < block->node.key ? "before the start of" : "past the end of",
                    name_allocation(block).text);
}

void gm_sim_misuse(gm_sim *gpu, const char *format, ...) {
    phrase what;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): wrong in a file that is built twice */
    vsnprintf(what.text, sizeof what.text, format, arguments);
    va_end(arguments);
    gm_finding finding = {.kind = GM_FOUND_DRIVER_MISUSE};
    if (gm_sim_foreign_call()) {
        gm_actor caller = gm_sim_new_actor(gpu, NULL);
        gm_findings_add(gpu->findings, finding, "in %s, %s", name_call("", &caller).text,
                        what.text);
    } else {
        gm_findings_add(gpu->findings, finding, "%s", what.text);
    }
}

void gm_report_refused(gm_sim *gpu, gm_touch_kind kind, uint64_t ptr, uint64_t bytes) {
    gm_work call = {.actor = gm_sim_new_actor(gpu, NULL)};
    snprintf(call.name, sizeof call.name, "%s", call.actor.call);
    gm_touch touch = {&call, gm_block_now_at(gpu, ptr), kind, 0};
    const gm_sim_block *block = touch.block;
    if (block && block->freer.serial != 0 && !block->gives_back_address) {
        gm_text tag = tag_of(block);
        gm_findings_add(gpu->findings, finding_of(GM_FOUND_USE_AFTER_FREE, touch, ptr, NULL),
                        "%s %s block '%.*s' (%" PRIu64 " bytes) after %s",
                        name_work(touch, "").text, bytes == 0 ? "frees" : "uses", GM_TEXT_ARGS(tag),
                        block->bytes, name_call("free", &block->freer).text);
    } else if (block && block->freer.serial == 0 && bytes == 0) {
        gm_sim_misuse(gpu,
                      "the address is at offset %" PRIu64 " of %s, and this call cannot free that",
                      ptr - block->node.key, name_allocation(block).text);
    } else if (block && block->freer.serial == 0 && bytes > gm_block_extent(block).end - ptr) {
        gm_report_out_of_bounds(gpu, touch, gm_block_extent(block).end, "");
    } else if (block && block->freer.serial == 0 && ptr >= GM_SIM_FIRST_ADDRESS) {
        gm_sim_misuse(gpu,
                      "the range lies in %s, but the GPU may not access all of it; is it "
                      "mapped, and has cuMemSetAccess been called?",
                      name_allocation(block).text);
    } else if (bytes > 0 && (touch.block = gm_block_near(gpu, ptr)) &&
               ptr >= GM_SIM_FIRST_ADDRESS) {
        gm_report_out_of_bounds(gpu, touch, ptr, "");
    } else {
        gm_sim_misuse(gpu, "the address %s is not memory that CUDA allocated%s",
                      ptr == 0 ? "is null, and so" : "given",
                      ptr == 0     ? "; did an allocation fail?"
                      : bytes == 0 ? ""
                                   : "; are the two sides swapped?");
    }
}

void gm_report_host_access(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place) {
    gm_findings_add(gpu->findings, finding_of(GM_FOUND_RACE, touch, ptr, NULL),
                    "%s %s, and the host%s%s%s %s that before it has waited; call "
                    "cudaStreamSynchronize or cudaEventSynchronize first",
                    name_work(touch, "").text, describe_access(touch, ptr).text, place ? " (" : "",
                    place ? place : "", place ? ")" : "",
                    place && touch.kind != GM_READS ? "uses" : "changes");
}

void gm_report_host_overrun(gm_sim *gpu, gm_sim_block *block, uint64_t ptr) {
    gm_report_out_of_bounds(
        gpu, (gm_touch){&(gm_work){.name = "host", .actor.call = ""}, block, GM_WRITES, 0}, ptr,
        "");
}
