/* Converts errors to status codes, and keeps each thread's last message. */
#include <string.h>

#include "api/api.h"

static _Thread_local char last_message[GM_MESSAGE_CAPACITY];

const char *gpumem_last_error(void) {
    return last_message;
}

gpumem_status gm_api_result(gm_kind kind, const gm_error *error) {
    static const gpumem_status statuses[GM_KIND_COUNT] = {
        [GM_OUT_OF_MEMORY] = GPUMEM_OUT_OF_MEMORY,       [GM_OUT_OF_BUDGET] = GPUMEM_OUT_OF_BUDGET,
        [GM_INVALID_ARGUMENT] = GPUMEM_INVALID_ARGUMENT, [GM_USE_AFTER_FREE] = GPUMEM_NOT_ALLOCATED,
        [GM_FAILED_PRECONDITION] = GPUMEM_IN_USE,        [GM_POISONED] = GPUMEM_POISONED,
        [GM_UNSUPPORTED] = GPUMEM_UNSUPPORTED,           [GM_IO] = GPUMEM_IO,
    };
    if (kind == GM_OK) {
        return GPUMEM_OK;
    }
    memcpy(last_message, error->message, strlen(error->message) + 1);
    if (kind == GM_DRIVER && error->driver_code == GM_CU_NOT_SUPPORTED) {
        return GPUMEM_UNSUPPORTED;
    }
    return statuses[kind] ? statuses[kind] : GPUMEM_FAILED;
}

gm_kind gm_api_require(const void *pointer, const char *what, gm_error *error) {
    return pointer ? GM_OK : gm_fail(error, GM_INVALID_ARGUMENT, "%s is NULL", what);
}
