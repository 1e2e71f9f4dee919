/* Whatever the bytes, the pickle reader gives a failure or values that stay inside its arrays. */
#include <stdlib.h>

#include "format/pickle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static void check_value(const gm_pickle *pickle, const gm_pickle_value *value) {
    if (value->type == GM_PICKLE_STRING || value->type == GM_PICKLE_BYTES) {
        require((size_t)value->first + value->count <= pickle->end);
    } else if (value->type >= GM_PICKLE_LIST) {
        require((size_t)value->first + value->count <= pickle->items.count);
        require(value->type != GM_PICKLE_DICT || value->count % 2 == 0);
        for (size_t i = 0; i < value->count; i++) {
            require(pickle->items.items[value->first + i] < pickle->values.count);
        }
        require(gm_pickle_get(pickle, value, GM_TEXT("size")) != NULL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gm_pickle pickle;
    gm_error error;
    gm_kind kind = gm_pickle_read(&pickle, (gm_text){(const char *)data, size}, &error);
    require(kind == GM_OK || kind == GM_CORRUPT || kind == GM_UNSUPPORTED);
    require(pickle.values.count <= size + 1 && pickle.items.count <= 5 * size);
    if (kind == GM_OK) {
        require(pickle.root < pickle.values.count && pickle.end <= size);
        for (size_t i = 0; i < pickle.values.count; i++) {
            check_value(&pickle, &pickle.values.items[i]);
        }
    }
    gm_pickle_free(&pickle);
    return 0;
}
