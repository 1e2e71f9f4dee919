/* Streams, and the work that only takes time. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "sim/attributes.h"
#include "sim/gpu.h"

enum {
    /* Past this many closed streams that the host never waited for, the oldest one's slot is taken
     * anyway. Its work then counts as part of the new stream's, and the findings say that a race
     * may have been missed. */
    MOST_UNSETTLED = 8192,
    PER_THREAD = 2 /* the last handle of a default stream, after NULL and CU_STREAM_LEGACY */
};

static void push_slot(gm_schedule *schedule, uint32_t *list, uint32_t index) {
    schedule->slots.items[index].next = *list;
    *list = index;
}

/* Moves closed slots to the spare list. It runs again after as many closes as slots remain. */
static void sift_closed_slots(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    bool has_forgotten = false;
    size_t kept = 0;
    for (uint32_t *link = &schedule->closed_slots; *link;) {
        uint32_t index = *link;
        gm_slot *slot = &schedule->slots.items[index];
        bool is_unsettled = !gm_moment_knows(&schedule->host, index, slot->last_work, GM_VISIBLE);
        if (kept < MOST_UNSETTLED && is_unsettled) {
            kept++;
            link = &slot->next;
        } else {
            has_forgotten |= is_unsettled;
            *link = slot->next;
            push_slot(schedule, &schedule->spare_slots, index);
        }
    }
    schedule->closes_until_sift = kept;
    if (has_forgotten && gpu->checks.active) {
        gm_findings_omit(gpu->findings);
    }
}

/* Ensures that there is a spare slot. False if the host is out of memory. */
static bool stock_slot(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    if (schedule->spare_slots == 0 && schedule->closes_until_sift == 0) {
        sift_closed_slots(gpu);
    }
    /* The first to be made is the host's. */
    while (schedule->spare_slots == 0) {
        if (!GM_ARRAY_PUSH(&schedule->slots, (gm_slot){0})) {
            return false;
        }
        schedule->spare_slots = (uint32_t)schedule->slots.count - 1;
    }
    return true;
}

gm_cu_result gm_sim_cuStreamCreate(gm_sim *gpu, gm_cu_stream *stream, unsigned flags) {
    return gm_sim_cuStreamCreateWithPriority(gpu, stream, flags, 0);
}

