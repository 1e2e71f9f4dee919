/* Growable arrays, with no lock. A zeroed array is empty, and free(array.items) destroys one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define GM_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room for `extra` more items. Returns false and changes nothing if the host is out of
 * memory. */
#define GM_ARRAY_RESERVE(array, extra)                                                             \
    ((array)->capacity - (array)->count >= (extra) ||                                              \
     gm_array_grow(&(array)->items, &(array)->capacity, (array)->count, (extra),                   \
                   sizeof(__typeof__(*(array)->items))))

/* Appends one item. Returns false if the host is out of memory. */
#define GM_ARRAY_PUSH(array, ...)                                                                  \
    (GM_ARRAY_RESERVE((array), 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

bool gm_array_grow(void *items_address, size_t *capacity, size_t count, size_t extra,
                   size_t item_size);

typedef GM_ARRAY(char) gm_buffer;

bool gm_buffer_append(gm_buffer *buffer, const void *data, size_t length);
