/* Sets up a device for a question, and collects the answer. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "device/registry.h"
#include "probe/inside.h"

/* Far longer than any of the calls in question takes when it does not wait. */
#define PATIENCE_WITH_A_GPU (GM_SECOND / 2)

gm_kind gm_probe_need(gm_probe *probe, gm_call call, gm_cu_result code) {
    return code == GM_CU_SUCCESS ? GM_OK : gm_cu_fail(probe->error, call, code);
}

gm_kind gm_probe_say(gm_probe *probe, const char *format, ...) {
    size_t used = strlen(probe->answer->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(probe->answer->text + used, sizeof probe->answer->text - used, format, arguments);
    va_end(arguments);
    return GM_OK;
}

gm_kind gm_probe_say_code(gm_probe *probe, gm_cu_result code) {
    return code == GM_CU_SUCCESS ? gm_probe_say(probe, "success")
                                 : gm_probe_say(probe, "%s (%d)", gm_cu_error_name(code), code);
}

gm_kind gm_probe_say_whether(gm_probe *probe, gm_kind attempt) {
    return attempt == GM_OK ? gm_probe_say(probe, "yes")
                            : gm_probe_say(probe, "no, %s", gm_error_detail(probe->error));
}

gm_kind gm_probe_require(gm_probe *probe, gm_cu_device_attribute attribute, const char *what) {
    int value = 0;
    GM_NEED(probe, cuDeviceGetAttribute, &value, attribute, probe->device);
    return value ? GM_OK : gm_fail(probe->error, GM_UNSUPPORTED, "the device has no %s", what);
}

gm_kind gm_probe_open(gm_probe *probe) {
    GM_NEED(probe, cuDeviceGet, &probe->device, probe->ordinal);
    GM_NEED(probe, cuDevicePrimaryCtxRetain, &probe->context, probe->device);
    GM_NEED(probe, cuCtxSetCurrent, probe->context);
    GM_NEED(probe, cuStreamCreate, &probe->stream, GM_CU_STREAM_NON_BLOCKING);
    GM_NEED(probe, cuModuleLoadDataEx, &probe->module, gm_probe_kernels, 0, NULL, NULL);
    GM_NEED(probe, cuMemAlloc, &probe->word, sizeof(uint64_t));
    return GM_OK;
}

gm_kind gm_probe_open_other(gm_probe *probe, gm_probe *other) {
    *other = *probe;
    other->ordinal = probe->other_ordinal;
    if (other->ordinal < 0 || gm_probe_open(other) != GM_OK) {
        return gm_fail(probe->error, GM_UNSUPPORTED, "there is no second device that can be used");
    }
    return GM_OK;
}

static gm_kind put(const gm_question *question, gm_probe *probe) {
    gm_kind kind = gm_probe_open(probe);
    kind = kind == GM_OK ? question->ask(probe) : kind;
    gm_probe_open_gate();
    probe->driver->cuCtxSetCurrent(NULL);
    return kind;
}

static gm_kind put_to_gpu(const gm_question *question, gm_probe *probe) {
    GM_TRY(gm_driver_cuda(&probe->driver, probe->error));
    int count = 0;
    GM_NEED(probe, cuDeviceGetCount, &count);
    probe->other_ordinal = count > 1 ? (probe->ordinal + 1) % count : -1;
    probe->patience = PATIENCE_WITH_A_GPU;
    return put(question, probe);
}

/* A software device needs no timeout, because its work runs on the thread that waits for it. */
static gm_kind put_to_software(const gm_question *question, bool simulated, gm_probe *probe) {
    gm_sim_options options = gm_simulator_defaults();
    options.simulated = simulated;
    options.annotated = false;
    options.cards = 2;
    gm_findings findings = {0};
    gm_findings_init(&findings);
    gm_sim *machine = gm_sim_create(&options, &findings);
    gm_kind kind = machine ? GM_OK : gm_fail_host_memory(probe->error);
    if (machine) {
        probe->driver = &gm_sim_driver;
        probe->ordinal = gm_sim_ordinal(machine, 0);
        probe->other_ordinal = gm_sim_ordinal(machine, 1);
        kind = put(question, probe);
        gm_sim_destroy(machine);
    }
    gm_findings_destroy(&findings);
    return kind;
}

gm_kind gm_question_ask(const gm_question *question, gm_backend backend, int ordinal,
                        gm_answer *answer, gm_error *error) {
    gm_probe probe = {.ordinal = ordinal, .answer = answer, .error = error};
    answer->text[0] = '\0';
    return backend == GM_BACKEND_CUDA
               ? put_to_gpu(question, &probe)
               : put_to_software(question, backend == GM_BACKEND_SIM, &probe);
}
