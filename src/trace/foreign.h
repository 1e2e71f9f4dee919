/* Names the files that get mistaken for traces. Each function needs only the start of a file, and
 * fails with Unsupported, saying what to do. */
#pragma once

#include "base/status.h"
#include "base/text.h"

/* Archives and the like, by their first bytes. */
gm_kind gm_refuse_foreign_bytes(gm_text start, gm_error *error);

/* HTML, and JSON other than one record a line. `text` is decoded. */
gm_kind gm_refuse_foreign_text(gm_text text, gm_error *error);
