/* Modules and their functions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "sim/kernel.h"

enum {
    NEWEST_VERSION = 999, /* any 9.x, so that every NVRTC 13 serves */
    FIRST_VERSION_WITH_LARGE_PARAMETERS = 801,
    MOST_PARAMETER_BYTES_BEFORE_THAT = 4352
};

typedef struct {
    gm_ptx_module *ptx;
    gm_region *variables;
    gm_map kernels;   /* by the hash of a name, the index of the first kernel with that hash */
    gm_map functions; /* by kernel index, the handles of those that have been asked for */
} sim_module;

static sim_module *module_of(gm_sim *gpu, gm_cu_module handle) {
    return gm_sim_object(gpu, &gpu->card->modules, (uintptr_t)handle, "a module");
}

gm_sim_function *gm_sim_function_of(gm_sim *gpu, gm_cu_function handle) {
    return gm_sim_object(gpu, &gpu->card->functions, (uintptr_t)handle, "a kernel");
}

/* A CUBIN or a fat binary: machine code, for no GPU of ours. */
static bool is_binary(const char *image) {
    return strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "\x50\xED\x55\xBA", 4) == 0;
}

static void write_log(const char *text, unsigned count, const gm_cu_jit_option *options,
                      void **values) {
    char *log = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        log = options[i] == GM_CU_JIT_ERROR_LOG_BUFFER ? values[i] : log;
        size = options[i] == GM_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES ? &values[i] : size;
    }
    if (log && size && (unsigned)(uintptr_t)*size > 0) {
        snprintf(log, (unsigned)(uintptr_t)*size, "%s", text);
        *size = (void *)strlen(log);
    }
}

static gm_kind check_kernel(const gm_ptx_kernel *kernel, unsigned version, gm_error *error) {
    if (kernel->shared_bytes > GM_SIM_USUAL_SHARED_BYTES) {
        return gm_fail(error, GM_COMPILE,
                       "kernel '%.200s' declares %u bytes of shared memory; the limit is %d",
                       kernel->name, kernel->shared_bytes, GM_SIM_USUAL_SHARED_BYTES);
    }
    if (version < FIRST_VERSION_WITH_LARGE_PARAMETERS &&
        kernel->parameter_bytes > MOST_PARAMETER_BYTES_BEFORE_THAT) {
        return gm_fail(error, GM_COMPILE,
                       "kernel '%.200s' has %u bytes of parameters; before PTX 8.1 the limit is %d",
                       kernel->name, kernel->parameter_bytes, MOST_PARAMETER_BYTES_BEFORE_THAT);
    }
    return GM_OK;
}

/* Unsupported if it is the version that is wrong. */
static gm_kind check_module(const gm_ptx_module *ptx, gm_error *error) {
    unsigned version = gm_ptx_version(ptx);
    if (version > NEWEST_VERSION) {
        return gm_fail(error, GM_UNSUPPORTED, "its version is %u.%u, and this device reads up to 9",
                       version / 100, version % 100);
    }
    if (gm_ptx_target(ptx) > GM_SIM_ARCHITECTURE) {
        return gm_fail(error, GM_COMPILE, "the PTX is for sm_%u, and this device is sm_%d",
                       gm_ptx_target(ptx), GM_SIM_ARCHITECTURE);
    }
    for (size_t i = 0; i < gm_ptx_kernel_count(ptx); i++) {
        GM_TRY(check_kernel(gm_ptx_kernel_at(ptx, i), version, error));
    }
    return GM_OK;
}

static gm_cu_result parse(const char *image, gm_ptx_module **ptx, gm_error *error) {
    if (gm_ptx_load(gm_text_of(image), ptx, error) != GM_OK) {
        return error->kind == GM_OUT_OF_MEMORY ? GM_CU_OUT_OF_MEMORY : GM_CU_INVALID_PTX;
    }
    gm_kind kind = check_module(*ptx, error);
    if (kind == GM_OK) {
        return GM_CU_SUCCESS;
    }
    gm_ptx_free(*ptx);
    return kind == GM_UNSUPPORTED ? GM_CU_UNSUPPORTED_PTX_VERSION : GM_CU_INVALID_PTX;
}

