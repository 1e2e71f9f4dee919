/* Opening files, whole reads and writes, and files that get their name last. The caller owns
 * every descriptor. An `int` result is 0 or an errno, unless it says otherwise. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/status.h"

/* The lowest that one of ours may have. If the host has closed its standard output, a file that
 * took that number would receive whatever is printed. */
enum {
    GM_FIRST_DESCRIPTOR = 3
};

/* Every file is opened with this. It is open(2), but the descriptor is closed on exec and is at
 * least GM_FIRST_DESCRIPTOR. Gives -1 and sets errno on failure. */
int gm_open(const char *path, int flags, mode_t mode);

/* Gives `file`, moved up if it is below `lowest`. On failure it is closed, and the result is -1. */
int gm_move_descriptor_up(int file, int lowest);

static inline bool gm_is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* The descriptor that `path` stands for, if it is /dev/fd/N or any name of the file that standard
 * output or error goes to. Otherwise -1. */
int gm_output_descriptor(const char *path);

/* In place of an offset: wherever the descriptor stands. */
#define GM_CURRENT_OFFSET UINT64_MAX

int gm_write_all(int file, uint64_t offset, const void *data, size_t length);

/* The same, where a closed pipe or a limit on file size may raise a signal that would end the
 * process: it gives EPIPE or EFBIG instead. */
int gm_write_all_without_signals(int file, uint64_t offset, const void *data, size_t length);

/* `*length` is cut only at the end of the file. */
int gm_read_at(int file, uint64_t offset, void *data, size_t *length);

/* For bytes that the file, which messages call `name`, was seen to have. */
gm_kind gm_read_exactly(int file, const char *name, uint64_t offset, void *data, size_t length,
                        gm_error *error);

/* Opens a file in `folder` that has no name, and so vanishes with the process. Gives -1 where the
 * file system cannot, or where /proc is missing and it could never be named. */
int gm_open_unnamed(const char *folder, mode_t mode);

/* Gives the unnamed `*file` a name that nothing has. If it is -1, makes it under that name. */
int gm_name_or_create(int *file, const char *name, mode_t mode);
