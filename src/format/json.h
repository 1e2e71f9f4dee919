/* Jansson's reader and writer. The reader is not safe under a failing malloc: it may drop
 * characters, blame the text or abort. The writer is. */
#pragma once

#include <jansson.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* Gives GM_OK and a tree for the caller to release, GM_CORRUPT and `problem`, or GM_OUT_OF_MEMORY.
 * It takes any value at the top and NULs in strings, and refuses repeated keys. */
gm_kind gm_json_read(gm_text text, json_t **tree, json_error_t *problem);

/* Appends the text, with no NUL after it. False if the host is out of memory. */
bool gm_json_write(const json_t *tree, size_t flags, gm_buffer *text);