static bool index_kernels(sim_module *module) {
    for (size_t i = gm_ptx_kernel_count(module->ptx); i-- > 0;) {
        gm_text name = gm_text_of(gm_ptx_kernel_at(module->ptx, i)->symbol.linked);
        gm_map_entry *entry = gm_map_insert(&module->kernels, gm_hash(name, 0));
        if (entry == NULL) {
            return false;
        }
        entry->number = i;
    }
    return true;
}

static bool place_variables(gm_sim *gpu, sim_module *module) {
    uint64_t bytes = gm_ptx_global_bytes(module->ptx);
    if (bytes == 0) {
        return true;
    }
    /* The host has to reach only the managed ones, but a module's variables lie together. */
    module->variables = gm_ptx_has_managed(module->ptx) && gm_sim_foreign_call()
                            ? gm_sim_allocate_on_host(gpu, GM_REGION_MANAGED, bytes)
                            : gm_sim_allocate(gpu, GM_REGION_MODULE, bytes);
    uint8_t *image = module->variables ? calloc(1, bytes) : NULL;
    if (image == NULL) {
        return false;
    }
    uint64_t base = module->variables->node.key;
    gm_ptx_place_globals(module->ptx, base, image);
    bool written = gm_backing_write(&module->variables->backing, 0, image, bytes);
    free(image);
    size_t count;
    const gm_ptx_variable *variables = gm_ptx_variables(module->ptx, &count);
    for (size_t i = 0; i < count && written; i++) {
        gm_sim_note note = {base + variables[i].offset, variables[i].bytes,
                            gm_text_of(variables[i].symbol.name), .is_filled = true};
        gm_sim_block *block = gm_check_allocation(gpu, &note, NULL);
        if (block) {
            block->is_variable = true;
            written = gm_ranges_add(&block->initialized, gm_block_extent(block));
        }
    }
    return written;
}

/* Unloading waits for the module's kernels, so their uses need no other order. */
static void end_variables(gm_sim *gpu, gm_region *region) {
    uint64_t end = region->node.key + region->bytes;
    for (uint64_t at = region->node.key; at < end;) {
        gm_sim_block *block = gm_tree_ceiling(&gpu->checks.blocks, at);
        at = block ? block->node.key + 1 : end;
        if (block && block->node.key < end) {
            block->misfreed = true;
            gm_check_free(gpu, block->node.key, NULL, false);
        }
    }
    gm_sim_free_region(gpu, region);
}

static void empty_module(gm_sim *gpu, sim_module *module) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&module->functions, entry));) {
        free(gm_map_pointer(&gpu->card->functions, entry->number));
        gm_map_remove(&gpu->card->functions, entry->number);
    }
    if (module->variables) {
        end_variables(gpu, module->variables);
    }
    gm_map_free(&module->kernels);
    gm_map_free(&module->functions);
    gm_ptx_free(module->ptx);
}

gm_cu_result gm_sim_cuModuleLoadDataEx(gm_sim *gpu, gm_cu_module *module, const void *image,
                                       unsigned option_count, gm_cu_jit_option *options,
                                       void **values) {
    if (module == NULL || image == NULL ||
        (option_count > 0 && (options == NULL || values == NULL))) {
        return GM_CU_INVALID_VALUE;
    }
    if (is_binary(image)) {
        return GM_CU_NO_BINARY_FOR_GPU;
    }
    sim_module loaded = {0};
    gm_error error;
    gm_cu_result result = parse(image, &loaded.ptx, &error);
    if (result != GM_CU_SUCCESS) {
        write_log(gm_error_detail(&error), option_count, options, values);
        return result;
    }
    uint64_t handle;
    sim_module *made = index_kernels(&loaded) && place_variables(gpu, &loaded)
                           ? gm_sim_new_object(gpu, &gpu->card->modules, sizeof *made, &handle)
                           : NULL;
    if (made == NULL) {
        empty_module(gpu, &loaded);
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = loaded;
    *module = (gm_cu_module)handle;
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_cuModuleUnload(gm_sim *gpu, gm_cu_module module) {
    sim_module *found = module_of(gpu, module);
    if (found == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    gm_sim_drain(gpu);
    gm_watches_disarm(gpu);
    empty_module(gpu, found);
    gm_map_remove(&gpu->card->modules, (uintptr_t)module);
    free(found);
    return GM_CU_SUCCESS;
}

void gm_sim_end_modules(gm_sim *gpu) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&gpu->card->modules, entry));) {
        empty_module(gpu, entry->pointer);
    }
    gm_sim_free_objects(&gpu->card->modules);
    gm_map_free(&gpu->card->functions);
    gm_ptx_heap_destroy(gpu->card->kernel_heap);
    gpu->card->kernel_heap = NULL;
    gpu->card->heap_bytes = 0;
    gm_sim_free_objects(&gpu->card->heap_labels);
}

