#include "kernel/includes.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/map.h"
#include "base/random.h"

typedef struct {
    char *path;
    bool in_toolkit;
} header;

typedef struct {
    const gm_include_path *path;
    GM_ARRAY(header) headers; /* in the order found; those not yet read are at the end */
    gm_map seen;
} walk;

/* Queues the file if there is one. */
static bool consider(walk *self, gm_text folder, gm_text name, bool in_toolkit) {
    char path[PATH_MAX];
    bool is_absolute = name.data[0] == '/';
    int length = snprintf(path, sizeof path, "%.*s%s%.*s", is_absolute ? 0 : (int)folder.length,
                          folder.data, is_absolute ? "" : "/", (int)name.length, name.data);
    struct stat file;
    if (length >= (int)sizeof path || stat(path, &file) != 0 || S_ISDIR(file.st_mode)) {
        return true;
    }
    /* Through a link in another folder, the same file includes other neighbours. */
    char *slash = strrchr(path, '/');
    char kept = slash[1];
    struct stat beside = {0};
    slash[1] = '\0';
    stat(path, &beside);
    slash[1] = kept;
    uint64_t identity = gm_mix(gm_mix(gm_mix(file.st_dev) + file.st_ino) + beside.st_ino);
    gm_map_entry *entry = gm_map_insert(&self->seen, identity);
    if (entry == NULL || entry->number++ > 0) {
        return entry != NULL;
    }
    header found = {strdup(path), in_toolkit && !is_absolute};
    if (found.path == NULL || !S_ISREG(file.st_mode) || !GM_ARRAY_PUSH(&self->headers, found)) {
        free(found.path);
        return false;
    }
    return true;
}

static bool consider_everywhere(walk *self, gm_text name, gm_text home, bool in_toolkit) {
    const gm_include_path *path = self->path;
    bool known = name.length < PATH_MAX && consider(self, home, name, in_toolkit);
    for (size_t i = 0; known && i < path->folder_count; i++) {
        known = consider(self, path->folders[i], name, false);
    }
    for (size_t i = 0; known && i < path->toolkit_folder_count; i++) {
        known = consider(self, gm_text_of(path->toolkit_folders[i]), name, true);
    }
    return known;
}

/* Whether the word at `at` is a directive or the operator, and not prose in a comment. */
static bool is_for_preprocessor(const char *start, const char *at) {
    if (at - start >= 6 && memcmp(at - 6, "__has_", 6) == 0) {
        return true;
    }
    while (at > start && gm_is_one_of(at[-1], " \t")) {
        at--;
    }
    /* After a comment, a # may lie further back. */
    bool after_pair = at - start >= 2 && (!memcmp(at - 2, "%:", 2) || !memcmp(at - 2, "*/", 2));
    return after_pair || (at > start && at[-1] == '#');
}

/* Queues what the text names. `home` is the folder that it lies in. */
static bool scan(walk *self, gm_text text, gm_text home, bool in_toolkit) {
    static const char word[] = "include";
    const char *end = text.data + text.length;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), word, strlen(word)));) {
        bool must_be_known = is_for_preprocessor(text.data, at) && !in_toolkit;
        at += strlen(word);
        at += end - at >= 5 && memcmp(at, "_next", 5) == 0 ? 5 : 0;
        while (at < end && gm_is_one_of(*at, " \t(")) {
            at++;
        }
        const char *close = NULL;
        if (at < end && gm_is_one_of(*at, "\"<")) {
            close = memchr(at + 1, *at == '<' ? '>' : '"', (size_t)(end - at - 1));
        }
        gm_text name = {at + 1, close ? (size_t)(close - at - 1) : 0};
        if (name.length == 0 ? must_be_known : !consider_everywhere(self, name, home, in_toolkit)) {
            return false;
        }
    }
    return true;
}

/* Joins each line that ends in a backslash to the next, as the preprocessor does first. */
static gm_text join_lines(gm_buffer *text) {
    char *data = text->items;
    size_t kept = 0;
    for (size_t i = 0; i < text->count; i++) {
        size_t next = i + 1 + (i + 1 < text->count && data[i + 1] == '\r');
        if (data[i] == '\\' && next < text->count && data[next] == '\n') {
            i = next;
        } else {
            data[kept++] = data[i];
        }
    }
    return (gm_text){data, kept};
}

static bool read_whole(const char *path, gm_buffer *contents) {
    int file = gm_open(path, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;
    contents->count = 0;
    bool has_room = file >= 0 && fstat(file, &status) == 0 &&
                    GM_ARRAY_RESERVE(contents, (size_t)status.st_size + 1);
    contents->count = has_room ? (size_t)status.st_size : 0;
    bool read = has_room && gm_read_at(file, 0, contents->items, &contents->count) == 0;
    if (file >= 0) {
        close(file);
    }
    return read;
}

static bool describe(walk *self, header found, gm_buffer *contents, gm_buffer *description) {
    if (!read_whole(found.path, contents)) {
        return false;
    }
    gm_text text = {contents->items, contents->count};
    gm_digest digest = gm_digest_of(text);
    gm_text home = {found.path, (size_t)(strrchr(found.path, '/') - found.path)};
    return gm_buffer_append(description, found.path, strlen(found.path) + 1) &&
           gm_buffer_append(description, &digest, sizeof digest) &&
           scan(self, join_lines(contents), home, found.in_toolkit);
}

bool gm_describe_includes(gm_text text, const gm_include_path *path, gm_buffer *description) {
    walk self = {.path = path};
    gm_buffer contents = {0};
    bool known = GM_ARRAY_RESERVE(&contents, 1) &&
                 gm_buffer_append(&contents, text.data, text.length) &&
                 scan(&self, join_lines(&contents), GM_TEXT("."), false);
    for (size_t i = 0; i < self.headers.count; i++) {
        known = known && describe(&self, self.headers.items[i], &contents, description);
        free(self.headers.items[i].path);
    }
    free(contents.items);
    free(self.headers.items);
    gm_map_free(&self.seen);
    return known;
}
