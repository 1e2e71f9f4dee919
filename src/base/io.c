#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int gm_move_descriptor_up(int file, int lowest) {
    if (file < 0 || file >= lowest) {
        return file;
    }
    int lifted = fcntl(file, F_DUPFD_CLOEXEC, lowest);
    close(file);
    return lifted;
}

int gm_open(const char *path, int flags, mode_t mode) {
    /* Another thread may print before the file is moved up, so the free low numbers are first
     * taken by descriptors that refuse all reads and writes, as closed ones do. */
    int placeholders[GM_FIRST_DESCRIPTOR];
    for (int i = 0; i < GM_FIRST_DESCRIPTOR; i++) {
        placeholders[i] = fcntl(i, F_GETFD) < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
    }
    int file =
        gm_move_descriptor_up(open(path, flags | O_CLOEXEC | O_NOCTTY, mode), GM_FIRST_DESCRIPTOR);
    for (int i = 0; i < GM_FIRST_DESCRIPTOR; i++) {
        if (placeholders[i] >= 0) {
            close(placeholders[i]);
        }
    }
    return file;
}

static bool writes_to(int file, const struct stat *wanted) {
    struct stat status;
    return fstat(file, &status) == 0 && gm_is_same_file(&status, wanted) &&
           (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

int gm_output_descriptor(const char *path) {
    struct stat status;
    bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    int named = is_link ? (int)strtol(basename(path), NULL, 10) : 0;
    const int candidates[] = {named > 0 ? named : STDOUT_FILENO, STDOUT_FILENO, STDERR_FILENO};
    bool exists = stat(path, &status) == 0;
    for (size_t i = 0; exists && i < sizeof candidates / sizeof *candidates; i++) {
        if (writes_to(candidates[i], &status)) {
            return candidates[i];
        }
    }
    return -1;
}

int gm_write_all(int file, uint64_t offset, const void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        const char *rest = (const char *)data + done;
        ssize_t written = offset == GM_CURRENT_OFFSET
                              ? write(file, rest, length - done)
                              : pwrite(file, rest, length - done, (off_t)(offset + done));
        /* Whoever shares our standard output may have made it non-blocking. */
        if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
        } else if (written < 0 && errno != EINTR) {
            return errno;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

int gm_write_all_without_signals(int file, uint64_t offset, const void *data, size_t length) {
    sigset_t fatal;
    sigset_t previous;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &previous);
    int number = gm_write_all(file, offset, data, length);
    if (number == EPIPE || number == EFBIG) {
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return number;
}

int gm_read_at(int file, uint64_t offset, void *data, size_t *length) {
    size_t done = 0;
    for (ssize_t got = 1; done < *length && got != 0;) {
        got = pread(file, (char *)data + done, *length - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR) {
            return errno;
        }
        done += got > 0 ? (size_t)got : 0;
    }
    *length = done;
    return 0;
}

gm_kind gm_read_exactly(int file, const char *name, uint64_t offset, void *data, size_t length,
                        gm_error *error) {
    size_t got = length;
    int failure = gm_read_at(file, offset, data, &got);
    if (failure) {
        return gm_fail_system(error, failure, "cannot read %s", name);
    }
    return got == length ? GM_OK
                         : gm_fail(error, GM_CORRUPT, "%s was cut short while in use", name);
}

int gm_open_unnamed(const char *folder, mode_t mode) {
    return access("/proc/self/fd", X_OK) == 0 ? gm_open(folder, O_TMPFILE | O_RDWR, mode) : -1;
}

int gm_name_or_create(int *file, const char *name, mode_t mode) {
    if (*file < 0) {
        *file = gm_open(name, O_CREAT | O_EXCL | O_RDWR, mode);
        return *file < 0 ? errno : 0;
    }
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", *file);
    return linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}
