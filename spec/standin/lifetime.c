/* The GPU's life, from cuInit to the end of the process. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/process.h"
#include "base/size.h"
#include "standin.h"

/* Written once, by start, before `readiness` says so. The GPU is never destroyed, because other
 * threads may still be inside it while the process exits. */
static gm_sim *gpu;
static gm_findings findings;
static uint32_t epoch;
static gm_cu_result start_failure;
static atomic_int readiness = GM_CU_NOT_INITIALIZED;

static bool read_seed(uint64_t *seed) {
    const char *text = getenv("GPUMEM_STANDIN_SEED");
    if (text == NULL || *text == '\0') {
        return true;
    }
    char *end;
    errno = 0;
    *seed = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno != 0) {
        fprintf(stderr, "gpumem stand-in: GPUMEM_STANDIN_SEED is '%s', not a 64-bit number\n",
                text);
        return false;
    }
    return true;
}

static void start(void) {
    gm_sim_options options = {
        .name = "gpumem stand-in",
        .memory = 80 * GM_GIB,
        .seed = 1,
        .simulated = true,
        .strict = true,
        .virtual_memory = true,
        .annotated = false,
    };
    if (!read_seed(&options.seed)) {
        start_failure = GM_CU_INVALID_VALUE;
        return;
    }
    gm_process_watch_forks();
    epoch = gm_process_epoch();
    gm_findings_init(&findings);
    gpu = gm_sim_create(&options, &findings);
    if (gpu == NULL) {
        start_failure = GM_CU_OUT_OF_MEMORY;
        return;
    }
    readiness = GM_CU_SUCCESS;
}

/* A destructor runs after the program's atexit handlers, which may still use the GPU. */
__attribute__((destructor)) static void finish(void) {
    if (standin_readiness() == GM_CU_SUCCESS) {
        readiness = GM_CU_DEINITIALIZED;
        gm_sim_settle(gpu);
        standin_report(&findings);
    }
}

gm_cu_result standin_cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    STANDIN_TRY(gm_sim_driver.cuInit(flags));
    pthread_once(&once, start);
    STANDIN_TRY(start_failure);
    return standin_readiness();
}

gm_cu_result standin_readiness(void) {
    STANDIN_TRY(readiness);
    return epoch == gm_process_epoch() ? GM_CU_SUCCESS : GM_CU_NOT_INITIALIZED;
}

gm_sim *standin_gpu(void) {
    return gpu;
}
