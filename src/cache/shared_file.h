/* An append-only file that processes share by its path, and that anyone may truncate, replace or
 * delete at any time. Writers exclude each other with `lock`. A handle belongs to one thread at a
 * time. */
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
    uint64_t size;     /* as of the last look, lock or write */
    uint64_t identity; /* changes when the path comes to name another file, or none */

    /* Why the file cannot be appended to, or GM_OK. An open file can be read even then. */
    gm_error write_error;
} gm_shared_file;

/* Creates the file and its folders if it can. Fails only if the host is out of memory. The struct
 * must not move afterwards. */
gm_kind gm_shared_file_open(gm_shared_file *file, const char *path, uint64_t timeout_nanos,
                            gm_error *error);
void gm_shared_file_close(gm_shared_file *file);

static inline bool gm_shared_file_is_open(const gm_shared_file *file) {
    return file->descriptor.number >= 0;
}

/* Returns false in a forked child, where the lock is the parent's. */
static inline bool gm_shared_file_is_locked(const gm_shared_file *file) {
    return file->locked && gm_shared_file_is_open(file);
}

/* Reopens the path if it now names another file, and updates `size`. With `create`, it also tries
 * again to create the file or to open it for writing. The caller must not hold the lock. */
void gm_shared_file_refresh(gm_shared_file *file, bool create);

/* Updates `size`. The caller must hold the lock. */
void gm_shared_file_measure(gm_shared_file *file);

/* Locks the file, and starts again if the path names another file by then. Fails with Timeout, or
 * with Io if the file cannot be opened or locked. */
gm_kind gm_shared_file_lock(gm_shared_file *file, gm_error *error);
void gm_shared_file_unlock(gm_shared_file *file);

/* Reads `*length` bytes. It reduces `*length` only if the file ends first. */
gm_kind gm_shared_file_read(const gm_shared_file *file, uint64_t offset, void *data, size_t *length,
                            gm_error *error);

/* The caller of these three must hold the lock. A failed append leaves the file as it was. An
 * append writes at `size`, so if someone has just truncated the file without taking the lock, the
 * data follows a run of zeros. */
gm_kind gm_shared_file_append(gm_shared_file *file, gm_text data, gm_error *error);
gm_kind gm_shared_file_patch(gm_shared_file *file, uint64_t offset, gm_text data, gm_error *error);
gm_kind gm_shared_file_cut(gm_shared_file *file, uint64_t size, gm_error *error);

/* A reader's position, and a copy of the bytes just before it. The copy detects a file that was
 * truncated and has grown again, which its size does not show. */
typedef struct {
    uint64_t identity;
    uint64_t offset;
    size_t last_length;
    char last_bytes[256];
} gm_cursor;

/* Returns true if this is still the same file, and the bytes before the cursor are unchanged. */
bool gm_cursor_is_valid(const gm_cursor *cursor, const gm_shared_file *file);

static inline gm_cursor gm_cursor_start(const gm_shared_file *file) {
    return (gm_cursor){.identity = file->identity};
}

/* Moves the cursor past `data`, which lies at `offset`. That must not be before the cursor. */
void gm_cursor_advance(gm_cursor *cursor, uint64_t offset, gm_text data);
