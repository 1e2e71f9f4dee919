/* Driver calls on a device. Any thread may make them. A failure may take the device's `lock`, so
 * the caller must not hold that. */
#pragma once

#include "device/observer.h"

/* Makes one driver call with our context current, leaving the thread's own as it was, and gives
 * its outcome as a gm_kind. `device` and `error` are evaluated more than once. */
#define GM_CALL(device, error, name, ...)                                                          \
    (gm_device_enter((device), (error))                                                            \
         ? gm_device_leave((device), GM_CALL_##name, (device)->driver->name(__VA_ARGS__), (error)) \
         : (error)->kind)

/* A pin keeps a recovery from releasing the context. Gives Poisoned if it is already released. */
gm_kind gm_device_pin(gm_device *device, gm_error *error);
void gm_device_unpin(gm_device *device);

/* The two halves of GM_CALL. Calls do not nest. */
bool gm_device_enter(gm_device *device, gm_error *error);
gm_kind gm_device_leave(gm_device *device, gm_call call, gm_cu_result code, gm_error *error);

/* How many driver calls this thread has made with a context current, on any device. */
uint64_t gm_device_calls_made(void);

/* Converts a driver's result to a gm_kind. The first sticky error poisons the device. */
gm_kind gm_device_outcome(gm_device *device, gm_call call, gm_cu_result code, gm_error *error);

/* Destroys a driver handle. No caller can retry, so it defers a failure and retries once. */
#define GM_DESTROY(device, name, handle)                                                           \
    do {                                                                                           \
        gm_error failure;                                                                          \
        if (GM_CALL(device, &failure, name, handle) != GM_OK && failure.kind != GM_POISONED) {     \
            gm_device_defer(device, &failure);                                                     \
            (void)GM_CALL(device, &failure, name, handle);                                         \
        }                                                                                          \
    } while (0)
