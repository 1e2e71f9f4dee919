/* Opening files, reading and writing without short counts, and files that are named only when they
 * are complete. The caller owns every descriptor. Unless its comment says otherwise, a function
 * that returns `int` returns 0 or an errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/status.h"

/* The lowest descriptor that gpumem uses. If the host has closed its standard output, a file that
 * took that number would receive whatever is printed. */
enum {
    GM_FIRST_DESCRIPTOR = 3
};

/* Every file is opened with this. It is open(2), but the descriptor is close-on-exec and at least
 * GM_FIRST_DESCRIPTOR. On failure it returns -1 and sets errno. */
int gm_open(const char *path, int flags, mode_t mode);

/* Returns `file`, or a replacement for it if it is below `lowest`. On failure it closes `file` and
 * returns -1. */
int gm_move_descriptor_up(int file, int lowest);

static inline bool gm_is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Returns the descriptor that `path` refers to, if `path` is /dev/fd/N or names the file that
 * standard output or error goes to. Otherwise it returns -1. */
int gm_output_descriptor(const char *path);

/* Pass this as the offset to write at the descriptor's current position. */
#define GM_CURRENT_OFFSET UINT64_MAX

int gm_write_all(int file, uint64_t offset, const void *data, size_t length);

/* Like gm_write_all, but a closed pipe or the limit on file size results in EPIPE or EFBIG, and not
 * in a signal that would end the process. */
int gm_write_all_without_signals(int file, uint64_t offset, const void *data, size_t length);

/* Reads `*length` bytes. It reduces `*length` only if the file ends first. */
int gm_read_at(int file, uint64_t offset, void *data, size_t *length);

/* Fails with Corrupt if the file ends first. `name` is the file's name in messages. */
gm_kind gm_read_exactly(int file, const char *name, uint64_t offset, void *data, size_t length,
                        gm_error *error);

/* Creates an unnamed file in `folder`, which vanishes with the process. Returns -1 if the file
 * system cannot do that, or if /proc is missing, since the file could then never be named. */
int gm_open_unnamed(const char *folder, mode_t mode);

/* Links the unnamed `*file` as `name`, which must not exist. If `*file` is -1, it creates `name`
 * instead. */
int gm_name_or_create(int *file, const char *name, mode_t mode);
