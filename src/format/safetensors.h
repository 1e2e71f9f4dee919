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

/* Looks up a dtype by its name, in upper or lower case. Returns NULL if there is none. */
const gm_safetensors_dtype *gm_safetensors_dtype_named(gm_text name);

typedef struct {
    const char *name;
    const gm_safetensors_dtype *dtype;
    json_t *shape;   /* a list of whole numbers */
    uint64_t offset; /* from the start of the data */
    uint64_t bytes;
} gm_safetensors_entry;

/* A zeroed header is empty. The entries point into the tree. */
typedef struct {
    json_t *tree;
    GM_ARRAY(gm_safetensors_entry) entries; /* in the order of their data */
} gm_safetensors;

void gm_safetensors_free(gm_safetensors *header);

/* Returns a JSON object of strings, which the header owns, or NULL if there is no metadata. */
json_t *gm_safetensors_metadata(const gm_safetensors *header);

/* Reads the length of the JSON from `prefix`, the first bytes of a file of `file_bytes` bytes. */
gm_kind gm_safetensors_header_bytes(gm_text prefix, uint64_t file_bytes, uint64_t *bytes,
                                    gm_error *error);

/* Succeeds only if the tensors cover `data_bytes` with no gap or overlap. Free the header even on
 * failure. */
gm_kind gm_safetensors_parse(gm_safetensors *header, gm_text json, uint64_t data_bytes,
                             gm_error *error);

/* To write a file: add its tensors and metadata to an empty header, encode it, and follow that with
 * the data of the entries in their new order. */
gm_kind gm_safetensors_add(gm_safetensors *header, gm_text name, const gm_safetensors_dtype *dtype,
                           size_t rank, const uint64_t *shape, gm_error *error);
gm_kind gm_safetensors_add_metadata(gm_safetensors *header, gm_text key, gm_text value,
                                    gm_error *error);

/* Reorders the entries so that each tensor is aligned, and appends the length and the JSON. */
gm_kind gm_safetensors_encode(gm_safetensors *header, gm_buffer *bytes, gm_error *error);
