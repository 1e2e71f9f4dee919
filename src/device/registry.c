#include "device/registry.h"

#include <stdlib.h>
#include <string.h>

#include "base/quota.h"
#include "base/size.h"
#include "device/faults.h"

enum {
    MOST_GPUS = 256
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gm_device *gpus[MOST_GPUS];
static gm_device *cpu;
static gm_device *sim;

gm_sim_options gm_simulator_defaults(void) {
    return (gm_sim_options){.name = "Simulated GPU",
                            .memory = 80 * GM_GIB,
                            .simulated = true,
                            .annotated = true,
                            .strict = true,
                            .virtual_memory = true};
}

gm_sim_options gm_cpu_defaults(void) {
    /* A pool's reservation would count against a limit on address space, so pools use segments. */
    uint64_t address_space = gm_quota_address_space();
    return (gm_sim_options){.name = "Host CPU",
                            .memory = gm_min(gm_quota_host_memory(), address_space),
                            .virtual_memory = address_space == UINT64_MAX};
}

static gm_kind ask_gpu_count(int *count, gm_error *error) {
    const gm_driver *driver;
    GM_TRY(gm_driver_cuda(&driver, error));
    gm_cu_result code = driver->cuDeviceGetCount(count);
    if (code != GM_CU_SUCCESS) {
        return gm_cu_fail(error, GM_CALL_cuDeviceGetCount, code);
    }
    *count = *count < MOST_GPUS ? *count : MOST_GPUS;
    return GM_OK;
}

gm_kind gm_device_count_gpus(int *count, gm_error *error) {
    *count = 0;
    gm_kind kind = ask_gpu_count(count, error);
    return kind == GM_UNSUPPORTED ? GM_OK : kind;
}

/* The N of "cuda:N", 0 for "cuda", and -1 for any other name. */
static int gpu_ordinal(const char *name) {
    if (strcmp(name, "cuda") == 0) {
        return 0;
    }
    if (strncmp(name, "cuda:", 5) != 0) {
        return -1;
    }
    size_t digits = strspn(name + 5, "0123456789");
    return digits > 0 && digits < 10 && name[5 + digits] == '\0' ? (int)strtol(name + 5, NULL, 10)
                                                                 : -1;
}

static gm_kind find_gpu(int ordinal, gm_device **out, gm_error *error) {
    int count = 0;
    GM_TRY(ask_gpu_count(&count, error));
    if (ordinal >= count) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "there is no cuda:%d; the driver sees %d GPU%s",
                       ordinal, count, count == 1 ? "" : "s");
    }
    if (gpus[ordinal] == NULL) {
        GM_TRY(gm_device_open_gpu(ordinal, &gpus[ordinal], error));
    }
    *out = gpus[ordinal];
    return GM_OK;
}

static gm_kind find_software(gm_device **slot, gm_sim_options (*defaults)(void), gm_device **out,
                             gm_error *error) {
    if (*slot == NULL) {
        gm_sim_options options = defaults();
        GM_TRY(gm_device_open_software(&options, slot, error));
    }
    *out = *slot;
    return GM_OK;
}

static gm_kind find_named(const char *name, gm_device **out, gm_error *error) {
    if (strcmp(name, "cpu") == 0) {
        return find_software(&cpu, gm_cpu_defaults, out, error);
    }
    /* Under `gpumem exec`, the process already has a simulator, which its C code uses. */
    const char *run = getenv("GPUMEM_STANDIN_RUN");
    if (strcmp(name, "sim") == 0 && run && *run) {
        return find_gpu(0, out, error);
    }
    if (strcmp(name, "sim") == 0) {
        return find_software(&sim, gm_simulator_defaults, out, error);
    }
    int ordinal = gpu_ordinal(name);
    if (ordinal < 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "no device is named '%.60s'; use cuda, cuda:N, cpu or sim", name);
    }
    return find_gpu(ordinal, out, error);
}

static gm_kind find_default(gm_device **out, gm_error *error) {
    const char *name = getenv("GPUMEM_DEVICE");
    if (name && *name) {
        gm_kind kind = find_named(name, out, error);
        if (kind != GM_OK) {
            gm_error_append(error, " (GPUMEM_DEVICE is '%.60s')", name);
        }
        return kind;
    }
    int count;
    gm_kind kind = gm_device_count_gpus(&count, error);
    if (kind != GM_OK) {
        gm_error_append(error, "; set GPUMEM_DEVICE=cpu to do without the GPU");
        return kind;
    }
    return find_named(count > 0 ? "cuda" : "cpu", out, error);
}

gm_kind gm_device_named(const char *name, gm_device **out, gm_error *error) {
    pthread_mutex_lock(&lock);
    gm_kind kind = name ? find_named(name, out, error) : find_default(out, error);
    pthread_mutex_unlock(&lock);
    if (kind == GM_OK) {
        gm_device_retain(*out);
    }
    return kind;
}

gm_kind gm_device_sibling(gm_device *device, int64_t ordinal, gm_device **out, gm_error *error) {
    gm_machine *machine = device->machine;
    if (device->is_gpu && ordinal < MOST_GPUS) {
        pthread_mutex_lock(&lock);
        gm_kind kind = find_gpu((int)ordinal, out, error);
        pthread_mutex_unlock(&lock);
        GM_TRY(kind);
    } else if (!device->is_gpu && ordinal < machine->count) {
        *out = machine->devices[ordinal];
    } else {
        return gm_fail(error, GM_INVALID_ARGUMENT, "there is no GPU %" PRId64 "; they count from 0",
                       ordinal);
    }
    gm_device_retain(*out);
    return GM_OK;
}

static void look_for_poison(gm_device *device) {
    if (device) {
        device = gm_device_latest(device);
        gm_error ignored; /* poison is noted on the way, and nothing else matters here */
        (void)gm_device_synchronize_hidden(device, &ignored);
    }
}

bool gm_device_any_poisoned(void) {
    pthread_mutex_lock(&lock);
    look_for_poison(cpu);
    look_for_poison(sim);
    for (size_t i = 0; i < MOST_GPUS; i++) {
        look_for_poison(gpus[i]);
    }
    pthread_mutex_unlock(&lock);
    return gm_faults_any();
}
