/* Sets the current context around each driver call, and records the calls that fail. */
#include "device/call.h"
#include "device/faults.h"

/* What was current before the call in progress. Calls do not nest. */
static _Thread_local gm_cu_context host_context;

static _Thread_local uint64_t calls_made;

uint64_t gm_device_calls_made(void) {
    return calls_made;
}

void gm_device_mark_failure(gm_device *device, gm_call call, uint64_t use) {
    uint64_t counts[GM_CALL_COUNT];
    gm_observer_count_calls(device, counts);
    device->machine->marked_call = call;
    device->machine->uses_before_mark = counts[call];
    atomic_store(&device->machine->marked_use, use);
}

static void add_mark(gm_device *device, gm_call call, gm_error *error) {
    uint64_t use = atomic_load(&device->machine->marked_use);
    if (use == 0 || call != device->machine->marked_call) {
        return;
    }
    uint64_t counts[GM_CALL_COUNT];
    gm_observer_count_calls(device, counts);
    if (counts[call] - device->machine->uses_before_mark >= use &&
        atomic_exchange(&device->machine->marked_use, 0)) {
        gm_error_append(error, " " GM_FAILURE_MARK, gm_call_name(call), use);
    }
}

gm_kind gm_device_outcome(gm_device *device, gm_call call, gm_cu_result code, gm_error *error) {
    if (code == GM_CU_SUCCESS) {
        return GM_OK;
    }
    gm_kind kind = gm_cu_fail(error, call, code);
    if (kind != GM_POISONED) {
        add_mark(device, call, error);
        return kind;
    }
    gm_observer_explain_poison(device, error);
    pthread_mutex_lock(&device->lock);
    if (!atomic_load(&device->poisoned)) {
        gm_suspects_blame(&device->suspects, error);
        device->poison = *error;
        device->poison_call = call;
        gm_faults_add(device);
        atomic_store(&device->poisoned, true);
    }
    pthread_mutex_unlock(&device->lock);
    /* If the host creates the context again, the driver will reuse our handles for its objects. */
    if (code == GM_CU_CONTEXT_IS_DESTROYED) {
        atomic_store(&device->retired, true);
    }
    return gm_device_check_poison(device, error);
}

static bool make_current(gm_device *device, gm_error *error) {
    gm_cu_result code = device->driver->cuCtxGetCurrent(&host_context);
    if (gm_device_outcome(device, GM_CALL_cuCtxGetCurrent, code, error) != GM_OK) {
        return false;
    }
    if (host_context == device->context) {
        return true;
    }
    code = device->driver->cuCtxSetCurrent(device->context);
    return gm_device_outcome(device, GM_CALL_cuCtxSetCurrent, code, error) == GM_OK;
}

/* Recovery sets `retired` and then waits until no pin is left. */
gm_kind gm_device_pin(gm_device *device, gm_error *error) {
    atomic_fetch_add(&device->pins, 1);
    if (atomic_load(&device->retired)) {
        gm_device_unpin(device);
        *error = device->poison;
        return GM_POISONED;
    }
    return GM_OK;
}

void gm_device_unpin(gm_device *device) {
    assert(atomic_load(&device->pins) > 0);
    atomic_fetch_sub(&device->pins, 1);
}

bool gm_device_enter(gm_device *device, gm_error *error) {
    if (gm_device_pin(device, error) != GM_OK) {
        return false;
    }
    if (!make_current(device, error)) {
        gm_device_unpin(device);
        return false;
    }
    return true;
}

gm_kind gm_device_leave(gm_device *device, gm_call call, gm_cu_result code, gm_error *error) {
    if (host_context != device->context) {
        /* The call's own outcome must stand: its caller may now own something. */
        device->driver->cuCtxSetCurrent(host_context);
    }
    gm_device_unpin(device);
    calls_made++;
    return gm_device_outcome(device, call, code, error);
}

bool gm_device_is_same_after_recovery(gm_device *left, gm_device *right, gm_error *error) {
    if (left->machine != right->machine || left->ordinal != right->ordinal) {
        return false;
    }
    if (gm_device_check_poison(left, error) == GM_OK) {
        gm_device_check_poison(right, error);
    }
    return true;
}

void gm_device_defer(gm_device *device, const gm_error *error) {
    /* Later calls report poison anyway, and a driver that shut down at exit is not an error. */
    if (error->kind == GM_POISONED || error->driver_code == GM_CU_DEINITIALIZED) {
        return;
    }
    pthread_mutex_lock(&device->lock);
    if (!atomic_load(&device->has_deferred)) {
        gm_error_set(&device->deferred, error->kind == GM_SCRIPT ? GM_SCRIPT : GM_DRIVER,
                     "an earlier release failed: %s", gm_error_detail(error));
        atomic_store(&device->has_deferred, true);
    }
    pthread_mutex_unlock(&device->lock);
}

gm_kind gm_device_take_deferred(gm_device *device, gm_error *error) {
    pthread_mutex_lock(&device->lock);
    bool had = atomic_exchange(&device->has_deferred, false);
    if (had) {
        *error = device->deferred;
    }
    pthread_mutex_unlock(&device->lock);
    return had ? error->kind : GM_OK;
}
