/* Sinks, the destinations of log records. A sink is reference counted, and any thread may write to
 * it. Each has its own lock, which is taken after a resource's.
 *
 * A lost record is counted twice: in the gm_drops of the resource that wrote it, and in the sink's
 * `losses`, which ensures that the loss is reported. If no call has reported it when the sink is
 * destroyed or the process exits, it is printed on standard error. */
#pragma once

#include <sys/queue.h>

#include "base/lock.h"
#include "base/refcount.h"
#include "log/drops.h"
#include "log/log_file.h"
#include "log/record.h"

typedef struct gm_sink gm_sink;

typedef struct {
    const char *name;

    /* This cannot fail. A record that is lost, now or later, is counted in `drops`. */
    void (*write)(gm_sink *sink, const gm_record *record, gm_drops *drops);

    /* Writes out what is buffered, so that the counts of drops are exact. May be NULL. */
    void (*write_out)(gm_sink *sink);

    void (*destroy)(gm_sink *sink);
} gm_sink_type;

/* The records that a sink has lost since its last flush. */
typedef struct {
    uint64_t count;
    gm_error cause; /* the last one, or GM_OK */
    bool is_unreported;
    uint32_t epoch;
} gm_sink_losses;

struct gm_sink {
    const gm_sink_type *type;
    gm_refcount refs;
    LIST_ENTRY(gm_sink) link; /* in the list of all sinks */
    gm_lock losses_lock;      /* guards `losses`; no other lock is taken under it */
    gm_sink_losses losses;
};

/* sink.c */

/* Call this once the rest of the sink is initialized, because from then on a thread that exits the
 * process may call its `write_out`. */
void gm_sink_init(gm_sink *sink, const gm_sink_type *type);

static inline void gm_sink_retain(gm_sink *sink) {
    gm_refcount_retain(&sink->refs);
}

void gm_sink_release(gm_sink *sink);
void gm_sink_write_out(gm_sink *sink);

/* Writes out what is buffered. Fails if a write has failed or a record was lost since the last
 * flush. */
gm_kind gm_sink_flush(gm_sink *sink, gm_error *error);

/* Counts lost records in the sink's `losses` only. */
void gm_sink_note_loss(gm_sink *sink, uint64_t count, gm_kind kind, const char *reason);

/* Counts one lost record in both `drops` and the sink's `losses`. */
void gm_sink_drop(gm_sink *sink, gm_drops *drops, gm_kind kind, const char *reason);

/* Notes that the script has been told of the losses so far. The next flush still fails. */
void gm_sink_mark_reported(gm_sink *sink);

/* These report any losses that are still unreported: as an error, or on standard error. */
gm_kind gm_sink_take_unreported(gm_sink *sink, gm_error *error);
void gm_sink_print_unreported(gm_sink *sink);

/* Counts the records that the process's sinks have lost without any call reporting it, and gives
 * the cause of one such loss. */
uint64_t gm_sinks_count_unreported(gm_error *latest);

/* null_sink.c */

gm_kind gm_null_sink_create(gm_sink **out, gm_error *error);

/* memory_sink.c */

typedef struct {
    uint64_t capacity; /* keep the newest this many; 0 keeps all */
    bool keeps_oldest; /* at capacity, ignore new records instead */
} gm_memory_sink_options;

gm_kind gm_memory_sink_create(gm_memory_sink_options options, gm_sink **out, gm_error *error);
bool gm_is_memory_sink(const gm_sink *sink);
size_t gm_memory_sink_count(gm_sink *sink);
void gm_memory_sink_clear(gm_sink *sink);

/* Copies the records, sorted by order_counter, and their strings into one allocation that the
 * caller frees. */
gm_kind gm_memory_sink_snapshot(gm_sink *sink, gm_record **records, size_t *count, gm_error *error);

/* file_sink.c */

/* Opens the file as gm_log_file_open does. The record of a failed operation is written at once.
 * Others are written when the buffer is full, or by gm_sink_write_out. */
gm_kind gm_file_sink_create(const char *path, gm_log_format format, gm_sink **out, gm_error *error);
bool gm_is_file_sink(const gm_sink *sink);
const char *gm_file_sink_path(const gm_sink *sink);
