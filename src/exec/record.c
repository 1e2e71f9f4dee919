/* Checks an operation whole, and freezes it. This is the one place that chooses between an
 * operation's kernels and its native twin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exec/inside.h"

struct gm_launcher {
    gm_device *device;
    gm_operation *operation;
};

static gm_kind add_launch(gm_operation *operation, gm_kernel *kernel, const gm_launch_shape *shape,
                          const gm_argument *arguments, size_t count, gm_error *error) {
    if (!GM_ARRAY_RESERVE(&operation->steps, 1)) {
        return gm_fail_host_memory(error);
    }
    gm_step step = {0};
    GM_TRY(gm_launch_create(kernel, shape, arguments, count, &step.launch, error));
    operation->steps.items[operation->steps.count++] = step;
    return GM_OK;
}

gm_kind gm_launcher_add(gm_launcher *launcher, const gm_builtin *kernel,
                        const gm_launch_shape *shape, const gm_argument *arguments, size_t count,
                        gm_error *error) {
    gm_kernel *loaded = NULL;
    GM_TRY(gm_builtin_kernel(launcher->device, kernel, &loaded, error));
    return add_launch(launcher->operation, loaded, shape, arguments, count, error);
}

gm_kind gm_launcher_zero(gm_launcher *launcher, uint64_t ptr, uint64_t bytes, gm_error *error) {
    gm_step step = {.ptr = ptr, .bytes = bytes, .element_bytes = 1};
    return GM_ARRAY_PUSH(&launcher->operation->steps, step) ? GM_OK : gm_fail_host_memory(error);
}

int gm_launcher_multiprocessors(const gm_launcher *launcher) {
    return launcher->device->multiprocessors;
}

static gm_kind refuse_operand(gm_executor *executor, const char *operation,
                              const gm_operand *operand, size_t index, gm_error *error) {
    char subject[320];
    if (operand->name) {
        snprintf(subject, sizeof subject, "%s of %.200s", operand->name, operation);
    } else {
        snprintf(subject, sizeof subject, "argument %zu of '%.200s'", index + 1, operation);
    }
    GM_TRY(gm_device_check_same(gm_storage_device(operand->tensor->storage),
                                executor->stream->device, error, GM_INVALID_ARGUMENT,
                                "%s is another device's storage", subject));
    return gm_operand_refuse(operand, subject, error);
}

gm_kind gm_executor_check(gm_executor *executor, const char *operation, const gm_operand *operands,
                          size_t count, gm_error *error) {
    gm_device *device = executor->stream->device;
    GM_TRY(gm_device_check_poison(device, error));
    const gm_plan *plan = gm_capture_of(executor);
    for (size_t i = 0; i < count; i++) {
        const gm_tensor *tensor = operands[i].tensor;
        if (tensor && (gm_storage_device(tensor->storage) != device ||
                       !gm_claim_is_allowed(gm_operand_claim(&operands[i]), plan, false))) {
            return refuse_operand(executor, operation, &operands[i], i, error);
        }
    }
    return gm_device_check_deferred(device, error);
}

static gm_kind freeze_twin(gm_launcher *launcher, const void *parameters, size_t parameter_bytes,
                           const gm_operand *operands, size_t count, gm_error *error) {
    gm_operation *operation = launcher->operation;
    operation->payload = malloc(parameter_bytes + 1);
    operation->addresses = calloc(count + 1, sizeof(void *));
    operation->twin_operands = calloc(count + 1, sizeof *operation->twin_operands);
    if (operation->payload == NULL || operation->addresses == NULL ||
        operation->twin_operands == NULL) {
        return gm_fail_host_memory(error);
    }
    if (parameter_bytes > 0) {
        memcpy(operation->payload, parameters, parameter_bytes);
    }
    for (size_t i = 0; i < count; i++) {
        const gm_tensor *tensor = operands[i].tensor;
        if (tensor) {
            operation->twin_operands[i] = (gm_twin_operand){gm_tensor_ptr(tensor), tensor->bytes};
        }
    }
    operation->twin_operand_count = count;
    return gm_operation_locate(operation, launcher->device, error);
}

static gm_kind freeze_kernels(gm_launcher *launcher, const gm_operation_type *type,
                              const void *parameters, const gm_operand *operands, size_t count,
                              gm_error *error) {
    uint64_t *pointers = malloc((count + 1) * sizeof *pointers);
    if (pointers == NULL) {
        return gm_fail_host_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        pointers[i] = operands[i].tensor ? gm_tensor_ptr(operands[i].tensor) : 0;
    }
    gm_kind kind = type->plan(launcher, parameters, pointers, error);
    free(pointers);
    return kind;
}

static gm_kind enqueue_or_drop(gm_executor *executor, gm_operation *operation, gm_kind frozen,
                               gm_error *error) {
    if (frozen != GM_OK) {
        gm_operation_free(operation);
        return frozen;
    }
    return gm_executor_enqueue(executor, operation, error);
}

gm_kind gm_executor_record(gm_executor *executor, const gm_operation_type *type,
                           const void *parameters, size_t parameter_bytes,
                           const gm_operand *operands, size_t count, gm_error *error) {
    GM_TRY(gm_executor_check(executor, type->name, operands, count, error));
    gm_device *device = executor->stream->device;
    gm_launcher launcher = {device, gm_operation_new(device, operands, count)};
    if (launcher.operation == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind;
    if (device->is_host && type->native) {
        launcher.operation->twin = type;
        kind = freeze_twin(&launcher, parameters, parameter_bytes, operands, count, error);
    } else {
        kind = freeze_kernels(&launcher, type, parameters, operands, count, error);
    }
    return enqueue_or_drop(executor, launcher.operation, kind, error);
}

gm_kind gm_executor_launch(gm_executor *executor, gm_kernel *kernel, const gm_launch_shape *shape,
                           const gm_argument *arguments, const gm_operand *operands, size_t count,
                           gm_error *error) {
    gm_device *device = executor->stream->device;
    const char *name = kernel->declaration->name;
    GM_TRY(gm_device_check_same(kernel->module->device, device, error, GM_INVALID_ARGUMENT,
                                "kernel '%.200s' is another device's", name));
    GM_TRY(gm_executor_check(executor, name, operands, count, error));
    gm_operation *operation = gm_operation_new(device, operands, count);
    if (operation == NULL) {
        return gm_fail_host_memory(error);
    }
    return enqueue_or_drop(executor, operation,
                           add_launch(operation, kernel, shape, arguments, count, error), error);
}

static gm_tensor without_leading_ones(gm_tensor tensor) {
    while (tensor.rank > 0 && tensor.shape[0] == 1) {
        memmove(tensor.shape, tensor.shape + 1, (size_t)--tensor.rank * sizeof *tensor.shape);
    }
    return tensor;
}

static gm_kind check_copy(gm_tensor to, gm_tensor from, gm_error *error) {
    gm_tensor bare[] = {without_leading_ones(to), without_leading_ones(from)};
    if (to.dtype != from.dtype || !gm_tensor_same_shape(&bare[0], &bare[1])) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "cannot copy %s %s into %s %s; %s it first",
                       from.dtype->name, GM_SHAPE(&from), to.dtype->name, GM_SHAPE(&to),
                       to.dtype != from.dtype ? "cast" : "take a view of");
    }
    if (to.storage == from.storage && to.offset < from.offset + from.bytes &&
        from.offset < to.offset + to.bytes) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a copy's source and target overlap");
    }
    return GM_OK;
}

gm_kind gm_executor_copy(gm_executor *executor, const gm_tensor *to, const gm_tensor *from,
                         gm_error *error) {
    gm_operand operands[] = {{from, GM_ACCESS_READ, "the source"},
                             {to, GM_ACCESS_WRITE, "the target"}};
    GM_TRY(check_copy(*to, *from, error));
    GM_TRY(gm_executor_check(executor, "copy", operands, 2, error));
    if (to->bytes == 0) {
        return GM_OK;
    }
    gm_operation *operation = gm_operation_new(executor->stream->device, operands, 2);
    if (operation == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_step step = {.ptr = gm_tensor_ptr(to), .source = gm_tensor_ptr(from), .bytes = to->bytes};
    gm_kind kind = GM_ARRAY_PUSH(&operation->steps, step) ? GM_OK : gm_fail_host_memory(error);
    return enqueue_or_drop(executor, operation, kind, error);
}
