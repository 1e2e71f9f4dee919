/* A module references its device, so a device that owns a module would form a cycle. A built-in
 * module therefore drops that reference once loaded, and retakes it just before its release. */
#include "kernel/builtin.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "device/call.h"

enum {
    MOST_PARAMETERS = 32,
    USUAL_TARGET = 75
};

typedef struct gm_loaded_builtin {
    struct gm_loaded_builtin *next;
    const gm_builtin *builtin;
    gm_kernel *kernel;
    bool loaded_its_module;
} loaded_builtin;

static atomic_int most_capability = INT_MAX;

static gm_kind create_kernel(gm_module *module, const gm_builtin *builtin, gm_kernel **out,
                             gm_error *error) {
    gm_parameter signature[MOST_PARAMETERS];
    size_t count = 0;
    for (const char *rest = builtin->signature; *rest; rest += strspn(rest, " ")) {
        gm_text word = {rest, strcspn(rest, " ")};
        if (count == MOST_PARAMETERS || !gm_parameter_named(word, &signature[count++])) {
            return gm_fail(error, GM_INVALID_ARGUMENT, "kernel '%s' has a bad signature",
                           builtin->name);
        }
        rest += word.length;
    }
    return gm_kernel_create(module, gm_text_of(builtin->name), signature, count, out, error);
}

static gm_kind load(gm_device *device, loaded_builtin *entry, gm_error *error) {
    const gm_builtin *builtin = entry->builtin;
    for (const loaded_builtin *other = device->builtins; other; other = other->next) {
        if (other->builtin->ptx == builtin->ptx) {
            return create_kernel(other->kernel->module, builtin, &entry->kernel, error);
        }
    }
    gm_module *module = NULL;
    GM_TRY(gm_module_load_ptx(device, gm_text_of(builtin->ptx), &module, error));
    gm_kind kind = create_kernel(module, builtin, &entry->kernel, error);
    gm_module_release(module);
    if (kind == GM_OK) {
        entry->loaded_its_module = true;
        gm_device_release(device);
    }
    return kind;
}

/* The caller holds the device, and no other thread is using it. */
static void unload_all(gm_device *device) {
    while (device->builtins) {
        loaded_builtin *entry = device->builtins;
        device->builtins = entry->next;
        if (entry->loaded_its_module) {
            gm_device_retain(device);
        }
        gm_kernel_release(entry->kernel);
        free(entry);
    }
}

static gm_kind find_or_load(gm_device *device, const gm_builtin *builtin, gm_kernel **out,
                            gm_error *error) {
    loaded_builtin *entry = device->builtins;
    while (entry && entry->builtin != builtin) {
        entry = entry->next;
    }
    if (entry == NULL) {
        entry = malloc(sizeof *entry);
        if (entry == NULL) {
            return gm_fail_host_memory(error);
        }
        *entry = (loaded_builtin){.next = device->builtins, .builtin = builtin};
        gm_kind kind = load(device, entry, error);
        if (kind != GM_OK) {
            free(entry);
            return kind;
        }
        device->builtins = entry;
        device->unload_builtins = unload_all;
    }
    *out = entry->kernel;
    return GM_OK;
}

void gm_builtin_limit_capability(int most) {
    atomic_store(&most_capability, most);
}

static gm_kind check_target(gm_device *device, const gm_builtin *builtin, gm_error *error) {
    static const char directive[] = ".target sm_";
    long target = strtol(strstr(builtin->ptx, directive) + strlen(directive), NULL, 10);
    if (target <= USUAL_TARGET) {
        return GM_OK;
    }
    int major = 0;
    int minor = 0;
    GM_TRY(GM_CALL(device, error, cuDeviceGetAttribute, &major,
                   GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device->handle));
    GM_TRY(GM_CALL(device, error, cuDeviceGetAttribute, &minor,
                   GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device->handle));
    if (target > 10 * major + minor || target > atomic_load(&most_capability)) {
        return gm_fail(error, GM_UNSUPPORTED, "kernel '%s' needs compute capability %ld.%ld",
                       builtin->name, target / 10, target % 10);
    }
    return GM_OK;
}

gm_kind gm_builtin_kernel(gm_device *device, const gm_builtin *builtin, gm_kernel **out,
                          gm_error *error) {
    GM_TRY(check_target(device, builtin, error));
    pthread_mutex_lock(&device->setup_lock);
    gm_kind kind = find_or_load(device, builtin, out, error);
    pthread_mutex_unlock(&device->setup_lock);
    return kind;
}
