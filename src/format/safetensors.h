/* The header of a safetensors file: eight bytes of length, then JSON that places each tensor in the
 * data that follows. Nothing here touches a file or a device. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/array.h"
#include "base/status.h"
#include "base/text.h"

enum {
    GM_SAFETENSORS_PREFIX_BYTES = 8,
    GM_SAFETENSORS_LARGEST_HEADER = 100000000
};

typedef struct {
    const char *name; /* as in a file: "BF16" */
    uint32_t bits;
} gm_safetensors_dtype;

/* By its name in either case, or NULL. */
const gm_safetensors_dtype *gm_safetensors_dtype_named(gm_text name);

typedef struct {
    const char *name;
    const gm_safetensors_dtype *dtype;
    json_t *shape;   /* a list of whole numbers */
    uint64_t offset; /* from the start of the data */
    uint64_t bytes;
} gm_safetensors_entry;

/* All zeros is an empty header. The entries borrow from the tree. */
typedef struct {
    json_t *tree;
    GM_ARRAY(gm_safetensors_entry) entries; /* in the order of their data */
} gm_safetensors;

void gm_safetensors_free(gm_safetensors *header);

/* An object of strings, or NULL. */
json_t *gm_safetensors_metadata(const gm_safetensors *header);

/* How long the JSON is, by the first bytes of a file of `file_bytes`. */
gm_kind gm_safetensors_header_bytes(gm_text prefix, uint64_t file_bytes, uint64_t *bytes,
                                    gm_error *error);

/* Succeeds only if the tensors tile `data_bytes` exactly. Free the header whatever the result. */
gm_kind gm_safetensors_parse(gm_safetensors *header, gm_text json, uint64_t data_bytes,
                             gm_error *error);

/* To write a file: add its tensors and metadata to an empty header, encode it, and follow that with
 * the data of the entries in their new order. */
gm_kind gm_safetensors_add(gm_safetensors *header, gm_text name, const gm_safetensors_dtype *dtype,
                           size_t rank, const uint64_t *shape, gm_error *error);
gm_kind gm_safetensors_add_metadata(gm_safetensors *header, gm_text key, gm_text value,
                                    gm_error *error);

/* Orders the entries so that each is aligned, and appends all that precedes the data. */
gm_kind gm_safetensors_encode(gm_safetensors *header, gm_buffer *bytes, gm_error *error);
