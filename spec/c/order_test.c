/* The simulator's two orders beside sets of all that each stream, event and the host follow, while
 * streams come and go. */
#include <string.h>

#include "check.h"
#include "sim/gpu.h"

enum {
    MOST_STREAMS = 100,
    EVENTS = 20,
    STEPS = 1500
};

typedef struct {
    bool follows[GM_VIEWS][STEPS];
} knowledge;

typedef struct {
    gm_sim *gpu;
    gm_cu_stream streams[MOST_STREAMS];
    gm_cu_event events[EVENTS];
    knowledge of_stream[MOST_STREAMS];
    knowledge of_event[EVENTS];
    knowledge of_host;
    knowledge everything;
    gm_moment works[STEPS];
    bool has_run[STEPS];
    size_t work_count;
} program;

static void learn(knowledge *waiter, const knowledge *awaited) {
    for (size_t view = gm_sim_is_hidden() ? GM_REAL : GM_VISIBLE; view < GM_VIEWS; view++) {
        for (size_t i = 0; i < STEPS; i++) {
            waiter->follows[view][i] |= awaited->follows[view][i];
        }
    }
}

static void check_knows(const program *self, gm_moment moment, const knowledge *model) {
    for (gm_view view = GM_VISIBLE; view < GM_VIEWS; view++) {
        for (size_t i = 0; i < self->work_count; i++) {
            CHECK(gm_moment_follows(moment, self->works[i], view) == model->follows[view][i]);
        }
    }
}

static void mark(void *flag) {
    *(bool *)flag = true;
}

static void add_work(program *self, size_t stream) {
    size_t work = self->work_count++;
    CHECK(gm_sim_cuLaunchHostFunc(self->gpu, self->streams[stream], mark, &self->has_run[work]) ==
          0);
    self->works[work] = gm_sim_stream_of(self->gpu, self->streams[stream])->now;
    learn(&self->of_stream[stream], &self->of_host);
    for (size_t view = 0; view < GM_VIEWS; view++) {
        self->of_stream[stream].follows[view][work] = true;
        self->everything.follows[view][work] = true;
    }
    check_knows(self, self->works[work], &self->of_stream[stream]);
}

static void add_wait(program *self, size_t stream, size_t event, uint64_t roll) {
    if (roll >= 30) {
        CHECK(gm_sim_cuStreamWaitEvent(self->gpu, self->streams[stream], self->events[event], 0) ==
              0);
        learn(&self->of_stream[stream], &self->of_event[event]);
        return;
    }
    CHECK((roll > 1 ? gm_sim_cuEventSynchronize(self->gpu, self->events[event])
                    : gm_sim_cuCtxSynchronize(self->gpu)) == 0);
    learn(&self->of_host, roll > 1 ? &self->of_event[event] : &self->everything);
    check_knows(self, self->gpu->schedule.host, &self->of_host);
    for (size_t i = 0; i < self->work_count; i++) {
        CHECK(self->has_run[i] || !self->of_host.follows[GM_REAL][i]);
    }
}

static void check_awaited(const program *self, size_t event) {
    if (!gm_sim_has_awaited_event(self->gpu, self->events[event])) {
        return;
    }
    for (gm_view view = GM_VISIBLE; view < GM_VIEWS; view++) {
        for (size_t i = 0; i < self->work_count; i++) {
            CHECK(self->of_host.follows[view][i] || !self->of_event[event].follows[view][i]);
        }
    }
}

static void open_stream(program *self, size_t stream) {
    CHECK(gm_sim_cuStreamCreate(self->gpu, &self->streams[stream], GM_CU_STREAM_NON_BLOCKING) == 0);
    self->of_stream[stream] = (knowledge){0};
}

static void take_step(program *self, gm_random *random, size_t stream) {
    size_t event = gm_random_below(random, EVENTS);
    uint64_t roll = gm_random_below(random, 1000);
    check_awaited(self, event);
    if (roll < 100) {
        gm_sim_hide();
        add_wait(self, stream, event, gm_random_below(random, 300));
        gm_sim_unhide();
    } else if (roll < 400) {
        add_wait(self, stream, event, roll - 100);
    } else if (roll < 650) {
        CHECK(gm_sim_cuEventRecord(self->gpu, self->events[event], self->streams[stream]) == 0);
        learn(&self->of_stream[stream], &self->of_host);
        self->of_event[event] = self->of_stream[stream];
    } else if (roll < 900) {
        add_work(self, stream);
    } else {
        CHECK(gm_sim_cuStreamDestroy(self->gpu, self->streams[stream]) == 0);
        open_stream(self, stream);
    }
}

static void agrees_with_the_model(uint64_t seed) {
    static program self;
    memset(&self, 0, sizeof self);
    self.gpu = gm_sim_create(&(gm_sim_options){.seed = seed, .simulated = true}, NULL);
    CHECK(self.gpu);
    gm_random random = {seed};
    size_t stream_count = 2 + (gm_random_below(&random, MOST_STREAMS - 1) >> seed % 4);
    for (size_t i = 0; i < stream_count; i++) {
        open_stream(&self, i);
    }
    for (size_t i = 0; i < EVENTS; i++) {
        CHECK(gm_sim_cuEventCreate(self.gpu, &self.events[i], GM_CU_EVENT_DISABLE_TIMING) == 0);
    }
    for (size_t step = 0; step < STEPS; step++) {
        take_step(&self, &random, gm_random_below(&random, stream_count));
    }
    gm_sim_destroy(self.gpu);
}

int main(void) {
    for (uint64_t seed = 1; seed <= 100; seed++) {
        agrees_with_the_model(seed);
    }
    return 0;
}
