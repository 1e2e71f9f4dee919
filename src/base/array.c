#include "base/array.h"

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

bool gm_array_grow(void *items_address, size_t *capacity, size_t count, size_t extra,
                   size_t item_size) {
    assert(count <= *capacity);
    size_t most = PTRDIFF_MAX / item_size;
    if (extra > most - count) {
        return false;
    }
    size_t wanted = gm_max(count + extra, gm_min(gm_max(*capacity * 2, 4), most));
    void *items;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, wanted * item_size);
    if (items == NULL) {
        return false;
    }
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool gm_buffer_append(gm_buffer *buffer, const void *data, size_t length) {
    if (length == 0) {
        return true;
    }
    if (!GM_ARRAY_RESERVE(buffer, length)) {
        return false;
    }
    memcpy(buffer->items + buffer->count, data, length);
    buffer->count += length;
    return true;
}
