/* Queues work and decides when it runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "sim/gpu.h"

enum {
    MOST_QUEUED = 4096
};

#define MOST_QUEUED_BYTES (64 * GM_MIB)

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
    gm_moment place = {.slot = work->moment.slot, .number = work->moment.number};
    gm_moment_clear(&work->moment);
    work->moment = place;
    free(work->data);
    work->data = NULL;
    gm_work_release(work);
}

void gm_sim_run_on_host(gm_sim *gpu, gm_work *work) {
    gm_moment *host = &gpu->schedule.host;
    gm_watches_disarm(gpu);
    work->actor = gm_sim_new_actor(gpu, NULL);
    work->actor.is_host = true;
    host->number = host->tick = work->actor.serial;
    work->moment = gm_moment_copy(*host);
    work->run(gpu, work);
    end_work(work);
}

void gm_sim_fault(gm_sim *gpu, gm_cu_result code, const char *cause) {
    if (gpu->card->poison == GM_CU_SUCCESS) {
        int length = gpu->options.cards > 1 && cause[0] != '\0'
                         ? sprintf(gpu->poison_cause, "on GPU %d, ", gpu->card->number)
                         : 0;
        snprintf(gpu->poison_cause + length, sizeof gpu->poison_cause - (size_t)length, "%s",
                 cause);
    }
    for (gm_card *card = gpu->cards; card < gpu->cards + gpu->options.cards; card++) {
        card->poison = card->poison == GM_CU_SUCCESS ? code : card->poison;
    }
}

/* NULL if it has ended. */
static gm_step *queued_step(const gm_schedule *schedule, uint64_t serial) {
    gm_step *step = gm_tree_floor(&schedule->steps, serial);
    return step && step->node.key == serial ? step : NULL;
}

static void add_step(gm_schedule *schedule, gm_step *step, uint64_t serial) {
    step->node.key = serial;
    gm_tree_insert(&schedule->steps, &step->node);
    schedule->queued++;
}

static void put_behind(gm_step *step, gm_step *earlier) {
    assert(step->unmet < GM_COUNT(step->links));
    gm_link *link = &step->links[step->unmet++];
    *link = (gm_link){earlier->followers, step};
    earlier->followers = link;
}

/* Takes the step out of the queue, and puts its followers in front of `rest`. */
static gm_link *remove_step(gm_schedule *schedule, gm_step *step, gm_link *rest) {
    assert(step->unmet == 0 && schedule->queued > 0);
    gm_tree_remove(&schedule->steps, &step->node);
    schedule->queued--;
    for (gm_link *link = step->followers, *next; link; link = next) {
        next = link->next;
        link->next = rest;
        rest = link;
    }
    return rest;
}

static void end_step(gm_schedule *schedule, gm_step *ended) {
    for (gm_link *link = remove_step(schedule, ended, NULL); link;) {
        gm_step *step = link->step;
        link = link->next;
        if (--step->unmet > 0) {
            continue;
        }
        if (step->is_join) {
            link = remove_step(schedule, step, link);
            free(step);
        } else {
            schedule->ready.items[schedule->ready.count++] = (gm_work *)step;
        }
    }
}

static void retire(gm_schedule *schedule, gm_work *work) {
    end_step(schedule, &work->step);
    schedule->queued_bytes -= work->data_bytes;
    schedule->queued_urgent -= work->is_urgent;
    end_work(work);
}

/* False if no host function has ended. */
static bool collect_host_function(gm_sim *gpu, gm_sim_wait how) {
    gm_schedule *schedule = &gpu->schedule;
    gm_work *work = schedule->host_function;
    if (work == NULL) {
        return false;
    }
    if (how != GM_WAIT_NOT && gpu->runner->can_watch()) {
        gm_watches_arm(gpu);
    }
    bool has_ended = gpu->runner->has_ended(how);
    gm_watches_disarm(gpu);
    if (has_ended) {
        schedule->host_function = NULL;
        schedule->nanos += gm_clock_steady() - schedule->host_function_start;
        gm_sim_tell_host(gpu, &work->moment);
        retire(schedule, work);
    }
    return has_ended;
}

/* NULL if none of the ready work may run now. */
static gm_work *take_ready(gm_schedule *schedule, gm_polling most) {
    size_t count = schedule->ready.count;
    size_t first = count > 1 ? gm_random_below(&schedule->random, count) : 0;
    for (size_t i = 0; i < count; i++) {
        gm_work **place = &schedule->ready.items[(first + i) % count];
        gm_work *work = *place;
        if (work->polls <= most && !(work->needs_runner && schedule->host_function)) {
            *place = schedule->ready.items[--schedule->ready.count];
            return work;
        }
    }
    return NULL;
}

