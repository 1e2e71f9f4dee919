/* Where installers put NVRTC and the toolkit's headers: NVIDIA's own, a distribution's, conda and
 * pip. The functions add to a list that the caller frees, and give false for want of memory. */
#pragma once

#include "base/array.h"

typedef GM_ARRAY(char *) gm_paths;

void gm_paths_free(gm_paths *paths);

/* Every libnvrtc.so.MAJOR in those places, the most wanted first. */
bool gm_nvrtc_find_libraries(int major, gm_paths *libraries);

/* The include path of one toolkit: that around the library in `library_folder` if it has headers,
 * else the first that has. */
bool gm_nvrtc_find_headers(const char *library_folder, gm_paths *folders);
