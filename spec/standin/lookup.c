/* The calls that hand out other calls. */
#include <string.h>

#include "base/size.h"
#include "exports.h"
#include "standin.h"

#define FORM(name, symbol, version, ...) {#name, version, (void (*)(void))symbol},
static const struct form {
    const char *name;
    int version;
    void (*function)(void);
} forms[] = {GM_DRIVER_CALLS(FORM) STANDIN_CALLS(FORM)};

/* Finds the newest form of the call that `version` knew. */
static standin_lookup_status find(const char *name, int version, void **function) {
    standin_lookup_status status = STANDIN_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    const struct form *best = NULL;
    for (const struct form *form = forms; form < forms + GM_COUNT(forms); form++) {
        if (strcmp(form->name, name) != 0) {
            continue;
        }
        status = STANDIN_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (form->version <= version && (best == NULL || form->version > best->version)) {
            best = form;
        }
    }
    if (best == NULL) {
        *function = NULL;
        return status;
    }
    memcpy(function, &best->function, sizeof *function);
    return STANDIN_GET_PROC_ADDRESS_SUCCESS;
}

gm_cu_result standin_cuGetProcAddress_v2(const char *name, void **function, int version,
                                         uint64_t flags, standin_lookup_status *status) {
    int newest;
    STANDIN_TRY(gm_sim_driver.cuDriverGetVersion(&newest));
    /* The legacy default stream orders more than a thread's own does, and would hide races. */
    if (flags == STANDIN_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) {
        return GM_CU_NOT_SUPPORTED;
    }
    if (name == NULL || function == NULL || version > newest ||
        flags > STANDIN_GET_PROC_ADDRESS_LEGACY_STREAM) {
        return GM_CU_INVALID_VALUE;
    }
    standin_lookup_status outcome = find(name, version, function);
    if (status != NULL) {
        *status = outcome;
    }
    return GM_CU_SUCCESS;
}

/* These tables are private to NVIDIA's libraries, and the stand-in has none. NVRTC 13 calls this
 * without checking that it exists, and does without its cache when refused. */
gm_cu_result standin_cuGetExportTable(const void **functions, const standin_uuid *id) {
    if (functions == NULL || id == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    *functions = NULL;
    return GM_CU_NOT_SUPPORTED;
}
