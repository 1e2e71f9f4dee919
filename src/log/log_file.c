#include "log/log_file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/lock.h"
#include "base/process.h"
#include "log/encode.h"

enum {
    BATCH_BYTES = 64 * 1024
};

struct gm_log_file {
    int descriptor;
    struct stat status;
    gm_log_format format;
    uint32_t epoch;
    bool is_stream;
    FILE *shared_with; /* stdout or stderr, if it is that */

    LIST_ENTRY(gm_log_file) link; /* all_files_lock guards these two */
    size_t users;

    gm_lock lock; /* guards the contents, and the rest */
    bool has_header;
};

/* This lock is taken before a file's. */
static pthread_mutex_t all_files_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gm_log_file) all_files;

static gm_log_file *find(const struct stat *status) {
    for (gm_log_file *file = LIST_FIRST(&all_files); file; file = LIST_NEXT(file, link)) {
        if (file->epoch == gm_process_epoch() && gm_is_same_file(&file->status, status)) {
            return file;
        }
    }
    return NULL;
}

bool gm_log_file_is_in_use(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        return false;
    }
    pthread_mutex_lock(&all_files_lock);
    bool is_in_use = find(&status) != NULL;
    pthread_mutex_unlock(&all_files_lock);
    return is_in_use;
}

static gm_kind open_descriptor(gm_log_file *file, const char *path, gm_error *error) {
    /* If the process's output were opened again, it would have two positions that overwrite each
     * other. */
    int output = gm_output_descriptor(path);
    file->descriptor = output >= 0 ? fcntl(output, F_DUPFD_CLOEXEC, GM_FIRST_DESCRIPTOR)
                                   : gm_open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->status) != 0) {
        return gm_fail_system(error, errno, "cannot create %s", path);
    }
    file->is_stream = output >= 0 || !S_ISREG(file->status.st_mode);
    if (output == STDOUT_FILENO || output == STDERR_FILENO) {
        file->shared_with = output == STDOUT_FILENO ? stdout : stderr;
    }
    return GM_OK;
}

/* The caller holds all_files_lock. */
static gm_kind add_user(gm_log_file *file, const char *path, gm_log_format format,
                        gm_error *error) {
    if (!file->is_stream) {
        if (file->format != format) {
            return gm_fail(error, GM_IO,
                           "cannot create %s: a sink of another format is writing it; close that "
                           "sink and the resources that log to it",
                           path);
        }
        /* A file system without locks is no reason to have no log. */
        if (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            return gm_fail(error, GM_IO,
                           "cannot create %s: another process is writing it; give each its own log",
                           path);
        }
    }
    if (!file->is_stream && file->users == 0 && ftruncate(file->descriptor, 0) != 0) {
        return gm_fail_system(error, errno, "cannot create %s", path);
    }
    if (file->users++ == 0) {
        LIST_INSERT_HEAD(&all_files, file, link);
    }
    return GM_OK;
}

static void destroy(gm_log_file *file) {
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    free(file);
}

gm_kind gm_log_file_open(const char *path, gm_log_format format, gm_log_file **out,
                         gm_error *error) {
    gm_log_file *fresh = malloc(sizeof *fresh);
    if (fresh == NULL) {
        return gm_fail_host_memory(error);
    }
    *fresh = (gm_log_file){.format = format, .epoch = gm_process_epoch()};
    /* Not under the lock, since opening a named pipe waits for its reader. */
    gm_kind kind = open_descriptor(fresh, path, error);
    gm_log_file *file = fresh;
    if (kind == GM_OK) {
        pthread_mutex_lock(&all_files_lock);
        gm_log_file *found = find(&fresh->status);
        if (found && (found->format == format || !found->is_stream)) {
            file = found;
        } else if (found) {
            fresh->is_stream = true; /* a stream in two formats */
        }
        kind = add_user(file, path, format, error);
        pthread_mutex_unlock(&all_files_lock);
    }
    *out = kind == GM_OK ? file : NULL;
    if (*out != fresh) {
        destroy(fresh);
    }
    return kind;
}

void gm_log_file_release(gm_log_file *file) {
    pthread_mutex_lock(&all_files_lock);
    assert(file->users > 0);
    if (--file->users == 0) {
        LIST_REMOVE(file, link);
        /* Closing would leave the lock with a forked child's copy of the descriptor. */
        if (!file->is_stream && file->epoch == gm_process_epoch()) {
            flock(file->descriptor, LOCK_UN);
        }
        destroy(file);
    }
    pthread_mutex_unlock(&all_files_lock);
}

size_t gm_log_file_batch_bytes(const gm_log_file *file) {
    /* A longer write to a pipe may have another process's output in the middle of a line. */
    return S_ISFIFO(file->status.st_mode) ? PIPE_BUF : BATCH_BYTES;
}

static int write_lines(gm_log_file *file, gm_text lines) {
    off_t size = file->is_stream ? -1 : lseek(file->descriptor, 0, SEEK_END);
    int failure =
        gm_write_all_without_signals(file->descriptor, GM_CURRENT_OFFSET, lines.data, lines.length);
    if (failure && size >= 0 && ftruncate(file->descriptor, size) != 0) {
        return errno;
    }
    return failure;
}

int gm_log_file_append(gm_log_file *file, gm_text lines) {
    if (file->shared_with) {
        fflush(file->shared_with); /* it may hold the end of a line */
    }
    gm_lock_acquire(&file->lock);
    if (!file->is_stream) {
        file->has_header = lseek(file->descriptor, 0, SEEK_END) > 0;
    }
    int failure = 0;
    if (file->format == GM_LOG_CSV && !file->has_header) {
        failure = write_lines(file, GM_TEXT(GM_CSV_HEADER));
        file->has_header = failure == 0;
    }
    failure = failure ? failure : write_lines(file, lines);
    gm_lock_release(&file->lock);
    return failure;
}
