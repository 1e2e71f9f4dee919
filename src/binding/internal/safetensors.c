/* gpumem._internal.safetensors: headers as tables, and data between files and storage. Data moves
 * in pieces, so the host never holds a second copy of a tensor. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/size.h"
#include "base/staged_file.h"
#include "binding/executor.h"
#include "format/safetensors.h"
#include "ops/prune/matrix.h"
#include "ops/prune/operations.h"

#define PIECE_BYTES (4 * GM_MIB)

/* A file being read, or with no descriptor a header being written. */
typedef struct {
    int descriptor;
    uint64_t data_start;
    gm_safetensors header;
    gm_buffer text;
    char path[];
} tensor_file;

static void release(void *object) {
    tensor_file *file = object;
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
    gm_safetensors_free(&file->header);
    free(file->text.items);
    free(file);
}

/* No script has the handle yet, so no finalizer can close it. */
static tensor_file *push_file(lua_State *L, const char *path) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_SAFETENSORS, sizeof *handle, 0);
    tensor_file *file = calloc(1, sizeof *file + strlen(path) + 1);
    if (file == NULL) {
        gm_lua_raise_no_memory(L);
    }
    file->descriptor = -1;
    memcpy(file->path, path, strlen(path) + 1);
    handle->object = file;
    return file;
}

static gm_kind read_text(tensor_file *file, uint64_t offset, uint64_t length, gm_error *error) {
    if (!GM_ARRAY_RESERVE(&file->text, length + 1)) {
        return gm_fail_host_memory(error);
    }
    return gm_read_exactly(file->descriptor, file->path, offset, file->text.items, length, error);
}

static gm_kind parse_header(tensor_file *file, uint64_t size, gm_error *error) {
    uint64_t length = gm_min(size, GM_SAFETENSORS_PREFIX_BYTES);
    GM_TRY(read_text(file, 0, length, error));
    gm_error cause;
    gm_kind kind =
        gm_safetensors_header_bytes((gm_text){file->text.items, length}, size, &length, &cause);
    if (kind == GM_OK) {
        file->data_start = GM_SAFETENSORS_PREFIX_BYTES + length;
        GM_TRY(read_text(file, GM_SAFETENSORS_PREFIX_BYTES, length, error));
        kind = gm_safetensors_parse(&file->header, (gm_text){file->text.items, length},
                                    size - file->data_start, &cause);
    }
    return kind == GM_OK ? GM_OK
                         : gm_fail(error, kind, "%s: %s", file->path, gm_error_detail(&cause));
}

static gm_kind read_header(tensor_file *file, gm_error *error) {
    /* Opening a pipe would otherwise wait for a writer. */
    file->descriptor = gm_open(file->path, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) {
        return gm_fail_system(error, errno, "cannot read %s", file->path);
    }
    if (!S_ISREG(status.st_mode)) {
        return gm_fail(error, GM_IO, "cannot read %s: it is not a regular file", file->path);
    }
    return parse_header(file, (uint64_t)status.st_size, error);
}

static void push_entry(lua_State *L, const gm_safetensors_entry *entry, uint64_t data_start) {
    lua_createtable(L, 0, 5);
    gm_lua_set_string(L, "name", entry->name);
    gm_lua_set_integer(L, "offset", data_start + entry->offset);
    gm_lua_set_integer(L, "bytes", entry->bytes);
    char dtype[16] = {0};
    for (size_t i = 0; entry->dtype->name[i] && i + 1 < sizeof dtype; i++) {
        char letter = entry->dtype->name[i];
        dtype[i] = (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    }
    gm_lua_set_string(L, "dtype", dtype);
    lua_newtable(L);
    for (size_t i = 0; i < json_array_size(entry->shape); i++) {
        lua_pushinteger(L, json_integer_value(json_array_get(entry->shape, i)));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "shape");
}

/* Pushes { entries, metadata, data_start }, and then needs the header no more. */
static void push_layout(lua_State *L, tensor_file *file) {
    lua_createtable(L, 0, 3);
    gm_lua_set_integer(L, "data_start", file->data_start);
    lua_newtable(L);
    for (size_t i = 0; i < file->header.entries.count; i++) {
        push_entry(L, &file->header.entries.items[i], file->data_start);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "entries");
    lua_newtable(L);
    json_t *metadata = gm_safetensors_metadata(&file->header);
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const json_t *value = json_object_iter_value(at);
        gm_lua_set_text(L, json_object_iter_key(at),
                        (gm_text){json_string_value(value), json_string_length(value)});
    }
    lua_setfield(L, -2, "metadata");
    gm_safetensors_free(&file->header);
    free(file->text.items);
    file->text = (gm_buffer){0};
}

