/* A file that is written atomically: it appears under its name complete, or not at all.
 *
 * Where the file system allows, it has no name until it is committed, so that even a killed process
 * leaves nothing behind. Elsewhere it is a hidden file beside its target. It has no lock. */
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct gm_staged_file gm_staged_file;

/* Follows a symbolic link at `path`. Fails if `path` exists and is not a regular file, or if the
 * process's output is being appended to it. */
gm_kind gm_staged_file_open(const char *path, gm_staged_file **file, gm_error *error);

gm_kind gm_staged_file_append(gm_staged_file *file, const void *data, size_t length,
                              gm_error *error);

/* Appends `length` bytes from `offset` of the open file `source`, which messages call `name`. */
gm_kind gm_staged_file_copy(gm_staged_file *file, int source, const char *name, uint64_t offset,
                            uint64_t length, gm_error *error);

/* A descriptor for reading back what was appended. The caller must not close it. */
int gm_staged_file_descriptor(const gm_staged_file *file);

/* Flushes the contents to the disk. */
gm_kind gm_staged_file_sync(gm_staged_file *file, gm_error *error);

/* Syncs the file and gives it its name. That is `path`, which must be on the same file system, or
 * the path that it was opened with if `path` is NULL. Afterwards the file may only be freed. */
gm_kind gm_staged_file_commit(gm_staged_file *file, const char *path, gm_error *error);

/* Discards the contents, unless they were committed. */
void gm_staged_file_free(gm_staged_file *file);
