/* Recognizes kinds of file that are often mistaken for traces. Each function needs only the start
 * of a file. If it recognizes that, it fails with Unsupported and says what to do. */
#pragma once

#include "base/status.h"
#include "base/text.h"

/* Recognizes archives and other binary files by their first bytes. */
gm_kind gm_refuse_foreign_bytes(gm_text start, gm_error *error);

/* Recognizes HTML, and JSON other than JSON Lines. `text` is already decoded to UTF-8. */
gm_kind gm_refuse_foreign_text(gm_text text, gm_error *error);
