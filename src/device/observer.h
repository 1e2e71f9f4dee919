/* The only route to what the software driver can do beyond CUDA's Driver API; a spec enforces that.
 *
 * The rest of gpumem tells the observer what the program is doing, on any device. On a simulator
 * that feeds the checks, and elsewhere it does nothing. sim/sim.h describes each call further. Any
 * thread may make them. */
#pragma once

#include "device/device.h"

/* True if the device checks the program. If not, callers can skip preparing notes. */
static inline bool gm_observer_is_checking(const gm_device *device) {
    return device->is_checked;
}

/* True if the host's code cannot be given the device's addresses, and so gets copies. */
static inline bool gm_observer_needs_copies(const gm_device *device) {
    return device->is_checked && !device->is_gpu;
}

/* Between these calls, which nest, this thread's work and waits are hidden: the work is not
 * checked, and the waits do not count as synchronization when the program's races are checked. */
static inline void gm_observer_hide(void) {
    gm_sim_hide();
}

static inline void gm_observer_unhide(void) {
    gm_sim_unhide();
}

/* What the program does. */

static inline void gm_observer_note_allocation(const gm_stream *stream, const gm_sim_note *note) {
    if (gm_observer_is_checking(stream->device)) {
        gm_sim_note_allocation(stream->device->sim, note, stream->handle);
    }
}

static inline void gm_observer_note_free(const gm_stream *stream, uint64_t ptr, bool collected) {
    if (gm_observer_is_checking(stream->device)) {
        gm_sim_note_free(stream->device->sim, ptr, stream->handle, collected);
    }
}

static inline void gm_observer_forget(const gm_device *device, uint64_t ptr) {
    if (gm_observer_is_checking(device)) {
        gm_sim_forget(device->sim, ptr);
    }
}

static inline void gm_observer_note_host_access(const gm_device *device, uint64_t ptr,
                                                uint64_t bytes, bool writes) {
    if (gm_observer_is_checking(device)) {
        gm_sim_note_host_access(device->sim, ptr, bytes, writes);
    }
}

static inline void gm_observer_note_arguments(const gm_device *device,
                                              const gm_sim_argument *arguments) {
    if (device->sim) {
        gm_sim_note_arguments(arguments);
    }
}

static inline void gm_observer_name_stream(const gm_device *device, gm_cu_stream stream,
                                           uint64_t id) {
    if (device->sim) {
        gm_sim_name_stream(device->sim, stream, id);
    }
}

static inline void gm_observer_set_origin(const char *file, int line) {
    gm_sim_set_origin(file, line);
}

static inline gm_sim_origin gm_observer_get_origin(void) {
    return gm_sim_get_origin();
}

static inline void gm_observer_swap_origin(gm_sim_origin *origin) {
    gm_sim_swap_origin(origin);
}

/* What the checks know. The first two are only for a device that is checked. */

static inline bool gm_observer_has_awaited_stream(const gm_stream *stream) {
    return gm_sim_has_awaited_stream(stream->device->sim, stream->handle);
}

static inline bool gm_observer_has_awaited_event(const gm_device *device, gm_cu_event event) {
    return gm_sim_has_awaited_event(device->sim, event);
}

static inline void gm_observer_settle(const gm_device *device) {
    if (device->sim) {
        gm_sim_settle(device->sim);
    }
}

static inline void gm_observer_explain_poison(const gm_device *device, gm_error *error) {
    if (device->sim) {
        gm_sim_explain_poison(device->sim, error);
    }
}

static inline void gm_observer_explain_refusal(const gm_device *device, gm_cu_module module,
                                               const char *kernel, gm_error *error) {
    if (device->sim) {
        gm_sim_explain_refusal(device->sim, module, kernel, error);
    }
}

/* Control of a device that is checked. */

static inline bool gm_observer_inject(const gm_device *device, gm_sim_injection injection) {
    return gm_sim_inject(device->sim, injection);
}

static inline void gm_observer_count_calls(const gm_device *device,
                                           uint64_t counts[GM_CALL_COUNT]) {
    gm_sim_calls(device->sim, counts);
}

static inline gm_sim_handles gm_observer_count_handles(const gm_device *device) {
    return gm_sim_count_handles(device->sim);
}

static inline gm_cu_result gm_observer_delay(const gm_stream *stream, uint64_t nanos) {
    return gm_sim_delay(stream->device->sim, stream->handle, nanos);
}

/* Memory that the host and a software device share. */

static inline gm_kind gm_observer_host_address(const gm_device *device, uint64_t ptr,
                                               uint64_t bytes, void **address, gm_error *error) {
    return gm_sim_host_address(device->sim, ptr, bytes, address, error);
}

static inline uint64_t gm_observer_attach(const gm_device *device, void *host,
                                          const gm_sim_note *note) {
    return gm_sim_attach(device->sim, host, note);
}

static inline void gm_observer_detach(const gm_device *device, uint64_t ptr) {
    gm_sim_detach(device->sim, ptr);
}
