/* An operation after it has been checked: its life, and running it. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "device/staging.h"
#include "exec/inside.h"

enum {
    PATTERN_BYTES = 16384
};

gm_operation *gm_operation_new(const gm_device *device, const gm_operand *operands, size_t count) {
    gm_operation *operation = calloc(1, sizeof *operation + count * sizeof(gm_claim));
    if (operation == NULL) {
        return NULL;
    }
    for (size_t position = 0; position < count; position++) {
        const gm_operand *operand = &operands[position];
        if (operand->tensor && operand->tensor->storage->block) {
            operation->claims[operation->claim_count++] = gm_operand_claim(operand);
            gm_storage_retain(operand->tensor->storage);
        }
    }
    if (gm_observer_is_checking(device)) {
        operation->origin = gm_observer_get_origin();
    }
    return operation;
}

void gm_operation_free(gm_operation *operation) {
    for (size_t i = 0; i < operation->steps.count; i++) {
        if (operation->steps.items[i].launch) {
            gm_launch_free(operation->steps.items[i].launch);
        }
    }
    for (size_t i = 0; i < operation->claim_count; i++) {
        gm_storage_release(operation->claims[i].storage);
    }
    free(operation->steps.items);
    free(operation->twin_operands);
    free(operation->addresses);
    free(operation->payload);
    free(operation);
}

void gm_operations_append(gm_operations *list, gm_operation *operation) {
    *(list->first ? &list->last->next : &list->first) = operation;
    list->last = operation;
    list->count++;
}

/* The driver fills with bytes. Any other pattern is written once and then doubled on the device. */
static gm_kind fill(const gm_step *step, gm_stream *stream, gm_error *error) {
    uint8_t pattern[PATTERN_BYTES];
    memcpy(pattern, &step->element, step->element_bytes);
    if (memcmp(pattern, pattern + 1, step->element_bytes - 1) == 0) {
        return gm_stream_fill(stream, step->ptr, pattern[0], step->bytes, error);
    }
    uint64_t done = gm_min(step->bytes, sizeof pattern);
    for (uint64_t made = step->element_bytes; made < done; made *= 2) {
        memcpy(pattern + made, pattern, gm_min(made, done - made));
    }
    GM_TRY(gm_stream_write(stream, step->ptr, pattern, done, error));
    for (; done < step->bytes; done *= 2) {
        GM_TRY(gm_stream_copy(stream, step->ptr + done, step->ptr, gm_min(done, step->bytes - done),
                              error));
    }
    return GM_OK;
}

gm_kind gm_operation_locate(const gm_operation *operation, gm_device *device, gm_error *error) {
    for (size_t i = 0; i < operation->twin_operand_count; i++) {
        gm_twin_operand operand = operation->twin_operands[i];
        if (operand.bytes > 0 &&
            gm_observer_host_address(device, operand.ptr, operand.bytes, &operation->addresses[i],
                                     error) != GM_OK) {
            gm_error_append(error, ", for an operand of %s", operation->twin->name);
            return error->kind;
        }
    }
    return GM_OK;
}

static gm_kind run_steps(const gm_operation *operation, gm_stream *stream, gm_error *error) {
    if (operation->twin) {
        GM_TRY(gm_device_check_poison(stream->device, error));
        /* The owner of wrapped memory may have freed it since this was recorded. */
        GM_TRY(gm_operation_locate(operation, stream->device, error));
        return operation->twin->native(operation->payload, operation->addresses, error);
    }
    for (size_t i = 0; i < operation->steps.count; i++) {
        const gm_step *step = &operation->steps.items[i];
        if (step->launch) {
            GM_TRY(gm_launch_submit(step->launch, stream, error));
        } else if (step->data) {
            GM_TRY(gm_stream_write_staged(stream, step->ptr, step->data, step->bytes, error));
        } else if (step->source) {
            GM_TRY(gm_stream_copy(stream, step->ptr, step->source, step->bytes, error));
        } else {
            GM_TRY(fill(step, stream, error));
        }
    }
    return GM_OK;
}

typedef gm_kind (*block_step)(gm_block *block, gm_stream *stream, gm_access access,
                              gm_error *error);

static gm_kind step_shared_blocks(const gm_operation *operation, block_step step, gm_stream *stream,
                                  gm_error *error) {
    for (size_t i = 0; i < operation->claim_count; i++) {
        const gm_claim *claim = &operation->claims[i];
        if (claim->storage->shares_block) {
            GM_TRY(step(claim->storage->block, stream,
                        claim->writes ? GM_ACCESS_WRITE : GM_ACCESS_READ, error));
        }
    }
    return GM_OK;
}

static gm_kind attempt(const gm_operation *operation, gm_stream *stream, gm_error *error) {
    GM_TRY(step_shared_blocks(operation, gm_block_prepare, stream, error));
    bool has_origin = gm_observer_is_checking(stream->device);
    gm_sim_origin origin;
    if (has_origin) {
        origin = operation->origin;
        gm_observer_swap_origin(&origin);
    }
    gm_kind kind = run_steps(operation, stream, error);
    if (has_origin) {
        gm_observer_swap_origin(&origin);
    }
    return kind == GM_OK ? step_shared_blocks(operation, gm_block_finish, stream, error) : kind;
}

static bool is_spoiled(const gm_storage *storage) {
    return storage->has_failed && !storage->is_abandoned;
}

gm_kind gm_operation_run(const gm_operation *operation, gm_stream *stream, gm_error *error) {
    const gm_claim *end = operation->claims + operation->claim_count;
    const char *cause = NULL;
    gm_kind kind = GM_OK;
    for (const gm_claim *claim = operation->claims; claim < end && cause == NULL; claim++) {
        if (claim->needs_contents && is_spoiled(claim->storage)) {
            cause = gm_storage_cause(claim->storage);
            kind = gm_storage_refuse(claim->storage, "an operation's input", error);
        }
    }
    if (kind == GM_OK) {
        kind = attempt(operation, stream, error);
        cause = error->message;
    }
    for (const gm_claim *claim = operation->claims; claim < end; claim++) {
        if (claim->writes && kind != GM_OK) {
            gm_storage_fail(claim->storage, cause);
        } else if (claim->writes && is_spoiled(claim->storage)) {
            gm_storage_clear_failure(claim->storage);
        }
    }
    return kind;
}