static gm_cu_result function_for(gm_sim *gpu, sim_module *module, size_t index,
                                 gm_cu_function *function) {
    gm_map_entry *entry = gm_map_insert(&module->functions, index);
    if (entry && entry->number == 0) {
        const gm_ptx_kernel *kernel = gm_ptx_kernel_at(module->ptx, index);
        gm_sim_function *made =
            gm_sim_new_object(gpu, &gpu->card->functions, sizeof *made, &entry->number);
        if (made) {
            *made = (gm_sim_function){module->ptx, kernel,
                                      GM_SIM_USUAL_SHARED_BYTES - kernel->shared_bytes, -1};
        }
    }
    if (entry == NULL || entry->number == 0) {
        return GM_CU_OUT_OF_MEMORY;
    }
    *function = (gm_cu_function)entry->number;
    return GM_CU_SUCCESS;
}

/* NULL if there is none. Otherwise `*index` is its index. */
static const gm_ptx_kernel *kernel_named(const sim_module *module, const char *name,
                                         size_t *index) {
    const gm_map_entry *first = gm_map_find(&module->kernels, gm_hash(gm_text_of(name), 0));
    for (size_t i = first ? first->number : SIZE_MAX; i < gm_ptx_kernel_count(module->ptx); i++) {
        if (strcmp(gm_ptx_kernel_at(module->ptx, i)->symbol.linked, name) == 0) {
            *index = i;
            return gm_ptx_kernel_at(module->ptx, i);
        }
    }
    return NULL;
}

gm_cu_result gm_sim_cuModuleGetFunction(gm_sim *gpu, gm_cu_function *function, gm_cu_module module,
                                        const char *name) {
    sim_module *found = module_of(gpu, module);
    if (found == NULL || function == NULL || name == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    size_t index;
    const gm_ptx_kernel *kernel = kernel_named(found, name, &index);
    if (kernel == NULL) {
        return GM_CU_NOT_FOUND;
    }
    return kernel->refusal ? GM_CU_INVALID_PTX : function_for(gpu, found, index, function);
}

gm_cu_result gm_sim_cuModuleGetGlobal(gm_sim *gpu, gm_cu_ptr *ptr, size_t *bytes,
                                      gm_cu_module module, const char *name) {
    const sim_module *found = module_of(gpu, module);
    if (found == NULL || name == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    size_t count;
    const gm_ptx_variable *variables = gm_ptx_variables(found->ptx, &count);
    for (size_t i = 0; i < count; i++) {
        if (found->variables == NULL || strcmp(variables[i].symbol.linked, name) != 0) {
            continue;
        }
        if (ptr) {
            *ptr = found->variables->node.key + variables[i].offset;
        }
        if (bytes) {
            *bytes = variables[i].bytes;
        }
        return GM_CU_SUCCESS;
    }
    return GM_CU_NOT_FOUND;
}

void gm_sim_explain_refusal(gm_sim *gpu, gm_cu_module module, const char *name, gm_error *error) {
    pthread_mutex_lock(&gpu->lock);
    const sim_module *found =
        gm_map_pointer(&gm_sim_maker_of(gpu, (uintptr_t)module)->modules, (uintptr_t)module);
    size_t index;
    const gm_ptx_kernel *kernel = found ? kernel_named(found, name, &index) : NULL;
    if (kernel && kernel->refusal) {
        gm_error_set(error, GM_COMPILE, "kernel '%.200s' cannot run on this device: %s",
                     kernel->name, kernel->refusal);
        error->driver_code = GM_CU_INVALID_PTX;
    }
    pthread_mutex_unlock(&gpu->lock);
}
