#include <assert.h>
#include <stdlib.h>

#include "exec/inside.h"

/* The function that is captured cannot yield, so a capture ends on the thread where it began. */
static _Thread_local gm_plan *open_capture;

gm_plan *gm_open_capture(void) {
    return open_capture;
}

gm_plan *gm_capture_of(const gm_executor *executor) {
    return open_capture && open_capture->executor == executor ? open_capture : NULL;
}

gm_kind gm_check_no_capture(const char *verb, gm_error *error) {
    return open_capture
               ? gm_fail(error, GM_FAILED_PRECONDITION, "nothing is %s inside a capture", verb)
               : GM_OK;
}

gm_kind gm_plan_begin(gm_executor *executor, gm_plan **out, gm_error *error) {
    GM_TRY(gm_device_check_poison(executor->stream->device, error));
    if (open_capture) {
        return gm_fail(error, GM_FAILED_PRECONDITION, "captures do not nest");
    }
    gm_plan *plan = calloc(1, sizeof *plan);
    if (plan == NULL) {
        return gm_fail_host_memory(error);
    }
    plan->executor = executor;
    executor->owners++;
    *out = open_capture = plan;
    return GM_OK;
}

void gm_plan_end(gm_plan *plan) {
    assert(plan == open_capture);
    gm_map_free(&plan->claim_of);
    open_capture = NULL;
}

static bool make_room(gm_plan *plan, const gm_operation *operation) {
    for (size_t i = 0; i < operation->claim_count; i++) {
        if (gm_map_insert(&plan->claim_of, (uintptr_t)operation->claims[i].storage) == NULL) {
            return false;
        }
    }
    return GM_ARRAY_RESERVE(&plan->claims, operation->claim_count);
}

gm_kind gm_plan_add(gm_plan *plan, gm_operation *operation, gm_error *error) {
    assert(plan == open_capture);
    if (!make_room(plan, operation)) {
        gm_operation_free(operation);
        return gm_fail_host_memory(error);
    }
    size_t older = plan->claims.count;
    for (size_t i = 0; i < operation->claim_count; i++) {
        gm_claim claim = operation->claims[i];
        gm_map_entry *entry = gm_map_find(&plan->claim_of, (uintptr_t)claim.storage);
        if (entry->number == 0) {
            plan->claims.items[plan->claims.count++] = claim;
            entry->number = plan->claims.count;
        }
        /* Only its first operation can need what the storage held before the plan. */
        gm_claim *merged = &plan->claims.items[entry->number - 1];
        merged->needs_contents |= claim.needs_contents && entry->number > older;
        merged->writes |= claim.writes;
        if (claim.writes) {
            claim.storage->plan = plan;
        }
    }
    gm_operations_append(&plan->operations, operation);
    return GM_OK;
}

/* Storage that this plan writes is checked by the state that it had before the capture. */
static gm_kind check_claims(const gm_plan *plan, gm_error *error) {
    for (size_t i = 0; i < plan->claims.count; i++) {
        gm_claim claim = plan->claims.items[i];
        gm_plan *holder = claim.storage->plan;
        claim.storage->plan = holder == plan ? NULL : holder;
        gm_kind kind = gm_claim_is_allowed(claim, NULL, true)
                           ? GM_OK
                           : gm_storage_refuse(claim.storage, "storage that the plan uses", error);
        claim.storage->plan = holder;
        GM_TRY(kind);
    }
    return GM_OK;
}

static void forget_made(gm_plan *plan) {
    while (plan->made.count > 0) {
        gm_storage_release(plan->made.items[--plan->made.count]);
    }
}

gm_kind gm_plan_submit(gm_plan *plan, gm_batch **out, gm_error *error) {
    gm_executor *executor = plan->executor;
    GM_TRY(gm_check_no_capture("submitted", error));
    GM_TRY(gm_device_check_poison(executor->stream->device, error));
    GM_TRY(gm_device_check_deferred(executor->stream->device, error));
    GM_TRY(check_claims(plan, error));
    GM_TRY(gm_executor_drain(executor, error));
    gm_batch *batch = NULL;
    GM_TRY(gm_batch_begin(executor, plan->claims.items, plan->claims.count, &batch, error));
    forget_made(plan);
    return gm_batch_finish(batch, plan->operations.first, out, error);
}

void gm_plan_free(gm_plan *plan, const char *cause, bool collected) {
    for (size_t i = 0; i < plan->claims.count; i++) {
        gm_storage *storage = plan->claims.items[i].storage;
        storage->plan = storage->plan == plan ? NULL : storage->plan;
        storage->collected |= collected;
    }
    for (size_t i = 0; i < plan->made.count; i++) {
        gm_storage *storage = plan->made.items[i];
        storage->is_abandoned |= !storage->has_failed;
        storage->collected |= collected;
        gm_storage_fail(storage, cause);
    }
    forget_made(plan);
    for (gm_operation *operation = plan->operations.first, *next; operation; operation = next) {
        next = operation->next;
        gm_operation_free(operation);
    }
    gm_executor_release(plan->executor);
    free(plan->claims.items);
    free(plan->made.items);
    free(plan);
}

size_t gm_plan_length(const gm_plan *plan) {
    return plan->operations.count;
}

gm_stream *gm_plan_stream(const gm_plan *plan) {
    return plan->executor->stream;
}
