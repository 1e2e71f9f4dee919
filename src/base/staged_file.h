/* A file that appears under its name whole or not at all.
 *
 * Where the file system allows, it has no name until it is committed, so that not even a killed
 * process leaves anything behind. Elsewhere it is a hidden file beside its target. No lock. */
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct gm_staged_file gm_staged_file;

/* A link at `path` is followed. Anything there but a regular file is refused, and so is a
 * file that the process's output is being appended to. */
gm_kind gm_staged_file_open(const char *path, gm_staged_file **file, gm_error *error);

gm_kind gm_staged_file_append(gm_staged_file *file, const void *data, size_t length,
                              gm_error *error);

/* Appends `length` bytes from `offset` of the open file `source`, which messages call `name`. */
gm_kind gm_staged_file_copy(gm_staged_file *file, int source, const char *name, uint64_t offset,
                            uint64_t length, gm_error *error);

/* For reading back what was appended. It stays the file's own. */
int gm_staged_file_descriptor(const gm_staged_file *file);

/* Gets the contents to the disk. */
gm_kind gm_staged_file_sync(gm_staged_file *file, gm_error *error);

/* Syncs the contents, then gives them the name that they were opened for, or `path` on
 * the same file system if that is not NULL. Only freeing may follow. */
gm_kind gm_staged_file_commit(gm_staged_file *file, const char *path, gm_error *error);

/* Discards the contents, unless they were committed. */
void gm_staged_file_free(gm_staged_file *file);
