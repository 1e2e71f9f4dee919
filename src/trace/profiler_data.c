#include "trace/profiler_data.h"

#include "base/hash.h"
#include "base/size.h"
#include "format/json.h"
#include "format/scan.h"
#include "format/skim.h"
#include "trace/readers.h"

enum {
    NAME,
    CATEGORY,
    THREAD,
    TIME,
    DURATION,
    ARGUMENTS,
    PHASE,
    FIELD_COUNT
};

/* Returns false if `object` is not one. A field that it lacks stays empty. */
static bool split_fields(gm_text object, gm_text fields[FIELD_COUNT]) {
    static const char *const keys[FIELD_COUNT] = {"name", "cat", "tid", "ts", "dur", "args", "ph"};
    gm_skim skim = gm_skim_open(object);
    while (skim.closer == '}' && gm_skim_next(&skim)) {
        gm_text value = gm_skim_take(&skim);
        for (size_t i = 0; i < FIELD_COUNT; i++) {
            fields[i] = gm_text_equals(skim.key, keys[i]) ? value : fields[i];
        }
    }
    return skim.closer == '}' && !skim.is_broken;
}

/* Leaves `outer` at the list of events, which is a member of the document or the whole of it. */
static bool find_events(gm_text document, gm_skim *outer) {
    *outer = gm_skim_open(document);
    if (outer->closer == ']') {
        gm_text fields[FIELD_COUNT] = {0};
        bool has_event = gm_skim_next(outer) && split_fields(outer->rest, fields);
        outer->rest = document;
        return has_event && fields[PHASE].length > 0;
    }
    while (gm_skim_next(outer) && !gm_text_equals(outer->key, "traceEvents")) {
        gm_skim_take(outer);
    }
    return !outer->is_broken && gm_text_equals(outer->key, "traceEvents");
}

bool gm_looks_like_profile(gm_text text) {
    gm_skim outer;
    return find_events(text, &outer);
}

static bool read_time(gm_text microseconds, uint64_t *nanoseconds) {
    json_t *number = NULL;
    json_error_t problem;
    if (microseconds.length > 0) {
        gm_json_read(microseconds, &number, &problem);
    }
    double value = json_is_number(number) ? json_number_value(number) : -1;
    json_decref(number);
    if (value < 0 || value > 9e15) {
        return false;
    }
    /* Times since 1970 would lose digits if they were multiplied as floats. */
    uint64_t whole = (uint64_t)value;
    *nanoseconds = whole * 1000 + (uint64_t)((value - (double)whole) * 1e3 + 0.5);
    return true;
}

/* Some versions quote the id in some events. */
static uint64_t thread_of(const gm_text *fields) {
    return fields[THREAD].length > 0 ? gm_hash(gm_text_strip(fields[THREAD], "\""), 0) : 0;
}

/* Leaves `value` alone if an argument that is not required is absent. */
static gm_kind read_argument(const json_t *arguments, const char *key, bool required,
                             int64_t *value, gm_error *error) {
    const json_t *found = json_object_get(arguments, key);
    double real = json_real_value(found);
    if (json_is_integer(found)) {
        *value = json_integer_value(found);
    } else if (json_is_real(found) && real > -0x1p53 && real < 0x1p53 &&
               (double)(int64_t)real == real) {
        *value = (int64_t)real;
    } else if (found != NULL || required) {
        return gm_fail(error, GM_CORRUPT, "a memory event's \"%s\" is %s", key,
                       found ? "not a whole number" : "missing");
    }
    return GM_OK;
}

