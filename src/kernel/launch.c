#include "kernel/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "device/call.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a number's low bytes must come first");

/* One allocation: this, a pointer to each value as cuLaunchKernel takes them, the notes, and
 * then the values. */
struct gm_launch {
    gm_sim_argument *notes;
    gm_kernel *kernel;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void *values[];
};

gm_kind gm_launch_check_count(const gm_kernel *kernel, size_t count, gm_error *error) {
    size_t wanted = kernel->declaration->parameter_count;
    if (count == wanted) {
        return GM_OK;
    }
    char description[512];
    gm_kernel_describe(kernel, description, sizeof description);
    return gm_fail(error, GM_INVALID_ARGUMENT, "kernel %s takes %zu argument%s, not %zu",
                   description, wanted, wanted == 1 ? "" : "s", count);
}

static gm_kind check_extents(const char *what, const int64_t extents[3], const int limits[3],
                             gm_error *error) {
    for (int axis = 0; axis < 3; axis++) {
        if (extents[axis] < 1 || extents[axis] > limits[axis]) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "the %s's %c must be from 1 to %d, not %" PRId64, what, "xyz"[axis],
                           limits[axis], extents[axis]);
        }
    }
    return GM_OK;
}

static gm_kind check_threads(const gm_kernel *kernel, const int64_t block[3], gm_error *error) {
    const gm_ptx_kernel *declaration = kernel->declaration;
    int64_t threads = block[0] * block[1] * block[2];
    int device_limit = kernel->module->limits.threads;
    if (threads > device_limit) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "a block has at most %d threads on this device, not %" PRId64, device_limit,
                       threads);
    }
    const uint32_t *required = declaration->required_block;
    int64_t wanted[3] = {required[0], required[1] ? required[1] : 1, required[2] ? required[2] : 1};
    if (wanted[0] > 0 && memcmp(block, wanted, sizeof wanted) != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "kernel '%.200s' needs a block of %" PRId64 " x %" PRId64 " x %" PRId64
                       ", not %" PRId64 " x %" PRId64 " x %" PRId64,
                       declaration->name, wanted[0], wanted[1], wanted[2], block[0], block[1],
                       block[2]);
    }
    if (threads > kernel->most_threads) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "a block of kernel '%.200s' has at most %d threads, not %" PRId64
                       ", because of its %s",
                       declaration->name, kernel->most_threads, threads,
                       declaration->most_threads > 0 ? "launch bounds" : "use of registers");
    }
    return GM_OK;
}

/* How much of `limit` the kernel's own shared variables leave. */
static uint64_t dynamic_room(const gm_kernel *kernel, int limit) {
    int room = limit - kernel->static_shared_bytes;
    return room > 0 ? (uint64_t)room : 0;
}

static gm_kind check_shape(const gm_kernel *kernel, const gm_launch_shape *shape, gm_error *error) {
    const gm_launch_limits *limits = &kernel->module->limits;
    GM_TRY(check_extents("grid", shape->grid, limits->grid, error));
    GM_TRY(check_extents("block", shape->block, limits->block, error));
    GM_TRY(check_threads(kernel, shape->block, error));
    uint64_t room = dynamic_room(kernel, limits->opted_in_shared_bytes);
    if (shape->shared_bytes > room) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "kernel '%.200s' can have %" PRIu64 " bytes of dynamic shared memory, not "
                       "%" PRIu64 ": a block has %d, and its own variables take %d",
                       kernel->declaration->name, room, shape->shared_bytes,
                       limits->opted_in_shared_bytes, kernel->static_shared_bytes);
    }
    return GM_OK;
}

static gm_kind refuse_argument(const gm_kernel *kernel, size_t index, const gm_argument *argument,
                               const char *why, gm_error *error) {
    char given[48] = "a buffer";
    if (argument->kind == GM_ARGUMENT_INTEGER) {
        snprintf(given, sizeof given, "%" PRId64, argument->integer);
    } else if (argument->kind == GM_ARGUMENT_REAL) {
        snprintf(given, sizeof given, "%.14g", argument->real);
    } else if (argument->kind == GM_ARGUMENT_STRUCT) {
        snprintf(given, sizeof given, "%zu bytes", argument->bytes.length);
    }
    return gm_fail(error, GM_INVALID_ARGUMENT,
                   "argument %zu of kernel '%.200s' (%s) cannot be %s: %s", index + 1,
                   kernel->declaration->name, kernel->parameters[index].name, given, why);
}

