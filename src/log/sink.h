/* Where records go. A sink is reference counted and any thread may write to it. Each has its own
 * lock, which is taken after a resource's. */
#pragma once

#include "base/refcount.h"
#include "log/drops.h"
#include "log/record.h"

typedef struct gm_sink gm_sink;

typedef struct {
    const char *name;

    /* Cannot fail: a record that is lost, now or later, is added to `drops`. */
    void (*write)(gm_sink *sink, const gm_record *record, gm_drops *drops);

    /* Writes out what is buffered, so that the counts of drops are exact. May be NULL. */
    void (*settle)(gm_sink *sink);

    void (*destroy)(gm_sink *sink);
} gm_sink_type;

struct gm_sink {
    const gm_sink_type *type;
    gm_refcount refs;
};

static inline void gm_sink_init(gm_sink *sink, const gm_sink_type *type) {
    sink->type = type;
    gm_refcount_init(&sink->refs);
}

static inline void gm_sink_retain(gm_sink *sink) {
    gm_refcount_retain(&sink->refs);
}

static inline void gm_sink_release(gm_sink *sink) {
    if (gm_refcount_release(&sink->refs)) {
        sink->type->destroy(sink);
    }
}

/* null_sink.c */

gm_kind gm_null_sink_create(gm_sink **out, gm_error *error);

/* memory_sink.c */

typedef struct {
    uint64_t capacity;   /* keep the newest this many; 0 keeps all */
    bool keeps_oldest;   /* at capacity, ignore new records instead */
    bool collected_only; /* keep only the frees that a collector made */
} gm_memory_sink_options;

gm_kind gm_memory_sink_create(gm_memory_sink_options options, gm_sink **out, gm_error *error);
bool gm_is_memory_sink(const gm_sink *sink);
size_t gm_memory_sink_count(gm_sink *sink);
void gm_memory_sink_clear(gm_sink *sink);

/* The records by order_counter, in one allocation (texts too) that the caller frees. */
gm_kind gm_memory_sink_snapshot(gm_sink *sink, gm_record **records, size_t *count, gm_error *error);

/* file_sink.c */

typedef enum {
    GM_LOG_CSV,
    GM_LOG_JSONL
} gm_log_format;

/* Replaces the file. Buffered records are written when the sink ends and when the process exits. */
gm_kind gm_file_sink_create(const char *path, gm_log_format format, gm_sink **out, gm_error *error);
bool gm_is_file_sink(const gm_sink *sink);
const char *gm_file_sink_path(const gm_sink *sink);

/* Fails if any write has failed since the last flush. */
gm_kind gm_file_sink_flush(gm_sink *sink, gm_error *error);
