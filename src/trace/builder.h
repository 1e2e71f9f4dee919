/* Builds a consistent trace from what a reader finds. Anomalies that real recordings contain are
 * counted and become notes, while a contradiction fails with Corrupt. Errors here name no place in
 * the file; the reader adds its line or offset. A builder belongs to one thread. */
#pragma once

#include "base/map.h"
#include "trace/roles.h"

typedef enum {
    GM_ANOMALY_EMPTY_REQUEST,
    GM_ANOMALY_EMPTY_LIFETIME,
    GM_ANOMALY_REPEATED_ID,
    GM_ANOMALY_GAPS,
    GM_ANOMALY_UNKNOWN_FREE,
    GM_ANOMALY_FREE_SIZE,
    GM_ANOMALY_FREE_STREAM,
    GM_ANOMALY_REFUSED_REQUEST,
    GM_ANOMALY_RETRIED_REQUEST,
    GM_ANOMALY_REFUSED_FREE,
    GM_ANOMALY_UNKNOWN_ACTION,
    GM_ANOMALY_EARLY_BLOCK,
    GM_ANOMALY_LATE_BLOCK,
    GM_ANOMALY_UNPAIRED,
    GM_ANOMALY_COUNT
} gm_anomaly;

enum {
    GM_UNTAGGED = 0
};

typedef struct {
    uint64_t bytes;
    uint64_t stream_id;
    uint32_t tag;   /* from gm_builder_tag, or GM_UNTAGGED */
    uint32_t pool;  /* a private pool's index plus one, or GM_NO_POOL */
    uint32_t stack; /* from gm_builder_call, or GM_NO_STACK */
    uint8_t clue;   /* a gm_clue */
} gm_recorded_request;

/* What a stack says about a request, in the fields of the same names. */
typedef struct {
    uint32_t tag;
    uint32_t stack;
    uint8_t clue;
} gm_origin;

typedef struct {
    gm_trace *trace;
    int64_t wanted_gpu;
    uint64_t live_bytes;
    uint64_t anomalies[GM_ANOMALY_COUNT];
    gm_map tags;      /* a hash of the text, to the tag */
    gm_map streams;   /* a recorded id, to its index plus one */
    gm_map addresses; /* an address, to what is or was there */
    gm_map frames;    /* a caller and a name, to the stack */

    /* A reader may set these before an event. */
    uint64_t now;     /* in nanoseconds from any start; 0 if unknown */
    uint8_t freed_in; /* a gm_clue */
} gm_builder;

/* Free the builder even on failure. */
gm_kind gm_builder_init(gm_builder *builder, int64_t wanted_gpu, gm_error *error);
void gm_builder_free(gm_builder *builder);

/* Gives the caller a reference to the finished trace. */
gm_kind gm_builder_finish(gm_builder *builder, gm_trace **out, gm_error *error);

/* Sets the trace's GPU to the wanted one, or else to the busiest. `activity` maps each GPU in the
 * file to a number that is larger for a busier one. A reader whose format has no GPUs does not call
 * this. */
gm_kind gm_builder_choose_gpu(gm_builder *builder, const gm_map *activity, gm_error *error);

/* Interns a tag's text, so that equal texts get the same number. */
gm_kind gm_builder_tag(gm_builder *builder, gm_text text, uint32_t *tag, gm_error *error);

/* Extends `*stack` by an inner frame, whose name is a tag. Equal stacks get the same number. */
gm_kind gm_builder_call(gm_builder *builder, uint32_t name, uint32_t *stack, gm_error *error);

gm_kind gm_builder_note(gm_builder *builder, gm_error *error, const char *format, ...)
    GM_PRINTF(3, 4);

/* Notes that a log ends inside the record that starts on `line`. Does nothing if that is 0. */
gm_kind gm_builder_note_cut(gm_builder *builder, size_t line, gm_error *error);

/* Notes that the text ends, with no line ending, in a field that reads as `value`. */
gm_kind gm_builder_note_open_end(gm_builder *builder, const char *column, gm_text value,
                                 gm_error *error);

/* These two are for a reader that pairs frees with allocations itself. A request must not be
 * empty. */
gm_kind gm_builder_allocate(gm_builder *builder, gm_recorded_request request, uint32_t *block,
                            gm_error *error);
gm_kind gm_builder_deallocate(gm_builder *builder, uint32_t block, gm_error *error);

/* These two are for a reader that has addresses. `claimed` is the size and stream that the file
 * gives for the free, or NULL. */
gm_kind gm_builder_allocate_at(gm_builder *builder, uint64_t address, gm_recorded_request request,
                               gm_error *error);
gm_kind gm_builder_deallocate_at(gm_builder *builder, uint64_t address,
                                 const gm_recorded_request *claimed, gm_error *error);

/* Notes that an operation failed here. It adds no event. */
gm_kind gm_builder_note_failure(gm_builder *builder, gm_recorded_request request, gm_kind kind,
                                bool is_free, gm_error *error);

/* Notes a request that ran out of memory. If `replayed` is true, it also becomes a block that is
 * freed at once. */
gm_kind gm_builder_refuse(gm_builder *builder, gm_recorded_request request, bool replayed,
                          gm_error *error);
