/* Finds the headers that a source may include, without running the compiler, for a cache key.
 *
 * It overestimates. Every #include counts, whatever #if surrounds it, and so does every file of
 * that name on the search path, so that a new file which shadows another changes the key too. */
#pragma once

#include "base/array.h"
#include "base/text.h"

typedef struct {
    const gm_text *folders;
    size_t folder_count;
    const char *const *toolkit_folders; /* where an #include of a macro is known to be harmless */
    size_t toolkit_folder_count;
} gm_include_path;

/* Appends the path and the digest of each header that `text` may reach. False if that cannot be
 * known: an #include names a macro, or a header cannot be read. */
bool gm_describe_includes(gm_text text, const gm_include_path *path, gm_buffer *description);