static bool try_one(gm_sim *gpu, gm_polling most) {
    if (collect_host_function(gpu, GM_WAIT_NOT)) {
        return true;
    }
    gm_work *work = take_ready(&gpu->schedule, most);
    if (work == NULL) {
        return false;
    }
    gm_watches_disarm(gpu);
    if (work->card->poison == GM_CU_SUCCESS) {
        gm_card *caller = gpu->card;
        gpu->card = work->card;
        work->run(gpu, work);
        gpu->card = caller;
    }
    if (work == gpu->schedule.host_function) {
        collect_host_function(gpu, GM_WAIT_BRIEFLY);
    } else {
        retire(&gpu->schedule, work);
    }
    return true;
}

/* Steps follow only older steps, so while any is queued some work is ready or running. */
static void run_one(gm_sim *gpu) {
    if (!try_one(gpu, GM_POLLS_HOST)) {
        collect_host_function(gpu, GM_WAIT_TO_END);
    }
}

/* Call it after running work. */
static void tidy(gm_sim *gpu) {
    gm_schedule *schedule = &gpu->schedule;
    if (schedule->queued == 0 && schedule->settled.tick != schedule->host.tick) {
        gm_moment_clear(&schedule->settled);
        schedule->settled = gm_moment_copy(schedule->host);
    }
    gm_sim_destroy_freed_regions(gpu);
}

static void run_excess(gm_sim *gpu) {
    while (gpu->schedule.queued > MOST_QUEUED || gpu->schedule.queued_bytes > MOST_QUEUED_BYTES) {
        run_one(gpu);
    }
}

uint64_t gm_sim_oldest_queued(const gm_sim *gpu) {
    const gm_step *oldest = gm_tree_ceiling(&gpu->schedule.steps, 0);
    return oldest ? oldest->node.key : UINT64_MAX;
}

void gm_sim_run_before(gm_sim *gpu, uint64_t serial) {
    while (gm_sim_oldest_queued(gpu) < serial) {
        run_one(gpu);
    }
    tidy(gpu);
}

void gm_sim_drain(gm_sim *gpu) {
    gm_sim_run_before(gpu, UINT64_MAX);
}

void gm_sim_run_ahead(gm_sim *gpu, gm_polling most) {
    while (try_one(gpu, most)) {
    }
    tidy(gpu);
}

static bool make_room_for_work(gm_schedule *schedule) {
    return GM_ARRAY_RESERVE(&schedule->ready, schedule->queued + 1 - schedule->ready.count);
}

static void enqueue(gm_schedule *schedule, gm_moment *now, gm_work *work) {
    uint64_t serial = work->actor.serial;
    assert(serial > now->tick && schedule->ready.count < schedule->ready.capacity);
    gm_step *previous = queued_step(schedule, now->step);
    if (previous) {
        put_behind(&work->step, previous);
    } else {
        schedule->ready.items[schedule->ready.count++] = work;
    }
    add_step(schedule, &work->step, serial);
    schedule->slots.items[now->slot].last_work = serial;
    now->number = now->tick = now->news = now->step = serial;
    work->moment = gm_moment_copy(*now);
    schedule->queued_bytes += work->data_bytes;
    schedule->queued_urgent += work->is_urgent;
    schedule->idle_queries = 0;
}