/* open(path): the file and its layout. */
static int open_file(lua_State *L) {
    tensor_file *file = push_file(L, gm_lua_path(L, 1));
    gm_error error;
    if (read_header(file, &error) != GM_OK) {
        gm_lua_close(L, lua_touserdata(L, -1), GM_LUA_SAFETENSORS);
        return gm_lua_failure(L, &error);
    }
    push_layout(L, file);
    return 2;
}

static uint64_t count_at(lua_State *L, int index) {
    return (uint64_t)gm_lua_integer(L, index, "a count", 0, LUA_MAXINTEGER);
}

/* Describes the entry at `index`, and leaves its name on the stack. */
static gm_kind describe_entry(lua_State *L, int index, gm_tensor *tensor, gm_error *error) {
    luaL_checktype(L, index, LUA_TTABLE);
    lua_getfield(L, index, "name");
    lua_getfield(L, index, "dtype");
    const gm_dtype *dtype = gm_dtype_named(gm_lua_text(L, -1));
    if (dtype == NULL) {
        return gm_fail(error, GM_UNSUPPORTED, "storage has no dtype %s", lua_tostring(L, -1));
    }
    lua_getfield(L, index, "shape");
    size_t rank = lua_rawlen(L, -1);
    if (rank > GM_MOST_RANK) {
        return gm_fail(error, GM_UNSUPPORTED, "storage has at most %d dimensions, not %zu",
                       GM_MOST_RANK, rank);
    }
    uint64_t shape[GM_MOST_RANK] = {0};
    for (size_t i = 0; i < rank; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        shape[i] = count_at(L, -1);
    }
    lua_pop(L, 2);
    return gm_tensor_describe(tensor, dtype, rank, shape, error);
}

