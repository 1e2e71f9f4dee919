#include "device/recovery.h"

#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "device/builtin.h"
#include "device/call.h"
#include "device/launch.h"
#include "device/life.h"

/* For any GPU that a supported driver serves. */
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
    gm_device_hide(device);
    gm_kind kind = increment_on_device(device, ptr, &word, error);
    gm_error ignored; /* the context takes the word with it */
    (void)GM_CALL(device, &ignored, cuMemFree, ptr);
    gm_device_unhide(device);
    GM_TRY(kind);
    return word == 42 ? GM_OK : gm_fail(error, GM_POISONED, "a trial kernel gave a wrong result");
}

/* A failure leaves the memory taken, which no caller could mend. */
static void release_leftover(gm_device *heir, gm_leftover leftover) {
    gm_error ignored;
    gm_device_hide(heir);
    if (leftover.call == GM_CALL_cuMemUnmap) {
        (void)GM_CALL(heir, &ignored, cuMemUnmap, leftover.handle, leftover.bytes);
    } else if (leftover.call == GM_CALL_cuMemRelease) {
        (void)GM_CALL(heir, &ignored, cuMemRelease, leftover.handle);
    } else if (leftover.call == GM_CALL_cuMemAddressFree) {
        (void)GM_CALL(heir, &ignored, cuMemAddressFree, leftover.handle, leftover.bytes);
    } else if (leftover.call == GM_CALL_cuMemFree) {
        (void)GM_CALL(heir, &ignored, cuMemFree, leftover.handle);
    } else {
        (void)GM_CALL(heir, &ignored, cuMemPoolDestroy, (gm_cu_pool)(uintptr_t)leftover.handle);
    }
    gm_device_unhide(heir);
}

void gm_device_leave_over(gm_device *device, gm_leftover leftover) {
    while (device) {
        pthread_mutex_lock(&device->setup_lock);
        gm_device *heir = atomic_load(&device->heir);
        if (!atomic_load(&device->poisoned)) {
            release_leftover(device, leftover);
        } else if (heir == NULL) {
            (void)GM_ARRAY_PUSH(&device->leftovers, leftover);
        }
        pthread_mutex_unlock(&device->setup_lock);
        device = heir;
    }
}

static void retire(gm_device *device) {
    atomic_store(&device->retired, true);
    while (atomic_load(&device->pins) > 0) {
        gm_clock_sleep(100000);
    }
    gm_device_drop_holds(device);
}

static gm_kind make_heir(gm_device *device, gm_error *error) {
    retire(device);
    gm_device *heir = NULL;
    GM_TRY(gm_device_open_again(device, &heir, error));
    gm_kind kind = try_out(heir, error);
    if (kind != GM_OK) {
        gm_device_discard(heir);
        return kind;
    }
    for (size_t i = 0; i < device->leftovers.count; i++) {
        release_leftover(heir, device->leftovers.items[i]);
    }
    device->leftovers.count = 0;
    atomic_store(&device->heir, heir);
    return GM_OK;
}

gm_kind gm_device_recover(gm_device *device, gm_error *error) {
    gm_error cause;
    pthread_mutex_lock(&device->setup_lock);
    gm_kind kind = atomic_load(&device->heir) ? GM_OK : make_heir(device, &cause);
    pthread_mutex_unlock(&device->setup_lock);
    if (kind == GM_OK) {
        return GM_OK;
    }
    /* A shortage says nothing of the context, and a later try may pass. */
    if (kind == GM_OUT_OF_MEMORY) {
        *error = cause;
        return kind;
    }
    /* The advice comes first, since a long cause may be cut. */
    const char *detail = gm_error_detail(&cause);
    gm_error_set(
        error, GM_POISONED,
        "a fresh context did not work (%.*s), so restart the process or use a gpumem.worker. "
        "The first cause: %s",
        (int)gm_min(strcspn(detail, ":;"), 200), detail, gm_error_detail(&device->poison));
    error->driver_code = device->poison.driver_code;
    error->fault = device->poison.fault;
    return GM_POISONED;
}
