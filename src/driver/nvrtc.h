/* NVRTC, NVIDIA's compiler of CUDA C, which is loaded on first use and stays loaded. The part of
 * its interface that we use is declared here, so that the build needs no toolkit.
 * spec/c/nvrtc_declarations.c checks each declaration against the toolkit's header. */
#pragma once

#include "base/status.h"
#include "driver/nvrtc_places.h"

typedef int gm_nvrtc_result;
typedef struct gm_nvrtc_program_opaque *gm_nvrtc_program;

/* clang-format off */

/* X(name, value): ours is GM_NVRTC_name, the toolkit's NVRTC_name. */
#define GM_NVRTC_RESULTS(X) \
    X(SUCCESS, 0) \
    X(ERROR_OUT_OF_MEMORY, 1) \
    X(ERROR_INVALID_OPTION, 5) \
    X(ERROR_COMPILATION, 6) \
    X(ERROR_BUILTIN_OPERATION_FAILURE, 7) \
    X(ERROR_NAME_EXPRESSION_NOT_VALID, 10)

/* X(result, name, parameters). NVRTC 12.0 has them all. */
#define GM_NVRTC_CALLS(X) \
    X(const char *, nvrtcGetErrorString, (gm_nvrtc_result result)) \
    X(gm_nvrtc_result, nvrtcVersion, (int *major, int *minor)) \
    X(gm_nvrtc_result, nvrtcGetNumSupportedArchs, (int *count)) \
    X(gm_nvrtc_result, nvrtcGetSupportedArchs, (int *architectures)) \
    X(gm_nvrtc_result, nvrtcCreateProgram, \
      (gm_nvrtc_program *program, const char *source, const char *name, int header_count, \
       const char *const *headers, const char *const *header_names)) \
    X(gm_nvrtc_result, nvrtcDestroyProgram, (gm_nvrtc_program *program)) \
    X(gm_nvrtc_result, nvrtcAddNameExpression, (gm_nvrtc_program program, const char *expression)) \
    X(gm_nvrtc_result, nvrtcGetLoweredName, \
      (gm_nvrtc_program program, const char *expression, const char **lowered)) \
    X(gm_nvrtc_result, nvrtcCompileProgram, \
      (gm_nvrtc_program program, int option_count, const char *const *options)) \
    X(gm_nvrtc_result, nvrtcGetProgramLogSize, (gm_nvrtc_program program, size_t *bytes)) \
    X(gm_nvrtc_result, nvrtcGetProgramLog, (gm_nvrtc_program program, char *log)) \
    X(gm_nvrtc_result, nvrtcGetPTXSize, (gm_nvrtc_program program, size_t *bytes)) \
    X(gm_nvrtc_result, nvrtcGetPTX, (gm_nvrtc_program program, char *ptx)) \
    X(gm_nvrtc_result, nvrtcGetCUBINSize, (gm_nvrtc_program program, size_t *bytes)) \
    X(gm_nvrtc_result, nvrtcGetCUBIN, (gm_nvrtc_program program, char *cubin))

/* clang-format on */

#define GM_NVRTC_RESULT(name, value) GM_NVRTC_##name = (value),
enum {
    GM_NVRTC_RESULTS(GM_NVRTC_RESULT)
};
#undef GM_NVRTC_RESULT

/* A loaded NVRTC. It never changes, and any thread may use it. */
#define GM_NVRTC_FIELD(result, name, parameters) result(*name) parameters;
typedef struct {
    GM_NVRTC_CALLS(GM_NVRTC_FIELD)
    int major;
    int minor;
    char build[48];          /* the library's size and mtime, which distinguish patch releases */
    gm_paths header_folders; /* of the matching toolkit; may be empty */
} gm_nvrtc;
#undef GM_NVRTC_FIELD

/* Loads the NVRTC that GPUMEM_NVRTC names, or else the best one for that driver version (12040 for
 * CUDA 12.4) and compute capability (86 for 8.6). Fails with Unsupported, and advice on installing,
 * if there is none. */
gm_kind gm_nvrtc_load(int driver_version, int capability, const gm_nvrtc **out, gm_error *error);

/* Finds the newest architecture that this NVRTC can compile for and such a GPU can run. */
gm_kind gm_nvrtc_architecture(const gm_nvrtc *nvrtc, int capability, int *architecture,
                              gm_error *error);

/* Fills in `error` for a failed call, and returns Compile, OutOfMemory, Unsupported or Driver. */
gm_kind gm_nvrtc_fail(const gm_nvrtc *nvrtc, const char *call, gm_nvrtc_result code,
                      gm_error *error);
