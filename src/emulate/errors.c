/* The names and descriptions of error codes. */
#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/error_names.h"

static const char *driver_name_of(gm_cu_result code) {
#define NAME(name, value, sticky)                                                                  \
    case value:                                                                                    \
        return "CUDA_ERROR_" #name;
    switch (code) {
        GM_CU_ERRORS(NAME)
    case GM_CU_SUCCESS:
        return "CUDA_SUCCESS";
    default:
        return NULL;
    }
}

gm_cu_result emu_name_driver_error(gm_cu_result code, const char **name) {
    EMU_TRY(gm_sim_answer(name, driver_name_of(code)));
    return *name ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

/* The name, and for the fault that poisoned the context, where it happened. That text never changes
 * once it is written, since nothing cures the poison. */
gm_cu_result emu_explain_driver_error(gm_cu_result code, const char **text) {
    static gm_error poison;
    EMU_TRY(emu_name_driver_error(code, text));
    if (gm_cu_is_sticky(code) && emu_readiness() == GM_CU_SUCCESS &&
        SIM(describe_address)(0, &(gm_sim_address){0}) == code) {
        if (poison.kind == GM_OK) {
            gm_error_set(&poison, GM_POISONED, "%s", *text);
            gm_sim_explain_poison(emu_simulator(), &poison);
        }
        *text = gm_error_detail(&poison);
    }
    return GM_CU_SUCCESS;
}

const char *emu_name_runtime_error(gm_cu_result code, bool in_words) {
#define ROW(name, value, words) {value, {"cudaError" #name, words}},
    static const struct {
        gm_cu_result code;
        const char *texts[2];
    } errors[] = {{GM_CU_SUCCESS, {"cudaSuccess", "no error"}}, EMU_RUNTIME_ERRORS(ROW)};
    for (size_t i = 0; i < GM_COUNT(errors); i++) {
        if (errors[i].code == code) {
            return errors[i].texts[in_words];
        }
    }
    return "unrecognized error code";
}
