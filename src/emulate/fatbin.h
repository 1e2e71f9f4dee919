/* Reads the PTX out of a fat binary, in which nvcc keeps a program's code for several GPUs. No
 * header describes the format, so this is what nvcc 12 and 13 are seen to write. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

enum {
    EMU_FATBIN_HEADER_BYTES = 16
};

/* Whether it starts as one does. This reads no further than a NUL. */
bool emu_is_fatbin(const char *image);

/* The size that its header states. */
uint64_t emu_fatbin_bytes(const char *header);

/* Sets `ptx` to the newest PTX for that architecture or an older one, with a NUL that is not
 * counted. Unsupported if there is none, and Corrupt if the image is damaged. */
gm_kind emu_fatbin_ptx(gm_text image, unsigned architecture, gm_buffer *ptx, gm_error *error);
