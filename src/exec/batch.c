#include <assert.h>
#include <stdlib.h>

#include "exec/inside.h"

gm_batch *gm_batch_new(gm_stream *stream) {
    gm_batch *batch = malloc(sizeof *batch);
    if (batch) {
        *batch = (gm_batch){.owners = 1, .stream = stream};
        gm_stream_retain(stream);
    }
    return batch;
}

void gm_batch_retain(gm_batch *batch) {
    assert(batch->owners > 0);
    batch->owners++;
}

void gm_batch_release(gm_batch *batch) {
    assert(batch == NULL || batch->owners > 0);
    if (batch && --batch->owners == 0) {
        assert(batch->open_in == NULL);
        gm_event_clear(batch->stream->device, &batch->event);
        gm_stream_release(batch->stream);
        free(batch);
    }
}

/* If the event could not be recorded at submission, recording it later on the stream is safe
 * too. */
gm_kind gm_batch_event(gm_batch *batch, const gm_event **event, gm_error *error) {
    *event = &batch->event;
    return batch->event.handle ? GM_OK : gm_event_record(&batch->event, batch->stream, error);
}

static gm_kind end_here(gm_batch *batch, gm_error *error) {
    assert(!batch->is_over);
    batch->open_in = NULL;
    batch->tick = gm_device_tick(batch->stream->device);
    return gm_event_record(&batch->event, batch->stream, error);
}

gm_kind gm_batch_submit(gm_batch *batch, const gm_operation *first, gm_error *error) {
    gm_kind result = GM_OK;
    gm_error later;
    for (const gm_operation *operation = first; operation; operation = operation->next) {
        gm_kind kind = gm_operation_run(operation, batch->stream, result == GM_OK ? error : &later);
        result = result == GM_OK ? kind : result;
        if (operation->ends) {
            end_here(operation->ends, &later); /* on failure, its waiter tries again */
        }
    }
    gm_kind kind = end_here(batch, result == GM_OK ? error : &later);
    return result == GM_OK ? kind : result;
}

static void mark_finished(gm_batch *batch) {
    batch->is_over = true;
    gm_stream_note_finished(batch->stream, batch->tick);
}

gm_kind gm_batch_query(gm_batch *batch, bool *done, gm_error *error) {
    *done = batch->is_over;
    if (!*done) {
        const gm_event *event;
        GM_TRY(gm_batch_event(batch, &event, error));
        GM_TRY(gm_event_query(batch->stream->device, event, done, error));
    }
    if (*done) {
        mark_finished(batch);
    }
    return GM_OK;
}

gm_kind gm_batch_wait(gm_batch *batch, gm_error *error) {
    if (!batch->is_over) {
        const gm_event *event;
        GM_TRY(gm_batch_event(batch, &event, error));
        GM_TRY(gm_event_synchronize(batch->stream->device, event, error));
        mark_finished(batch);
    }
    return GM_OK;
}
