#include "cache/shared_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/size.h"

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}

static void close_descriptor(gm_shared_file *file) {
    gm_shared_file_unlock(file);
    gm_file_lock_forget(&file->lock);
    gm_descriptor_close(&file->descriptor);
}

static void open_descriptor(gm_shared_file *file, bool create) {
    int flags = O_RDWR | (create ? O_CREAT : 0);
    int failure = gm_descriptor_open(&file->descriptor, file->path, flags);
    if (failure == ENOENT && create) {
        make_folders(file->path);
        failure = gm_descriptor_open(&file->descriptor, file->path, flags);
    }
    if (failure == 0) {
        file->write_error.kind = GM_OK;
    } else if (failure != ENOENT || create) {
        bool readable = gm_descriptor_open(&file->descriptor, file->path, O_RDONLY) == 0;
        gm_error_set_system(&file->write_error, failure, "cannot %s %s",
                            readable ? "write" : "open", file->path);
    }
}

static void reopen(gm_shared_file *file, bool create) {
    close_descriptor(file);
    open_descriptor(file, create);
    struct stat status = {0};
    if (gm_shared_file_is_open(file) &&
        (fstat(file->descriptor.number, &status) != 0 || !S_ISREG(status.st_mode))) {
        gm_error_set(&file->write_error, GM_IO, "%s is %s", file->path,
                     S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
        close_descriptor(file);
        status = (struct stat){0};
    }
    /* The same inode usually means that a forked child has reopened the file. A new file may have
     * reused the inode's number, but a cursor detects that by its copy of the last bytes. */
    file->identity += status.st_ino != file->inode || status.st_dev != file->device;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->size = (uint64_t)status.st_size;
    struct rlimit limit;
    file->size_is_limited = getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

/* An inode's number is not reused while we have it open. */
static bool is_current(gm_shared_file *file) {
    /* statx can leave out the timestamps. Once they have been read, Linux journals new ones at the
     * file's next write, which doubles that write's cost. */
    struct statx status;
    if (!gm_shared_file_is_open(file) ||
        statx(AT_FDCWD, file->path, 0, STATX_INO | STATX_SIZE, &status) != 0 ||
        status.stx_ino != file->inode ||
        makedev(status.stx_dev_major, status.stx_dev_minor) != file->device) {
        return false;
    }
    file->size = status.stx_size;
    return true;
}

void gm_shared_file_refresh(gm_shared_file *file, bool create) {
    assert(!gm_shared_file_is_locked(file));
    if (!is_current(file) || (create && file->write_error.kind != GM_OK)) {
        reopen(file, create);
    }
}

gm_kind gm_shared_file_open(gm_shared_file *file, const char *path, uint64_t timeout_nanos,
                            gm_error *error) {
    *file = (gm_shared_file){.timeout_nanos = timeout_nanos, .descriptor = GM_NO_DESCRIPTOR};
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    int length = asprintf(&file->path, "%s%s%s", folder ? folder : "", folder ? "/" : "", path);
    free(folder);
    if (length < 0) {
        file->path = NULL;
        return gm_fail_host_memory(error);
    }
    reopen(file, length > 0);
    return GM_OK;
}

void gm_shared_file_close(gm_shared_file *file) {
    close_descriptor(file);
    free(file->path);
}

static gm_kind fail_unwritable(const gm_shared_file *file, gm_error *error) {
    *error = file->write_error;
    return GM_IO;
}

gm_kind gm_shared_file_lock(gm_shared_file *file, gm_error *error) {
    assert(!gm_shared_file_is_locked(file));
    uint64_t deadline = gm_clock_steady() + file->timeout_nanos;
    if (!gm_shared_file_is_open(file) || file->write_error.kind != GM_OK) {
        reopen(file, true);
    }
    for (int replaced = 0; gm_shared_file_is_open(file);) {
        bool is_read_only = file->write_error.kind != GM_OK;
        int failure = gm_file_lock_acquire(&file->lock, &file->descriptor, is_read_only, deadline);
        if (failure == ETIMEDOUT) {
            return gm_fail(error, GM_TIMEOUT, "another handle held the lock on %s for %g s",
                           file->path, (double)file->timeout_nanos / (double)GM_SECOND);
        }
        if (failure != 0) {
            return gm_fail_system(error, failure, "cannot lock %s", file->path);
        }
        file->locked = true;
        /* Check this with the lock held, because the last holder may have replaced the file. */
        if (is_current(file)) {
            return GM_OK;
        }
        reopen(file, true);
        /* On a file system with unstable inode numbers, this loop would otherwise never end. */
        if (++replaced > 100 && gm_clock_steady() > deadline) {
            return gm_fail(error, GM_TIMEOUT, "%s is replaced as fast as it is locked", file->path);
        }
    }
    return fail_unwritable(file, error);
}

void gm_shared_file_unlock(gm_shared_file *file) {
    if (gm_shared_file_is_locked(file)) {
        gm_file_lock_release(&file->lock, &file->descriptor);
    }
    file->locked = false;
}

gm_kind gm_shared_file_read(const gm_shared_file *file, uint64_t offset, void *data, size_t *length,
                            gm_error *error) {
    int failure = gm_read_at(file->descriptor.number, offset, data, length);
    return failure ? gm_fail_system(error, failure, "cannot read %s", file->path) : GM_OK;
}

gm_kind gm_shared_file_cut(gm_shared_file *file, uint64_t size, gm_error *error) {
    assert(gm_shared_file_is_locked(file));
    if (ftruncate(file->descriptor.number, (off_t)size) != 0) {
        return gm_fail_system(error, errno, "cannot shorten %s", file->path);
    }
    file->size = size;
    return GM_OK;
}

gm_kind gm_shared_file_patch(gm_shared_file *file, uint64_t offset, gm_text data, gm_error *error) {
    assert(gm_shared_file_is_locked(file));
    int failure = (file->size_is_limited ? gm_write_all_without_signals : gm_write_all)(
        file->descriptor.number, offset, data.data, data.length);
    return failure ? gm_fail_system(error, failure, "cannot write to %s", file->path) : GM_OK;
}

gm_kind gm_shared_file_append(gm_shared_file *file, gm_text data, gm_error *error) {
    if (file->write_error.kind != GM_OK) {
        return fail_unwritable(file, error);
    }
    if (gm_shared_file_patch(file, file->size, data, error) != GM_OK) {
        gm_error later;
        gm_shared_file_cut(file, file->size, &later);
        return GM_IO;
    }
    file->size += data.length;
    return GM_OK;
}

void gm_shared_file_measure(gm_shared_file *file) {
    assert(gm_shared_file_is_locked(file));
    off_t end = lseek(file->descriptor.number, 0, SEEK_END);
    file->size = end < 0 ? file->size : (uint64_t)end;
}

bool gm_cursor_is_valid(const gm_cursor *cursor, const gm_shared_file *file) {
    if (cursor->identity != file->identity || cursor->offset > file->size) {
        return false;
    }
    char now[sizeof cursor->last_bytes];
    size_t length = cursor->last_length;
    return gm_read_at(file->descriptor.number, cursor->offset - length, now, &length) == 0 &&
           length == cursor->last_length && memcmp(now, cursor->last_bytes, length) == 0;
}

void gm_cursor_advance(gm_cursor *cursor, uint64_t offset, gm_text data) {
    assert(offset >= cursor->offset);
    size_t fresh = gm_min(data.length, sizeof cursor->last_bytes);
    size_t kept = offset == cursor->offset
                      ? gm_min(cursor->last_length, sizeof cursor->last_bytes - fresh)
                      : 0;
    memmove(cursor->last_bytes, cursor->last_bytes + cursor->last_length - kept, kept);
    if (fresh > 0) {
        memcpy(cursor->last_bytes + kept, data.data + data.length - fresh, fresh);
    }
    cursor->last_length = kept + fresh;
    cursor->offset = offset + data.length;
}