gm_cu_result gm_sim_cuStreamCreateWithPriority(gm_sim *gpu, gm_cu_stream *stream, unsigned flags,
                                               int priority) {
    if (stream == NULL || flags > GM_CU_STREAM_NON_BLOCKING) {
        return GM_CU_INVALID_VALUE;
    }
    gm_schedule *schedule = &gpu->schedule;
    uint64_t handle;
    gm_sim_stream *made =
        stock_slot(gpu) ? gm_sim_new_object(gpu, &gpu->card->streams, sizeof *made, &handle) : NULL;
    if (made == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_slot *slot = &schedule->slots.items[schedule->spare_slots];
    slot->opened_at = ++schedule->serial;
    made->now = (gm_moment){
        .slot = schedule->spare_slots, .tick = slot->opened_at, .step = slot->last_work};
    schedule->spare_slots = slot->next;
    made->card = gpu->card;
    made->priority = priority > 0                         ? 0
                     : priority < GM_SIM_HIGHEST_PRIORITY ? GM_SIM_HIGHEST_PRIORITY
                                                          : priority;
    made->id = gpu->streams_made++;
    made->blocking = flags != GM_CU_STREAM_NON_BLOCKING;
    *stream = (gm_cu_stream)handle;
    return GM_CU_SUCCESS;
}

static gm_map *table_of(gm_sim *gpu, gm_cu_stream handle) {
    return &gm_sim_maker_of(gpu, (uintptr_t)handle)->streams;
}

gm_sim_stream *gm_sim_find_stream(gm_sim *gpu, gm_cu_stream handle) {
    return gm_map_pointer(table_of(gpu, handle), (uintptr_t)handle);
}

/* Where the handle of a default stream is kept. NULL if the host is out of memory. */
static uint64_t *place_of_default(gm_card *card, bool is_per_thread) {
    /* Unlike a thread's id, its number is never used again. */
    static atomic_uint_fast64_t threads;
    static _Thread_local uint64_t number;
    if (!is_per_thread) {
        return &card->default_stream;
    }
    number = number ? number : ++threads;
    gm_map_entry *entry = gm_map_insert(&card->thread_streams, number);
    return entry ? &entry->number : NULL;
}

/* The stream's own handle, which is made now for a default stream. 0 if that fails. */
static uint64_t own_handle(gm_sim *gpu, gm_cu_stream handle) {
    if ((uintptr_t)handle > PER_THREAD) {
        return (uintptr_t)handle;
    }
    bool is_per_thread = handle ? (uintptr_t)handle == PER_THREAD : gm_sim_null_is_per_thread();
    uint64_t *place = place_of_default(gpu->card, is_per_thread);
    gm_cu_stream made;
    if (place && *place == 0 && gm_sim_cuStreamCreate(gpu, &made, 0) == GM_CU_SUCCESS) {
        *place = (uintptr_t)made;
        if (gm_sim_foreign_call()) {
            gm_sim_do_label_stream(
                gpu, made, is_per_thread ? "the default stream of thread" : "the default stream",
                is_per_thread ? gpu->card->thread_streams.count : 0);
        }
    }
    return place ? *place : 0;
}

gm_sim_stream *gm_sim_stream_of(gm_sim *gpu, gm_cu_stream handle) {
    uint64_t own = own_handle(gpu, handle);
    return own ? gm_sim_object(gpu, table_of(gpu, (gm_cu_stream)own), own, "a stream") : NULL;
}

gm_cu_result gm_sim_do_describe_stream(gm_sim *gpu, gm_cu_stream stream,
                                       gm_sim_stream_facts *facts) {
    const gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    uint64_t own = own_handle(gpu, stream);
    *facts = (gm_sim_stream_facts){own, found->id, found->blocking ? 0 : GM_CU_STREAM_NON_BLOCKING,
                                   found->card->number, own == found->card->default_stream};
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_do_label_stream(gm_sim *gpu, gm_cu_stream stream, const char *noun,
                                    uint64_t id) {
    gm_sim_stream *found = gm_sim_find_stream(gpu, stream);
    if (found) {
        found->noun = noun;
        found->id = id;
    }
    return found ? GM_CU_SUCCESS : GM_CU_INVALID_HANDLE;
}

gm_cu_result gm_sim_cuStreamGetPriority(gm_sim *gpu, gm_cu_stream stream, int *priority) {
    const gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL || priority == NULL) {
        return found ? GM_CU_INVALID_VALUE : GM_CU_INVALID_HANDLE;
    }
    *priority = found->priority;
    return GM_CU_SUCCESS;
}

/* No handle is used twice, so it serves as the id. */
gm_cu_result gm_sim_cuStreamGetId(gm_sim *gpu, gm_cu_stream stream, unsigned long long *id) {
    return gm_sim_stream_of(gpu, stream) ? gm_sim_answer(id, own_handle(gpu, stream))
                                         : GM_CU_INVALID_HANDLE;
}

void gm_sim_name_stream(gm_sim *gpu, gm_cu_stream stream, uint64_t id) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_do_label_stream(gpu, stream, gpu->options.is_process_wide ? "gpumem's stream" : NULL,
                           id);
    pthread_mutex_unlock(&gpu->lock);
}

bool gm_sim_has_awaited_stream(gm_sim *gpu, gm_cu_stream stream) {
    pthread_mutex_lock(&gpu->lock);
    const gm_sim_stream *found = gm_sim_find_stream(gpu, stream);
    bool awaited = found && gm_sim_has_awaited(gpu, &found->now);
    pthread_mutex_unlock(&gpu->lock);
    return awaited;
}

/* The default stream and the blocking streams wait for each other. */
static bool follow_blocking_streams(gm_sim *gpu, gm_sim_stream *stream) {
    const gm_card *card = stream->card;
    const gm_sim_stream *legacy = gm_map_pointer(&card->streams, card->default_stream);
    if (stream != legacy) {
        return legacy == NULL || gm_sim_follow(gpu, stream, &legacy->now, false);
    }
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&card->streams, entry));) {
        const gm_sim_stream *other = entry->pointer;
        if (other->blocking && !gm_sim_follow(gpu, stream, &other->now, false)) {
            return false;
        }
    }
    return true;
}

