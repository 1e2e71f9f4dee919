#include "driver/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/size.h"

enum {
    OLDER = 12,
    NEWER = 13,
    OLDEST_CAPABILITY_OF_NEWER = 75
};

#define ADVICE                                                                                     \
    "To get it, install NVIDIA's CUDA Toolkit; or, in an active environment, conda-forge's "       \
    "cuda-nvrtc and cuda-cudart-dev, or pip's nvidia-cuda-nvrtc-cu12 and "                         \
    "nvidia-cuda-runtime-cu12. If it is somewhere unusual, set CUDA_HOME, or GPUMEM_NVRTC to the " \
    "library's path. device:load_ptx needs no NVRTC"

#define SYMBOL(result, name, parameters) {#name, offsetof(gm_nvrtc, name)},
static const struct {
    const char *name;
    size_t offset;
} symbols[] = {GM_NVRTC_CALLS(SYMBOL)};

static gm_kind bind_calls(void *library, const char *path, gm_nvrtc *nvrtc, gm_error *error) {
    for (size_t i = 0; i < GM_COUNT(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (function == NULL) {
            return gm_fail(error, GM_UNSUPPORTED, "%.300s has no %s", path, symbols[i].name);
        }
        memcpy((char *)nvrtc + symbols[i].offset, &function, sizeof function);
    }
    if (nvrtc->nvrtcVersion(&nvrtc->major, &nvrtc->minor) != GM_NVRTC_SUCCESS ||
        nvrtc->major < OLDER) {
        return gm_fail(error, GM_UNSUPPORTED, "%.300s is older than NVRTC %d", path, OLDER);
    }
    return GM_OK;
}

/* Resolves symbolic links, because conda's lib/ only points into the toolkit's tree. `folder` is
 * empty if it cannot be found. */
static void find_folder(void *library, char folder[PATH_MAX]) {
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || realpath(map->l_name, folder) == NULL) {
        folder[0] = '\0';
    }
    char *last_slash = strrchr(folder, '/');
    if (last_slash) {
        *last_slash = '\0';
    }
}

static void find_build(void *library, gm_nvrtc *nvrtc) {
    struct link_map *map = NULL;
    struct stat file = {0};
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
        stat(map->l_name, &file);
    }
    snprintf(nvrtc->build, sizeof nvrtc->build, "%lld@%lld", (long long)file.st_size,
             (long long)file.st_mtime);
}

/* NVRTC asks the loader for its second library by name, which fails off the loader's path unless
 * that is loaded already. If it is missing, the first compilation says so. */
static void load_builtins(const gm_nvrtc *nvrtc, const char *folder) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", folder, nvrtc->major,
             nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static gm_kind open_library(const char *path, gm_nvrtc *nvrtc, gm_error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return gm_fail(error, GM_UNSUPPORTED, "%.400s", dlerror());
    }
    gm_kind kind = bind_calls(library, path, nvrtc, error);
    if (kind != GM_OK) {
        dlclose(library);
        return kind;
    }
    char folder[PATH_MAX];
    find_folder(library, folder);
    find_build(library, nvrtc);
    load_builtins(nvrtc, folder);
    if (!gm_nvrtc_find_headers(folder, &nvrtc->header_folders)) {
        gm_paths_free(&nvrtc->header_folders);
        return gm_fail_host_memory(error);
    }
    return GM_OK;
}

static gm_kind open_version(int major, gm_nvrtc *nvrtc, gm_error *error) {
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", major);
    gm_kind kind = open_library(name, nvrtc, error);
    gm_paths libraries = {0};
    if (kind == GM_UNSUPPORTED && !gm_nvrtc_find_libraries(major, &libraries)) {
        kind = gm_fail_host_memory(error);
    }
    for (size_t i = 0; i < libraries.count && kind == GM_UNSUPPORTED; i++) {
        kind = open_library(libraries.items[i], nvrtc, error);
    }
    gm_paths_free(&libraries);
    return kind;
}

static gm_kind open_named(const char *path, gm_nvrtc *nvrtc, gm_error *error) {
    gm_error why;
    gm_kind kind = open_library(path, nvrtc, &why);
    return kind == GM_OK ? GM_OK
                         : gm_fail(error, kind,
                                   "compiling CUDA C needs NVRTC 12 or 13, and GPUMEM_NVRTC names "
                                   "none (%s). " ADVICE,
                                   gm_error_detail(&why));
}

