/* compile_ptx FILE.cu [NVRTC_OPTION...] prints the PTX from the NVRTC that GPUMEM_NVRTC names. */
#include <stdio.h>
#include <stdlib.h>

#include "driver/nvrtc.h"

static bool print_part(gm_nvrtc_program program,
                       gm_nvrtc_result (*size)(gm_nvrtc_program, size_t *),
                       gm_nvrtc_result (*get)(gm_nvrtc_program, char *), FILE *to) {
    size_t bytes = 0;
    char *text = size(program, &bytes) == GM_NVRTC_SUCCESS ? calloc(bytes + 1, 1) : NULL;
    bool printed = text && get(program, text) == GM_NVRTC_SUCCESS && fputs(text, to) >= 0;
    free(text);
    return printed && fflush(to) == 0;
}

int main(int count, const char **words) {
    if (count < 2) {
        fputs("usage: compile_ptx FILE.cu [NVRTC_OPTION...]\n", stderr);
        return 2;
    }
    const gm_nvrtc *nvrtc;
    gm_error error;
    if (gm_nvrtc_load(12000, 75, &nvrtc, &error) != GM_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    char source[4096];
    snprintf(source, sizeof source, "#include \"%s\"\n", words[1]);
    gm_nvrtc_program program;
    if (nvrtc->nvrtcCreateProgram(&program, source, "main.cu", 0, NULL, NULL) != GM_NVRTC_SUCCESS) {
        return 1;
    }
    bool done = nvrtc->nvrtcCompileProgram(program, count - 2, words + 2) == GM_NVRTC_SUCCESS;
    print_part(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, stderr);
    done = done && print_part(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, stdout);
    nvrtc->nvrtcDestroyProgram(&program);
    return done ? 0 : 1;
}