bool gm_sim_catch_up(gm_sim *gpu, gm_sim_stream *stream) {
    return gm_sim_follow(gpu, stream, &gpu->schedule.host, false) &&
           gm_sim_follow(gpu, stream, &stream->card->last_peer_copy, false) &&
           (!stream->blocking || follow_blocking_streams(gpu, stream));
}

static bool follow_card(gm_sim *gpu, gm_sim_stream *stream, const gm_card *card) {
    bool fits = gm_sim_follow(gpu, stream, &card->last_peer_copy, false);
    for (gm_map_entry *entry = NULL; fits && (entry = gm_map_next(&card->streams, entry));) {
        fits = gm_sim_follow(gpu, stream, &((gm_sim_stream *)entry->pointer)->now, false);
    }
    return fits;
}

gm_cu_result gm_sim_submit_across(gm_sim *gpu, gm_sim_stream *stream, gm_work *work,
                                  uint32_t cards) {
    for (uint32_t rest = cards; rest != 0; rest &= rest - 1) {
        if (!follow_card(gpu, stream, &gpu->cards[__builtin_ctz(rest)])) {
            gm_checks_give_up(gpu);
        }
    }
    gm_cu_result result = gm_sim_submit(gpu, stream, work);
    for (uint32_t rest = cards; rest != 0; rest &= rest - 1) {
        gm_moment *last = &gpu->cards[__builtin_ctz(rest)].last_peer_copy;
        gm_moment_clear(last);
        *last = gm_moment_copy(stream->now);
    }
    return result;
}

static void end_stream(gm_sim *gpu, gm_sim_stream *stream) {
    gm_schedule *schedule = &gpu->schedule;
    push_slot(schedule, &schedule->closed_slots, stream->now.slot);
    schedule->closes_until_sift -= schedule->closes_until_sift > 0;
    gm_moment_clear(&stream->now);
}

/* A wait for one card of several must cover the streams that it no longer has, and the default
 * stream must go on following those that were blocking. */
static bool remember_closed(gm_sim *gpu, const gm_sim_stream *stream) {
    gm_card *card = stream->card;
    if ((gpu->options.cards == 1 && !stream->blocking) || gm_sim_has_awaited(gpu, &stream->now)) {
        return true;
    }
    gm_sim_stream **closed = &card->closed_streams[stream->blocking];
    if (*closed == NULL) {
        gm_card *caller = gpu->card;
        gm_cu_stream made;
        gpu->card = card;
        if (gm_sim_cuStreamCreate(gpu, &made, stream->blocking ? 0 : GM_CU_STREAM_NON_BLOCKING) ==
            GM_CU_SUCCESS) {
            *closed = gm_sim_find_stream(gpu, made);
        }
        gpu->card = caller;
    }
    return *closed && gm_sim_follow(gpu, *closed, &stream->now, false);
}

gm_cu_result gm_sim_cuStreamDestroy(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_object(gpu, table_of(gpu, stream), (uintptr_t)stream, "a stream");
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    if (!remember_closed(gpu, found)) {
        gm_sim_drain(gpu);
        gm_checks_give_up(gpu);
    }
    end_stream(gpu, found);
    gm_map_remove(&found->card->streams, (uintptr_t)stream);
    free(found);
    return GM_CU_SUCCESS;
}

void gm_sim_end_streams(gm_sim *gpu) {
    gm_card *card = gpu->card;
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&card->streams, entry));) {
        end_stream(gpu, entry->pointer);
    }
    gm_sim_free_objects(&card->streams);
    gm_moment_clear(&card->last_peer_copy);
    card->default_stream = 0;
    gm_map_free(&card->thread_streams);
    card->thread_streams = (gm_map){0};
    card->closed_streams[0] = card->closed_streams[1] = NULL;
}

static int by_slot(const void *one, const void *other) {
    uint32_t left = (*(gm_sim_stream *const *)one)->now.slot;
    uint32_t right = (*(gm_sim_stream *const *)other)->now.slot;
    return (left > right) - (left < right);
}

/* Sorted, since the table's order depends on the card's ordinal, and a run only on its seed. */
static gm_cu_result await_card(gm_sim *gpu, const gm_card *card) {
    const gm_map *table = &card->streams;
    gm_sim_stream **streams = malloc((table->count + 1) * sizeof(gm_sim_stream *));
    if (streams == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    size_t count = 0;
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(table, entry));) {
        streams[count++] = entry->pointer;
    }
    qsort(streams, count, sizeof(gm_sim_stream *), by_slot);
    for (size_t i = 0; i < count; i++) {
        gm_sim_await(gpu, streams[i]->now);
    }
    free(streams);
    return gm_sim_await(gpu, card->last_peer_copy);
}

