/* Questions about a kernel's fault and what follows it. */
#include "base/clock.h"
#include "probe/inside.h"

/* A fault can surface in any call from its launch on, and the answer is the same. */
static gm_kind queue_fault(gm_probe *probe, const char *kernel, gm_cu_ptr argument) {
    gm_kind kind = gm_probe_run(probe, kernel, argument);
    return kind == GM_POISONED ? GM_OK : kind;
}

static gm_kind cause_fault(gm_probe *probe, const char *kernel, gm_cu_result *code) {
    GM_TRY(queue_fault(probe, kernel, 0));
    *code = probe->driver->cuStreamSynchronize(probe->stream);
    return *code != GM_CU_SUCCESS ? GM_OK
                                  : gm_fail(probe->error, GM_DRIVER, "the kernel did not fault");
}

/* Through an event, which is how an executor learns that its work is lost. */
static gm_kind say_fault(gm_probe *probe, const char *kernel, gm_cu_ptr argument) {
    gm_cu_event event = NULL;
    GM_NEED(probe, cuEventCreate, &event, GM_CU_EVENT_DISABLE_TIMING);
    GM_TRY(queue_fault(probe, kernel, argument));
    gm_cu_result code = probe->driver->cuEventRecord(event, probe->stream);
    return gm_probe_say_code(probe, code ? code : probe->driver->cuEventSynchronize(event));
}

gm_kind gm_ask_illegal_address(gm_probe *probe) {
    return say_fault(probe, "store", 0);
}

gm_kind gm_ask_misaligned(gm_probe *probe) {
    return say_fault(probe, "store", probe->word + 1);
}

gm_kind gm_ask_trap(gm_probe *probe) {
    return say_fault(probe, "halt", 0);
}

static void say_if_other(gm_probe *probe, gm_cu_result fault, gm_call call, gm_cu_result code) {
    if (code != fault) {
        gm_probe_say(probe, "%s%s: ", probe->answer->text[0] ? ", " : "", gm_call_name(call));
        gm_probe_say_code(probe, code);
    }
}

gm_kind gm_ask_calls_after_fault(gm_probe *probe) {
    gm_probe_pages pages;
    gm_kind mapping = gm_probe_map_pages(probe, &pages);
    GM_TRY(mapping == GM_UNSUPPORTED ? GM_OK : mapping);
    gm_cu_pool pool = NULL;
    gm_kind pooling = gm_probe_make_pool(probe, &pool);
    GM_TRY(pooling == GM_UNSUPPORTED ? GM_OK : pooling);
    gm_cu_stream idle = NULL;
    gm_cu_event earlier = NULL;
    GM_NEED(probe, cuStreamCreate, &idle, GM_CU_STREAM_NON_BLOCKING);
    GM_NEED(probe, cuEventCreate, &earlier, GM_CU_EVENT_DISABLE_TIMING);
    GM_NEED(probe, cuEventRecord, earlier, idle);
    GM_NEED(probe, cuEventSynchronize, earlier);
    gm_cu_result fault = GM_CU_SUCCESS;
    GM_TRY(cause_fault(probe, "store", &fault));

#define ASK(name, ...) say_if_other(probe, fault, GM_CALL_##name, probe->driver->name(__VA_ARGS__))
    ASK(cuCtxSynchronize, );
    ASK(cuStreamQuery, idle);
    ASK(cuStreamSynchronize, idle);
    ASK(cuEventQuery, earlier);
    ASK(cuMemGetInfo, &(size_t){0}, &(size_t){0});
    ASK(cuMemAlloc, &(gm_cu_ptr){0}, 1);
    ASK(cuMemsetD8Async, probe->word, 0, 1, idle);
    ASK(cuMemFree, probe->word);
    ASK(cuEventDestroy, earlier);
    ASK(cuStreamDestroy, idle);
    ASK(cuModuleUnload, probe->module);
    if (mapping == GM_OK) {
        ASK(cuMemUnmap, pages.base, pages.page_bytes);
        ASK(cuMemRelease, pages.physical[0]);
    }
    if (pooling == GM_OK) {
        ASK(cuMemPoolDestroy, pool);
    }
#undef ASK
    return probe->answer->text[0] ? GM_OK : gm_probe_say(probe, "none");
}

gm_kind gm_ask_set_current_after_fault(gm_probe *probe) {
    GM_TRY(cause_fault(probe, "store", &(gm_cu_result){0}));
    gm_cu_result code = probe->driver->cuCtxSetCurrent(NULL);
    return gm_probe_say_code(probe, code ? code : probe->driver->cuCtxSetCurrent(probe->context));
}

static void note_call(void *was_called) {
    atomic_store((atomic_bool *)was_called, true);
}

gm_kind gm_ask_callback_after_fault(gm_probe *probe) {
    static atomic_bool was_called;
    atomic_store(&was_called, false);
    GM_TRY(queue_fault(probe, "store", 0));
    probe->driver->cuLaunchHostFunc(probe->stream, note_call, &was_called);
    probe->driver->cuStreamSynchronize(probe->stream);
    gm_clock_sleep(probe->patience / 4);
    return gm_probe_say(probe, atomic_load(&was_called) ? "yes" : "no");
}

static gm_kind start_afresh(gm_probe *probe) {
    probe->driver->cuCtxSetCurrent(NULL);
    GM_NEED(probe, cuDevicePrimaryCtxRelease, probe->device);
    GM_TRY(gm_probe_open(probe));
    return gm_probe_exercise(probe, probe->word);
}

static gm_kind say_whether_cured(gm_probe *probe, const char *kernel) {
    GM_TRY(cause_fault(probe, kernel, &(gm_cu_result){0}));
    return gm_probe_say_whether(probe, start_afresh(probe));
}

gm_kind gm_ask_retain_after_fault(gm_probe *probe) {
    return say_whether_cured(probe, "store");
}

gm_kind gm_ask_retain_after_assert(gm_probe *probe) {
    return say_whether_cured(probe, "fail_assertion");
}

static gm_kind return_to(gm_probe *other) {
    GM_NEED(other, cuCtxSetCurrent, other->context);
    return gm_probe_exercise(other, other->word);
}

gm_kind gm_ask_other_device_after_fault(gm_probe *probe) {
    gm_probe other;
    GM_TRY(gm_probe_open_other(probe, &other));
    GM_NEED(probe, cuCtxSetCurrent, probe->context);
    GM_TRY(cause_fault(probe, "store", &(gm_cu_result){0}));
    return gm_probe_say_whether(probe, return_to(&other));
}
