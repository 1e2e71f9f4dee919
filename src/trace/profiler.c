/* The PyTorch profiler's memory events are grouped by thread, and begin and end at any point of the
 * job. The calls that enclose an event on its thread are its stack. */
#include <stdlib.h>

#include "base/size.h"
#include "format/json.h"
#include "format/locate.h"
#include "format/scan.h"
#include "trace/profiler_data.h"
#include "trace/readers.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

typedef struct {
    uint64_t end;
    gm_origin origin;
    bool in_operator;
} open_call;

typedef struct {
    gm_builder *builder;
    gm_error *error;
    gm_profiler_data data;
    GM_ARRAY(open_call) calls;
    gm_map blocks; /* an address that has been seen, to its live block plus one, or to 0 */
} reader;

static int by_time(const void *left, const void *right) {
    const gm_profiler_event *a = left;
    const gm_profiler_event *b = right;
    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->place, b->place);
}

static int by_thread(const void *left, const void *right) {
    const gm_profiler_event *a = left;
    const gm_profiler_event *b = right;
    return a->thread != b->thread ? ORDER(a->thread, b->thread) : by_time(a, b);
}

static int outermost_first(const void *left, const void *right) {
    const gm_profiler_span *a = left;
    const gm_profiler_span *b = right;
    return a->thread != b->thread ? ORDER(a->thread, b->thread)
           : a->start != b->start ? ORDER(a->start, b->start)
           : a->end != b->end     ? ORDER(b->end, a->end)
                                  : ORDER(a->name.data, b->name.data);
}

/* The CPU's memory is read only if no GPU has any. */
static gm_kind keep_one_device(reader *self, gm_map *activity) {
    gm_profiler_event *events = self->data.events.items;
    for (size_t i = 0; i < self->data.events.count; i++) {
        if (events[i].gpu != GM_PROFILER_CPU) {
            gm_map_entry *entry = gm_map_insert(activity, events[i].gpu);
            if (entry == NULL) {
                return gm_fail_host_memory(self->error);
            }
            entry->number++;
        }
    }
    if (activity->count == 0) {
        return gm_builder_note(self->builder, self->error,
                               "The file has no GPU's memory events; these are the CPU's.");
    }
    GM_TRY(gm_builder_choose_gpu(self->builder, activity, self->error));
    size_t kept = 0;
    for (size_t i = 0; i < self->data.events.count; i++) {
        if (events[i].gpu == (uint64_t)self->builder->trace->gpu) {
            events[kept++] = events[i];
        }
    }
    self->data.events.count = kept;
    return GM_OK;
}

static open_call innermost(const reader *self) {
    return self->calls.count > 0 ? self->calls.items[self->calls.count - 1] : (open_call){0};
}

/* A Python call is named like "torch/nn/modules/linear.py(93): __init__". */
static gm_clue clue_of(gm_text name) {
    const char *line = gm_text_find(name, GM_TEXT(".py("));
    gm_text path = {name.data, line ? (size_t)(line - name.data) + strlen(".py") : 0};
    const char *end = line ? gm_text_find(gm_text_from(name, path.length), GM_TEXT("): ")) : NULL;
    return gm_clue_of(path,
                      gm_text_from(name, end ? (size_t)(end - name.data) + strlen("): ") : 0));
}

/* The outermost operator is the tag, since the innermost is nearly always aten::empty. */
static gm_kind enter(reader *self, const gm_profiler_span *span, gm_text name) {
    static const char engine[] = "autograd::engine::evaluate_function: ";
    open_call call = innermost(self);
    gm_clue clue = clue_of(name);
    call.origin.clue = clue == GM_CLUE_NONE ? call.origin.clue : (uint8_t)clue;
    name = gm_text_from(name, gm_text_starts_with(name, GM_TEXT(engine)) ? strlen(engine) : 0);
    uint32_t frame;
    GM_TRY(gm_builder_tag(self->builder, name, &frame, self->error));
    GM_TRY(gm_builder_call(self->builder, frame, &call.origin.stack, self->error));
    call.origin.tag = call.in_operator ? call.origin.tag : frame;
    call.in_operator |= span->is_operator;
    call.end = span->end;
    return GM_ARRAY_PUSH(&self->calls, call) ? GM_OK : gm_fail_host_memory(self->error);
}

/* The profiler does not always escape a name properly; such a one is taken as it is. */
static gm_kind enter_span(reader *self, const gm_profiler_span *span) {
    json_t *string;
    json_error_t problem;
    gm_json_read(span->name, &string, &problem);
    gm_text name = json_is_string(string)
                       ? (gm_text){json_string_value(string), json_string_length(string)}
                       : gm_text_strip(span->name, "\"");
    gm_kind kind = enter(self, span, name);
    json_decref(string);
    return kind;
}

static gm_kind find_stacks(reader *self) {
    gm_profiler_data *data = &self->data;
    if (data->spans.count == 0) {
        return GM_OK;
    }
    qsort(data->events.items, data->events.count, sizeof *data->events.items, by_thread);
    qsort(data->spans.items, data->spans.count, sizeof *data->spans.items, outermost_first);
    for (size_t i = 0, next = 0; i < data->events.count; i++) {
        gm_profiler_event *event = &data->events.items[i];
        bool is_new_thread = i > 0 && event[-1].thread != event->thread;
        while (self->calls.count > 0 && (is_new_thread || innermost(self).end <= event->time)) {
            self->calls.count--;
        }
        for (; next < data->spans.count; next++) {
            const gm_profiler_span *span = &data->spans.items[next];
            bool is_here = span->thread == event->thread;
            if (is_here ? span->start > event->time : span->thread > event->thread) {
                break;
            }
            GM_TRY(is_here && span->end > event->time ? enter_span(self, span) : GM_OK);
        }
        gm_origin origin = innermost(self).origin;
        event->request.tag = origin.tag;
        event->request.stack = origin.stack;
        event->request.clue = origin.clue;
    }
    return GM_OK;
}

