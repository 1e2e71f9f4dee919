/* Queues work and decides when it runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

enum {
    MOST_QUEUED = 4096
};

#define MOST_QUEUED_BYTES (64 * GM_MIB)

static _Thread_local unsigned hidden_depth;
static _Thread_local gm_sim_origin thread_origin;

void gm_sim_hide(void) {
    hidden_depth++;
}

void gm_sim_unhide(void) {
    hidden_depth--;
}

bool gm_sim_is_hidden(void) {
    return hidden_depth > 0;
}

void gm_sim_set_origin(const char *file, int line) {
    /* The end of a long path says the most. */
    size_t length = strlen(file);
    size_t room = sizeof thread_origin.text - sizeof ":2147483647";
    const char *cut = "";
    if (length > room) {
        cut = "...";
        file += length - room + strlen(cut);
        const char *slash = strchr(file, '/');
        file = slash ? slash : file;
    }
    snprintf(thread_origin.text, sizeof thread_origin.text, line > 0 ? "%s%s:%d" : "%s%s", cut,
             file, line);
}

gm_sim_origin gm_sim_get_origin(void) {
    return thread_origin;
}

void gm_sim_swap_origin(gm_sim_origin *origin) {
    gm_sim_origin other = thread_origin;
    thread_origin = *origin;
    *origin = other;
}

gm_actor gm_sim_new_actor(gm_sim *gpu, const gm_sim_stream *stream) {
    gm_actor actor = {.serial = ++gpu->schedule.serial, .stream_id = stream ? stream->id : 0};
    memcpy(actor.origin, thread_origin.text, sizeof actor.origin);
    return actor;
}

void *gm_work_new(size_t size, const char *name, void (*run)(gm_sim *, gm_work *)) {
    gm_work *work = calloc(1, size);
    if (work) {
        work->run = run;
        work->owners = 1;
        work->hidden = gm_sim_is_hidden();
        memcpy(work->name, name, gm_text_prefix(gm_text_of(name), sizeof work->name - 1));
    }
    return work;
}

void gm_work_release(gm_work *work) {
    if (--work->owners == 0) {
        free(work);
    }
}

static void end_work(gm_work *work) {
    gm_moment_clear(&(gm_moment){.waited = work->moment.waited});
    work->moment.waited = NULL;
    free(work->data);
    work->data = NULL;
    gm_work_release(work);
}

void gm_sim_fault(gm_sim *gpu, gm_cu_result code, const char *cause) {
    if (gpu->poison == GM_CU_SUCCESS) {
        gpu->poison = code;
        snprintf(gpu->poison_cause, sizeof gpu->poison_cause, "%s", cause);
    }
}

static bool waits_are_over(const gm_schedule *schedule, const gm_vector *waited) {
    for (uint32_t slot = 0; waited && slot < waited->slots; slot++) {
        if (schedule->slots.items[slot].done < waited->known[slot][GM_REAL]) {
            return false;
        }
    }
    return true;
}

static bool has_passed(const gm_sim *gpu, gm_moment moment) {
    const gm_schedule *schedule = &gpu->schedule;
    return (moment.number == 0 || schedule->slots.items[moment.slot].done >= moment.number) &&
           waits_are_over(schedule, moment.waited);
}

/* Work waits only for older work, so while any is queued some is ready. */
static gm_slot *pick_ready_slot(gm_schedule *schedule) {
    gm_slot *chosen = NULL;
    uint64_t ready = 0;
    for (size_t i = 0; i < schedule->slots.count; i++) {
        gm_slot *slot = &schedule->slots.items[i];
        if (slot->first && waits_are_over(schedule, slot->first->moment.waited) &&
            (++ready == 1 || gm_random_below(&schedule->random, ready) == 0)) {
            chosen = slot;
        }
    }
    return chosen;
}

static void run_one(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    gm_slot *slot = pick_ready_slot(schedule);
    if (slot == NULL) {
        return;
    }
    gm_work *work = slot->first;
    if (gpu->poison == GM_CU_SUCCESS) {
        work->run(gpu, work);
    }
    slot->first = work->next;
    slot->done++;
    schedule->queued--;
    schedule->queued_bytes -= work->data_bytes;
    end_work(work);
}

uint64_t gm_sim_oldest_queued(const gm_sim *gpu) {
    uint64_t oldest = UINT64_MAX;
    for (size_t i = 0; gpu->schedule.queued > 0 && i < gpu->schedule.slots.count; i++) {
        const gm_work *first = gpu->schedule.slots.items[i].first;
        oldest = first ? gm_min(oldest, first->actor.serial) : oldest;
    }
    return oldest;
}

void gm_sim_run_before(gm_sim *gpu, uint64_t serial) {
    while (gm_sim_oldest_queued(gpu) < serial) {
        run_one(gpu);
    }
    gm_sim_bury_regions(gpu);
}

void gm_sim_drain(gm_sim *gpu) {
    gm_sim_run_before(gpu, UINT64_MAX);
}

static void enqueue(gm_schedule *schedule, gm_sim_stream *stream, gm_work *work) {
    gm_slot *slot = &schedule->slots.items[stream->now.slot];
    stream->now.number = ++slot->submitted;
    work->moment = gm_moment_copy(stream->now);
    *(slot->first ? &slot->last->next : &slot->first) = work;
    slot->last = work;
    schedule->queued++;
    schedule->queued_bytes += work->data_bytes;
    schedule->idle_queries = 0;
}

gm_cu_result gm_sim_submit(gm_sim *gpu, gm_sim_stream *stream, gm_work *work) {
    if (work == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    if (!gpu->options.simulated) {
        work->run(gpu, work);
        end_work(work);
        return GM_CU_SUCCESS;
    }
    if (!gm_sim_catch_up(gpu, stream)) {
        end_work(work);
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_shadow_sweep(gpu);
    gm_schedule *schedule = &gpu->schedule;
    work->actor = gm_sim_new_actor(gpu, stream);
    enqueue(schedule, stream, work);
    while (schedule->queued > MOST_QUEUED || schedule->queued_bytes > MOST_QUEUED_BYTES) {
        run_one(gpu);
    }
    gm_sim_bury_regions(gpu);
    return GM_CU_SUCCESS;
}

gm_cu_result gm_sim_await(gm_sim *gpu, gm_moment moment) {
    while (!has_passed(gpu, moment)) {
        run_one(gpu);
    }
    gm_sim_bury_regions(gpu);
    gpu->schedule.host_waits++;
    if (!gm_moment_wait(&gpu->schedule.host, moment, gm_sim_is_hidden())) {
        return GM_CU_OUT_OF_MEMORY;
    }
    return gpu->poison;
}

gm_cu_result gm_sim_poll(gm_sim *gpu, gm_moment moment) {
    if (has_passed(gpu, moment)) {
        return gm_sim_await(gpu, moment);
    }
    /* More with each query in a row, so that a polling loop ends soon however long the queue. */
    gm_schedule *schedule = &gpu->schedule;
    uint64_t most = UINT64_C(2) << gm_min(schedule->idle_queries++, 12);
    for (uint64_t count = 1 + gm_random_below(&schedule->random, most); count > 0; count--) {
        run_one(gpu);
    }
    return GM_CU_NOT_READY;
}

void gm_sim_settle(gm_sim *gpu) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_drain(gpu);
    gm_check_report_suspects(gpu);
    pthread_mutex_unlock(&gpu->lock);
}
