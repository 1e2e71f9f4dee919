/* Turns a text file's bytes into UTF-8, going by its byte-order mark. */
#pragma once

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* Whether a file that starts with `start` is in an encoding that gm_decode_text reads. */
bool gm_looks_like_text(gm_text start);

/* `*text` is the input without its mark. It points into `bytes`, or for UTF-16 into `storage`,
 * which the caller frees whatever the result. Bytes with no mark pass through unchecked. */
gm_kind gm_decode_text(gm_text bytes, gm_buffer *storage, gm_text *text, gm_error *error);
