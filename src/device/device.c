/* Opens, queries and closes a device. */
#include "device/device.h"

#include <stdlib.h>

#include "base/size.h"
#include "device/call.h"
#include "device/faults.h"
#include "device/recovery.h"
#include "device/staging.h"

/* A call that needs no context. */
#define ASK(device, error, name, ...)                                                              \
    gm_device_outcome((device), GM_CALL_##name, (device)->driver->name(__VA_ARGS__), (error))

static gm_device *allocate_device(gm_backend backend, const gm_driver *driver,
                                  gm_machine *machine) {
    gm_device *device = calloc(1, sizeof *device);
    if (device) {
        pthread_mutex_init(&device->lock, NULL);
        pthread_mutex_init(&device->setup_lock, NULL);
        pthread_mutex_init(&device->stacks_lock, NULL);
        device->machine = machine;
        device->findings = &machine->findings;
        device->backend = backend;
        device->is_gpu = backend == GM_BACKEND_CUDA;
        device->is_checked = backend == GM_BACKEND_SIM;
        device->is_host = backend == GM_BACKEND_CPU;
        device->driver = driver;
        device->stream.device = device;
        device->reader.device = device;
    }
    return device;
}

/* Returns its first device, which is not started. NULL if the host is out of memory. */
static gm_device *new_machine(gm_backend backend, const gm_driver *driver, int count) {
    gm_machine *machine = calloc(1, sizeof *machine + (size_t)count * sizeof(gm_device *));
    gm_device *first = machine ? allocate_device(backend, driver, machine) : NULL;
    if (first == NULL) {
        free(machine);
        return NULL;
    }
    gm_refcount_init(&machine->refs);
    gm_findings_init(&machine->findings);
    machine->devices[machine->count++] = first;
    return first;
}

gm_kind gm_device_retain_context(gm_device *device, gm_error *error) {
    gm_cu_context context = NULL;
    GM_TRY(ASK(device, error, cuDevicePrimaryCtxRetain, &context, device->handle));
    if (device->context_refs++ == 0) {
        device->context = context;
    }
    return GM_OK;
}

void gm_device_release_context(gm_device *device) {
    assert(device->idle_context_refs + device->has_sentinel <= device->context_refs);
    for (; device->context_refs > 0; device->context_refs--) {
        device->driver->cuDevicePrimaryCtxRelease(device->handle);
    }
    device->idle_context_refs = 0;
    device->has_sentinel = false;
}

static void destroy_stream(gm_device *device, gm_cu_stream handle) {
    gm_error ignored; /* there is no caller to report to */
    if (handle) {
        (void)GM_CALL(device, &ignored, cuStreamDestroy, handle);
    }
}

/* Drops what the device keeps only to save time later. */
static void drop_caches(gm_device *device) {
    if (device->unload_builtins) {
        device->unload_builtins(device);
    }
    gm_staging_free(device);
}

void gm_device_discard(gm_device *candidate) {
    drop_caches(candidate);
    gm_error ignored;
    for (size_t i = 0; i < candidate->spare_events.count; i++) {
        (void)GM_CALL(candidate, &ignored, cuEventDestroy, candidate->spare_events.items[i]);
    }
    for (size_t i = 0; i < candidate->pooled_streams.count; i++) {
        destroy_stream(candidate, candidate->pooled_streams.items[i].handle);
    }
    destroy_stream(candidate, candidate->reader.handle);
    destroy_stream(candidate, candidate->stream.handle);
    gm_device_release_context(candidate);
    if (atomic_load(&candidate->poisoned)) {
        gm_faults_remove(candidate);
    }
    assert(atomic_load(&candidate->pins) == 0 && candidate->stacks == NULL);
    free(candidate->spare_events.items);
    free(candidate->pooled_streams.items);
    free(candidate->leftovers.items);
    pthread_mutex_destroy(&candidate->stacks_lock);
    pthread_mutex_destroy(&candidate->setup_lock);
    pthread_mutex_destroy(&candidate->lock);
    free(candidate);
}

gm_sim_handles gm_device_count_leaked_handles(gm_device *device) {
    const gm_machine *machine = device->machine;
    gm_sim_handles own = {0};
    for (int i = 0; i < machine->count; i++) {
        gm_device *card = gm_device_latest(machine->devices[i]);
        drop_caches(card);
        own.streams += card->pooled_streams.count + (card->reader.handle ? 2 : 1);
        own.events += card->spare_events.count;
    }
    gm_sim_handles left = gm_observer_count_handles(device);
    left.streams -= own.streams;
    left.events -= own.events;
    return left;
}

void gm_device_release(gm_device *device) {
    if (device == NULL || !gm_refcount_release(&device->machine->refs)) {
        return;
    }
    gm_machine *machine = device->machine;
    gm_sim *sim = device->is_gpu ? NULL : device->sim;
    gm_refcount_retain(&machine->refs); /* so that unloading a module cannot destroy it again */
    for (int i = 0; i < machine->count; i++) {
        for (gm_device *next, *ended = machine->devices[i]; ended; ended = next) {
            next = atomic_load(&ended->successor);
            gm_device_discard(ended);
        }
    }
    if (sim) {
        gm_sim_destroy(sim);
    }
    gm_findings_destroy(&machine->findings);
    free(machine);
}

gm_kind gm_device_has(gm_device *device, gm_cu_device_attribute attribute, bool *answer,
                      gm_error *error) {
    int value = 0;
    GM_TRY(ASK(device, error, cuDeviceGetAttribute, &value, attribute, device->handle));
    *answer = value != 0;
    return GM_OK;
}

static gm_kind start(gm_device *device, gm_error *error) {
    int driver_ordinal =
        device->sim ? gm_sim_ordinal(device->sim, device->ordinal) : device->ordinal;
    GM_TRY(ASK(device, error, cuDeviceGet, &device->handle, driver_ordinal));
    GM_TRY(ASK(device, error, cuDeviceGetName, device->name, (int)sizeof device->name - 1,
               device->handle));
    GM_TRY(ASK(device, error, cuDeviceTotalMem, &device->total_bytes, device->handle));
    GM_TRY(gm_device_has(device, GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                         &device->has_virtual_memory, error));
    GM_TRY(gm_device_has(device, GM_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
                         &device->has_memory_pools, error));
    device->has_virtual_memory &= !device->driver->lacks[GM_FEATURE_VIRTUAL_MEMORY];
    device->has_memory_pools &= !device->driver->lacks[GM_FEATURE_MEMORY_POOLS];
    GM_TRY(ASK(device, error, cuDeviceGetAttribute, &device->multiprocessors,
               GM_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device->handle));
    GM_TRY(gm_device_retain_context(device, error));
    gm_cu_stream stream = NULL;
    GM_TRY(GM_CALL(device, error, cuStreamCreate, &stream, GM_CU_STREAM_NON_BLOCKING));
    device->stream.handle = stream;
    gm_observer_name_stream(device, stream, 0);
    return GM_OK;
}

static gm_kind finish_opening(gm_device *device, gm_kind kind, gm_device **out) {
    if (kind == GM_OK) {
        *out = device;
    } else {
        gm_device_release(device);
    }
    return kind;
}

gm_kind gm_device_open_gpu(int ordinal, gm_device **out, gm_error *error) {
    const gm_driver *driver;
    GM_TRY(gm_driver_cuda(&driver, error));
    gm_sim *shared = driver->shared_simulator ? driver->shared_simulator() : NULL;
    gm_device *device = new_machine(GM_BACKEND_CUDA, shared ? &gm_sim_driver : driver, 1);
    if (device == NULL) {
        return gm_fail_host_memory(error);
    }
    if (shared) {
        device->sim = shared;
        device->is_checked = true;
        device->findings = gm_sim_findings(shared);
    }
    device->ordinal = ordinal;
    return finish_opening(device, start(device, error), out);
}

static gm_kind start_cards(gm_device *first, int count, gm_error *error) {
    gm_machine *machine = first->machine;
    GM_TRY(start(first, error));
    while (machine->count < count) {
        gm_device *card = allocate_device(first->backend, first->driver, machine);
        if (card == NULL) {
            return gm_fail_host_memory(error);
        }
        card->sim = first->sim;
        card->ordinal = machine->count;
        machine->devices[machine->count++] = card;
        GM_TRY(start(card, error));
    }
    return GM_OK;
}

gm_kind gm_device_open_software(const gm_sim_options *options, gm_device **out, gm_error *error) {
    gm_backend backend = options->simulated ? GM_BACKEND_SIM : GM_BACKEND_CPU;
    int count = options->cards > 0 ? options->cards : 1;
    gm_device *device = new_machine(backend, &gm_sim_driver, count);
    if (device == NULL) {
        return gm_fail_host_memory(error);
    }
    device->sim = gm_sim_create(options, device->findings);
    gm_kind kind = device->sim ? start_cards(device, count, error) : gm_fail_host_memory(error);
    return finish_opening(device, kind, out);
}

gm_kind gm_device_open_again(const gm_device *retired, gm_device **out, gm_error *error) {
    gm_device *device = allocate_device(retired->backend, retired->driver, retired->machine);
    if (device == NULL) {
        return gm_fail_host_memory(error);
    }
    device->sim = retired->sim;
    device->is_checked = retired->is_checked;
    device->findings = retired->findings;
    device->ordinal = retired->ordinal;
    gm_kind kind = start(device, error);
    if (kind == GM_OK) {
        *out = device;
    } else {
        gm_device_discard(device);
    }
    return kind;
}

const char *gm_backend_name(gm_backend backend) {
    static const char *const names[] = {"cuda", "cpu", "sim"};
    return names[backend];
}

gm_kind gm_device_free_bytes(gm_device *device, uint64_t *bytes, gm_error *error) {
    size_t total;
    return GM_CALL(device, error, cuMemGetInfo, bytes, &total);
}

gm_kind gm_device_synchronize(gm_device *device, gm_error *error) {
    uint64_t tick = atomic_load(&device->ticks);
    GM_TRY(GM_CALL(device, error, cuCtxSynchronize, ));
    pthread_mutex_lock(&device->lock);
    atomic_store(&device->finished, gm_max(tick, atomic_load(&device->finished)));
    gm_suspects_clear(&device->suspects, GM_EVERY_STREAM, tick);
    pthread_mutex_unlock(&device->lock);
    return GM_OK;
}

gm_kind gm_device_synchronize_hidden(gm_device *device, gm_error *error) {
    gm_observer_hide();
    gm_kind kind = gm_device_synchronize(device, error);
    gm_observer_unhide();
    return kind;
}
