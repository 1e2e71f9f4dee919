/* Whole reads and writes on file descriptors. Each `int` is 0 or an errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

/* In place of an offset: wherever the descriptor stands. */
#define GM_IN_TURN UINT64_MAX

int gm_write_all(int file, uint64_t offset, const void *data, size_t length);

/* The same, where a closed pipe or a limit on file size may raise a signal that would end the
 * process: it gives EPIPE or EFBIG instead. */
int gm_write_all_without_signals(int file, uint64_t offset, const void *data, size_t length);

/* `*length` is cut only at the end of the file. */
int gm_read_at(int file, uint64_t offset, void *data, size_t *length);

/* For bytes that the file, which messages call `name`, was seen to have. */
gm_kind gm_read_exactly(int file, const char *name, uint64_t offset, void *data, size_t length,
                        gm_error *error);
