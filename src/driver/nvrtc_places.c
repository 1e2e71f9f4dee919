#include "driver/nvrtc_places.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

/* The roots of installations: a variable's value, if one is named, and then a pattern. */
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

static const char *const library_folders[] = {"lib64", "lib", "targets/*/lib"};
static const char *const header_folders[] = {"include", "targets/*/include"};

/* From the library's folder. pip gives each part of CUDA 12 a root of its own. */
static const char *const nearby_header_folders[] = {"../include", "../targets/*/include",
                                                    "../../cuda_runtime/include"};

/* From the main header folder: CUDA 13 keeps libcu++ and CUB apart, and pip's CUDA 12 also crt/. */
static const char *const more_header_folders[] = {"cccl", "../../cuda_cccl/include",
                                                  "../../cuda_nvcc/include"};

/* A folder with this header has the runtime's others too. */
#define LANDMARK "cuda_fp16.h"

void gm_paths_free(gm_paths *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        free(paths->items[i]);
    }
    free(paths->items);
    *paths = (gm_paths){0};
}

static bool add_path(gm_paths *paths, const char *path) {
    char *copy = strdup(path);
    if (copy && GM_ARRAY_PUSH(paths, copy)) {
        return true;
    }
    free(copy);
    return false;
}

/* Adds what matches `pattern` after `start`, which is taken literally. A path too long to open
 * matches nothing. The order is reversed, so that of versioned names the later comes first. */
static bool add_matches(gm_paths *paths, const char *start, const char *pattern) {
    char whole[2 * PATH_MAX];
    if (strlen(start) + strlen(pattern) >= PATH_MAX) {
        return true;
    }
    size_t used = 0;
    for (; *start; start++) {
        if (strchr("*?[\\", *start)) {
            whole[used++] = '\\';
        }
        whole[used++] = *start;
    }
    snprintf(whole + used, sizeof whole - used, "%s", pattern);
    glob_t matches = {0};
    int outcome = glob(whole, 0, NULL, &matches);
    bool added = outcome != GLOB_NOSPACE;
    for (size_t i = matches.gl_pathc; outcome == 0 && added && i > 0; i--) {
        added = add_path(paths, matches.gl_pathv[i - 1]);
    }
    globfree(&matches);
    return added;
}

/* Adds each FOLDER/FILE that exists under `start` and `root_pattern`. */
static bool add_files(gm_paths *paths, const char *start, const char *root_pattern,
                      const char *const *folders, size_t folder_count, const char *file) {
    for (size_t i = 0; i < folder_count; i++) {
        char pattern[256];
        snprintf(pattern, sizeof pattern, "%s/%s/%s", root_pattern, folders[i], file);
        if (!add_matches(paths, start, pattern)) {
            return false;
        }
    }
    return true;
}

static bool search_roots(gm_paths *paths, const char *const *folders, size_t folder_count,
                         const char *file) {
    for (size_t i = 0; i < GM_COUNT(roots); i++) {
        const char *start = roots[i].variable ? secure_getenv(roots[i].variable) : "";
        bool is_unset = start == NULL || (roots[i].variable && *start == '\0');
        if (!is_unset && !add_files(paths, start, roots[i].pattern, folders, folder_count, file)) {
            return false;
        }
    }
    return true;
}

bool gm_nvrtc_find_libraries(int major, gm_paths *libraries) {
    char file[32];
    snprintf(file, sizeof file, "libnvrtc.so.%d", major);
    return search_roots(libraries, library_folders, GM_COUNT(library_folders), file);
}

bool gm_nvrtc_find_headers(const char *library_folder, gm_paths *folders) {
    gm_paths landmarks = {0};
    bool added = add_files(&landmarks, library_folder, "", nearby_header_folders,
                           GM_COUNT(nearby_header_folders), LANDMARK);
    if (added && landmarks.count == 0) {
        added = search_roots(&landmarks, header_folders, GM_COUNT(header_folders), LANDMARK);
    }
    if (added && landmarks.count > 0) {
        char *folder = landmarks.items[0];
        folder[strlen(folder) - strlen("/" LANDMARK)] = '\0';
        added = add_path(folders, folder) && add_files(folders, folder, "", more_header_folders,
                                                       GM_COUNT(more_header_folders), "");
    }
    gm_paths_free(&landmarks);
    return added;
}
