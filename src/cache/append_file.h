/* A shared file of raw bytes, and how much of it this handle has seen. */
#pragma once

#include "base/array.h"
#include "cache/shared_file.h"

typedef struct {
    gm_shared_file file;
    gm_cursor cursor;
    gm_cursor head; /* stays at the first bytes, as a second witness */
} gm_append_file;

/* Takes the lock and reads what others have appended into `appended`, which the caller frees.
 * `*restarted` says that the file was cut or replaced, and `appended` is all of it. */
gm_kind gm_append_file_lock(gm_append_file *self, gm_buffer *appended, bool *restarted,
                            gm_error *error);

/* Under the lock. */
gm_kind gm_append_file_write(gm_append_file *self, gm_text data, gm_error *error);
