/* Whatever the bytes, the safetensors parser gives a failure or tensors that tile the data, and
 * what it accepts the writer can write again. */
#include <stdlib.h>
#include <string.h>

#include "format/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static gm_kind parse(gm_safetensors *header, gm_text start, uint64_t file_bytes,
                     uint64_t *data_bytes) {
    gm_error error;
    uint64_t length;
    GM_TRY(gm_safetensors_header_bytes(start, file_bytes, &length, &error));
    require(GM_SAFETENSORS_PREFIX_BYTES + length <= start.length);
    *data_bytes = file_bytes - GM_SAFETENSORS_PREFIX_BYTES - length;
    gm_text json = {start.data + GM_SAFETENSORS_PREFIX_BYTES, length};
    return gm_safetensors_parse(header, json, *data_bytes, &error);
}

static void add_copy(gm_safetensors *copy, const gm_safetensors_entry *entry) {
    size_t rank = json_array_size(entry->shape);
    uint64_t *shape = calloc(rank + 1, sizeof *shape);
    require(shape != NULL);
    for (size_t i = 0; i < rank; i++) {
        shape[i] = (uint64_t)json_integer_value(json_array_get(entry->shape, i));
    }
    gm_error error;
    require(gm_safetensors_add(copy, gm_text_of(entry->name), entry->dtype, rank, shape, &error) ==
            GM_OK);
    free(shape);
}

static void check(const gm_safetensors *header, uint64_t data_bytes) {
    gm_safetensors copy = {0};
    uint64_t end = 0;
    for (size_t i = 0; i < header->entries.count; i++) {
        const gm_safetensors_entry *entry = &header->entries.items[i];
        require(entry->offset == end && entry->bytes <= data_bytes - end);
        end += entry->bytes;
        add_copy(&copy, entry);
    }
    require(end == data_bytes);

    gm_buffer written = {0};
    gm_error error;
    require(gm_safetensors_encode(&copy, &written, &error) == GM_OK && written.count % 8 == 0);
    gm_safetensors reread = {0};
    require(parse(&reread, (gm_text){written.items, written.count}, written.count + end, &end) ==
            GM_OK);
    require(json_equal(reread.tree, copy.tree) && reread.entries.count == header->entries.count);
    gm_safetensors_free(&reread);
    gm_safetensors_free(&copy);
    free(written.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gm_safetensors header = {0};
    uint64_t data_bytes = 0;
    gm_kind kind = parse(&header, (gm_text){(const char *)data, size}, size, &data_bytes);
    require(kind == GM_OK || kind == GM_CORRUPT);
    if (kind == GM_OK) {
        check(&header, data_bytes);
    }
    gm_safetensors_free(&header);

    /* Most mutations spoil the length, so also try all that follows it as the JSON. */
    if (size > GM_SAFETENSORS_PREFIX_BYTES) {
        gm_text json = {(const char *)data + GM_SAFETENSORS_PREFIX_BYTES,
                        size - GM_SAFETENSORS_PREFIX_BYTES};
        const char *last = memrchr(json.data, '}', json.length);
        data_bytes = last ? json.length - (size_t)(last + 1 - json.data) : 0;
        json.length -= data_bytes;
        gm_error error;
        if (gm_safetensors_parse(&header, json, data_bytes, &error) == GM_OK) {
            check(&header, data_bytes);
        }
        gm_safetensors_free(&header);
    }
    return 0;
}
