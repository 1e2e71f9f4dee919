/* The failures injected into a GPU's calls. One waits for the count of calls that it starts at, and
 * is then due. Of those that are due for a call, the oldest fails it. */
#include <stdlib.h>

#include "sim/gpu.h"

enum {
    CALL_SHIFT = 52
};

/* No program makes this many calls. */
#define NEVER ((UINT64_C(1) << CALL_SHIFT) - 1)

/* node.key is of its call and its number among the injections. */
typedef struct planned {
    gm_tree_node node;
    struct planned *next; /* that starts at the same count */
    uint64_t times;
    gm_cu_result error;
} planned;

static uint64_t key_of(gm_call call, uint64_t number) {
    return (uint64_t)call << CALL_SHIFT | gm_min(number, NEVER);
}

static bool add(gm_injections *all, gm_sim_injection what) {
    uint64_t start = key_of(what.call, all->calls[what.call] + gm_min(what.after, NEVER));
    planned *made = malloc(sizeof *made);
    gm_map_entry *entry = made ? gm_map_insert(&all->waiting, start) : NULL;
    if (entry == NULL) {
        free(made);
        return false;
    }
    *made =
        (planned){{.key = key_of(what.call, all->made++)}, entry->pointer, what.times, what.error};
    entry->pointer = made;
    return true;
}

bool gm_sim_inject(gm_sim *gpu, gm_sim_injection injection) {
    pthread_mutex_lock(&gpu->lock);
    bool added = injection.times == 0 || add(&gpu->injections, injection);
    pthread_mutex_unlock(&gpu->lock);
    return added;
}

void gm_sim_share_injection(gm_sim *gpu, gm_sim_injection injection, _Atomic uint64_t *uses) {
    gpu->injections.shared = injection;
    gpu->injections.shared_uses = uses;
}

static void count_shared(gm_injections *all, gm_call call) {
    gm_sim_injection now = all->shared;
    if (all->shared_uses && call == now.call && (*all->shared_uses)++ == now.after) {
        now.after = 0;
        add(all, now); /* if this fails, the run says that it never came to the call */
    }
}

static void make_due(gm_injections *all, planned *list) {
    for (; list; list = list->next) {
        gm_tree_insert(&all->due, &list->node);
    }
}

/* Counts a call, and gives the oldest injection that is due for it, or NULL. */
static planned *count_call(gm_injections *all, gm_call call) {
    uint64_t start = key_of(call, all->calls[call]++);
    if (all->waiting.count > 0) {
        make_due(all, gm_map_pointer(&all->waiting, start));
        gm_map_remove(&all->waiting, start);
    }
    planned *first = all->due.root ? gm_tree_ceiling(&all->due, key_of(call, 0)) : NULL;
    return first && first->node.key <= key_of(call, NEVER) ? first : NULL;
}

static void end_injection(gm_injections *all, planned *spent) {
    gm_tree_remove(&all->due, &spent->node);
    free(spent);
}

gm_cu_result gm_sim_admit(gm_sim *gpu, gm_call call) {
    count_shared(&gpu->injections, call);
    planned *chosen = count_call(&gpu->injections, call);
    planned *general = count_call(&gpu->injections, GM_CALL_COUNT);
    if (chosen == NULL || (general && (general->node.key & NEVER) < (chosen->node.key & NEVER))) {
        chosen = general;
    }
    if (chosen == NULL) {
        return GM_CU_SUCCESS;
    }
    gm_cu_result result = chosen->error;
    gpu->injections.delivered++;
    if (--chosen->times == 0) {
        end_injection(&gpu->injections, chosen);
    }
    if (gm_cu_is_sticky(result)) {
        gm_sim_fault(gpu, result, "");
    }
    return result;
}

void gm_injections_free(gm_injections *all) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&all->waiting, entry));) {
        make_due(all, entry->pointer);
    }
    gm_map_free(&all->waiting);
    while (all->due.root) {
        end_injection(all, (planned *)all->due.root);
    }
}
