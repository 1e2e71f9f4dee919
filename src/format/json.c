/* Jansson's lexer ignores a failed allocation, so it must never see one. While a thread reads, our
 * allocator notes what Jansson takes and puts off what it frees; on a failure it jumps out, and all
 * that was taken is freed. At other times, and for the host's own use of Jansson, it passes
 * requests on to the allocator that was set before. */
#include "format/json.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

enum {
    USUAL_BLOCKS = 64 /* of one record of a log */
};

typedef GM_ARRAY(void *) blocks;

typedef struct {
    jmp_buf shortage;
    blocks taken;
    blocks dropped; /* among `taken` */
} reading;

static _Thread_local reading *present;
static json_malloc_t next_allocate;
static json_free_t next_free;

static void *allocate(size_t size) {
    reading *self = present;
    if (self == NULL) {
        return next_allocate(size);
    }
    void *block = GM_ARRAY_RESERVE(&self->taken, 1) ? next_allocate(size) : NULL;
    if (block == NULL) {
        longjmp(self->shortage, 1);
    }
    self->taken.items[self->taken.count++] = block;
    return block;
}

static void drop(void *block) {
    reading *self = present;
    if (self == NULL) {
        next_free(block);
    } else if (!GM_ARRAY_PUSH(&self->dropped, block)) {
        longjmp(self->shortage, 1);
    }
}

static void install(void) {
    json_get_alloc_funcs(&next_allocate, &next_free);
    json_set_alloc_funcs(allocate, drop);
}

static bool read_unless_short(reading *self, gm_text text, json_t **tree, json_error_t *problem) {
    if (setjmp(self->shortage) != 0) {
        return false;
    }
    *tree = json_loadb(text.data, text.length,
                       JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, problem);
    return true;
}

gm_kind gm_json_read(gm_text text, json_t **tree, json_error_t *problem) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    reading self = {0};
    *tree = NULL;
    present = &self;
    bool finished = GM_ARRAY_RESERVE(&self.taken, USUAL_BLOCKS) &&
                    GM_ARRAY_RESERVE(&self.dropped, USUAL_BLOCKS) &&
                    read_unless_short(&self, text, tree, problem);
    present = NULL;
    const blocks *unwanted = finished ? &self.dropped : &self.taken;
    for (size_t i = 0; i < unwanted->count; i++) {
        next_free(unwanted->items[i]);
    }
    free(self.taken.items);
    free(self.dropped.items);
    return !finished ? GM_OUT_OF_MEMORY : *tree ? GM_OK : GM_CORRUPT;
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
