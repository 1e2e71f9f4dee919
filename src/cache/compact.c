/* Rewrites the file without its superseded and damaged records.
 *
 * The bulk is copied with no lock, into a file that has no name and so vanishes in a crash. Only
 * what was put meanwhile is copied under the lock, and then the new file takes the old one's name.
 * Other handles notice that when they next look or lock. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "cache/indexed_file.h"

enum {
    BATCH_BYTES = 256 * 1024
};

typedef struct {
    gm_indexed_file *indexed;
    char *target;  /* the path with links followed, so that a link to the cache stays one */
    char *staging; /* used only under the lock of the file that it is named for */
    int file;
    bool is_named;
    bool is_obsolete; /* someone deleted or replaced the file meanwhile */
    uint64_t size;
    gm_buffer batch;
    uint64_t restarts;  /* of the index that the copy follows */
    uint64_t copied_to; /* in the old file */
} compaction;

static gm_kind fail(const compaction *self, int number, gm_error *error) {
    return gm_fail_system(error, number, "cannot compact %s", self->indexed->file.path);
}

static gm_kind write_batch(compaction *self, gm_error *error) {
    int failure =
        gm_write_all_without_signals(self->file, self->size, self->batch.items, self->batch.count);
    self->size += self->batch.count;
    self->batch.count = 0;
    return failure ? fail(self, failure, error) : GM_OK;
}

static gm_kind copy_record(compaction *self, gm_cache_reader *reader, uint64_t offset,
                           gm_error *error) {
    gm_cache_record record;
    GM_TRY(gm_cache_read_at(reader, offset, &record, error));
    uint32_t nonce = (uint32_t)gm_random_next(&self->indexed->nonces);
    if (record.whole.data && !gm_cache_encode(&self->batch, self->size + self->batch.count, nonce,
                                              record.key, record.value)) {
        return gm_fail_host_memory(error);
    }
    return self->batch.count >= BATCH_BYTES ? write_batch(self, error) : GM_OK;
}

static gm_kind start_over(compaction *self, gm_error *error) {
    self->restarts = self->indexed->restarts;
    self->copied_to = 0;
    self->size = 0;
    if (ftruncate(self->file, 0) != 0) {
        return fail(self, errno, error);
    }
    gm_text header = GM_CACHE_HEADER;
    return gm_buffer_append(&self->batch, header.data, header.length) ? GM_OK
                                                                      : gm_fail_host_memory(error);
}

/* Copies the live records that have not been copied yet, and syncs them, so that a power cut cannot
 * leave the cache's name on a file without them. */
static gm_kind copy_new_records(compaction *self, gm_error *error) {
    gm_indexed_file *indexed = self->indexed;
    GM_TRY(gm_indexed_file_catch_up(indexed, error));
    GM_TRY(gm_indexed_file_check_writable(indexed, error));
    if (self->size == 0 || self->restarts != indexed->restarts) {
        GM_TRY(start_over(self, error));
    }
    size_t count;
    gm_map_entry *entries = gm_indexed_file_entries(indexed, self->copied_to, &count);
    gm_kind kind = entries ? GM_OK : gm_fail_host_memory(error);
    gm_cache_reader *reader = gm_indexed_file_reader(indexed, BATCH_BYTES);
    for (size_t i = 0; kind == GM_OK && i < count; i++) {
        kind = copy_record(self, reader, entries[i].number, error);
    }
    free(entries);
    GM_TRY(kind);
    self->copied_to = indexed->cursor.offset;
    GM_TRY(write_batch(self, error));
    return fdatasync(self->file) == 0 ? GM_OK : fail(self, errno, error);
}

static gm_kind find_names(compaction *self, gm_error *error) {
    free(self->target);
    free(self->staging);
    self->staging = NULL;
    self->target = realpath(self->indexed->file.path, NULL);
    if (self->target == NULL) {
        self->is_obsolete = errno == ENOENT;
        return fail(self, errno, error);
    }
    if (asprintf(&self->staging, "%s.gpumem-compacting-%" PRIu64, self->target,
                 (uint64_t)self->indexed->file.inode) < 0) {
        self->staging = NULL;
        return gm_fail_host_memory(error);
    }
    return GM_OK;
}

