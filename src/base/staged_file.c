#include "base/staged_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/size.h"

struct gm_staged_file {
    int descriptor;
    char *target;
    char *folder;
    char *hidden; /* its name meanwhile, or NULL while it has none */
};

static gm_kind fail(const gm_staged_file *file, int number, gm_error *error) {
    return gm_fail_system(error, number, "cannot write %s", file->target);
}

static gm_kind take_hidden_name(gm_staged_file *file, gm_error *error) {
    static atomic_uint count;
    int failure = EEXIST;
    while (failure == EEXIST) {
        char *name;
        if (asprintf(&name, "%s.gpumem-%d-%u.partial", file->folder, getpid(), count++) < 0) {
            return gm_fail_host_memory(error);
        }
        failure = gm_name_or_create(&file->descriptor, name, 0666);
        if (failure == 0) {
            file->hidden = name;
            return GM_OK;
        }
        free(name);
    }
    return fail(file, failure, error);
}

static gm_kind start(gm_staged_file *file, const char *path, gm_error *error) {
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) {
        return gm_fail(error, GM_IO, "cannot write %s: it is %s", path,
                       S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");
    }
    if (replaces && old.st_size > 0 && gm_output_descriptor(path) >= 0) {
        return gm_fail(error, GM_IO, "cannot replace %s: this process's output is appended to it",
                       path);
    }
    file->target = replaces ? realpath(path, NULL) : strdup(path);
    if (file->target == NULL) {
        return gm_fail_system(error, errno, "cannot write %s", path);
    }
    const char *slash = strrchr(file->target, '/');
    file->folder = slash ? strndup(file->target, (size_t)(slash - file->target) + 1) : strdup("./");
    if (file->folder == NULL) {
        return gm_fail_host_memory(error);
    }
    file->descriptor = gm_open_unnamed(file->folder, 0666);
    if (file->descriptor < 0) {
        GM_TRY(take_hidden_name(file, error));
    }
    if (replaces) {
        /* Some file systems have no modes, and that is no reason to fail. */
        fchmod(file->descriptor, old.st_mode & 0777);
    }
    return GM_OK;
}

gm_kind gm_staged_file_open(const char *path, gm_staged_file **file, gm_error *error) {
    gm_staged_file *made = malloc(sizeof *made);
    if (made == NULL) {
        return gm_fail_host_memory(error);
    }
    *made = (gm_staged_file){.descriptor = -1};
    gm_kind kind = start(made, path, error);
    if (kind != GM_OK) {
        gm_staged_file_free(made);
        return kind;
    }
    *file = made;
    return GM_OK;
}

gm_kind gm_staged_file_append(gm_staged_file *file, const void *data, size_t length,
                              gm_error *error) {
    int failure = gm_write_all_without_signals(file->descriptor, GM_CURRENT_OFFSET, data, length);
    return failure ? fail(file, failure, error) : GM_OK;
}

gm_kind gm_staged_file_copy(gm_staged_file *file, int source, const char *name, uint64_t offset,
                            uint64_t length, gm_error *error) {
    size_t piece = gm_min(length, GM_MIB);
    char *buffer = malloc(piece + 1);
    gm_kind kind = buffer ? GM_OK : gm_fail_host_memory(error);
    for (uint64_t done = 0; kind == GM_OK && done < length; done += piece) {
        piece = gm_min(piece, length - done);
        kind = gm_read_exactly(source, name, offset + done, buffer, piece, error);
        if (kind == GM_OK) {
            kind = gm_staged_file_append(file, buffer, piece, error);
        }
    }
    free(buffer);
    return kind;
}

int gm_staged_file_descriptor(const gm_staged_file *file) {
    return file->descriptor;
}

gm_kind gm_staged_file_sync(gm_staged_file *file, gm_error *error) {
    return fdatasync(file->descriptor) == 0 || errno == EINVAL ? GM_OK : fail(file, errno, error);
}

gm_kind gm_staged_file_commit(gm_staged_file *file, const char *path, gm_error *error) {
    GM_TRY(gm_staged_file_sync(file, error));
    if (file->hidden == NULL) {
        GM_TRY(take_hidden_name(file, error));
    }
    if (rename(file->hidden, path ? path : file->target) != 0) {
        return fail(file, errno, error);
    }
    free(file->hidden);
    file->hidden = NULL;
    return GM_OK;
}

void gm_staged_file_free(gm_staged_file *file) {
    if (file->hidden) {
        unlink(file->hidden);
    }
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    free(file->hidden);
    free(file->folder);
    free(file->target);
    free(file);
}
