/* What all sinks share: counting lost records, and destruction. */
#include "log/sink.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"

/* This lock is taken before a sink's. */
static pthread_mutex_t all_sinks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gm_sink) all_sinks;
static uint64_t printed_losses; /* it guards these two as well */
static gm_error last_printed;

void gm_sink_init(gm_sink *sink, const gm_sink_type *type) {
    *sink = (gm_sink){.type = type};
    gm_refcount_init(&sink->refs);
    pthread_mutex_lock(&all_sinks_lock);
    LIST_INSERT_HEAD(&all_sinks, sink, link);
    pthread_mutex_unlock(&all_sinks_lock);
}

void gm_sink_write_out(gm_sink *sink) {
    if (sink->type->write_out) {
        sink->type->write_out(sink);
    }
}

/* A forked child starts counting from zero, because its parent reports the earlier losses. */
static gm_sink_losses *lock_losses(gm_sink *sink) {
    gm_lock_acquire(&sink->losses_lock);
    if (sink->losses.epoch != gm_process_epoch()) {
        sink->losses = (gm_sink_losses){.epoch = gm_process_epoch()};
    }
    return &sink->losses;
}

void gm_sink_note_loss(gm_sink *sink, uint64_t count, gm_kind kind, const char *reason) {
    gm_sink_losses *losses = lock_losses(sink);
    gm_error_set(&losses->cause, kind, "%s", reason);
    losses->count += count;
    losses->is_unreported |= count > 0;
    gm_lock_release(&sink->losses_lock);
}

void gm_sink_drop(gm_sink *sink, gm_drops *drops, gm_kind kind, const char *reason) {
    gm_drops_add(drops, 1, reason);
    gm_sink_note_loss(sink, 1, kind, reason);
}

void gm_sink_mark_reported(gm_sink *sink) {
    lock_losses(sink)->is_unreported = false;
    gm_lock_release(&sink->losses_lock);
}

static gm_kind take_losses(gm_sink *sink, bool only_unreported, gm_error *error) {
    gm_sink_losses *losses = lock_losses(sink);
    gm_kind kind = only_unreported && !losses->is_unreported ? GM_OK : losses->cause.kind;
    if (kind != GM_OK) {
        *error = losses->cause;
        if (losses->count > 0) {
            gm_error_append(error, "; the %s sink lost %" PRIu64 " record%s", sink->type->name,
                            losses->count, losses->count == 1 ? "" : "s");
        }
        *losses = (gm_sink_losses){.epoch = losses->epoch};
    }
    gm_lock_release(&sink->losses_lock);
    return kind;
}

gm_kind gm_sink_flush(gm_sink *sink, gm_error *error) {
    gm_sink_write_out(sink);
    return take_losses(sink, false, error);
}

gm_kind gm_sink_take_unreported(gm_sink *sink, gm_error *error) {
    return take_losses(sink, true, error);
}

/* The caller holds all_sinks_lock. */
static void print_unreported(gm_sink *sink) {
    uint64_t count = lock_losses(sink)->count;
    gm_lock_release(&sink->losses_lock);
    if (gm_sink_take_unreported(sink, &last_printed) == GM_OK) {
        return;
    }
    printed_losses += count;
    char line[sizeof last_printed.message + sizeof "gpumem: \n"];
    size_t length =
        (size_t)snprintf(line, sizeof line, "gpumem: %s\n", gm_error_detail(&last_printed));
    gm_text_disarm(line, length - 1);
    gm_write_all_without_signals(STDERR_FILENO, GM_CURRENT_OFFSET, line, length);
}

void gm_sink_print_unreported(gm_sink *sink) {
    pthread_mutex_lock(&all_sinks_lock);
    print_unreported(sink);
    pthread_mutex_unlock(&all_sinks_lock);
}

uint64_t gm_sinks_count_unreported(gm_error *latest) {
    pthread_mutex_lock(&all_sinks_lock);
    uint64_t count = printed_losses;
    *latest = last_printed;
    for (gm_sink *sink = LIST_FIRST(&all_sinks); sink; sink = LIST_NEXT(sink, link)) {
        gm_sink_write_out(sink);
        const gm_sink_losses *losses = lock_losses(sink);
        if (losses->is_unreported) {
            count += losses->count;
            *latest = losses->cause;
            gm_error_append(latest, "; a %s sink lost records", sink->type->name);
        }
        gm_lock_release(&sink->losses_lock);
    }
    pthread_mutex_unlock(&all_sinks_lock);
    return count;
}

void gm_sink_release(gm_sink *sink) {
    if (!gm_refcount_release(&sink->refs)) {
        return;
    }
    gm_sink_write_out(sink);
    pthread_mutex_lock(&all_sinks_lock);
    print_unreported(sink);
    LIST_REMOVE(sink, link);
    pthread_mutex_unlock(&all_sinks_lock);
    sink->type->destroy(sink);
}

/* os.exit runs no finalizer. In a forked child, a thread that no longer exists may hold a lock. */
__attribute__((destructor)) static void write_out_at_exit(void) {
    if (gm_process_epoch() == 0) {
        pthread_mutex_lock(&all_sinks_lock);
    } else if (pthread_mutex_trylock(&all_sinks_lock) != 0) {
        return;
    }
    for (gm_sink *sink = LIST_FIRST(&all_sinks); sink; sink = LIST_NEXT(sink, link)) {
        gm_sink_write_out(sink);
        print_unreported(sink);
    }
    pthread_mutex_unlock(&all_sinks_lock);
}
