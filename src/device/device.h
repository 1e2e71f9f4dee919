/* A device is a driver, the primary context on one of its GPUs, and a default stream. It is
 * reference counted together with the other devices of its machine, and any thread may use it.
 *
 * A recovery retires a poisoned gm_device and opens a new one, its successor. Objects of the old
 * device stay poisoned, even though the driver reuses their handles. Only a script's device handle
 * follows the successor, through gm_device_latest. */
#pragma once

#include <assert.h>
#include <inttypes.h>

#include "base/findings.h"
#include "base/refcount.h"
#include "device/suspects.h"
#include "driver/driver.h"
#include "sim/sim.h"

typedef enum {
    GM_BACKEND_CUDA,
    GM_BACKEND_CPU,
    GM_BACKEND_SIM
} gm_backend;

typedef struct gm_device gm_device;

/* What the cards of one simulator share, with their successors. Any other device has its own. */
typedef struct {
    gm_refcount refs;
    gm_findings findings;
    atomic_uint_fast64_t streams_made;
    atomic_uint_fast64_t marked_use; /* see gm_device_mark_failure; 0 for none */
    uint64_t uses_before_mark;
    gm_call marked_call;
    int count;
    gm_device *devices[]; /* as they were first opened */
} gm_machine;

/* stream.h has its functions. */
typedef struct {
    gm_refcount refs;
    gm_device *device;
    gm_cu_stream handle;
    uint64_t id; /* 0 for the device's own, then rising; one for each handle */
    int priority;
    bool is_borrowed;              /* the handle is the device's, lent to an executor */
    atomic_uint_fast64_t finished; /* its work up to this tick has finished */
} gm_stream;

/* A stream that the device keeps for executors. */
typedef struct {
    gm_cu_stream handle;
    uint64_t id;
    bool is_idle;
} gm_pooled_stream;

/* A release that failed on a poisoned context, and that the successor must repeat. */
typedef struct {
    gm_call call; /* cuMemUnmap, cuMemRelease, cuMemAddressFree, cuMemFree or cuMemPoolDestroy */
    uint64_t handle;
    uint64_t bytes;
} gm_leftover;

struct gm_device {
    /* Fixed once the device is open. */
    gm_machine *machine;
    const gm_driver *driver;
    gm_sim *sim; /* NULL on hardware; observer.h is the way to it */
    gm_backend backend;
    bool is_gpu;     /* its streams and addresses are CUDA's own, which a host program can share */
    bool is_checked; /* it is a simulator; under `gpumem exec`, a GPU is one too */
    bool is_host;    /* its memory is the host's, and its work runs at once */
    int ordinal;
    gm_cu_device handle;
    gm_cu_context context;
    gm_stream stream;
    char name[256];
    uint64_t total_bytes;
    bool has_virtual_memory;
    bool has_memory_pools;
    int multiprocessors;

    gm_findings *findings; /* its machine's */
    _Atomic(gm_device *) successor;
    atomic_bool retired; /* the context is released or destroyed; no call may use it */
    atomic_uint pins;
    atomic_uint_fast64_t ticks;       /* one for each launch and each batch of an executor */
    atomic_uint_fast64_t finished;    /* all work up to this tick is known to be over */
    atomic_uint_fast64_t collections; /* how often garbage collection released memory */
    atomic_bool poisoned;             /* once set, `poison` and `poison_call` are fixed */
    atomic_bool has_deferred;
    atomic_int fault_reports; /* how often the program was told of the fault; see faults.c */
    gm_device *next_poisoned;

    pthread_mutex_t stacks_lock; /* guards the list, and is taken before any stack's lock */
    struct gm_stack *stacks;     /* of resources; memory/sharing.c keeps it */

    pthread_mutex_t setup_lock; /* guards the next group; driver calls are made under it */
    unsigned context_refs;      /* our references to the primary context */
    unsigned idle_context_refs; /* those that the next executors can reuse */
    bool has_sentinel;
    gm_stream reader; /* for copies to the host that must not queue behind anything */
    GM_ARRAY(gm_pooled_stream) pooled_streams;
    GM_ARRAY(gm_leftover) leftovers;
    struct gm_loaded_builtin *builtins; /* kernel/builtin.c keeps these two */
    void (*unload_builtins)(gm_device *device);
    struct gm_staging_buffer *staging;

