/* Reads Python's pickle format, protocols 2 to 5, as plain data. Nothing is imported, built or
 * called: a pickle that asks for that is refused. Time and memory are linear in the input.
 *
 * Values may be shared, and may contain themselves, so whoever walks them must bound the walk.
 * Strings point into the input, which must outlive the gm_pickle. */
#pragma once

#include <assert.h>
#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

typedef enum {
    GM_PICKLE_NONE,
    GM_PICKLE_BOOLEAN,
    GM_PICKLE_UNSIGNED, /* an integer from 0 to 2^64 - 1 */
    GM_PICKLE_NEGATIVE, /* an integer from -2^63 to -1 */
    GM_PICKLE_HUGE,     /* any other integer; its value is not kept */
    GM_PICKLE_REAL,
    GM_PICKLE_STRING,
    GM_PICKLE_BYTES,
    GM_PICKLE_LIST,
    GM_PICKLE_TUPLE,
    GM_PICKLE_SET,
    GM_PICKLE_DICT /* its items are keys and values in turn */
} gm_pickle_type;

#define GM_PICKLE_MOST_BYTES (UINT32_MAX - 1)

/* An index into `values`. References to one Python object have the same id. */
typedef uint32_t gm_pickle_id;

typedef struct {
    union {
        uint64_t integer; /* also a boolean; two's complement if negative */
        double real;
        struct {
            uint32_t first; /* in the input for text, in `items` for a container */
            uint32_t count;
        };
    };
    uint32_t offset;   /* of the opcode that made it */
    uint8_t type;      /* a gm_pickle_type */
    uint8_t room_log2; /* a container has room for 2^this items, or if 0 for just `count` */
} gm_pickle_value;

typedef struct {
    gm_text input;
    GM_ARRAY(gm_pickle_value) values; /* the first is None */
    GM_ARRAY(gm_pickle_id) items;
    gm_pickle_id root;
    size_t end; /* the offset after the pickle's last byte */
} gm_pickle;

/* Returns true if `start` begins like a pickle of protocol 2 or later. */
bool gm_looks_like_pickle(gm_text start);

/* Fails with Corrupt or Unsupported, naming the offset. Free the pickle even on failure. */
gm_kind gm_pickle_read(gm_pickle *pickle, gm_text input, gm_error *error);
void gm_pickle_free(gm_pickle *pickle);

static inline const gm_pickle_value *gm_pickle_root(const gm_pickle *pickle) {
    return &pickle->values.items[pickle->root];
}

static inline gm_pickle_id gm_pickle_id_of(const gm_pickle *pickle, const gm_pickle_value *value) {
    return (gm_pickle_id)(value - pickle->values.items);
}

static inline bool gm_pickle_is_sequence(const gm_pickle_value *value) {
    return value->type == GM_PICKLE_LIST || value->type == GM_PICKLE_TUPLE;
}

/* The number of items in a list or tuple; 0 for anything else. */
static inline size_t gm_pickle_length(const gm_pickle_value *value) {
    return gm_pickle_is_sequence(value) ? value->count : 0;
}

/* `index` is below the container's count. */
static inline const gm_pickle_value *
gm_pickle_item(const gm_pickle *pickle, const gm_pickle_value *container, size_t index) {
    assert(index < container->count);
    return &pickle->values.items[pickle->items.items[container->first + index]];
}

/* The contents of a string or of bytes; empty for anything else. */
static inline gm_text gm_pickle_text(const gm_pickle *pickle, const gm_pickle_value *value) {
    bool is_text = value->type == GM_PICKLE_STRING || value->type == GM_PICKLE_BYTES;
    return is_text ? (gm_text){pickle->input.data + value->first, value->count} : GM_TEXT("");
}

/* Looks up a string key by linear search. Returns None if the key is absent or `dict` is not a
 * dict. */
const gm_pickle_value *gm_pickle_get(const gm_pickle *pickle, const gm_pickle_value *dict,
                                     gm_text key);