gm_cu_result gm_sim_submit(gm_sim *gpu, gm_sim_stream *stream, gm_work *work) {
    if (work == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    work->card = stream->card;
    if (!gpu->options.simulated) {
        work->run(gpu, work);
        end_work(work);
        return GM_CU_SUCCESS;
    }
    if (!gm_sim_catch_up(gpu, stream) || !make_room_for_work(&gpu->schedule)) {
        end_work(work);
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_shadow_sweep(gpu);
    work->actor = gm_sim_new_actor(gpu, stream);
    enqueue(&gpu->schedule, &stream->now, work);
    run_excess(gpu);
    tidy(gpu);
    return GM_CU_SUCCESS;
}

/* Always false on the cpu device, where work runs at once. */
static bool needs_wait(const gm_sim *gpu, const gm_moment *waiter, const gm_moment *awaited,
                       bool hidden) {
    return gpu->options.simulated &&
           !gm_moment_covers(&gpu->schedule.slots, waiter, awaited, hidden ? GM_REAL : GM_VISIBLE);
}

bool gm_sim_has_awaited(const gm_sim *gpu, const gm_moment *moment) {
    gm_moment unseen = {.slot = moment->slot, .tick = moment->news};
    return !needs_wait(gpu, &gpu->schedule.host, &unseen, false);
}

bool gm_sim_follow(gm_sim *gpu, gm_sim_stream *stream, const gm_moment *awaited, bool hidden) {
    gm_schedule *schedule = &gpu->schedule;
    gm_moment *now = &stream->now;
    if (!needs_wait(gpu, now, awaited, hidden)) {
        return true;
    }
    gm_step *theirs = awaited->step ? queued_step(schedule, awaited->step) : NULL;
    gm_step *ours = theirs ? queued_step(schedule, now->step) : NULL;
    bool needs_join = ours && ours != theirs;
    gm_step *join = needs_join ? calloc(1, sizeof *join) : NULL;
    if ((needs_join && join == NULL) ||
        !gm_moment_wait(&schedule->slots, now, awaited, hidden, ++schedule->serial)) {
        free(join);
        return false;
    }
    if (!gm_sim_has_awaited(gpu, awaited)) {
        now->news = now->tick;
    }
    if (join) {
        join->is_join = true;
        put_behind(join, ours);
        put_behind(join, theirs);
        add_step(schedule, join, schedule->serial);
        now->step = schedule->serial;
        run_excess(gpu);
    } else if (theirs) {
        now->step = awaited->step;
    }
    return true;
}

static bool has_passed(const gm_sim *gpu, gm_moment moment) {
    return queued_step(&gpu->schedule, moment.step) == NULL;
}

void gm_sim_tell_host(gm_sim *gpu, const gm_moment *moment) {
    gm_schedule *schedule = &gpu->schedule;
    bool hidden = gm_sim_is_hidden();
    gm_watches_disarm(gpu);
    if (needs_wait(gpu, &schedule->host, moment, hidden) &&
        !gm_moment_wait(&schedule->slots, &schedule->host, moment, hidden, ++schedule->serial)) {
        /* The work is over all the same, and later work would seem to race with it. */
        gm_checks_give_up(gpu);
    }
}

gm_cu_result gm_sim_await(gm_sim *gpu, gm_moment moment) {
    while (!has_passed(gpu, moment)) {
        run_one(gpu);
    }
    gm_sim_tell_host(gpu, &moment);
    tidy(gpu);
    return gpu->card->poison;
}

gm_cu_result gm_sim_await_all(gm_sim *gpu) {
    gm_sim_drain(gpu);
    gm_watches_disarm(gpu);
    if (gpu->card->poison == GM_CU_SUCCESS) {
        gm_moment_wait_for_all(&gpu->schedule.host, gm_sim_is_hidden(), ++gpu->schedule.serial);
        tidy(gpu);
    }
    return gpu->card->poison;
}

gm_cu_result gm_sim_poll(gm_sim *gpu, gm_moment moment) {
    if (has_passed(gpu, moment)) {
        return gm_sim_await(gpu, moment);
    }
    /* More with each query in a row, so that a polling loop ends soon however long the queue. */
    gm_schedule *schedule = &gpu->schedule;
    uint64_t most = UINT64_C(2) << gm_min(schedule->idle_queries++, 12);
    for (uint64_t count = 1 + gm_random_below(&schedule->random, most); count > 0; count--) {
        try_one(gpu, GM_POLLS_HOST);
    }
    return GM_CU_NOT_READY;
}

void gm_sim_settle(gm_sim *gpu) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_drain(gpu);
    gm_watches_disarm(gpu);
    gm_check_report_suspects(gpu);
    pthread_mutex_unlock(&gpu->lock);
}

void gm_sim_run_unasked(gm_sim *gpu) {
    pthread_mutex_lock(&gpu->lock);
    gm_watches_disarm(gpu);
    gm_sim_run_ahead(gpu, GM_POLLS_HOST);
    pthread_mutex_unlock(&gpu->lock);
}

void gm_sim_set_runner(gm_sim *gpu, const gm_sim_runner *runner) {
    gpu->runner = runner;
}

gm_sim_status gm_sim_hand_back(gm_sim *gpu, bool watches) {
    pthread_mutex_lock(&gpu->lock);
    const gm_schedule *schedule = &gpu->schedule;
    if (schedule->queued == 0) {
        gm_check_report_suspects(gpu);
    }
    if (watches) {
        gm_watches_arm(gpu);
    } else {
        gm_watches_clear(gpu);
    }
    gm_sim_status status = {gpu->injections.delivered, gpu->cards[0].poison, schedule->queued > 0,
                            schedule->queued_urgent > 0};
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

void gm_schedule_free(gm_schedule *schedule) {
    gm_moment_clear(&schedule->host);
    gm_moment_clear(&schedule->settled);
    free(schedule->ready.items);
    free(schedule->slots.items);
}
