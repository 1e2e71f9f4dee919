/* Creates and destroys software GPUs and their handles. */
#include "sim/gpu.h"

#include <stdlib.h>
#include <string.h>

/* Guards the two below, and is taken before a GPU's own lock. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static gm_map registry;
static int next_ordinal;

gm_sim *gm_sim_create(const gm_sim_options *options, gm_findings *findings) {
    gm_sim *gpu = calloc(1, sizeof *gpu);
    if (gpu == NULL) {
        return NULL;
    }
    gpu->options = *options;
    gpu->findings = findings;
    gpu->schedule.random.state = gm_mix(options->seed);
    gpu->checks.active = options->simulated;
    gpu->next_address = GM_SIM_FIRST_ADDRESS;
    pthread_mutex_init(&gpu->lock, NULL);

    pthread_mutex_lock(&registry_lock);
    do {
        gpu->ordinal = next_ordinal;
        next_ordinal = (next_ordinal + 1) % (1 << 20);
    } while (gm_map_find(&registry, (uint64_t)gpu->ordinal));
    gm_map_entry *entry = gm_map_insert(&registry, (uint64_t)gpu->ordinal);
    if (entry) {
        entry->pointer = gpu;
    }
    pthread_mutex_unlock(&registry_lock);
    if (entry == NULL) {
        free(gpu);
        return NULL;
    }
    return gpu;
}

void gm_sim_destroy(gm_sim *gpu) {
    pthread_mutex_lock(&registry_lock);
    gm_map_remove(&registry, (uint64_t)gpu->ordinal);
    pthread_mutex_unlock(&registry_lock);

    gm_sim_end_context(gpu);
    while (gpu->regions.root) {
        gm_sim_free_region(gpu, (gm_region *)gpu->regions.root);
    }
    gm_sim_free_objects(&gpu->pools);
    gm_sim_free_objects(&gpu->physicals);
    gm_checks_free(gpu);
    gm_schedule_free(&gpu->schedule);
    gm_injections_free(&gpu->injections);
    pthread_mutex_destroy(&gpu->lock);
    free(gpu);
}

void gm_sim_end_context(gm_sim *gpu) {
    /* Nobody can see what queued work would do, so it is dropped as after a fault. */
    gm_cu_result poison = gpu->poison;
    gpu->poison = GM_CU_CONTEXT_IS_DESTROYED;
    gm_sim_drain(gpu);
    gpu->poison = gpu->options.recoverable ? GM_CU_SUCCESS : poison;
    if (gpu->poison == GM_CU_SUCCESS) {
        gpu->poison_cause[0] = '\0';
    }

    gm_checks_forget_work(gpu);
    gm_sim_end_modules(gpu);
    gm_sim_end_streams(gpu);
    gm_sim_end_events(gpu);
    gm_sim_end_host_memory(gpu);
    gm_region *region = gm_tree_ceiling(&gpu->regions, 0);
    while (region) {
        uint64_t next = region->node.key + 1;
        if (region->kind == GM_REGION_PLAIN) {
            gm_sim_free_region(gpu, region);
        }
        region = gm_tree_ceiling(&gpu->regions, next);
    }
}

void gm_sim_explain_poison(gm_sim *gpu, gm_error *error) {
    pthread_mutex_lock(&gpu->lock);
    if (gpu->poison_cause[0] != '\0') {
        gm_error_append(error, ": %s", gpu->poison_cause);
    }
    pthread_mutex_unlock(&gpu->lock);
}

int gm_sim_ordinal(const gm_sim *gpu) {
    return gpu->ordinal;
}

gm_sim *gm_sim_acquire(int ordinal) {
    pthread_mutex_lock(&registry_lock);
    gm_sim *gpu = gm_map_pointer(&registry, (uint64_t)ordinal);
    pthread_mutex_unlock(&registry_lock);
    if (gpu) {
        pthread_mutex_lock(&gpu->lock);
    }
    return gpu;
}

int gm_sim_count(void) {
    pthread_mutex_lock(&registry_lock);
    int count = (int)registry.count;
    pthread_mutex_unlock(&registry_lock);
    return count;
}

void *gm_sim_new_object(gm_sim *gpu, gm_map *table, size_t size, uint64_t *handle) {
    /* The low bits stay clear of 1 and 2, which name CUDA's default streams. */
    uint64_t number = (uint64_t)gpu->ordinal << 44 | ++gpu->handles_made << 4;
    void *object = calloc(1, size);
    gm_map_entry *entry = object ? gm_map_insert(table, number) : NULL;
    if (entry == NULL) {
        free(object);
        return NULL;
    }
    entry->pointer = object;
    *handle = number;
    return object;
}

void *gm_sim_object(gm_sim *gpu, const gm_map *table, uint64_t handle, const char *what) {
    void *object = gm_map_pointer(table, handle);
    if (object == NULL) {
        gm_sim_misuse(gpu, "the driver was given %s that was destroyed or is not this device's",
                      what);
    }
    return object;
}

void gm_sim_free_objects(gm_map *table) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(table, entry));) {
        free(entry->pointer);
    }
    gm_map_free(table);
}

gm_sim_handles gm_sim_count_handles(gm_sim *gpu) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_handles handles = {
        .streams = gpu->streams.count - (gpu->schedule.default_stream != 0),
        .events = gpu->events.count,
        .modules = gpu->modules.count,
        .memory_pools = gpu->pools.count,
    };
    pthread_mutex_unlock(&gpu->lock);
    return handles;
}

void gm_sim_calls(gm_sim *gpu, uint64_t counts[GM_CALL_COUNT]) {
    pthread_mutex_lock(&gpu->lock);
    memcpy(counts, gpu->injections.calls, GM_CALL_COUNT * sizeof *counts);
    pthread_mutex_unlock(&gpu->lock);
}
