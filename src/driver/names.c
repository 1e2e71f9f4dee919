/* The names of calls and error codes. */
#include "driver/driver.h"

#include <string.h>

#include "base/size.h"

#define CALL(name, symbol, ...) {#name, #symbol},
static const struct {
    const char *name;
    const char *symbol;
} calls[] = {GM_DRIVER_CALLS(CALL)};

#define ERROR(name, value, sticky) {#name, value, sticky},
static const struct error_code {
    const char *name;
    gm_cu_result code;
    bool sticky;
} errors[] = {GM_CU_ERRORS(ERROR)};

const char *gm_call_name(gm_call call) {
    return calls[call].name;
}

gm_call gm_call_named(const char *name) {
    for (gm_call call = 0; call < GM_CALL_COUNT; call++) {
        if (strcmp(calls[call].name, name) == 0 || strcmp(calls[call].symbol, name) == 0) {
            return call;
        }
    }
    return GM_CALL_COUNT;
}

static const struct error_code *find_error(gm_cu_result code) {
    for (size_t i = 0; i < GM_COUNT(errors); i++) {
        if (errors[i].code == code) {
            return &errors[i];
        }
    }
    return NULL;
}

const char *gm_cu_error_name(gm_cu_result code) {
    const struct error_code *known = find_error(code);
    return known ? known->name : "UNKNOWN";
}

gm_cu_result gm_cu_error_named(const char *name) {
    static const char prefix[] = "CUDA_ERROR_";
    if (strncmp(name, prefix, sizeof prefix - 1) == 0) {
        name += sizeof prefix - 1;
    }
    for (size_t i = 0; i < GM_COUNT(errors); i++) {
        if (strcmp(errors[i].name, name) == 0) {
            return errors[i].code;
        }
    }
    return GM_CU_SUCCESS;
}

bool gm_cu_is_sticky(gm_cu_result code) {
    const struct error_code *known = find_error(code);
    return known && known->sticky;
}

gm_kind gm_cu_fail(gm_error *error, gm_call call, gm_cu_result code) {
    gm_kind kind =
        gm_cu_is_sticky(code) || code == GM_CU_CONTEXT_IS_DESTROYED ? GM_POISONED : GM_DRIVER;
    if (code == GM_CU_OUT_OF_MEMORY) {
        kind = GM_OUT_OF_MEMORY;
    }
    gm_error_set(error, kind, "%s gave CUDA_ERROR_%s (%d)", gm_call_name(call),
                 gm_cu_error_name(code), code);
    const char *advice = gm_cu_advice(call, code);
    if (advice) {
        gm_error_append(error, "; %s", advice);
    }
    error->driver_code = code;
    return kind;
}
