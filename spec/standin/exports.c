/* The exported symbols, each a gate in front of its implementation. */
#include "exports.h"

#include "standin.h"

static gm_driver table;

__attribute__((constructor)) static void fill_table(void) {
    table = gm_sim_driver;
    table.cuInit = standin_cuInit;
    table.cuCtxSetCurrent = standin_cuCtxSetCurrent;
}

static gm_cu_result admit(gm_call call) {
    bool early = call == GM_CALL_cuInit || call == GM_CALL_cuDriverGetVersion;
    return early ? GM_CU_SUCCESS : standin_readiness();
}

#define FROM_TABLE(name, symbol, version, parameters, arguments)                                   \
    gm_cu_result symbol parameters {                                                               \
        STANDIN_TRY(admit(GM_CALL_##name));                                                        \
        return table.name arguments;                                                               \
    }
GM_DRIVER_CALLS(FROM_TABLE)

#define EARLY(name, symbol, version, parameters, arguments)                                        \
    gm_cu_result symbol parameters {                                                               \
        return standin_##symbol arguments;                                                         \
    }
STANDIN_EARLY_CALLS(EARLY)

#define LATE(name, symbol, version, parameters, arguments)                                         \
    gm_cu_result symbol parameters {                                                               \
        STANDIN_TRY(standin_readiness());                                                          \
        return standin_##symbol arguments;                                                         \
    }
STANDIN_LATE_CALLS(LATE)
