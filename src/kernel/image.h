/* The code of a module before it is loaded, and the compiling of CUDA C into it. Nothing here knows
 * a device. An image owns its buffers, and all zeros is an empty one. */
#pragma once

#include "base/text.h"
#include "driver/nvrtc.h"

typedef struct {
    gm_buffer ptx;   /* a NUL follows its count */
    gm_buffer cubin; /* empty if there is only PTX */
    gm_buffer log;   /* the compiler's errors and warnings */

    /* Lists of pairs. The first is from each of the source's `kernels` to its name in the PTX. The
     * second is from a name in the PTX to a mangled name that ends in its parameters' types. */
    gm_buffer names;
    gm_buffer types;
} gm_image;

/* A list of pairs is strings end to end, each with its NUL. The second gives NULL for no match. */
bool gm_pairs_add(gm_buffer *pairs, const char *key, const char *value);
const char *gm_pairs_find(const gm_buffer *pairs, gm_text key);

typedef struct {
    const char **items;
    size_t count;
} gm_words;

/* The caller owns everything that this points to. */
typedef struct {
    gm_text text;
    gm_words defines; /* NAME or NAME=VALUE */
    gm_words include_dirs;
    gm_words options; /* NVRTC's own */
    gm_words kernels; /* C++ names, of which the templates are instantiated */
    bool skips_cubin;
} gm_source;

/* The caller frees the image whether or not these succeed. */

gm_kind gm_image_of_ptx(gm_text ptx, gm_image *image, gm_error *error);

/* The result depends on nothing but the arguments and the headers that the source includes. On a
 * failure the image may still have a log. `architecture` is the number in sm_90. */
gm_kind gm_image_compile(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                         gm_image *image, gm_error *error);

void gm_image_free(gm_image *image);