    pthread_mutex_t lock; /* guards the rest; no other is taken under it */
    gm_suspects suspects;
    gm_error poison;
    gm_call poison_call;
    gm_error deferred;
    GM_ARRAY(gm_cu_event) spare_events;
};

/* device.c */

/* Each makes a device that is not shared by name. The second gives the first of its cards. */
gm_kind gm_device_open_gpu(int ordinal, gm_device **out, gm_error *error);
gm_kind gm_device_open_software(const gm_sim_options *options, gm_device **out, gm_error *error);

static inline void gm_device_retain(gm_device *device) {
    gm_refcount_retain(&device->machine->refs);
}

void gm_device_release(gm_device *device);

/* The device as it is now: itself, unless it has been recovered. `device` keeps it alive. */
static inline gm_device *gm_device_latest(gm_device *device) {
    for (gm_device *successor;
         (successor = atomic_load_explicit(&device->successor, memory_order_acquire));) {
        device = successor;
    }
    return device;
}

/* Frees the caches of a software device that is no longer in use, and counts the driver handles
 * that remain and are not the device's own. */
gm_sim_handles gm_device_count_leaked_handles(gm_device *device);

/* Numbers the work that has just been queued. */
static inline uint64_t gm_device_tick(gm_device *device) {
    return atomic_fetch_add(&device->ticks, 1) + 1;
}

const char *gm_backend_name(gm_backend backend);
gm_kind gm_device_free_bytes(gm_device *device, uint64_t *bytes, gm_error *error);
gm_kind gm_device_has(gm_device *device, gm_cu_device_attribute attribute, bool *answer,
                      gm_error *error);
gm_kind gm_device_synchronize(gm_device *device, gm_error *error);

/* Synchronizes for gpumem's own purposes. The simulator's race checks ignore this wait. */
gm_kind gm_device_synchronize_hidden(gm_device *device, gm_error *error);

/* call.c: what a device remembers of failures */

static inline gm_kind gm_device_check_poison(gm_device *device, gm_error *error) {
    if (atomic_load_explicit(&device->poisoned, memory_order_acquire)) {
        *error = device->poison;
        return GM_POISONED;
    }
    return GM_OK;
}

/* Appends GM_FAILURE_MARK to the error that is injected into the `use`th next use of `call`, so
 * that any message derived from that error can be recognized. */
#define GM_FAILURE_MARK_START "(made to fail: "
#define GM_FAILURE_MARK GM_FAILURE_MARK_START "%s:%" PRIu64 ")"
void gm_device_mark_failure(gm_device *device, gm_call call, uint64_t use);

/* True if one device replaced the other after a recovery. `error` then gets the older's poison. */
bool gm_device_is_same_after_recovery(gm_device *left, gm_device *right, gm_error *error);

/* Checks that two objects are on one device. Gives Poisoned if one predates a recovery. */
#define gm_device_check_same(left, right, error, kind, ...)                                        \
    ((left) == (right) ? GM_OK                                                                     \
     : gm_device_is_same_after_recovery((left), (right), (error))                                  \
         ? GM_POISONED                                                                             \
         : gm_fail((error), (kind), __VA_ARGS__))

/* Whether copies, events and the host's kinds of memory can cross between the two. */
static inline bool gm_device_is_peer(const gm_device *left, const gm_device *right) {
    return left->machine == right->machine || (left->is_gpu && right->is_gpu);
}

/* Like gm_device_check_same, but the two may also be different GPUs, if both are healthy. */
#define gm_device_check_peer(left, right, error, kind, ...)                                        \
    ((left) == (right)                    ? GM_OK                                                  \
     : gm_device_is_peer((left), (right)) ? gm_device_check_both((left), (right), (error))         \
                                          : gm_fail((error), (kind), __VA_ARGS__))

static inline gm_kind gm_device_check_both(gm_device *left, gm_device *right, gm_error *error) {
    GM_TRY(gm_device_check_poison(left, error));
    return gm_device_check_poison(right, error);
}

/* Stores a failure that cannot be returned, such as a finalizer's. Only the first is kept. */
void gm_device_defer(gm_device *device, const gm_error *error);
gm_kind gm_device_take_deferred(gm_device *device, gm_error *error);

/* Returns the deferred failure, if any, and clears it. */
static inline gm_kind gm_device_check_deferred(gm_device *device, gm_error *error) {
    if (atomic_load_explicit(&device->has_deferred, memory_order_relaxed)) {
        return gm_device_take_deferred(device, error);
    }
    return GM_OK;
}
