#include "workload.h"

#include "base/random.h"
#include "base/size.h"
#include "side.h"
#include "trace/trace.h"

static workload make_room(size_t operations, size_t slots) {
    workload work = {.operations = calloc(operations + 1, sizeof(operation)), .slots = slots};
    must(work.operations != NULL, "making the work");
    return work;
}

static void add(workload *work, uint64_t bytes, size_t slot, bool is_free) {
    work->operations[work->count++] = (operation){bytes, (uint32_t)slot, is_free};
}

workload workload_from_trace(const char *path) {
    gm_error error;
    gm_trace *trace;
    must_succeed(gm_trace_load(path, GM_TRACE_BUSIEST_GPU, &trace, &error), &error);
    workload work = make_room(2 * trace->blocks.count, trace->blocks.count);
    bool *freed = calloc(work.slots + 1, sizeof *freed);
    must(freed != NULL, "making the work");
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        freed[event.block] = event.is_free;
        add(&work, trace->blocks.items[event.block].bytes, event.block, event.is_free);
    }
    for (size_t slot = 0; slot < work.slots; slot++) {
        if (!freed[slot]) {
            add(&work, trace->blocks.items[slot].bytes, slot, true);
        }
    }
    free(freed);
    gm_trace_release(trace);
    return work;
}

workload workload_of_churn(size_t live, size_t steps) {
    workload work = make_room(2 * (live + steps), live);
    uint64_t *sizes = calloc(live + 1, sizeof *sizes);
    must(sizes != NULL && live > 0, "making the work");
    gm_random random = {1};
    for (size_t step = 0; step < live + steps; step++) {
        size_t slot = step < live ? step : gm_random_below(&random, live);
        if (step >= live) {
            add(&work, sizes[slot], slot, true);
        }
        sizes[slot] = 1 + gm_random_below(&random, 256 * GM_KIB);
        add(&work, sizes[slot], slot, false);
    }
    for (size_t slot = 0; slot < live; slot++) {
        add(&work, sizes[slot], slot, true);
    }
    free(sizes);
    return work;
}

void workload_repeat(workload *work, size_t times) {
    workload longer = make_room(work->count * times, work->slots);
    for (size_t i = 0; i < times; i++, longer.count += work->count) {
        memcpy(longer.operations + longer.count, work->operations, work->count * sizeof(operation));
    }
    free(work->operations);
    *work = longer;
}
