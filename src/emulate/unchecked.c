/* Failures that lose work, and that the program never asked about. The first of each kind is kept,
 * and is reported at the end unless its thread shows that it has noticed. */
#include <stdarg.h>
#include <stdio.h>

#include "base/process.h"
#include "emulate/emulate.h"

static struct {
    uint32_t thread; /* 0 if there is none */
    char text[GM_MESSAGE_CAPACITY];
} failures[EMU_FAILURE_KINDS];

/* Faults and unsupported calls have reports of their own. Only the runtime keeps a last error that
 * shows what was noticed, and a call that was made to fail may be checked by its result alone. */
static bool is_tracked(emu_failure kind, gm_cu_result code) {
    bool may_be_injected = code == GM_CU_OUT_OF_MEMORY || code == GM_CU_OPERATING_SYSTEM;
    return code != GM_CU_SUCCESS && code != GM_CU_NOT_SUPPORTED && !gm_cu_is_sticky(code) &&
           emu_runtime_version() != 0 && (kind == EMU_DROPPED || !may_be_injected);
}

void emu_note_failure(emu_failure kind, gm_cu_result code, const char *format, ...) {
    if (failures[kind].thread != 0 || !is_tracked(kind, code)) {
        return;
    }
    char loss[200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(loss, sizeof loss, format, arguments);
    va_end(arguments);
    failures[kind].thread = gm_thread_id();
    snprintf(failures[kind].text, sizeof failures[kind].text,
             "DriverMisuse: the %s (%s) gave %s, so %s; %s with cudaGetLastError",
             kind == EMU_DROPPED ? "launch" : emu_call_name(), gm_sim_get_origin().text,
             emu_name_runtime_error(code, false), loss,
             kind == EMU_DROPPED ? "check launches"
                                 : "check its result, and if you handle the error, clear it");
}

void emu_excuse_failure(emu_failure kind) {
    if (failures[kind].thread != 0 && failures[kind].thread == gm_thread_id()) {
        failures[kind].thread = 0;
    }
}

const char *emu_explain_runtime_error(gm_cu_result code, bool in_words) {
    if (code != GM_CU_SUCCESS) {
        emu_excuse_failure(EMU_RETURNED);
    }
    return emu_name_runtime_error(code, in_words);
}

void emu_report_failures(void) {
    for (int kind = 0; kind < EMU_FAILURE_KINDS; kind++) {
        if (failures[kind].thread != 0) {
            emu_tell("finding", "%s", failures[kind].text);
        }
    }
}
