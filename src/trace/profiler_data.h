/* The parts of the PyTorch profiler's Chrome trace that concern memory. profiler.c turns them into
 * a trace. Texts point into the document. */
#pragma once

#include "trace/builder.h"

#define GM_PROFILER_CPU UINT64_MAX

/* Times are in nanoseconds. */
typedef struct {
    const char *place; /* in the document */
    uint64_t time;
    uint64_t thread;
    uint64_t gpu; /* or GM_PROFILER_CPU */
    uint64_t address;
    uint64_t total_allocated; /* after the event; 0 if the file does not say */
    uint64_t total_reserved;
    gm_recorded_request request;
    bool is_free;
    bool is_refused;
} gm_profiler_event;

/* An operator, an annotation or a Python call. */
typedef struct {
    gm_text name; /* as JSON */
    uint64_t start;
    uint64_t end;
    uint64_t thread;
    bool is_operator;
} gm_profiler_span;

typedef struct {
    GM_ARRAY(gm_profiler_event) events;
    GM_ARRAY(gm_profiler_span) spans;
    const char *place; /* what was being read at a failure */
} gm_profiler_data;

/* `data` starts zeroed, and the caller frees its arrays even on failure. */
gm_kind gm_profiler_extract(gm_text document, gm_profiler_data *data, gm_error *error);
