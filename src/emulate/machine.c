/* The simulator's life, from the first call to the end of the process. It is never destroyed,
 * because other threads may still be inside it while the process exits. */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/gate.h"

/* How long the program makes no call before queued work runs anyway. Order then depends on timing,
 * so this is soon only for work that the program can be waiting for in some other way. */
#define URGENT_PATIENCE (GM_SECOND / 50)
#define USUAL_PATIENCE (2 * GM_SECOND)

static gm_sim *gpu;
static gm_sim_options options = {.name = "gpumem stand-in",
                                 .cards = 1,
                                 .memory = 80 * GM_GIB,
                                 .seed = 1,
                                 .simulated = true,
                                 .annotated = true,
                                 .strict = true,
                                 .is_process_wide = true,
                                 .virtual_memory = true};
static gm_findings findings; /* which a Lua host may clear */
static gm_findings all_findings;
static uint32_t epoch;
static pid_t process;
static atomic_bool has_started;
static atomic_uint_fast64_t run_work_at; /* on the steady clock; 0 if none is queued */
static gm_sim_status told;

bool emu_is_forked(void) {
    return has_started && epoch != gm_process_epoch();
}

gm_cu_result emu_readiness(void) {
    return has_started && !emu_is_forked() ? GM_CU_SUCCESS : GM_CU_NOT_INITIALIZED;
}

gm_sim *emu_simulator(void) {
    return gpu;
}

int emu_device_count(void) {
    return options.cards;
}

static void tell_findings(void) {
    static size_t next;
    static bool has_told_omitted;
    uint64_t omitted;
    for (size_t count = gm_findings_count(&all_findings, &omitted); next < count; next++) {
        gm_finding *finding = gm_findings_copy(&all_findings, next);
        if (finding) {
            emu_tell("finding", "%.*s", (int)finding->message.length, finding->message.data);
        }
        omitted += finding == NULL;
        free(finding);
    }
    if (omitted > 0 && !has_told_omitted) {
        has_told_omitted = true;
        emu_tell("problem", "the checks reached one of the simulator's limits, such as the number "
                            "of findings or GPUMEM_CHECK_MEMORY, and may have missed a bug");
    }
}

void emu_hand_back(void) {
    gm_sim_status status = gm_sim_hand_back(gpu, emu_can_watch());
    tell_findings();
    if (status.injected > told.injected) {
        emu_tell("injected", "%s (%s)", emu_call_name(), gm_sim_get_origin().text);
    }
    if (status.poison != told.poison) {
        gm_error error;
        gm_error_set(&error, GM_POISONED, "CUDA_ERROR_%s", gm_cu_error_name(status.poison));
        gm_sim_explain_poison(gpu, &error);
        emu_tell("fault", "%s", gm_error_detail(&error));
    }
    told = status;
    uint64_t patience = status.has_urgent_work ? URGENT_PATIENCE : USUAL_PATIENCE;
    run_work_at = status.has_work ? gm_clock_steady() + patience : 0;
}

void emu_run_ahead(void *unused) {
    (void)unused;
    gm_sim_run_unasked(gpu);
}

/* A real GPU works on while the host waits for a callback's signal, or polls a flag. */
static void *run_neglected_work(void *unused) {
    for (;;) {
        gm_clock_sleep(URGENT_PATIENCE / 2);
        uint64_t due = run_work_at;
        if (due != 0 && gm_clock_steady() >= due) {
            emu_run_unasked("host", &(gm_sim_origin){""}, emu_run_ahead, unused);
        }
    }
    return NULL;
}

static void check_the_rest(void *unused) {
    (void)unused;
    gm_sim_settle(gpu);
    emu_hand_back();
    emu_report_failures();
    emu_report_leaks(-1);
    uint64_t counts[GM_CALL_COUNT];
    gm_sim_calls(gpu, counts);
    for (gm_call call = 0; call < GM_CALL_COUNT; call++) {
        if (counts[call] > 0) {
            emu_tell("calls", "%s %" PRIu64, gm_call_name(call), counts[call]);
        }
    }
    emu_tell("end", "%s", "");
    fflush(stdout); /* of kernels that have only just run */
}