static gm_kind read_arguments(const json_t *arguments, gm_profiler_event *event, gm_error *error) {
    int64_t bytes = 0;
    int64_t address = 0;
    int64_t type = 0;
    int64_t id = 0;
    int64_t allocated = 0;
    int64_t reserved = 0;
    GM_TRY(read_argument(arguments, "Bytes", true, &bytes, error));
    if (!event->is_refused && json_object_get(arguments, "Addr") == NULL) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "a memory event has no \"Addr\", as in old versions of PyTorch, so its "
                       "block cannot be told; record it with a newer one");
    }
    GM_TRY(read_argument(arguments, "Addr", false, &address, error));
    GM_TRY(read_argument(arguments, "Device Type", true, &type, error));
    GM_TRY(read_argument(arguments, "Device Id", false, &id, error));
    GM_TRY(read_argument(arguments, "Total Allocated", false, &allocated, error));
    GM_TRY(read_argument(arguments, "Total Reserved", false, &reserved, error));
    event->is_free = bytes < 0 && !event->is_refused;
    event->request.bytes = event->is_free ? -(uint64_t)bytes : (uint64_t)bytes;
    event->address = (uint64_t)address;
    event->gpu = type == 0 ? GM_PROFILER_CPU : id < 0 ? 0 : (uint64_t)id;
    event->total_allocated = allocated < 0 ? 0 : (uint64_t)allocated;
    event->total_reserved = reserved < 0 ? 0 : (uint64_t)reserved;
    return GM_OK;
}

static gm_kind add_event(gm_profiler_data *data, const gm_text *fields, bool is_refused,
                         gm_error *error) {
    gm_profiler_event event = {
        .place = data->place, .thread = thread_of(fields), .is_refused = is_refused};
    if (!read_time(fields[TIME], &event.time)) {
        return gm_fail(error, GM_CORRUPT, "a memory event's \"ts\" is not a time");
    }
    json_t *arguments;
    json_error_t problem;
    if (gm_json_read(fields[ARGUMENTS], &arguments, &problem) != GM_OK) {
        return gm_fail(error, GM_CORRUPT, "a memory event's \"args\" are missing or garbled: %s",
                       GM_EXCERPT(gm_text_of(problem.text)));
    }
    gm_kind kind = read_arguments(arguments, &event, error);
    json_decref(arguments);
    GM_TRY(kind);
    return GM_ARRAY_PUSH(&data->events, event) ? GM_OK : gm_fail_host_memory(error);
}

static gm_kind read_item(gm_profiler_data *data, const gm_text *fields, gm_error *error) {
    gm_text name = fields[NAME];
    if (name.length == 0) {
        return GM_OK;
    }
    bool is_refused = gm_text_equals(name, "\"[OutOfMemory]\"");
    if (is_refused || gm_text_equals(name, "\"[memory]\"")) {
        return add_event(data, fields, is_refused, error);
    }
    gm_text category = fields[CATEGORY];
    gm_profiler_span span = {
        .name = name,
        .is_operator =
            gm_text_equals(category, "\"cpu_op\"") || gm_text_equals(category, "\"Operator\""),
    };
    bool is_call = span.is_operator || gm_text_equals(category, "\"user_annotation\"") ||
                   gm_text_equals(category, "\"python_function\"");
    /* A step's number, or the address in a built-in's name, would set equal stacks apart. */
    if (!is_call || gm_text_starts_with(name, GM_TEXT("\"ProfilerStep#")) ||
        gm_text_starts_with(name, GM_TEXT("\"<built-in ")) ||
        !read_time(fields[TIME], &span.start) || !read_time(fields[DURATION], &span.end)) {
        return GM_OK;
    }
    span.end += span.start;
    span.thread = thread_of(fields);
    return GM_ARRAY_PUSH(&data->spans, span) ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_profiler_extract(gm_text document, gm_profiler_data *data, gm_error *error) {
    gm_skim outer;
    find_events(document, &outer);
    gm_skim list = gm_skim_open(outer.rest);
    data->place = outer.rest.data;
    while (gm_skim_next(&list)) {
        gm_text fields[FIELD_COUNT];
        for (size_t i = 0; i < FIELD_COUNT; i++) {
            fields[i] = GM_TEXT("");
        }
        data->place = list.rest.data;
        list.is_broken |= !split_fields(gm_skim_take(&list), fields);
        GM_TRY(list.is_broken ? GM_OK : read_item(data, fields, error));
    }
    outer.rest = list.rest;
    while (!list.is_broken && outer.closer == '}' && gm_skim_next(&outer)) {
        gm_skim_take(&outer);
    }
    if (list.is_broken || outer.is_broken || gm_text_trim(outer.rest).length > 0) {
        return gm_fail(error, GM_CORRUPT, "the profiler's JSON is %s",
                       outer.rest.length == 0 ? "cut short" : "garbled here");
    }
    return GM_OK;
}
