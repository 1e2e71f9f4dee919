/* Unpacks gzip, xz and zstd with libarchive. It is loaded on first use, so that only those who
 * read such files need it and the many libraries that it links. */
#pragma once

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

bool gm_looks_packed(gm_text start);

/* Fills `out`, which starts empty and which the caller frees even on failure. `check` sees the
 * start of the contents, and its failure ends the work. Fails with Corrupt for damage, with
 * Unsupported beyond the limits in docs/limits.md, and with Io if libarchive is missing. */
gm_kind gm_unpack(gm_text packed, gm_kind (*check)(gm_text start, gm_error *error), gm_buffer *out,
                  gm_error *error);