static gm_kind freeze(const gm_kernel *kernel, size_t index, const gm_argument *argument,
                      void *value, gm_error *error) {
    const gm_parameter *parameter = &kernel->parameters[index];
    uint32_t bytes = kernel->declaration->parameters[index].bytes;
    uint64_t bits = 0;
    const void *encoded = &bits;
    const char *why = "it is another kind of value";
    char wanted_size[48];
    const gm_dtype *negative = parameter->negative ? parameter->negative : parameter->dtype;
    if (parameter->dtype && argument->kind == GM_ARGUMENT_INTEGER) {
        why = gm_dtype_encode_integer(argument->integer < 0 ? negative : parameter->dtype,
                                      argument->integer, &bits);
    } else if (parameter->dtype && argument->kind == GM_ARGUMENT_REAL) {
        why = gm_dtype_encode_real(argument->real < 0 ? negative : parameter->dtype, argument->real,
                                   &bits);
    } else if (parameter->kind == GM_PARAMETER_BUFFER && argument->kind == GM_ARGUMENT_BUFFER) {
        bits = argument->ptr;
        why = NULL;
    } else if (parameter->kind == GM_PARAMETER_STRUCT && argument->kind == GM_ARGUMENT_STRUCT) {
        snprintf(wanted_size, sizeof wanted_size, "with its padding it has %" PRIu32, bytes);
        encoded = argument->bytes.data;
        why = argument->bytes.length == bytes ? NULL : wanted_size;
    }
    if (why) {
        return refuse_argument(kernel, index, argument, why, error);
    }
    memcpy(value, encoded, bytes);
    return GM_OK;
}

gm_kind gm_launch_create(gm_kernel *kernel, const gm_launch_shape *shape,
                         const gm_argument *arguments, size_t count, gm_launch **out,
                         gm_error *error) {
    const gm_ptx_kernel *declaration = kernel->declaration;
    GM_TRY(gm_launch_check_count(kernel, count, error));
    GM_TRY(check_shape(kernel, shape, error));
    gm_launch *launch = malloc(sizeof *launch + count * (sizeof(void *) + sizeof *launch->notes) +
                               declaration->parameter_bytes);
    if (launch == NULL) {
        return gm_fail_host_memory(error);
    }
    launch->notes = (gm_sim_argument *)&launch->values[count];
    for (size_t i = 0; i < count; i++) {
        launch->notes[i] = (gm_sim_argument){.is_buffer = arguments[i].kind == GM_ARGUMENT_BUFFER &&
                                                          !arguments[i].is_empty,
                                             .is_read_only = !kernel->parameters[i].writes,
                                             .must_be_filled = arguments[i].must_be_filled,
                                             .bytes = arguments[i].buffer_bytes};
        launch->values[i] = (char *)&launch->notes[count] + declaration->parameters[i].offset;
        gm_kind kind = freeze(kernel, i, &arguments[i], launch->values[i], error);
        if (kind != GM_OK) {
            free(launch);
            return kind;
        }
    }
    for (int axis = 0; axis < 3; axis++) {
        launch->grid[axis] = (unsigned)shape->grid[axis];
        launch->block[axis] = (unsigned)shape->block[axis];
    }
    launch->shared_bytes = (unsigned)shape->shared_bytes;
    gm_kernel_retain(kernel);
    launch->kernel = kernel;
    *out = launch;
    return GM_OK;
}

/* Always asks for all there is: the setting belongs to the driver's function, which other kernels
 * and threads share, so a smaller one could take away what another launch needs. */
static gm_kind opt_in(gm_kernel *kernel, uint64_t shared_bytes, gm_error *error) {
    const gm_launch_limits *limits = &kernel->module->limits;
    if (shared_bytes > dynamic_room(kernel, limits->shared_bytes) &&
        !atomic_load(&kernel->opted_in)) {
        GM_TRY(GM_CALL(kernel->module->device, error, cuFuncSetAttribute, kernel->handle,
                       GM_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       (int)dynamic_room(kernel, limits->opted_in_shared_bytes)));
        atomic_store(&kernel->opted_in, true);
    }
    return GM_OK;
}

gm_kind gm_launch_submit(const gm_launch *launch, gm_stream *stream, gm_error *error) {
    gm_kernel *kernel = launch->kernel;
    gm_device *device = stream->device;
    GM_TRY(gm_device_check_same(device, kernel->module->device, error, GM_STREAM_MISUSE,
                                "kernel '%.200s' and the stream are on different devices",
                                kernel->declaration->name));
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(opt_in(kernel, launch->shared_bytes, error));
    atomic_store_explicit(&kernel->module->launched, true, memory_order_relaxed);
    gm_observer_note_arguments(device, launch->notes);
    void **values = kernel->declaration->parameter_count > 0 ? (void **)launch->values : NULL;
    gm_kind kind = GM_CALL(device, error, cuLaunchKernel, kernel->handle, launch->grid[0],
                           launch->grid[1], launch->grid[2], launch->block[0], launch->block[1],
                           launch->block[2], launch->shared_bytes, stream->handle, values, NULL);
    gm_observer_note_arguments(device, NULL);
    GM_TRY(kind);
    pthread_mutex_lock(&device->lock);
    gm_suspects_add(&device->suspects, kernel->declaration->name, stream->id,
                    gm_device_tick(device));
    pthread_mutex_unlock(&device->lock);
    return GM_OK;
}

void gm_launch_free(gm_launch *launch) {
    gm_kernel_release(launch->kernel);
    free(launch);
}

gm_kind gm_launch_once(gm_kernel *kernel, const gm_launch_shape *shape,
                       const gm_argument *arguments, size_t count, gm_stream *stream,
                       gm_error *error) {
    gm_launch *launch = NULL;
    GM_TRY(gm_launch_create(kernel, shape, arguments, count, &launch, error));
    gm_kind kind = gm_launch_submit(launch, stream, error);
    gm_launch_free(launch);
    return kind;
}