gm_cu_result gm_sim_await_cards(gm_sim *gpu, uint32_t cards) {
    if (gpu->options.cards == 1) {
        return gm_sim_await_all(gpu);
    }
    gm_cu_result result = GM_CU_SUCCESS;
    for (; cards != 0 && result == GM_CU_SUCCESS; cards &= cards - 1) {
        result = await_card(gpu, &gpu->cards[__builtin_ctz(cards)]);
    }
    return result;
}

gm_cu_result gm_sim_cuCtxSynchronize(gm_sim *gpu) {
    gm_cu_result result = gm_sim_await_cards(gpu, gm_card_bit(gpu->card));
    gm_sim_shrink_pools(gpu, false);
    return result;
}

gm_cu_result gm_sim_cuStreamQuery(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    return gm_sim_catch_up(gpu, found) ? gm_sim_poll(gpu, found->now) : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result gm_sim_cuStreamSynchronize(gm_sim *gpu, gm_cu_stream stream) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    gm_sim_shrink_pools(gpu, false);
    return gm_sim_catch_up(gpu, found) ? gm_sim_await(gpu, found->now) : GM_CU_OUT_OF_MEMORY;
}

/* A host function, or without one a delay. */
typedef struct {
    gm_work work;
    gm_cu_host_function function;
    void *argument;
    uint64_t nanos;
} pause_work;

static void run_pause(gm_sim *gpu, gm_work *work) {
    pause_work *self = (pause_work *)work;
    if (work->is_urgent) {
        /* It can tell any thread of the host that its stream has got this far. */
        gm_moment reached = work->moment;
        reached.tick -= work->needs_runner; /* that one is not over when this returns */
        gm_sim_tell_host(gpu, &reached);
    }
    if (work->needs_runner) {
        gpu->schedule.host_function = work;
        gpu->schedule.host_function_start = gm_clock_steady();
        if (gpu->runner->can_watch()) {
            gm_watches_arm(gpu);
        }
        gpu->runner->start(self->function, self->argument, work->actor.origin);
        return;
    }
    if (self->function) {
        uint64_t start = gm_clock_steady();
        self->function(self->argument);
        self->nanos = gm_clock_steady() - start;
    }
    gpu->schedule.nanos += self->nanos;
}

static gm_cu_result submit_pause(gm_sim *gpu, gm_cu_stream stream, gm_cu_host_function function,
                                 void *argument, uint64_t nanos) {
    gm_sim_stream *found = gm_sim_stream_of(gpu, stream);
    if (found == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    pause_work *self = gm_work_new(sizeof *self, "delay", run_pause);
    if (self) {
        self->function = function;
        self->argument = argument;
        self->nanos = nanos;
        self->work.is_urgent = gm_sim_foreign_call() != NULL;
        self->work.needs_runner = self->work.is_urgent && function && gpu->runner;
    }
    return gm_sim_submit(gpu, found, (gm_work *)self);
}

gm_cu_result gm_sim_cuLaunchHostFunc(gm_sim *gpu, gm_cu_stream stream, gm_cu_host_function function,
                                     void *data) {
    if (function == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    if (gpu->options.simulated) {
        return submit_pause(gpu, stream, function, data, 0);
    }
    if (gm_sim_stream_of(gpu, stream) == NULL) {
        return GM_CU_INVALID_HANDLE;
    }
    /* One thread's delay must not hold up the others. */
    pthread_mutex_unlock(&gpu->lock);
    function(data);
    pthread_mutex_lock(&gpu->lock);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_delay(gm_sim *gpu, gm_cu_stream stream, uint64_t nanos) {
    pthread_mutex_lock(&gpu->lock);
    gpu->card = gm_sim_maker_of(gpu, (uintptr_t)stream);
    gm_cu_result result = gm_sim_admit(gpu, GM_CALL_cuLaunchHostFunc);
    result = gpu->card->poison != GM_CU_SUCCESS ? gpu->card->poison : result;
    result = result == GM_CU_SUCCESS ? submit_pause(gpu, stream, NULL, NULL, nanos) : result;
    pthread_mutex_unlock(&gpu->lock);
    return result;
}
