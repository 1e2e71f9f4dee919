#include "exec/lease.h"

#include <stdlib.h>

#include "device/call.h"
#include "device/recovery.h"
#include "kernel/builtin.h"
#include "kernel/launch.h"

/* This PTX runs on every GPU that a supported driver does. */
static const char trial_ptx[] = ".version 8.0\n.target sm_50\n.address_size 64\n"
                                ".visible .entry gpumem_trial(.param .u64 word) {\n"
                                "  .reg .u64 %address;\n"
                                "  .reg .u32 %value;\n"
                                "  ld.param.u64 %address, [word];\n"
                                "  cvta.to.global.u64 %address, %address;\n"
                                "  ld.global.u32 %value, [%address];\n"
                                "  add.u32 %value, %value, 1;\n"
                                "  st.global.u32 [%address], %value;\n"
                                "  ret;\n"
                                "}\n";

static gm_kind increment_on_device(gm_device *device, uint64_t ptr, uint32_t *word,
                                   gm_error *error) {
    static const gm_builtin trial = {trial_ptx, "gpumem_trial", "inout"};
    gm_kernel *kernel = NULL;
    GM_TRY(gm_builtin_kernel(device, &trial, &kernel, error));
    GM_TRY(gm_stream_write(&device->stream, ptr, word, sizeof *word, error));
    GM_TRY(gm_launch_once(kernel, &(gm_launch_shape){{1, 1, 1}, {1, 1, 1}, 0},
                          &(gm_argument){GM_ARGUMENT_BUFFER, .ptr = ptr}, 1, &device->stream,
                          error));
    return gm_stream_read(&device->stream, word, ptr, sizeof *word, error);
}

/* A retain that succeeds proves little, so this allocates, copies both ways and runs a kernel. */
static gm_kind try_out(gm_device *device, gm_error *error) {
    gm_cu_ptr ptr = 0;
    uint32_t word = 41;
    GM_TRY(GM_CALL(device, error, cuMemAlloc, &ptr, sizeof word));
    gm_observer_hide();
    gm_kind kind = increment_on_device(device, ptr, &word, error);
    gm_error ignored; /* releasing the context frees it anyway */
    (void)GM_CALL(device, &ignored, cuMemFree, ptr);
    gm_observer_unhide();
    GM_TRY(kind);
    return word == 42 ? GM_OK : gm_fail(error, GM_POISONED, "a trial kernel gave a wrong result");
}

static gm_kind take_sentinel(gm_device *device, gm_error *error) {
    if (device->reader.handle == NULL) {
        GM_TRY(gm_stream_create_handle(device, &device->reader.handle, &device->reader.id, error));
    }
    if (!device->has_sentinel) {
        GM_TRY(gm_device_retain_context(device, error));
        device->has_sentinel = true;
    }
    return GM_OK;
}

static gm_kind find_idle_stream(gm_device *device, gm_pooled_stream **out, gm_error *error) {
    for (size_t i = 0; i < device->pooled_streams.count; i++) {
        if (device->pooled_streams.items[i].is_idle) {
            *out = &device->pooled_streams.items[i];
            return GM_OK;
        }
    }
    if (!GM_ARRAY_RESERVE(&device->pooled_streams, 1)) {
        return gm_fail_host_memory(error);
    }
    *out = &device->pooled_streams.items[device->pooled_streams.count];
    GM_TRY(gm_stream_create_handle(device, &(*out)->handle, &(*out)->id, error));
    (*out)->is_idle = true;
    device->pooled_streams.count++;
    return GM_OK;
}

static gm_kind lend(gm_device *device, gm_stream *stream, gm_error *error) {
    /* Another thread may have retired it since the sentinel was checked. */
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(take_sentinel(device, error));
    if (device->idle_context_refs == 0) {
        GM_TRY(gm_device_retain_context(device, error));
        device->idle_context_refs++;
    }
    gm_pooled_stream *pooled = NULL;
    GM_TRY(find_idle_stream(device, &pooled, error));
    device->idle_context_refs--;
    pooled->is_idle = false;
    gm_stream_init(stream, device, pooled->handle, pooled->id);
    stream->is_borrowed = true;
    return GM_OK;
}

gm_kind gm_lease_take(gm_device *device, gm_stream **out, gm_error *error) {
    device = gm_device_latest(device);
    gm_kind kind = gm_device_synchronize_hidden(device, error);
    if (atomic_load(&device->poisoned)) {
        kind = gm_device_recover(device, try_out, error);
        device = gm_device_latest(device);
    }
    GM_TRY(kind);
    gm_stream *stream = malloc(sizeof *stream);
    if (stream == NULL) {
        return gm_fail_host_memory(error);
    }
    pthread_mutex_lock(&device->setup_lock);
    kind = lend(device, stream, error);
    pthread_mutex_unlock(&device->setup_lock);
    if (kind == GM_OK) {
        *out = stream;
    } else {
        free(stream);
    }
    return kind;
}

void gm_lease_return(const gm_stream *stream) {
    gm_device *device = stream->device;
    pthread_mutex_lock(&device->setup_lock);
    if (!atomic_load(&device->poisoned)) {
        device->idle_context_refs++;
        for (size_t i = 0; i < device->pooled_streams.count; i++) {
            device->pooled_streams.items[i].is_idle |=
                device->pooled_streams.items[i].id == stream->id;
        }
    }
    pthread_mutex_unlock(&device->setup_lock);
}

/* A poisoned device never reuses its idle streams and context references, so they count as 0. */
gm_lease_counts gm_lease_count(gm_device *device) {
    pthread_mutex_lock(&device->setup_lock);
    gm_lease_counts counts = {.has_sentinel = device->has_sentinel};
    if (!atomic_load(&device->poisoned)) {
        counts.contexts = device->idle_context_refs;
        for (size_t i = 0; i < device->pooled_streams.count; i++) {
            counts.streams += device->pooled_streams.items[i].is_idle;
        }
    }
    pthread_mutex_unlock(&device->setup_lock);
    return counts;
}

size_t gm_leases_out_if_none_idle(gm_device *device) {
    pthread_mutex_lock(&device->setup_lock);
    size_t lent = device->idle_context_refs == 0 ? device->pooled_streams.count : 0;
    pthread_mutex_unlock(&device->setup_lock);
    return lent;
}
