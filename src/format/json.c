#include "format/json.h"

gm_kind gm_json_read(gm_text text, json_t **tree, json_error_t *problem) {
    *tree = json_loadb(text.data, text.length,
                       JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, problem);
    if (*tree != NULL) {
        return GM_OK;
    }
    return json_error_code(problem) == json_error_out_of_memory ? GM_OUT_OF_MEMORY : GM_CORRUPT;
}

typedef struct {
    gm_buffer *text;
    bool fits; /* kept here, since Jansson goes on after failing to write a key */
} writing;

static int append(const char *data, size_t length, void *context) {
    writing *self = context;
    self->fits = self->fits && gm_buffer_append(self->text, data, length);
    return self->fits ? 0 : -1;
}

bool gm_json_write(const json_t *tree, size_t flags, gm_buffer *text) {
    writing self = {text, true};
    return json_dump_callback(tree, append, &self, flags | JSON_ENCODE_ANY) == 0 && self.fits;
}
