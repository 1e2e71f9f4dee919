/* The C library's headers, which NVRTC lacks, as far as they make sense in a kernel.
 *
 * A header that is handed to NVRTC hides every file of that name. So one is supplied only once the
 * compiler has missed it, and a source that brings its own compiles as if ours did not exist. */
#pragma once

#include "driver/nvrtc_places.h"

enum {
    GM_MOST_C_HEADERS = 24
};

/* What one compilation is given so far, as nvrtcCreateProgram takes it. The strings are static. */
typedef struct {
    const char *names[GM_MOST_C_HEADERS];
    const char *texts[GM_MOST_C_HEADERS];
    int count;
} gm_c_headers;

/* Starts with those that hide the host's, which NVRTC finds if the toolkit is in /usr/include. */
void gm_c_headers_begin(gm_c_headers *headers, const gm_paths *toolkit_folders);

/* Adds a header that the log says is missing, and may set `option` to one that the compiler needs
 * with it. False if there is nothing to add. */
bool gm_c_headers_add_missing(gm_c_headers *headers, const char *log, const char **option);

/* Appends the texts of them all, for a cache key. False if the host is out of memory. */
bool gm_c_headers_describe(gm_buffer *description);
