/* A shared file of raw bytes, and how much of it this handle has read. The caller opens and closes
 * `file`. A handle belongs to one thread at a time. */
#pragma once

#include "base/array.h"
#include "cache/shared_file.h"

typedef struct {
    gm_shared_file file;
    gm_cursor cursor;
    gm_cursor head; /* stays at the first bytes, as a second check for a rewritten file */
} gm_append_file;

/* Takes the lock, and reads what others have appended into `appended`, which the caller frees. If
 * the file was truncated or replaced, it sets `*restarted` and reads the whole file. */
gm_kind gm_append_file_lock(gm_append_file *self, gm_buffer *appended, bool *restarted,
                            gm_error *error);

/* The caller must hold the lock. */
gm_kind gm_append_file_write(gm_append_file *self, gm_text data, gm_error *error);
