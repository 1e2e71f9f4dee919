/* A device: a driver, the primary context on one of its GPUs, and a stream of its own.
 * It is reference counted and any thread may use it. Named devices last as long as the process. */
#pragma once

#include "base/findings.h"
#include "base/refcount.h"
#include "driver/driver.h"
#include "sim/sim.h"

typedef enum {
    GM_BACKEND_CUDA,
    GM_BACKEND_CPU,
    GM_BACKEND_SIM
} gm_backend;

typedef struct gm_device gm_device;

/* stream.h has its functions. */
typedef struct {
    gm_refcount refs;
    gm_device *device;
    gm_cu_stream handle;
    uint64_t id; /* 0 for the device's own, then rising and never reused */
} gm_stream;

struct gm_device {
    gm_refcount refs;

    /* Fixed once the device is open. */
    const gm_driver *driver;
    gm_sim *sim; /* NULL on hardware */
    gm_backend backend;
    int ordinal;
    gm_cu_device handle;
    gm_cu_context context;
    gm_stream stream;
    char name[256];
    uint64_t total_bytes;
    bool has_virtual_memory;
    bool has_memory_pools;

    gm_findings findings;
    atomic_uint_fast64_t streams_made;
    atomic_uint_fast64_t collections; /* times that a collector gave memory back */
    atomic_bool poisoned;             /* once set, `poison` and `poison_call` are fixed */
    atomic_bool has_deferred;

    pthread_mutex_t lock; /* guards the rest; no other is taken under it */
    gm_error poison;
    gm_call poison_call;
    gm_error deferred;
    GM_ARRAY(gm_cu_event) spare_events;
};

/* registry.c */

/* "cuda", "cuda:N", "cpu" or "sim"; NULL for the default. */
gm_kind gm_device_named(const char *name, gm_device **out, gm_error *error);

/* How many GPUs the NVIDIA driver has: 0 without one, and a failure if it is broken. */
gm_kind gm_device_count_gpus(int *count, gm_error *error);

/* Whether any device of this process is or ever was poisoned. It first waits for the named ones, so
 * that a fault in their queued work counts. */
bool gm_device_any_poisoned(void);

/* Every device calls this as it becomes poisoned. */
void gm_device_note_poison(void);

/* What `sim` is, and what a private simulator starts from. */
gm_sim_options gm_simulator_defaults(void);

/* device.c */

/* Each makes a device that is not shared by name. */
gm_kind gm_device_open_gpu(int ordinal, gm_device **out, gm_error *error);
gm_kind gm_device_open_software(const gm_sim_options *options, gm_device **out, gm_error *error);

static inline void gm_device_retain(gm_device *device) {
    gm_refcount_retain(&device->refs);
}

void gm_device_release(gm_device *device);

const char *gm_backend_name(gm_backend backend);
gm_kind gm_device_free_bytes(gm_device *device, uint64_t *bytes, gm_error *error);
gm_kind gm_device_synchronize(gm_device *device, gm_error *error);

/* Between these two, which nest, the thread's work and waits are gpumem's own: a simulator does not
 * check the work, and the waits excuse no race of the program's. */
static inline void gm_device_hide(const gm_device *device) {
    if (device->backend == GM_BACKEND_SIM) {
        gm_sim_hide();
    }
}

static inline void gm_device_unhide(const gm_device *device) {
    if (device->backend == GM_BACKEND_SIM) {
        gm_sim_unhide();
    }
}

/* call.c */

/* Makes one driver call with our context current, leaving the thread's own as it was, and gives
 * its outcome as a gm_kind. `device` and `error` are evaluated more than once. */
#define GM_CALL(device, error, name, ...)                                                          \
    (gm_device_enter((device), (error))                                                            \
         ? gm_device_leave((device), GM_CALL_##name, (device)->driver->name(__VA_ARGS__), (error)) \
         : (error)->kind)

bool gm_device_enter(gm_device *device, gm_error *error);
gm_kind gm_device_leave(gm_device *device, gm_call call, gm_cu_result code, gm_error *error);

/* Turns a driver's answer into a status, and remembers the first sticky one. */
gm_kind gm_device_outcome(gm_device *device, gm_call call, gm_cu_result code, gm_error *error);

static inline gm_kind gm_device_check_poison(gm_device *device, gm_error *error) {
    if (atomic_load_explicit(&device->poisoned, memory_order_acquire)) {
        *error = device->poison;
        return GM_POISONED;
    }
    return GM_OK;
}

/* Keeps a failure that had no caller to go to, such as a finalizer's. The first one wins. */
void gm_device_defer(gm_device *device, const gm_error *error);
gm_kind gm_device_take_deferred(gm_device *device, gm_error *error);

/* Gives a kept failure, once. */
static inline gm_kind gm_device_check_deferred(gm_device *device, gm_error *error) {
    if (atomic_load_explicit(&device->has_deferred, memory_order_relaxed)) {
        return gm_device_take_deferred(device, error);
    }
    return GM_OK;
}