static void open_unnamed(compaction *self) {
    char *slash = strrchr(self->staging, '/');
    char kept = slash[1];
    slash[1] = '\0';
    self->file = gm_open_unnamed(self->staging, 0600);
    slash[1] = kept;
}

static gm_kind give_name(compaction *self, gm_error *error) {
    unlink(self->staging);
    int failure = gm_name_or_create(&self->file, self->staging, 0600);
    self->is_named = failure == 0;
    return failure ? fail(self, failure, error) : GM_OK;
}

static bool is_locked_file(const compaction *self, const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && status.st_ino == self->indexed->file.inode &&
           status.st_dev == self->indexed->file.device;
}

/* rm and mv take no lock, so the name may be another file's by now. An exchange shows which file
 * it was, and can be undone; the new file is locked until then, so that nobody puts to it. */
static gm_kind take_name(compaction *self, gm_error *error) {
    if (!is_locked_file(self, self->target)) {
        return GM_OK;
    }
    flock(self->file, LOCK_EX | LOCK_NB);
    int failure = 0;
    if (renameat2(AT_FDCWD, self->staging, AT_FDCWD, self->target, RENAME_EXCHANGE) != 0) {
        failure = errno == ENOENT || rename(self->staging, self->target) == 0 ? 0 : errno;
    } else if (!is_locked_file(self, self->staging) &&
               renameat2(AT_FDCWD, self->staging, AT_FDCWD, self->target, RENAME_EXCHANGE) != 0) {
        failure = errno;
        self->is_named = false;
    }
    flock(self->file, LOCK_UN);
    return failure ? fail(self, failure, error) : GM_OK;
}

static gm_kind swap_in(compaction *self, gm_error *error) {
    GM_TRY(give_name(self, error));
    GM_TRY(copy_new_records(self, error));
    /* Without a record, a header with a flipped bit could not be recognized as ours. */
    if (self->size == GM_CACHE_HEADER.length && ftruncate(self->file, 0) != 0) {
        return fail(self, errno, error);
    }
    struct stat old;
    if (fstat(self->indexed->file.descriptor.number, &old) != 0) {
        return fail(self, errno, error);
    }
    /* Only root can keep another user's ownership; the group is what sharing usually rests on. */
    bool has_group = fchown(self->file, old.st_uid, old.st_gid) == 0 ||
                     fchown(self->file, (uid_t)-1, old.st_gid) == 0;
    mode_t mode = old.st_mode & (has_group ? 0777 : 0707);
    return fchmod(self->file, mode) == 0 ? take_name(self, error) : fail(self, errno, error);
}

static gm_kind compact(compaction *self, gm_error *error) {
    gm_indexed_file *indexed = self->indexed;
    gm_shared_file_refresh(&indexed->file, true);
    GM_TRY(gm_indexed_file_catch_up(indexed, error));
    GM_TRY(gm_indexed_file_check_writable(indexed, error));
    GM_TRY(find_names(self, error));
    open_unnamed(self);
    if (self->file >= 0) {
        GM_TRY(copy_new_records(self, error));
    }
    GM_TRY(gm_shared_file_lock(&indexed->file, error));
    gm_kind kind = find_names(self, error);
    if (kind == GM_OK) {
        kind = swap_in(self, error);
        if (self->is_named) {
            unlink(self->staging);
        }
    }
    gm_shared_file_unlock(&indexed->file);
    return kind;
}

gm_kind gm_indexed_file_compact(gm_indexed_file *indexed, gm_error *error) {
    compaction self = {.indexed = indexed, .file = -1};
    gm_kind kind = compact(&self, error);
    if (self.file >= 0) {
        close(self.file);
    }
    free(self.batch.items);
    free(self.staging);
    free(self.target);
    gm_shared_file_refresh(&indexed->file, false);
    return self.is_obsolete ? GM_OK : kind;
}
