/* Holds our declarations of NVRTC to the toolkit's header, when this file is compiled. */
#include "check.h"

#if defined(GPUMEM_CUDA_STUB) && __has_include(<nvrtc.h>)
#include <nvrtc.h>
#include <string.h>

#include "driver/nvrtc.h"

#define SAME(condition) _Static_assert(condition, #condition)
#define SAME_SHAPE(ours, theirs)                                                                   \
    SAME(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs))

#define RESULT(name, value) SAME((int)NVRTC_##name == (value));
GM_NVRTC_RESULTS(RESULT)

SAME_SHAPE(gm_nvrtc_result, nvrtcResult);
SAME_SHAPE(gm_nvrtc_program, nvrtcProgram);

/* With their types in place of those just compared, each signature must be theirs exactly. */
#define gm_nvrtc_result nvrtcResult
#define gm_nvrtc_program nvrtcProgram

#define SIGNATURE(result, name, parameters)                                                        \
    SAME(__builtin_types_compatible_p(result(*) parameters, __typeof__(&(name))));
GM_NVRTC_CALLS(SIGNATURE)

#define SPELL(word) #word
#define EXPAND(word) SPELL(word)
#define NAMES(result, name, parameters) {#name, EXPAND(name)},

/* The header must give no call a versioned name, since we look each one up by its own. */
int main(void) {
    static const char *const names[][2] = {GM_NVRTC_CALLS(NAMES)};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        CHECK(strcmp(names[i][0], names[i][1]) == 0);
    }
    return 0;
}
#else
int main(void) {
    puts("skipped: no CUDA toolkit with nvrtc.h; set GPUMEM_CUDA_ROOT");
    return CHECK_SKIPPED;
}
#endif
