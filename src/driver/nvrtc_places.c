#include "driver/nvrtc_places.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

/* The places that docs/kernels.md lists. Each is the value of the variable, if there is one,
 * followed by a glob pattern. */
static const struct {
    const char *variable;
    const char *pattern;
} roots[] = {
    {"CUDA_HOME", ""},
    {"CUDA_PATH", ""},
    {"CONDA_PREFIX", ""},
    {"CONDA_PREFIX", "/lib/python3*/site-packages/nvidia/*"},
    {"VIRTUAL_ENV", "/lib/python3*/site-packages/nvidia/*"},
    {NULL, "/usr/local/cuda"},
    {NULL, "/usr/local/cuda-*"},
    {NULL, "/opt/cuda"},
    {"HOME", "/.local/lib/python3*/site-packages/nvidia/*"},
    {NULL, "/usr/local/lib/python3*/*-packages/nvidia/*"},
    {NULL, "/usr"},
};

/* Of the matches of one pattern, the last is preferred: a later version, or a later alternative. */
#define LIBRARY "/{targets/*/lib,lib,lib64}/libnvrtc.so.%d"

/* A folder with this header has the runtime's other headers too. */
#define LANDMARK "/cuda_fp16.h"
#define HEADERS "/{targets/*/include,include}" LANDMARK

/* Relative to the library's folder. pip gives each part of CUDA 12 a root of its own. */
#define NEARBY_HEADERS "/../{../cuda_runtime/include,targets/*/include,include}" LANDMARK

/* Relative to the main header folder, which is among them. CUDA 13 keeps libcu++ and CUB apart,
 * and pip's CUDA 12 also crt/. */
#define ALL_HEADERS "{/../../cuda_nvcc/include/,/../../cuda_cccl/include/,/cccl/,}"

void gm_paths_free(gm_paths *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        free(paths->items[i]);
    }
    free(paths->items);
    *paths = (gm_paths){0};
}

/* Adds the matches of `start`, which is taken literally, followed by the two patterns. A path that
 * is too long to open matches nothing. */
static bool add_matches(gm_paths *paths, const char *start, const char *root, const char *file) {
    char whole[2 * PATH_MAX];
    if (strlen(start) + strlen(root) + strlen(file) >= PATH_MAX) {
        return true;
    }
    size_t used = 0;
    for (; *start; start++) {
        if (strchr("*?[{\\", *start)) {
            whole[used++] = '\\';
        }
        whole[used++] = *start;
    }
    snprintf(whole + used, sizeof whole - used, "%s%s", root, file);
    glob_t matches = {0};
    bool added = glob(whole, GLOB_BRACE, NULL, &matches) != GLOB_NOSPACE &&
                 GM_ARRAY_RESERVE(paths, matches.gl_pathc);
    for (size_t i = matches.gl_pathc; added && i > 0; i--) {
        paths->items[paths->count] = strdup(matches.gl_pathv[i - 1]);
        added = paths->items[paths->count++] != NULL;
    }
    globfree(&matches);
    return added;
}

static bool search_roots(gm_paths *paths, const char *file) {
    for (size_t i = 0; i < GM_COUNT(roots); i++) {
        const char *start = roots[i].variable ? secure_getenv(roots[i].variable) : "";
        bool is_unset = start == NULL || (roots[i].variable && *start == '\0');
        if (!is_unset && !add_matches(paths, start, roots[i].pattern, file)) {
            return false;
        }
    }
    return true;
}

bool gm_nvrtc_find_libraries(int major, gm_paths *libraries) {
    char file[sizeof LIBRARY + 16];
    snprintf(file, sizeof file, LIBRARY, major);
    return search_roots(libraries, file);
}

bool gm_nvrtc_find_headers(const char *library_folder, gm_paths *folders) {
    gm_paths landmarks = {0};
    bool added = add_matches(&landmarks, library_folder, "", NEARBY_HEADERS) &&
                 (landmarks.count > 0 || search_roots(&landmarks, HEADERS));
    if (added && landmarks.count > 0) {
        *strrchr(landmarks.items[0], '/') = '\0';
        added = add_matches(folders, landmarks.items[0], "", ALL_HEADERS);
    }
    gm_paths_free(&landmarks);
    return added;
}