static gm_kind allocate(reader *self, gm_map_entry *slot, gm_recorded_request request) {
    uint32_t block;
    GM_TRY(gm_builder_allocate(self->builder, request, &block, self->error));
    slot->number = (uint64_t)block + 1;
    return gm_layout_place(&self->builder->trace->recorded, block, slot->key, self->error);
}

/* A block came before the events if the first event at its address frees it. The first total tells
 * how much else was live, but not in which blocks. */
static gm_kind allocate_early_blocks(reader *self) {
    gm_builder *builder = self->builder;
    const gm_profiler_event *events = self->data.events.items;
    gm_recorded_request early = {.clue = GM_CLUE_EARLY};
    GM_TRY(gm_builder_tag(builder, GM_TEXT("before recording"), &early.tag, self->error));
    for (size_t i = 0; i < self->data.events.count; i++) {
        size_t known = self->blocks.count;
        gm_map_entry *slot = gm_map_insert(&self->blocks, events[i].address);
        if (slot == NULL) {
            return gm_fail_host_memory(self->error);
        }
        if (self->blocks.count > known && events[i].is_free) {
            self->data.place = events[i].place;
            early.bytes = events[i].request.bytes;
            GM_TRY(allocate(self, slot, early));
        }
    }
    builder->anomalies[GM_ANOMALY_EARLY_BLOCK] = builder->trace->blocks.count;
    uint64_t total = events->total_allocated;
    uint64_t change = events->is_refused ? 0 : events->request.bytes;
    total = events->is_free ? total + change : total - gm_min(total, change);
    if (total <= builder->live_bytes) {
        return GM_OK;
    }
    early.bytes = total - builder->live_bytes;
    uint32_t block;
    GM_TRY(gm_builder_allocate(builder, early, &block, self->error));
    return gm_builder_note(builder, self->error,
                           "%s was live before the recording and never freed in it; it counts as "
                           "one block.",
                           GM_SIZE(early.bytes));
}

/* A thread that is not profiled leaves allocations and frees without their partners. */
static gm_kind apply(reader *self, const gm_profiler_event *event) {
    gm_builder *builder = self->builder;
    if (event->is_refused) {
        return gm_builder_refuse(builder, event->request, false, self->error);
    }
    if (event->request.bytes == 0) {
        builder->anomalies[GM_ANOMALY_EMPTY_REQUEST]++;
        return GM_OK;
    }
    gm_map_entry *slot = gm_map_find(&self->blocks, event->address);
    builder->anomalies[GM_ANOMALY_UNPAIRED] += (slot->number != 0) != event->is_free;
    if (slot->number != 0) {
        builder->freed_in = event->is_free ? event->request.clue : GM_CLUE_NONE;
        GM_TRY(gm_builder_deallocate(builder, (uint32_t)(slot->number - 1), self->error));
        slot->number = 0;
    }
    return event->is_free ? GM_OK : allocate(self, slot, event->request);
}

static gm_kind add_events(reader *self) {
    gm_trace *trace = self->builder->trace;
    gm_profiler_data *data = &self->data;
    qsort(data->events.items, data->events.count, sizeof *data->events.items, by_time);
    GM_TRY(allocate_early_blocks(self));
    uint64_t *reserved = &trace->recorded_peak_reserved_bytes;
    uint64_t most_allocated = 0;
    for (size_t i = 0; i < data->events.count; i++) {
        const gm_profiler_event *event = &data->events.items[i];
        data->place = event->place;
        self->builder->now = event->time + 1;
        GM_TRY(apply(self, event));
        most_allocated = gm_max(most_allocated, event->total_allocated);
        *reserved = gm_max(*reserved, event->total_reserved);
        if (*reserved > 0) {
            GM_TRY(gm_steps_add(&trace->recorded.reserved, trace->events.count,
                                event->total_reserved, self->error));
        }
    }
    if (most_allocated <= trace->peak_live_bytes) {
        return GM_OK;
    }
    return gm_builder_note(self->builder, self->error,
                           "Events are missing: the profiler's own total reaches %s.",
                           GM_SIZE(most_allocated));
}

static gm_kind build(reader *self, gm_text document, gm_map *activity) {
    GM_TRY(gm_profiler_extract(document, &self->data, self->error));
    if (self->data.events.count == 0) {
        self->data.place = document.data;
        return gm_fail(self->error, GM_UNSUPPORTED,
                       "it is a Chrome trace without memory events; give torch.profiler.profile "
                       "the option profile_memory=True");
    }
    GM_TRY(keep_one_device(self, activity));
    GM_TRY(find_stacks(self));
    GM_TRY(add_events(self));
    return gm_trace_find_roles(self->builder->trace, self->error);
}

gm_kind gm_read_profile(gm_builder *builder, gm_text text, gm_error *error) {
    builder->trace->format = "profiler";
    reader self = {.builder = builder, .error = error};
    gm_map activity = {0};
    gm_kind kind = build(&self, text, &activity);
    if (kind == GM_CORRUPT || kind == GM_UNSUPPORTED) {
        size_t line = 1;
        for (const char *at = text.data; at < self.data.place; at++) {
            line += *at == '\n';
        }
        gm_at_line(kind, line, error);
    }
    gm_map_free(&activity);
    gm_map_free(&self.blocks);
    free(self.calls.items);
    free(self.data.events.items);
    free(self.data.spans.items);
    return kind;
}