/* encode(entries, metadata): all that precedes the data, and the layout. */
static int encode(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    tensor_file *file = push_file(L, "");
    gm_error error;
    for (lua_Integer i = 1; lua_rawgeti(L, 1, i) != LUA_TNIL; i++, lua_settop(L, 3)) {
        gm_tensor tensor;
        if (describe_entry(L, 4, &tensor, &error) != GM_OK ||
            gm_safetensors_add(&file->header, gm_lua_text(L, 5),
                               gm_safetensors_dtype_named(gm_text_of(tensor.dtype->name)),
                               (size_t)tensor.rank, tensor.shape, &error) != GM_OK) {
            return gm_lua_failure(L, &error);
        }
    }
    for (; lua_next(L, 2); lua_pop(L, 1)) {
        if (gm_safetensors_add_metadata(&file->header, gm_lua_text(L, -2), gm_lua_text(L, -1),
                                        &error) != GM_OK) {
            return gm_lua_failure(L, &error);
        }
    }
    if (gm_safetensors_encode(&file->header, &file->text, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushlstring(L, file->text.items, file->text.count);
    file->data_start = file->text.count;
    push_layout(L, file);
    return 2;
}

/* The bytes of `whole` from `offset`, at most a piece of them. The caller releases its storage. */
static gm_kind view_piece(const gm_tensor *whole, uint64_t offset, gm_tensor *piece,
                          gm_error *error) {
    uint64_t count = gm_min(PIECE_BYTES, whole->bytes - offset) / whole->dtype->bytes;
    GM_TRY(gm_tensor_describe(piece, whole->dtype, 1, &count, error));
    return gm_tensor_view(whole, offset, piece, error);
}

static gm_kind read_pieces(const tensor_file *file, uint64_t offset, const gm_tensor *tensor,
                           void *buffer, gm_error *error) {
    /* A part cannot initialize the whole. */
    GM_TRY(gm_tensor_fill(tensor, 0, error));
    for (uint64_t done = 0; done < tensor->bytes; done += PIECE_BYTES) {
        GM_TRY(gm_read_exactly(file->descriptor, file->path, offset + done, buffer,
                               gm_min(PIECE_BYTES, tensor->bytes - done), error));
        /* Queued writes hold their data, so let only one be under way while the next is read. */
        GM_TRY(gm_storage_wait_ready(tensor->storage, error));
        gm_tensor piece;
        GM_TRY(view_piece(tensor, done, &piece, error));
        gm_kind kind = gm_tensor_write(&piece, buffer, error);
        gm_storage_release(piece.storage);
        GM_TRY(kind);
    }
    return gm_storage_wait_ready(tensor->storage, error);
}

static gm_kind push_loaded(lua_State *L, gm_handle *buffer, gm_error *error) {
    uint64_t offset = count_at(L, 4);
    gm_tensor tensor;
    GM_TRY(describe_entry(L, 3, &tensor, error));
    gm_text name = gm_lua_text(L, -1);
    buffer->object = malloc(gm_min(tensor.bytes, PIECE_BYTES) + 1);
    if (buffer->object == NULL) {
        return gm_fail_host_memory(error);
    }
    const tensor_file *file = gm_lua_object(L, 1, GM_LUA_SAFETENSORS);
    if (tensor.bytes <= PIECE_BYTES) {
        GM_TRY(gm_read_exactly(file->descriptor, file->path, offset, buffer->object, tensor.bytes,
                               error));
        return gm_lua_make_storage(L, 2, &tensor, buffer->object, name, error);
    }
    GM_TRY(gm_lua_make_storage(L, 2, &tensor, NULL, name, error));
    file = gm_lua_object(L, 1, GM_LUA_SAFETENSORS);
    gm_kind kind = read_pieces(file, offset, gm_lua_tensor(L, -1), buffer->object, error);
    if (kind != GM_OK) {
        gm_lua_close_storage(L, -1);
    }
    return kind;
}

/* file:load(executor, entry, offset): ready storage, tagged with the entry's name. */
static int load(lua_State *L) {
    gm_lua_executor(L, 2);
    gm_handle *buffer = gm_lua_own(L);
    gm_error error;
    gm_kind kind = push_loaded(L, buffer, &error);
    gm_lua_close(L, buffer, GM_LUA_SCRATCH);
    return gm_lua_top_or_failure(L, kind, &error);
}

/* The bytes of `tensor` from `offset`, at most a piece of them. */
static gm_kind download_piece(const gm_tensor *tensor, uint64_t offset, void *buffer,
                              gm_error *error) {
    gm_tensor piece;
    GM_TRY(view_piece(tensor, offset, &piece, error));
    gm_kind kind = gm_tensor_read(&piece, buffer, piece.bytes, error);
    gm_storage_release(piece.storage);
    return kind;
}

static gm_kind write_pieces(gm_staged_file *output, const gm_tensor *tensor, void *buffer,
                            gm_error *error) {
    for (uint64_t done = 0; done < tensor->bytes; done += PIECE_BYTES) {
        GM_TRY(download_piece(tensor, done, buffer, error));
        GM_TRY(gm_staged_file_append(output, buffer, gm_min(PIECE_BYTES, tensor->bytes - done),
                                     error));
    }
    return GM_OK;
}

/* staged_file:append_storage(storage) */
static int append(lua_State *L) {
    gm_staged_file *output = gm_lua_object(L, 1, GM_LUA_STAGED_FILE);
    const gm_tensor *tensor = gm_lua_tensor(L, 2);
    void *buffer = malloc(gm_min(tensor->bytes, PIECE_BYTES) + 1);
    gm_error error;
    gm_kind kind =
        buffer ? write_pieces(output, tensor, buffer, &error) : gm_fail_host_memory(&error);
    free(buffer);
    return gm_lua_result(L, kind, &error);
}

/* `buffer` has room for two pieces. */
static gm_kind compare_pieces(const tensor_file *file, uint64_t offset, const gm_tensor *tensor,
                              char *buffer, double *ratio, gm_error *error) {
    gm_float_format format;
    GM_TRY(gm_prune_check_matrix(tensor, &format, error));
    char *changed = buffer + gm_min(tensor->bytes, PIECE_BYTES);
    double change = 0;
    double whole = 0;
    for (uint64_t done = 0; done < tensor->bytes; done += PIECE_BYTES) {
        size_t bytes = gm_min(PIECE_BYTES, tensor->bytes - done);
        GM_TRY(gm_read_exactly(file->descriptor, file->path, offset + done, buffer, bytes, error));
        GM_TRY(download_piece(tensor, done, changed, error));
        for (size_t i = 0; i < bytes / GM_FORMAT_BYTES(format); i++) {
            double before = gm_format_load(format, buffer, i);
            double difference = gm_format_load(format, changed, i) - before;
            change += difference * difference;
            whole += before * before;
        }
    }
    *ratio = whole > 0 ? sqrt(change / whole) : 0;
    return GM_OK;
}

/* file:relative_error(offset, storage): how far a matrix is from the one stored at `offset`, as a
 * ratio of Frobenius norms. */
static int relative_error(lua_State *L) {
    uint64_t offset = count_at(L, 2);
    const tensor_file *file = gm_lua_object(L, 1, GM_LUA_SAFETENSORS);
    const gm_tensor *tensor = gm_lua_tensor(L, 3);
    char *buffer = malloc(2 * gm_min(tensor->bytes, PIECE_BYTES) + 1);
    gm_error error;
    double ratio = 0;
    gm_kind kind = buffer ? compare_pieces(file, offset, tensor, buffer, &ratio, &error)
                          : gm_fail_host_memory(&error);
    free(buffer);
    if (kind != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushnumber(L, ratio);
    return 1;
}

/* staged_file:append_range(source, offset, length), from an open file or another staged one. */
static int copy(lua_State *L) {
    uint64_t offset = count_at(L, 3);
    uint64_t length = count_at(L, 4);
    gm_staged_file *output = gm_lua_object(L, 1, GM_LUA_STAGED_FILE);
    const tensor_file *file =
        gm_lua_test(L, 2, GM_LUA_STAGED_FILE) ? NULL : gm_lua_object(L, 2, GM_LUA_SAFETENSORS);
    int source = file ? file->descriptor
                      : gm_staged_file_descriptor(gm_lua_object(L, 2, GM_LUA_STAGED_FILE));
    gm_error error;
    gm_kind kind = gm_staged_file_copy(output, source, file ? file->path : "a temporary file",
                                       offset, length, &error);
    return gm_lua_result(L, kind, &error);
}

void gm_lua_open_safetensors(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"load", load, GM_LUA_ANY}, {"relative_error", relative_error, GM_LUA_ANY}, {0}};
    static const gm_lua_function output_methods[] = {
        {"append_storage", append, GM_LUA_ANY}, {"append_range", copy, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_SAFETENSORS,
                                     .name = "gpumem.safetensors",
                                     .methods = methods,
                                     .release = release};
    static const gm_lua_function functions[] = {
        {"open", open_file, GM_LUA_ANY},
        {"encode", encode, GM_LUA_ANY},
        {0},
    };
    gm_lua_define(L, &type);
    gm_lua_add_methods(L, GM_LUA_STAGED_FILE, output_methods);
    gm_lua_export(L, GM_LUA_INTERNAL, "safetensors", functions);
}
