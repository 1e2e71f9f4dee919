/* The inside of the stand-in libcuda.so.1: one software GPU behind the Driver API's symbols.
 *
 * exports.c turns away calls that come at the wrong time, and passes the rest to the software
 * driver or to standin_SYMBOL. Those are written in terms of the software driver's table, so they
 * are checked as its own calls are. */
#pragma once

#include "calls.h"
#include "sim/sim.h"

#define STANDIN_DECLARE(name, symbol, version, parameters, arguments)                              \
    gm_cu_result standin_##symbol parameters;
STANDIN_CALLS(STANDIN_DECLARE)
#undef STANDIN_DECLARE

#define STANDIN_TRY(call)                                                                          \
    do {                                                                                           \
        gm_cu_result standin_result = (call);                                                      \
        if (standin_result != GM_CU_SUCCESS) {                                                     \
            return standin_result;                                                                 \
        }                                                                                          \
    } while (0)

/* lifetime.c */

gm_cu_result standin_cuInit(unsigned flags);

/* Success from cuInit until exit, in the process that called it. */
gm_cu_result standin_readiness(void);

gm_sim *standin_gpu(void);

/* report.c */

/* Appends a line for each finding to the file that GPUMEM_STANDIN_FINDINGS names. */
void standin_report(gm_findings *findings);

/* contexts.c */

gm_cu_result standin_cuCtxSetCurrent(gm_cu_context context);

/* Success if the thread has a context that works. It does not wait for the device. */
gm_cu_result standin_context_health(void);
