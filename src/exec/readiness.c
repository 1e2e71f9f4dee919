/* The six states of storage, and what each allows. */
#include <stdlib.h>
#include <string.h>

#include "exec/inside.h"

const char *gm_storage_state_name(gm_storage_state state) {
    static const char *const names[] = {"uninitialized", "ready",     "recorded",
                                        "captured",      "submitted", "failed"};
    return names[state];
}

gm_storage_state gm_storage_peek(const gm_storage *storage) {
    if (storage->plan) {
        if (atomic_load(&gm_storage_device(storage)->poisoned)) {
            return GM_STORAGE_FAILED;
        }
        return storage->plan == gm_open_capture() ? GM_STORAGE_RECORDED : GM_STORAGE_CAPTURED;
    }
    if (storage->has_failed || !storage->is_initialized) {
        return storage->has_failed ? GM_STORAGE_FAILED : GM_STORAGE_UNINITIALIZED;
    }
    const gm_batch *writer = storage->writer;
    if (writer == NULL || writer->is_over || storage->counts_as_ready) {
        return GM_STORAGE_READY;
    }
    if (atomic_load(&writer->stream->device->poisoned)) {
        /* A poisoned context answers no query, so rely on what earlier waits have shown. */
        bool finished = !writer->open_in && gm_stream_has_finished(writer->stream, writer->tick);
        return finished ? GM_STORAGE_READY : GM_STORAGE_FAILED;
    }
    return writer->open_in ? GM_STORAGE_RECORDED : GM_STORAGE_SUBMITTED;
}

/* A poisoned device is not an error here, because the storage's state then shows it. */
static gm_kind ask(gm_storage *storage, gm_error *error) {
    bool done;
    gm_kind kind = gm_storage_peek(storage) == GM_STORAGE_SUBMITTED
                       ? gm_batch_query(storage->writer, &done, error)
                       : GM_OK;
    return kind == GM_POISONED ? GM_OK : kind;
}

gm_storage_state gm_storage_observe(gm_storage *storage) {
    gm_error ignored; /* it stays submitted, and the next look asks again */
    ask(storage, &ignored);
    return gm_storage_peek(storage);
}

const char *gm_storage_cause(const gm_storage *storage) {
    if (!storage->has_failed) {
        return gm_storage_device(storage)->poison.message;
    }
    return storage->cause ? storage->cause : "the host had no memory to keep the cause";
}

void gm_storage_fail(gm_storage *storage, const char *cause) {
    if (!storage->has_failed) {
        storage->cause = strdup(cause);
        storage->has_failed = true;
    }
}

void gm_storage_clear_failure(gm_storage *storage) {
    free(storage->cause);
    storage->cause = NULL;
    storage->has_failed = false;
    storage->is_abandoned = false;
}

static gm_kind explain(const gm_storage *storage, gm_kind kind, const char *subject,
                       gm_error *error) {
    static const char *const advice[] = {
        [GM_STORAGE_UNINITIALIZED] = "nothing has written it",
        [GM_STORAGE_READY] = "its contents are there",
        [GM_STORAGE_RECORDED] = "flush its executor first",
        [GM_STORAGE_CAPTURED] = "submit its plan first",
        [GM_STORAGE_SUBMITTED] = "the work that writes it has not finished",
    };
    gm_storage_state state = gm_storage_peek(storage);
    if (state == GM_STORAGE_FAILED) {
        return gm_fail(error, kind, "%s has failed: %s", subject, gm_storage_cause(storage));
    }
    if (storage->is_read_only) {
        return gm_fail(error, kind, "%s is read-only, as its DLPack tensor was", subject);
    }
    bool in_capture = state == GM_STORAGE_RECORDED && storage->plan;
    return gm_fail(error, kind, "%s is %s: %s", subject, gm_storage_state_name(state),
                   in_capture ? "it is an output of the open capture" : advice[state]);
}

gm_kind gm_storage_refuse(const gm_storage *storage, const char *subject, gm_error *error) {
    return explain(storage, GM_FAILED_PRECONDITION, subject, error);
}

gm_kind gm_storage_ensure_ready(gm_storage *storage, gm_error *error) {
    GM_TRY(ask(storage, error));
    gm_storage_state state = gm_storage_peek(storage);
    if (state == GM_STORAGE_READY) {
        return GM_OK;
    }
    return explain(storage, state == GM_STORAGE_FAILED ? GM_FAILED_PRECONDITION : GM_NOT_READY,
                   "the storage", error);
}

gm_kind gm_storage_wait_ready(gm_storage *storage, gm_error *error) {
    gm_storage_state state = gm_storage_peek(storage);
    if (state == GM_STORAGE_SUBMITTED) {
        return gm_batch_wait(storage->writer, error);
    }
    return state == GM_STORAGE_READY ? GM_OK : gm_storage_refuse(storage, "the storage", error);
}

bool gm_claim_is_allowed(gm_claim claim, const gm_plan *plan, bool may_clear_failure) {
    const gm_storage *storage = claim.storage;
    if (storage->is_read_only && claim.writes) {
        return false;
    }
    if (storage->plan) {
        return storage->plan == plan;
    }
    if (storage->has_failed) {
        return may_clear_failure && !claim.needs_contents;
    }
    return storage->is_initialized || !claim.needs_contents;
}

gm_kind gm_operand_refuse(const gm_operand *operand, const char *subject, gm_error *error) {
    const gm_storage *storage = operand->tensor->storage;
    gm_kind kind = gm_storage_refuse(storage, subject, error);
    if (operand->access == GM_ACCESS_WRITE && storage->plan == NULL && !storage->is_read_only &&
        !gm_tensor_is_whole(operand->tensor)) {
        gm_error_append(error, "; a partial view cannot initialize it, so fill the whole first");
    }
    return kind;
}