static gm_kind open_either(bool older_first, gm_nvrtc *nvrtc, gm_error *error) {
    gm_error first;
    gm_error second;
    if (open_version(older_first ? OLDER : NEWER, nvrtc, &first) == GM_OK ||
        open_version(older_first ? NEWER : OLDER, nvrtc, &second) == GM_OK) {
        return GM_OK;
    }
    return gm_fail(
        error, second.kind,
        "compiling CUDA C needs NVRTC 12 or 13, and none was found (%.250s; %.250s). " ADVICE,
        gm_error_detail(&first), gm_error_detail(&second));
}

gm_kind gm_nvrtc_load(int driver_version, int capability, const gm_nvrtc **out, gm_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        gm_nvrtc nvrtc;
        bool is_open;
    } choices[2];
    /* A driver loads no code from a later major release, and the newer one dropped old GPUs. */
    bool older_first = driver_version / 1000 < NEWER || capability < OLDEST_CAPABILITY_OF_NEWER;
    gm_nvrtc *nvrtc = &choices[older_first].nvrtc;
    gm_kind kind = GM_OK;
    pthread_mutex_lock(&lock);
    if (!choices[older_first].is_open) {
        const char *path = secure_getenv("GPUMEM_NVRTC");
        kind =
            path && *path ? open_named(path, nvrtc, error) : open_either(older_first, nvrtc, error);
        choices[older_first].is_open = kind == GM_OK;
    }
    pthread_mutex_unlock(&lock);
    *out = nvrtc;
    return kind;
}

gm_kind gm_nvrtc_architecture(const gm_nvrtc *nvrtc, int capability, int *architecture,
                              gm_error *error) {
    int count = 0;
    gm_nvrtc_result code = nvrtc->nvrtcGetNumSupportedArchs(&count);
    if (code != GM_NVRTC_SUCCESS || count <= 0) {
        return gm_nvrtc_fail(nvrtc, "nvrtcGetNumSupportedArchs", code, error);
    }
    int *ascending = calloc((size_t)count, sizeof *ascending);
    if (ascending == NULL) {
        return gm_fail_host_memory(error);
    }
    code = nvrtc->nvrtcGetSupportedArchs(ascending);
    int oldest = ascending[0];
    for (int i = 0; i < count && ascending[i] <= capability; i++) {
        *architecture = ascending[i];
    }
    free(ascending);
    if (code != GM_NVRTC_SUCCESS) {
        return gm_nvrtc_fail(nvrtc, "nvrtcGetSupportedArchs", code, error);
    }
    if (capability < oldest) {
        return gm_fail(error, GM_UNSUPPORTED,
                       "NVRTC %d.%d compiles for sm_%d and later, and the GPU is sm_%d; install an "
                       "older NVRTC",
                       nvrtc->major, nvrtc->minor, oldest, capability);
    }
    return GM_OK;
}

gm_kind gm_nvrtc_fail(const gm_nvrtc *nvrtc, const char *call, gm_nvrtc_result code,
                      gm_error *error) {
    switch (code) {
    case GM_NVRTC_ERROR_OUT_OF_MEMORY:
        return gm_fail_host_memory(error);
    case GM_NVRTC_ERROR_COMPILATION:
        return gm_fail(error, GM_COMPILE, "NVRTC %d.%d refused the source", nvrtc->major,
                       nvrtc->minor);
    case GM_NVRTC_ERROR_INVALID_OPTION:
        return gm_fail(error, GM_COMPILE, "NVRTC %d.%d refused an option", nvrtc->major,
                       nvrtc->minor);
    case GM_NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID:
        return gm_fail(error, GM_COMPILE, "NVRTC %d.%d refused a name in the option kernels",
                       nvrtc->major, nvrtc->minor);
    case GM_NVRTC_ERROR_BUILTIN_OPERATION_FAILURE:
        return gm_fail(error, GM_UNSUPPORTED, "NVRTC %d.%d cannot load its libnvrtc-builtins",
                       nvrtc->major, nvrtc->minor);
    default:
        return gm_fail(error, GM_DRIVER, "%s gave %s (%d)", call, nvrtc->nvrtcGetErrorString(code),
                       code);
    }
}