/* The child of a vfork shares our memory, and so has our epoch. */
static void finish(void) {
    if (getpid() == process) {
        emu_run_unasked("exit", &(gm_sim_origin){""}, check_the_rest, NULL);
    }
}

/* As early as can be, so that it follows the program's own handlers. */
__attribute__((constructor)) static void finish_on_quick_exit(void) {
    at_quick_exit(finish);
}

static void finish_on_exit(int status, void *unused) {
    (void)status;
    (void)unused;
    finish();
}

/* A handler that is added while libraries are unloaded runs after all their destructors, which may
 * still free memory. */
__attribute__((destructor)) static void finish_last(void) {
    if (has_started && on_exit(finish_on_exit, NULL) != 0) {
        finish();
    }
}

static bool read_number(const char *variable, uint64_t *number) {
    const char *text = getenv(variable);
    if (text == NULL || *text == '\0') {
        return true;
    }
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno != 0) {
        fprintf(stderr, "gpumem stand-in: %s is '%s', not a 64-bit number\n", variable, text);
        return false;
    }
    return true;
}

static bool inject_in_run(gm_sim *machine, gm_sim_injection injection) {
    _Atomic uint64_t *uses = emu_run_folder() ? emu_shared_counter() : NULL;
    gm_sim_share_injection(machine, injection, uses);
    return uses != NULL;
}

/* Each is "CALL AFTER TIMES ERROR", as `gpumem exec` has checked. */
static bool inject(const char *list, bool (*add)(gm_sim *, gm_sim_injection)) {
    char call[64];
    char error[64];
    gm_sim_injection next;
    /* NOLINTNEXTLINE(cert-err34-c) */
    for (int length; list && sscanf(list, "%63s %" SCNu64 " %" SCNu64 " %63s%n", call, &next.after,
                                    &next.times, error, &length) == 4;
         list += length) {
        next.call = gm_call_named(call);
        next.error = gm_cu_error_named(error);
        if (!add(gpu, next)) {
            return false;
        }
    }
    return true;
}

static void join_run(void) {
    emu_tell("start", "%s", program_invocation_short_name);
    emu_open_log();
    emu_catch_faults();
    emu_serve_host_functions();
    gm_thread_start_without_signals(run_neglected_work, NULL);
    __typeof__(gm_standin_on_exit) *hook = dlsym(RTLD_DEFAULT, "gm_standin_on_exit");
    if (hook) {
        *hook = finish;
    }
}

gm_cu_result emu_start(void) {
    if (has_started) {
        return emu_readiness();
    }
    uint64_t cards = 1;
    if (!read_number("GPUMEM_STANDIN_SEED", &options.seed) ||
        !read_number("GPUMEM_STANDIN_MEMORY", &options.memory) ||
        !read_number("GPUMEM_STANDIN_GPUS", &cards) || cards < 1 || cards > GM_SIM_MOST_CARDS) {
        return GM_CU_INVALID_VALUE;
    }
    options.cards = (int)cards;
    gm_findings_init(&findings);
    gm_findings_init(&all_findings);
    gpu = gpu ? gpu : gm_sim_create(&options, &findings);
    if (gpu == NULL || !gm_findings_follow(&findings, &all_findings) ||
        !inject(getenv("GPUMEM_STANDIN_INJECT"), gm_sim_inject) ||
        !inject(getenv("GPUMEM_STANDIN_FAIL"), inject_in_run)) {
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_process_watch_forks();
    epoch = gm_process_epoch();
    process = getpid();
    has_started = true;
    if (emu_run_folder()) {
        join_run();
    }
    return GM_CU_SUCCESS;
}

EMU_EXPORT gm_sim *gm_standin_simulator(void);

/* See gm_driver. Without `gpumem exec`, gpumem meets the stand-in as it would a GPU. */
gm_sim *gm_standin_simulator(void) {
    return emu_run_folder() && emu_readiness() == GM_CU_SUCCESS ? gpu : NULL;
}
