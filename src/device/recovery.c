#include "device/recovery.h"

#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "device/call.h"

/* A failure leaks the memory. It is ignored, because no caller could do better. */
static void release_leftover(gm_device *successor, gm_leftover leftover) {
    gm_error ignored;
    gm_observer_hide();
    if (leftover.call == GM_CALL_cuMemUnmap) {
        (void)GM_CALL(successor, &ignored, cuMemUnmap, leftover.handle, leftover.bytes);
    } else if (leftover.call == GM_CALL_cuMemRelease) {
        (void)GM_CALL(successor, &ignored, cuMemRelease, leftover.handle);
    } else if (leftover.call == GM_CALL_cuMemAddressFree) {
        (void)GM_CALL(successor, &ignored, cuMemAddressFree, leftover.handle, leftover.bytes);
    } else if (leftover.call == GM_CALL_cuMemFree) {
        (void)GM_CALL(successor, &ignored, cuMemFree, leftover.handle);
    } else {
        (void)GM_CALL(successor, &ignored, cuMemPoolDestroy,
                      (gm_cu_pool)(uintptr_t)leftover.handle);
    }
    gm_observer_unhide();
}

void gm_device_release_after_recovery(gm_device *device, gm_leftover leftover) {
    while (device) {
        pthread_mutex_lock(&device->setup_lock);
        gm_device *successor = atomic_load(&device->successor);
        if (!atomic_load(&device->poisoned)) {
            release_leftover(device, leftover);
        } else if (successor == NULL) {
            (void)GM_ARRAY_PUSH(&device->leftovers, leftover);
        }
        pthread_mutex_unlock(&device->setup_lock);
        device = successor;
    }
}

static void retire(gm_device *device) {
    assert(atomic_load(&device->poisoned) && atomic_load(&device->successor) == NULL);
    atomic_store(&device->retired, true);
    while (atomic_load(&device->pins) > 0) {
        gm_clock_sleep(100000);
    }
    gm_device_release_context(device);
}

static gm_kind make_successor(gm_device *device, gm_context_trial *try_out, gm_error *error) {
    retire(device);
    gm_device *successor = NULL;
    GM_TRY(gm_device_open_again(device, &successor, error));
    gm_kind kind = try_out(successor, error);
    if (kind != GM_OK) {
        gm_device_discard(successor);
        return kind;
    }
    for (size_t i = 0; i < device->leftovers.count; i++) {
        release_leftover(successor, device->leftovers.items[i]);
    }
    device->leftovers.count = 0;
    atomic_store(&device->successor, successor);
    return GM_OK;
}

gm_kind gm_device_recover(gm_device *device, gm_context_trial *try_out, gm_error *error) {
    gm_error cause;
    pthread_mutex_lock(&device->setup_lock);
    gm_kind kind =
        atomic_load(&device->successor) ? GM_OK : make_successor(device, try_out, &cause);
    pthread_mutex_unlock(&device->setup_lock);
    if (kind == GM_OK) {
        return GM_OK;
    }
    /* Running out of memory says nothing about the context, so a later attempt may succeed. */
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
