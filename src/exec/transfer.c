/* Moves contents between the host and storage. */
#include <stdlib.h>
#include <string.h>

#include "exec/inside.h"

/* Waits for the writes that no executor made, and reads. */
static gm_kind read_after_others(const gm_storage *storage, uint64_t ptr, void *data,
                                 uint64_t bytes, gm_error *error) {
    if (storage->shares_block) {
        GM_TRY(gm_block_wait(storage->block, GM_ACCESS_READ, error));
    }
    gm_stream *stream = gm_executor_shares_stream(storage->home)
                            ? storage->home->stream
                            : &gm_storage_device(storage)->reader;
    return gm_stream_read(stream, data, ptr, bytes, error);
}

gm_kind gm_tensor_read(const gm_tensor *tensor, void *data, uint64_t bytes, gm_error *error) {
    gm_storage *storage = tensor->storage;
    gm_device *device = gm_storage_device(storage);
    GM_TRY(gm_check_no_capture("read", error));
    if (storage->block == NULL) {
        return GM_OK;
    }
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(gm_device_check_deferred(device, error));
    if (gm_storage_peek(storage) == GM_STORAGE_RECORDED) {
        GM_TRY(gm_storage_flush_producer(storage, error));
    }
    if (!gm_claim_is_allowed((gm_claim){storage, .needs_contents = true}, NULL, false)) {
        return gm_storage_refuse(storage, "the storage", error);
    }
    /* The host waits here, so that the device's shared read stream never blocks another thread. */
    if (storage->writer) {
        GM_TRY(gm_batch_wait(storage->writer, error));
    }
    return read_after_others(storage, gm_tensor_ptr(tensor), data, bytes, error);
}

static gm_kind read_unnoticed(const gm_storage *storage, uint64_t ptr, void *data, uint64_t bytes,
                              gm_error *error) {
    gm_device *device = gm_storage_device(storage);
    GM_TRY(gm_device_check_poison(device, error));
    /* An upload counts as ready while it is under way. */
    if (storage->writer && !storage->writer->is_over) {
        const gm_event *event;
        GM_TRY(gm_batch_event(storage->writer, &event, error));
        GM_TRY(gm_event_synchronize(device, event, error));
    }
    return read_after_others(storage, ptr, data, bytes, error);
}

bool gm_tensor_peek(const gm_tensor *tensor, uint64_t index, uint64_t *bits) {
    if (gm_storage_peek(tensor->storage) != GM_STORAGE_READY) {
        return false;
    }
    uint32_t bytes = tensor->dtype->bytes;
    gm_error ignored; /* the values are then left out */
    gm_observer_hide();
    gm_kind kind = read_unnoticed(tensor->storage, gm_tensor_ptr(tensor) + index * bytes, bits,
                                  bytes, &ignored);
    gm_observer_unhide();
    return kind == GM_OK;
}

static gm_operation *new_transfer(const gm_operand *operand, gm_step step, bool copies) {
    gm_operation *operation =
        gm_operation_new(gm_storage_device(operand->tensor->storage), operand, 1);
    if (operation == NULL) {
        return NULL;
    }
    bool has_data = !copies || step.data == NULL;
    if (!has_data && (operation->payload = malloc(step.bytes))) {
        step.data = memcpy(operation->payload, step.data, step.bytes);
        has_data = true;
    }
    if (!has_data || !GM_ARRAY_PUSH(&operation->steps, step)) {
        gm_operation_free(operation);
        return NULL;
    }
    return operation;
}

static gm_kind transfer(const gm_tensor *tensor, gm_step step, gm_plan *plan, gm_error *error) {
    gm_storage *storage = tensor->storage;
    gm_operand operand = {tensor, GM_ACCESS_WRITE, NULL};
    GM_TRY(gm_device_check_poison(gm_storage_device(storage), error));
    if (!gm_claim_is_allowed(gm_operand_claim(&operand), plan, true)) {
        return gm_operand_refuse(&operand, "the storage", error);
    }
    if (tensor->bytes == 0) {
        return GM_OK;
    }
    GM_TRY(gm_device_check_deferred(gm_storage_device(storage), error));
    step.ptr = gm_tensor_ptr(tensor);
    step.bytes = tensor->bytes;
    gm_operation *operation = new_transfer(&operand, step, plan != NULL);
    if (operation == NULL) {
        return gm_fail_host_memory(error);
    }
    if (plan) {
        return gm_plan_add(plan, operation, error);
    }
    gm_batch *batch = NULL;
    gm_kind kind = gm_batch_begin(storage->home, operation->claims, 1, &batch, error);
    kind = kind == GM_OK ? gm_batch_finish(batch, operation, NULL, error) : kind;
    gm_operation_free(operation);
    return kind;
}

static gm_plan *capture_for(const gm_tensor *tensor) {
    gm_plan *plan = gm_open_capture();
    return plan && plan->executor->stream->device == gm_storage_device(tensor->storage) ? plan
                                                                                        : NULL;
}

gm_kind gm_tensor_write(const gm_tensor *tensor, const void *data, gm_error *error) {
    return transfer(tensor, (gm_step){.data = data}, capture_for(tensor), error);
}

gm_kind gm_tensor_fill(const gm_tensor *tensor, uint64_t element, gm_error *error) {
    gm_step step = {.element = element, .element_bytes = tensor->dtype->bytes};
    return transfer(tensor, step, capture_for(tensor), error);
}

/* Every access to the contents waits for the upload, so the storage can count as ready at once. */
gm_kind gm_tensor_upload(const gm_tensor *tensor, const void *data, gm_error *error) {
    GM_TRY(transfer(tensor, (gm_step){.data = data}, NULL, error));
    tensor->storage->counts_as_ready = true;
    return GM_OK;
}

gm_kind gm_tensor_reuse(const gm_tensor *tensor, const void *data, gm_error *error) {
    gm_storage *storage = tensor->storage;
    GM_TRY(gm_check_no_capture("reused", error));
    GM_TRY(gm_device_check_poison(gm_storage_device(storage), error));
    GM_TRY(gm_storage_ensure_ready(storage, error));
    if (data) {
        return gm_tensor_upload(tensor, data, error);
    }
    if (storage->is_read_only) {
        return gm_storage_refuse(storage, "the storage", error);
    }
    if (!gm_tensor_is_whole(tensor)) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "a partial view cannot discard the contents of the whole storage");
    }
    storage->is_initialized = storage->block == NULL;
    gm_storage_renew_version(storage);
    return GM_OK;
}
