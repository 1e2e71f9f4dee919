#include "device/recovery.h"

#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "device/call.h"
#include "device/context.h"

/* A failure leaves the memory taken, which no caller could mend. */
static void release_leftover(gm_device *heir, gm_leftover leftover) {
    gm_error ignored;
    gm_observer_hide();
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
    gm_observer_unhide();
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

static gm_kind make_heir(gm_device *device, gm_context_trial *try_out, gm_error *error) {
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

gm_kind gm_device_recover(gm_device *device, gm_context_trial *try_out, gm_error *error) {
    gm_error cause;
    pthread_mutex_lock(&device->setup_lock);
    gm_kind kind = atomic_load(&device->heir) ? GM_OK : make_heir(device, try_out, &cause);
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
