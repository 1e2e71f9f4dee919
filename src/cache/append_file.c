#include "cache/append_file.h"

#include "base/size.h"

static void advance(gm_append_file *self, gm_text data) {
    size_t room = sizeof self->head.last_bytes - self->head.last_length;
    gm_cursor_advance(&self->head, self->head.offset,
                      (gm_text){data.data, gm_min(data.length, room)});
    gm_cursor_advance(&self->cursor, self->cursor.offset, data);
}

static gm_kind read_appended(gm_append_file *self, gm_buffer *appended, bool *restarted,
                             gm_error *error) {
    const gm_shared_file *file = &self->file;
    bool continues =
        gm_cursor_is_valid(&self->cursor, file) && gm_cursor_is_valid(&self->head, file);
    uint64_t from = continues ? self->cursor.offset : 0;
    size_t length = file->size - from;
    if (!GM_ARRAY_RESERVE(appended, length)) {
        return gm_fail_host_memory(error);
    }
    GM_TRY(gm_shared_file_read(file, from, appended->items, &length, error));
    appended->count = length;
    *restarted = !continues && self->cursor.identity != 0;
    if (!continues) {
        self->cursor = gm_cursor_start(file);
        self->head = self->cursor;
    }
    advance(self, (gm_text){appended->items, length});
    return GM_OK;
}

gm_kind gm_append_file_lock(gm_append_file *self, gm_buffer *appended, bool *restarted,
                            gm_error *error) {
    *restarted = false;
    if (gm_shared_file_is_locked(&self->file)) {
        return GM_OK;
    }
    GM_TRY(gm_shared_file_lock(&self->file, error));
    gm_kind kind = read_appended(self, appended, restarted, error);
    if (kind != GM_OK) {
        gm_shared_file_unlock(&self->file);
    }
    return kind;
}

gm_kind gm_append_file_write(gm_append_file *self, gm_text data, gm_error *error) {
    /* This lock may be held for long, and not everyone takes it. */
    gm_shared_file_measure(&self->file);
    GM_TRY(gm_shared_file_append(&self->file, data, error));
    advance(self, data);
    return GM_OK;
}
