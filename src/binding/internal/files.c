/* gpumem._internal.files: what the Lua modules need of the file system and Lua lacks. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/staged_file.h"
#include "binding/core/core.h"
#include "format/encoding.h"

static int system_failure(lua_State *L, const char *verb, const char *path) {
    gm_error error;
    gm_error_set_system(&error, errno, "cannot %s %s", verb, path);
    return gm_lua_failure(L, &error);
}

/* Gives "file", "folder" or "other", a string that only the same file shares, and
 * why it cannot be written, or nil. Follows links. */
static int identify(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    struct stat status;
    if (stat(path, &status) != 0) {
        return system_failure(L, "read", path);
    }
    lua_pushstring(L, S_ISREG(status.st_mode)   ? "file"
                      : S_ISDIR(status.st_mode) ? "folder"
                                                : "other");
    lua_pushfstring(L, "%I:%I", (lua_Integer)status.st_dev, (lua_Integer)status.st_ino);
    lua_pushstring(L, access(path, W_OK) == 0 ? NULL : strerror(errno));
    return 3;
}

/* The names in a folder, in no order. */
static int list(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    gm_handle *owner = gm_lua_own(L);
    int descriptor = gm_open(path, O_RDONLY | O_DIRECTORY, 0);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (folder == NULL) {
        if (descriptor >= 0) {
            close(descriptor);
        }
        return system_failure(L, "read", path);
    }
    gm_buffer names = {0};
    bool fits = true;
    for (const struct dirent *entry; fits && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            fits = gm_buffer_append(&names, entry->d_name, strlen(entry->d_name) + 1);
        }
    }
    closedir(folder);
    owner->object = names.items;
    if (!fits) {
        gm_lua_raise_no_memory(L);
    }
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t at = 0; at < names.count; at += strlen(names.items + at) + 1) {
        lua_pushstring(L, names.items + at);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

static int make_folder(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    if (mkdir(path, 0777) != 0) {
        return system_failure(L, "make the folder", path);
    }
    return gm_lua_result(L, GM_OK, NULL);
}

/* A text file's bytes as UTF-8, going by its byte-order mark. */
static int decode_text(lua_State *L) {
    gm_text text = gm_lua_text(L, 1);
    gm_handle *owner = gm_lua_own(L);
    gm_buffer storage = {0};
    gm_error error;
    gm_kind kind = gm_decode_text(text, &storage, &text, &error);
    owner->object = storage.items;
    if (kind != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushlstring(L, text.data, text.length);
    return 1;
}

static int stage(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    gm_handle *handle = gm_lua_new(L, GM_LUA_STAGED_FILE, sizeof *handle, 0);
    gm_staged_file *file = NULL;
    gm_error error;
    gm_kind kind = gm_staged_file_open(path, &file, &error);
    handle->object = file;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int append(lua_State *L) {
    gm_text text = gm_lua_text(L, 2);
    gm_staged_file *file = gm_lua_object(L, 1, GM_LUA_STAGED_FILE);
    gm_error error;
    return gm_lua_result(L, gm_staged_file_append(file, text.data, text.length, &error), &error);
}

/* Appends the whole of the file at a path. */
static int append_file(lua_State *L) {
    const char *path = gm_lua_path(L, 2);
    gm_staged_file *file = gm_lua_object(L, 1, GM_LUA_STAGED_FILE);
    int source = gm_open(path, O_RDONLY, 0);
    if (source < 0) {
        return system_failure(L, "read", path);
    }
    struct stat status;
    gm_error error;
    gm_kind kind =
        fstat(source, &status) == 0
            ? gm_staged_file_copy(file, source, path, 0, (uint64_t)status.st_size, &error)
            : gm_fail_system(&error, errno, "cannot read %s", path);
    close(source);
    return gm_lua_result(L, kind, &error);
}

static int sync_file(lua_State *L) {
    gm_error error;
    gm_kind kind = gm_staged_file_sync(gm_lua_object(L, 1, GM_LUA_STAGED_FILE), &error);
    return gm_lua_result(L, kind, &error);
}

static int commit(lua_State *L) {
    const char *path = lua_isnoneornil(L, 2) ? NULL : gm_lua_path(L, 2);
    gm_error error;
    gm_kind kind = gm_staged_file_commit(gm_lua_object(L, 1, GM_LUA_STAGED_FILE), path, &error);
    gm_lua_close(L, lua_touserdata(L, 1), GM_LUA_STAGED_FILE);
    return gm_lua_result(L, kind, &error);
}

static void release(void *file) {
    gm_staged_file_free(file);
}

void gm_lua_open_files(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"append", append, GM_LUA_ANY},
        {"append_file", append_file, GM_LUA_ANY},
        {"sync", sync_file, GM_LUA_ANY},
        {"commit", commit, GM_LUA_ANY},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_STAGED_FILE,
                                     .name = "gpumem.staged_file",
                                     .methods = methods,
                                     .release = release};
    static const gm_lua_function functions[] = {
        {"identify", identify, GM_LUA_ANY},
        {"list", list, GM_LUA_ANY},
        {"make_folder", make_folder, GM_LUA_ANY},
        {"decode_text", decode_text, GM_LUA_ANY},
        {"stage", stage, GM_LUA_ANY},
        {0},
    };
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, "files", functions);
}
