/* Asks the compiler for the types of kernels' parameters, where their names do not tell them. */
#pragma once

#include "kernel/image.h"

/* Fills in the `types` of an image that gm_image_compile made from the same arguments. A kernel
 * that the compiler cannot be asked about is left out. */
gm_kind gm_image_reflect(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                         gm_image *image, gm_error *error);
