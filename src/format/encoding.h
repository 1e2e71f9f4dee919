/* Converts a text file's bytes to UTF-8, according to its byte-order mark. */
#pragma once

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* Whether a file that starts with `start` is in an encoding that gm_decode_text reads. */
bool gm_looks_like_text(gm_text start);

/* Sets `*text` to the input without its byte-order mark. It points into `bytes`, or for UTF-16 into
 * `storage`, which the caller frees even on failure. Input with no mark is not validated. */
gm_kind gm_decode_text(gm_text bytes, gm_buffer *storage, gm_text *text, gm_error *error);
