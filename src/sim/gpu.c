/* Creates and destroys software machines and their handles. */
#include "sim/gpu.h"

#include <stdlib.h>
#include <string.h>

enum {
    ORDINAL_SHIFT = 44 /* in a handle */
};

/* Guards the two below, and is taken before a machine's own lock. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static gm_map registry; /* cards, by ordinal */
static int next_ordinal;

static bool register_card(gm_card *card) {
    int ordinals = (1 << (64 - ORDINAL_SHIFT)) - GM_SIM_MOST_CARDS;
    card->ordinal = card->number;
    for (bool is_taken = !card->machine->options.is_process_wide; is_taken;
         is_taken = gm_map_find(&registry, (uint64_t)card->ordinal)) {
        card->ordinal = GM_SIM_MOST_CARDS + next_ordinal;
        next_ordinal = (next_ordinal + 1) % ordinals;
    }
    gm_map_entry *entry = gm_map_insert(&registry, (uint64_t)card->ordinal);
    if (entry) {
        entry->pointer = card;
    }
    return entry != NULL;
}

gm_sim *gm_sim_create(const gm_sim_options *options, gm_findings *findings) {
    int cards = options->cards > 0 ? options->cards : 1;
    assert(cards <= GM_SIM_MOST_CARDS);
    gm_sim *gpu = calloc(1, sizeof *gpu + (size_t)cards * sizeof(gm_card));
    if (gpu == NULL) {
        return NULL;
    }
    gpu->options = *options;
    gpu->findings = findings;
    gpu->card = gpu->cards;
    gpu->schedule.random.state = gm_mix(options->seed);
    gpu->checks.active = options->simulated;
    gpu->next_address = GM_SIM_FIRST_ADDRESS;
    /* So that a signal's handler can tell whether its own thread holds the lock. */
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&gpu->lock, options->is_process_wide ? &attributes : NULL);
    pthread_mutexattr_destroy(&attributes);

    pthread_mutex_lock(&registry_lock);
    int made = 0;
    for (; made < cards; made++) {
        gpu->cards[made] = (gm_card){.machine = gpu, .number = made};
        if (!register_card(&gpu->cards[made])) {
            break;
        }
    }
    gpu->options.cards = made;
    pthread_mutex_unlock(&registry_lock);
    if (made < cards) {
        gm_sim_destroy(gpu);
        return NULL;
    }
    return gpu;
}

void gm_sim_destroy(gm_sim *gpu) {
    pthread_mutex_lock(&registry_lock);
    for (int i = 0; i < gpu->options.cards; i++) {
        gm_map_remove(&registry, (uint64_t)gpu->cards[i].ordinal);
    }
    pthread_mutex_unlock(&registry_lock);

    gm_sim_fault(gpu, GM_CU_CONTEXT_IS_DESTROYED, "");
    for (int i = 0; i < gpu->options.cards; i++) {
        gpu->card = &gpu->cards[i];
        gm_sim_end_context(gpu);
    }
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
    /* Nobody can see what its queued work would do, so that is dropped as after a fault. */
    gm_card *card = gpu->card;
    gm_cu_result poison = card->poison;
    card->poison = GM_CU_CONTEXT_IS_DESTROYED;
    gm_sim_drain(gpu);
    card->poison = gpu->options.recoverable ? GM_CU_SUCCESS : poison;

    gm_watches_clear(gpu);
    gm_checks_forget_work(gpu);
    gm_sim_end_modules(gpu);
    gm_sim_end_streams(gpu);
    gm_sim_end_events(gpu);
    card->peers = 0;
    gm_region *region = gm_tree_ceiling(&gpu->regions, 0);
    while (region) {
        uint64_t next = region->node.key + 1;
        if (region->card == card &&
            (region->kind == GM_REGION_PLAIN || gm_region_is_on_host(region))) {
            gm_sim_imply_free(gpu, region, NULL);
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

gm_findings *gm_sim_findings(const gm_sim *gpu) {
    return gpu->findings;
}

int gm_sim_ordinal(const gm_sim *gpu, int card) {
    return gpu->cards[card].ordinal;
}

gm_cu_context gm_sim_context(const gm_sim *gpu, int card) {
    return gm_card_context(&gpu->cards[card]);
}

gm_card *gm_sim_card(gm_sim *gpu, int ordinal) {
    for (int i = 0; i < gpu->options.cards; i++) {
        if (gpu->cards[i].ordinal == ordinal) {
            return &gpu->cards[i];
        }
    }
    return NULL;
}

gm_card *gm_sim_maker_of(gm_sim *gpu, uint64_t handle) {
    gm_card *card = gm_sim_card(gpu, (int)(handle >> ORDINAL_SHIFT));
    return card ? card : gpu->card;
}

gm_card *gm_sim_acquire(int ordinal) {
    pthread_mutex_lock(&registry_lock);
    gm_card *card = gm_map_pointer(&registry, (uint64_t)ordinal);
    pthread_mutex_unlock(&registry_lock);
    if (card) {
        pthread_mutex_lock(&card->machine->lock);
        card->machine->card = card;
    }
    return card;
}

int gm_sim_count(void) {
    pthread_mutex_lock(&registry_lock);
    int count = (int)registry.count;
    pthread_mutex_unlock(&registry_lock);
    return count;
}

void *gm_sim_new_object(gm_sim *gpu, gm_map *table, size_t size, uint64_t *handle) {
    /* The low bits stay clear of 1 and 2, which name CUDA's default streams. */
    uint64_t number = (uint64_t)gpu->card->ordinal << ORDINAL_SHIFT | ++gpu->handles_made << 4;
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
    gm_sim_handles handles = {.memory_pools = gpu->pools.count, .host_bytes = gpu->host_bytes};
    for (const gm_card *card = gpu->cards; card < gpu->cards + gpu->options.cards; card++) {
        handles.streams += card->streams.count - card->thread_streams.count -
                           (card->default_stream != 0) - (card->closed_streams[0] != NULL) -
                           (card->closed_streams[1] != NULL);
        handles.events += card->events.count;
        handles.modules += card->modules.count;
    }
    pthread_mutex_unlock(&gpu->lock);
    return handles;
}

void gm_sim_calls(gm_sim *gpu, uint64_t counts[GM_CALL_COUNT]) {
    pthread_mutex_lock(&gpu->lock);
    memcpy(counts, gpu->injections.calls, GM_CALL_COUNT * sizeof *counts);
    pthread_mutex_unlock(&gpu->lock);
}
