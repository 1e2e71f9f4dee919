/* A libcuda.so.1 whose every call gives the code in the variable FAKE_CUDA_CODE: a driver that is
 * broken, or that has no GPU, in whichever way a spec needs. */
#include <stdlib.h>

#include "driver/calls.h"

static gm_cu_result answer(void) {
    const char *code = getenv("FAKE_CUDA_CODE");
    return code ? (gm_cu_result)strtol(code, NULL, 10) : GM_CU_UNKNOWN;
}

#define EXPORT(name, symbol, ...)                                                                  \
    __attribute__((visibility("default"), alias("answer"))) gm_cu_result symbol(void);
GM_DRIVER_CALLS(EXPORT)
