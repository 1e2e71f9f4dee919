/* Reading and writing JSON with Jansson. If malloc fails, the reader may drop characters, report a
 * syntax error or abort. The writer handles that failure correctly. */
#pragma once

#include <jansson.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

/* Returns GM_OK with a tree that the caller releases, GM_CORRUPT with `problem` filled in, or
 * GM_OUT_OF_MEMORY. It accepts any value at the top level and NULs in strings, and rejects
 * duplicate keys. */
gm_kind gm_json_read(gm_text text, json_t **tree, json_error_t *problem);

/* Appends the JSON, without a final NUL. Returns false if the host is out of memory. */
bool gm_json_write(const json_t *tree, size_t flags, gm_buffer *text);
