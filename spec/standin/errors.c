/* The names and descriptions of error codes. */
#include "standin.h"

#define NAME(name, value, sticky)                                                                  \
    case value:                                                                                    \
        return "CUDA_ERROR_" #name;

static const char *name_of(gm_cu_result code) {
    switch (code) {
        GM_CU_ERRORS(NAME)
    case GM_CU_SUCCESS:
        return "CUDA_SUCCESS";
    default:
        return NULL;
    }
}

gm_cu_result standin_cuGetErrorName(gm_cu_result code, const char **name) {
    if (name == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    *name = name_of(code);
    return *name ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

/* The name, and for the fault that poisoned the context, where it happened. The text never changes
 * once it is written, since nothing cures the poison. */
gm_cu_result standin_cuGetErrorString(gm_cu_result code, const char **text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static gm_error poison;
    STANDIN_TRY(standin_cuGetErrorName(code, text));
    if (gm_cu_is_sticky(code) && standin_readiness() == GM_CU_SUCCESS &&
        standin_context_health() == code) {
        pthread_mutex_lock(&lock);
        if (poison.kind == GM_OK) {
            gm_error_set(&poison, GM_POISONED, "%s", *text);
            gm_sim_explain_poison(standin_gpu(), &poison);
        }
        pthread_mutex_unlock(&lock);
        *text = gm_error_detail(&poison);
    }
    return GM_CU_SUCCESS;
}
