/* Searches the places where NVIDIA's installer, distributions, conda and pip put NVRTC and the
 * toolkit's headers; docs/kernels.md lists them. The functions append to a list that the caller
 * frees, and return false if the host is out of memory. */
#pragma once

#include "base/array.h"

typedef GM_ARRAY(char *) gm_paths;

void gm_paths_free(gm_paths *paths);

/* Finds every libnvrtc.so.MAJOR in those places, in order of preference. */
bool gm_nvrtc_find_libraries(int major, gm_paths *libraries);

/* Finds the include path of one toolkit: the one that `library_folder` is part of if it has
 * headers, or else the first that has them. */
bool gm_nvrtc_find_headers(const char *library_folder, gm_paths *folders);
