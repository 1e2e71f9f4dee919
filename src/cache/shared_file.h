/* An append-only file that processes share by its path, and that anyone may cut, replace or delete.
 * A handle belongs to one thread at a time. */
#pragma once

#include <sys/types.h>

#include "base/status.h"
#include "base/text.h"
#include "cache/file_lock.h"

typedef struct {
    char *path; /* absolute */
    uint64_t timeout_nanos;
    gm_descriptor descriptor;
    gm_file_lock lock;
    bool locked;
    bool size_is_limited;
    dev_t device;
    ino_t inode;
    uint64_t size;     /* when last looked at */
    uint64_t identity; /* changes when the path comes to name another file, or none */

    /* Why it cannot be appended to; GM_OK if it can. It can be read while it is open. */
    gm_error trouble;
} gm_shared_file;

/* Creates the file and its folders if it can. Fails only for want of host memory. The struct must
 * not move afterwards. */
gm_kind gm_shared_file_open(gm_shared_file *file, const char *path, uint64_t timeout_nanos,
                            gm_error *error);
void gm_shared_file_close(gm_shared_file *file);

static inline bool gm_shared_file_is_open(const gm_shared_file *file) {
    return file->descriptor.number >= 0;
}

/* False in a forked child, where the lock is the parent's. */
static inline bool gm_shared_file_is_locked(const gm_shared_file *file) {
    return file->locked && gm_shared_file_is_open(file);
}

/* Follows the path to whatever file it names now, and learns the size. With `create`, it tries
 * anew to make it or to write it. Not while locked. */
void gm_shared_file_look(gm_shared_file *file, bool create);

/* Learns the size again, under the lock. */
void gm_shared_file_measure(gm_shared_file *file);

/* Locks the file that the path names once the lock is held. Timeout, or the trouble. */
gm_kind gm_shared_file_lock(gm_shared_file *file, gm_error *error);
void gm_shared_file_unlock(gm_shared_file *file);

/* `*length` is cut only at the end of the file. */
gm_kind gm_shared_file_read(const gm_shared_file *file, uint64_t offset, void *data, size_t *length,
                            gm_error *error);

/* Under the lock. A failed append leaves the file as it was. The data lands at `size`: if someone
 * who takes no lock has just cut the file, that is after a run of zeros. */
gm_kind gm_shared_file_append(gm_shared_file *file, gm_text data, gm_error *error);
gm_kind gm_shared_file_patch(gm_shared_file *file, uint64_t offset, gm_text data, gm_error *error);
gm_kind gm_shared_file_cut(gm_shared_file *file, uint64_t size, gm_error *error);

/* How far a reader has got, with the bytes just before that point: a file that was cut and has
 * grown again shows in those, though not in its size. */
typedef struct {
    uint64_t identity;
    uint64_t offset;
    size_t last_length;
    char last_bytes[256];
} gm_cursor;

/* Whether the file, as last looked at, still has what the cursor passed over. */
bool gm_cursor_is_valid(const gm_cursor *cursor, const gm_shared_file *file);

static inline gm_cursor gm_cursor_start(const gm_shared_file *file) {
    return (gm_cursor){.identity = file->identity};
}

/* Moves it past `data`, which lies at `offset`: at the cursor, or further on. */
void gm_cursor_advance(gm_cursor *cursor, uint64_t offset, gm_text data);
