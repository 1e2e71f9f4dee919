/* Holds the stand-in's extra calls to the toolkit's headers, when this file is compiled, and when
 * it is run checks that no export has a newer form that the stand-in lacks. */
#include "check.h"

#ifdef GPUMEM_CUDA_STUB
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <string.h>

#include "base/size.h"
#include "calls.h"

#define SAME(condition) _Static_assert(condition, #condition)

#define CONSTANT(name, value) SAME((int)CU_##name == (value));
STANDIN_CONSTANTS(CONSTANT)

SAME(sizeof(standin_lookup_status) == sizeof(CUdriverProcAddressQueryResult));
SAME(sizeof(standin_context_options) == sizeof(CUctxCreateParams));
#define SAME_OPTION(ours, theirs)                                                                  \
    SAME(offsetof(standin_context_options, ours) == offsetof(CUctxCreateParams, theirs))
SAME_OPTION(affinities, execAffinityParams);
SAME_OPTION(affinity_count, numExecAffinityParams);
SAME_OPTION(graphics, cigParams);

/* With their types in place of ours, each signature must be that of the version we claim. */
#define gm_cu_result CUresult
#define gm_cu_context CUcontext
#define gm_cu_event CUevent
#define gm_cu_module CUmodule
#define standin_lookup_status CUdriverProcAddressQueryResult
#define standin_uuid CUuuid
#define standin_affinity CUexecAffinityParam
#define standin_context_options CUctxCreateParams

#define SIGNATURE(name, symbol, version, parameters, arguments)                                    \
    SAME(__builtin_types_compatible_p(CUresult(*) parameters, PFN_##name##_v##version));
STANDIN_CALLS(SIGNATURE)

#define FORM(name, symbol, version, ...) {#name, #symbol, version},
static const struct form {
    const char *name;
    const char *symbol;
    long version;
} forms[] = {GM_DRIVER_CALLS(FORM) STANDIN_CALLS(FORM)};

static void check_symbols(void) {
    void *stub = dlopen(GPUMEM_CUDA_STUB, RTLD_NOW);
    CHECK(stub != NULL);
    for (size_t i = 0; i < GM_COUNT(forms); i++) {
        CHECK(dlsym(stub, forms[i].symbol) != NULL);
    }
}

/* Gives whether the stand-in has this very form, and fails if it would pass an older one off. */
static bool check_form(const char *name, long version) {
    bool has_older = false;
    for (size_t i = 0; i < GM_COUNT(forms); i++) {
        if (strcmp(forms[i].name, name) == 0) {
            if (forms[i].version == version) {
                return true;
            }
            has_older |= forms[i].version < version;
        }
    }
    if (has_older) {
        fprintf(stderr, "%s has a form of version %ld\n", name, version);
    }
    CHECK(!has_older);
    return false;
}

/* cudaTypedefs.h names each form PFN_NAME_vVERSION, with a suffix if it is for per-thread streams.
 * A toolkit may be newer than the driver that the stand-in says it is. */
static void check_forms(void) {
    const long driver_version = 13000;
    FILE *header = fopen(GPUMEM_CUDA_ROOT "/include/cudaTypedefs.h", "r");
    CHECK(header != NULL);
    size_t matched = 0;
    char line[1024];
    while (fgets(line, sizeof line, header) != NULL) {
        char *name = strstr(line, "*PFN_");
        char *suffix = name ? strstr(name, "_v") : NULL;
        if (suffix == NULL) {
            continue;
        }
        *suffix = '\0';
        char *end;
        long version = strtol(suffix + 2, &end, 10);
        if (*end == ')' && version <= driver_version) {
            matched += check_form(name + strlen("*PFN_"), version);
        }
    }
    fclose(header);
    CHECK(matched == GM_COUNT(forms));
}

int main(void) {
    check_symbols();
    check_forms();
    return 0;
}
#else
int main(void) {
    puts("skipped: no CUDA toolkit headers and stub library; set GPUMEM_CUDA_ROOT");
    return CHECK_SKIPPED;
}
#endif
