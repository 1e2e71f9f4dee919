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

void gm_sink_print_unreported(gm_sink *sink) {
    gm_error error;
    if (gm_sink_take_unreported(sink, &error) == GM_OK) {
        return;
    }
    char line[sizeof error.message + sizeof "gpumem: \n"];
    size_t length = (size_t)snprintf(line, sizeof line, "gpumem: %s\n", gm_error_detail(&error));
    /* A path or a callback's error must not send control codes to the terminal. C2 80 to C2 9F are
     * control codes too. */
    for (size_t i = 0, step; i < length - 1; i += step) {
        const unsigned char *at = (const unsigned char *)line + i;
        step = gm_text_character((gm_text){line + i, length - i});
        if (step == 0 || at[0] < ' ' || at[0] == 0x7F || (at[0] == 0xC2 && at[1] < 0xA0)) {
            line[i] = '?';
            step = 1;
        }
    }
    gm_write_all_without_signals(STDERR_FILENO, GM_CURRENT_OFFSET, line, length);
}

void gm_sink_release(gm_sink *sink) {
    if (!gm_refcount_release(&sink->refs)) {
        return;
    }
    gm_sink_write_out(sink);
    gm_sink_print_unreported(sink);
    pthread_mutex_lock(&all_sinks_lock);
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
        gm_sink_print_unreported(sink);
    }
    pthread_mutex_unlock(&all_sinks_lock);
}
