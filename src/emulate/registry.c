/* The kernels and variables that nvcc's generated code registers, by their addresses on the host.
 * A binary is loaded on a device when one of them is first used there. */
#include <stdlib.h>

#include "base/map.h"
#include "emulate/emulate.h"

typedef struct binary {
    const emu_wrapper *wrapper;
    gm_cu_module modules[GM_SIM_MOST_CARDS];
    gm_cu_result failure;
    struct symbol *managed;
    struct binary *next;
} binary;

typedef struct symbol {
    binary *owner;
    const char *name;
    void **pointer;
    struct symbol *next_managed;
} symbol;

static binary *binaries;
static gm_map symbols;

void *emu_register_binary(const emu_wrapper *wrapper) {
    binary *made = calloc(1, sizeof *made);
    if (made) {
        made->wrapper = wrapper;
        made->next = binaries;
        binaries = made;
    }
    return made;
}

/* Nothing is ever unregistered. A library that is loaded at the same address takes over. */
gm_cu_result emu_register(void *given, const void *host, const char *name, void **pointer) {
    binary *owner = given;
    symbol *made = owner ? malloc(sizeof *made) : NULL;
    gm_map_entry *entry = made ? gm_map_insert(&symbols, (uintptr_t)host) : NULL;
    if (entry == NULL) {
        free(made);
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (symbol){owner, name, pointer, owner->managed};
    owner->managed = pointer ? made : owner->managed;
    symbol *replaced = entry->pointer;
    if (replaced && replaced->pointer == NULL) {
        free(replaced);
    }
    entry->pointer = made;
    return GM_CU_SUCCESS;
}

static bool is_loaded_anywhere(const binary *self) {
    bool is_loaded = false;
    for (int device = 0; device < emu_device_count(); device++) {
        is_loaded |= self->modules[device] != NULL;
    }
    return is_loaded;
}

gm_cu_result emu_load_binary(void *given) {
    binary *self = given;
    gm_cu_module *module = self ? &self->modules[emu_current_device()] : NULL;
    if (module == NULL || *module || self->failure != GM_CU_SUCCESS) {
        return self ? self->failure : GM_CU_OUT_OF_MEMORY;
    }
    if (self->managed && is_loaded_anywhere(self)) {
        return emu_cannot_run("code on a second GPU if its file has a __managed__ variable");
    }
    gm_cu_result result = emu_load_units(
        module, self->wrapper->version == 2 ? self->wrapper->units
                                            : (const void *[]){self->wrapper->image, NULL});
    self->failure = result == GM_CU_OUT_OF_MEMORY ? GM_CU_SUCCESS : result;
    EMU_TRY(result);
    for (const symbol *variable = self->managed; variable; variable = variable->next_managed) {
        gm_cu_ptr ptr;
        EMU_TRY(SIM(cuModuleGetGlobal)(&ptr, NULL, *module, variable->name));
        *variable->pointer = (void *)(uintptr_t)ptr;
    }
    return GM_CU_SUCCESS;
}

void emu_forget_modules(int device) {
    for (binary *self = binaries; self; self = self->next) {
        self->modules[device] = NULL;
    }
}

gm_cu_result emu_resolve_function(gm_cu_function *function, const void *given) {
    if (emu_runtime_version() == 0) {
        return gm_sim_answer(function, (gm_cu_function)(uintptr_t)given);
    }
    const symbol *found = gm_map_pointer(&symbols, (uintptr_t)given);
    EMU_TRY(found ? emu_load_binary(found->owner) : EMU_INVALID_FUNCTION);
    return emu_get_function(function, found->owner->modules[emu_current_device()], found->name);
}

gm_cu_result emu_resolve_symbol(gm_cu_ptr *ptr, size_t *bytes, const void *given) {
    const symbol *found = gm_map_pointer(&symbols, (uintptr_t)given);
    if (found == NULL) {
        /* A managed variable is given by its own address. */
        for (const binary *self = binaries; self && found == NULL; self = self->next) {
            for (found = self->managed; found && *found->pointer != given;) {
                found = found->next_managed;
            }
        }
    }
    if (found == NULL) {
        emu_tell("finding",
                 "DriverMisuse: the %s (%s) is given something that is no __device__ or "
                 "__constant__ variable; pass the variable itself, and not its address or its name",
                 emu_call_name(), gm_sim_get_origin().text);
        return EMU_INVALID_SYMBOL;
    }
    EMU_TRY(emu_load_binary(found->owner));
    return SIM(cuModuleGetGlobal)(ptr, bytes, found->owner->modules[emu_current_device()],
                                  found->name);
}
