#include "format/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "format/json.h"

#define METADATA "__metadata__"
#define NAME_OF(entry) GM_TEXT_ARGS(gm_text_of((entry)->name))

/* Widest first, which is the order that they are written in. */
static const gm_safetensors_dtype dtypes[] = {
    {"U64", 64},    {"I64", 64},        {"F64", 64},        {"C64", 64},    {"F32", 32},
    {"U32", 32},    {"I32", 32},        {"BF16", 16},       {"F16", 16},    {"U16", 16},
    {"I16", 16},    {"F8_E5M2FNUZ", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E8M0", 8}, {"F8_E4M3", 8},
    {"F8_E5M2", 8}, {"I8", 8},          {"U8", 8},          {"F6_E3M2", 6}, {"F6_E2M3", 6},
    {"F4", 4},      {"BOOL", 8},
};

const gm_safetensors_dtype *gm_safetensors_dtype_named(gm_text name) {
    for (size_t i = 0; i < GM_COUNT(dtypes); i++) {
        if (gm_text_equals_folded(name, dtypes[i].name)) {
            return &dtypes[i];
        }
    }
    return NULL;
}

void gm_safetensors_free(gm_safetensors *header) {
    json_decref(header->tree);
    free(header->entries.items);
    *header = (gm_safetensors){0};
}

json_t *gm_safetensors_metadata(const gm_safetensors *header) {
    json_t *metadata = json_object_get(header->tree, METADATA);
    return json_is_object(metadata) ? metadata : NULL;
}

/* Recognizes the kinds of file that are often mistaken for safetensors. */
static const char *mistaken_for(gm_text prefix) {
    static const struct {
        const char *start;
        const char *what;
    } others[] = {
        {"version ", "a Git LFS pointer; fetch the file with 'git lfs pull'"},
        {"PK\x03\x04", "a zip archive, such as torch.save writes"},
        {"GGUF", "a GGUF file"},
    };
    for (size_t i = 0; i < GM_COUNT(others); i++) {
        if (memcmp(prefix.data, others[i].start, strlen(others[i].start)) == 0) {
            return others[i].what;
        }
    }
    return NULL;
}

gm_kind gm_safetensors_header_bytes(gm_text prefix, uint64_t file_bytes, uint64_t *bytes,
                                    gm_error *error) {
    if (gm_min(prefix.length, file_bytes) < GM_SAFETENSORS_PREFIX_BYTES) {
        return gm_fail(error, GM_CORRUPT, "it is truncated: %" PRIu64 " bytes hold no header",
                       file_bytes);
    }
    *bytes = 0;
    for (int i = 0; i < GM_SAFETENSORS_PREFIX_BYTES; i++) {
        *bytes |= (uint64_t)(uint8_t)prefix.data[i] << (8 * i);
    }
    uint64_t room = file_bytes - GM_SAFETENSORS_PREFIX_BYTES;
    if (*bytes <= gm_min(room, GM_SAFETENSORS_LARGEST_HEADER)) {
        return GM_OK;
    }
    if (mistaken_for(prefix)) {
        return gm_fail(error, GM_CORRUPT, "it is not safetensors but %s", mistaken_for(prefix));
    }
    if (*bytes > GM_SAFETENSORS_LARGEST_HEADER) {
        return gm_fail(error, GM_CORRUPT,
                       "it is not safetensors: a header of %" PRIu64 " bytes is over the limit, %d",
                       *bytes, GM_SAFETENSORS_LARGEST_HEADER);
    }
    return gm_fail(error, GM_CORRUPT,
                   "it is truncated: %" PRIu64 " of the header's %" PRIu64 " bytes are there", room,
                   *bytes);
}

static bool is_list_of_counts(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0) {
            return false;
        }
    }
    return json_is_array(list);
}

static uint64_t count_at(const json_t *list, size_t index) {
    return (uint64_t)json_integer_value(json_array_get(list, index));
}

/* Computes the entry's bytes from its dtype and shape. Returns NULL, or the reason for failure. */
static const char *measure(gm_safetensors_entry *entry) {
    uint64_t bits = entry->dtype->bits;
    for (size_t i = 0; i < json_array_size(entry->shape); i++) {
        if (__builtin_mul_overflow(bits, count_at(entry->shape, i), &bits)) {
            return "is too large";
        }
    }
    entry->bytes = bits / 8;
    return bits % 8 == 0 ? NULL : "does not fill whole bytes";
}

static gm_kind read_dtype(gm_safetensors_entry *entry, const json_t *dtype, gm_error *error) {
    if (!json_is_string(dtype)) {
        return gm_fail(error, GM_CORRUPT, "tensor '%.*s' has no dtype", NAME_OF(entry));
    }
    gm_text name = {json_string_value(dtype), json_string_length(dtype)};
    entry->dtype = gm_safetensors_dtype_named(name);
    if (entry->dtype == NULL || !gm_text_equals(name, entry->dtype->name)) {
        return gm_fail(error, GM_CORRUPT, "tensor '%.*s' has the unknown dtype '%.*s'",
                       NAME_OF(entry), GM_TEXT_ARGS(name));
    }
    return GM_OK;
}

static gm_kind read_entry(gm_safetensors_entry *entry, const json_t *fields, gm_error *error) {
    GM_TRY(read_dtype(entry, json_object_get(fields, "dtype"), error));
    entry->shape = json_object_get(fields, "shape");
    const char *why = is_list_of_counts(entry->shape) ? measure(entry) : "is no list of counts";
    if (why) {
        return gm_fail(error, GM_CORRUPT, "the shape of tensor '%.*s' %s", NAME_OF(entry), why);
    }
    const json_t *offsets = json_object_get(fields, "data_offsets");
    if (!is_list_of_counts(offsets) || json_array_size(offsets) != 2 ||
        count_at(offsets, 1) < count_at(offsets, 0)) {
        return gm_fail(error, GM_CORRUPT,
                       "the data_offsets of tensor '%.*s' are not a start and an end",
                       NAME_OF(entry));
    }
    entry->offset = count_at(offsets, 0);
    uint64_t span = count_at(offsets, 1) - entry->offset;
    if (span != entry->bytes) {
        return gm_fail(error, GM_CORRUPT,
                       "the dtype and shape of tensor '%.*s' need %" PRIu64
                       " bytes, but its data_offsets span %" PRIu64,
                       NAME_OF(entry), entry->bytes, span);
    }
    return GM_OK;
}

static gm_kind check_metadata(json_t *metadata, gm_error *error) {
    if (!json_is_object(metadata) && !json_is_null(metadata)) {
        return gm_fail(error, GM_CORRUPT, METADATA " is no object");
    }
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        if (!json_is_string(json_object_iter_value(at))) {
            return gm_fail(error, GM_CORRUPT, "'%.*s' in " METADATA " is no string",
                           GM_TEXT_ARGS(gm_text_of(json_object_iter_key(at))));
        }
    }
    return GM_OK;
}

/* An empty tensor goes before the one that starts where it does. */
static int by_offset(const void *left, const void *right) {
    const gm_safetensors_entry *a = left;
    const gm_safetensors_entry *b = right;
    if (a->offset != b->offset) {
        return a->offset < b->offset ? -1 : 1;
    }
    if (a->bytes != b->bytes) {
        return a->bytes < b->bytes ? -1 : 1;
    }
    return strcmp(a->name, b->name);
}

static int by_width(const void *left, const void *right) {
    const gm_safetensors_entry *a = left;
    const gm_safetensors_entry *b = right;
    if (a->dtype != b->dtype) {
        return a->dtype < b->dtype ? -1 : 1;
    }
    return strcmp(a->name, b->name);
}

static void sort(gm_safetensors *header, int (*compare)(const void *, const void *)) {
    if (header->entries.count > 0) {
        qsort(header->entries.items, header->entries.count, sizeof(gm_safetensors_entry), compare);
    }
}

static gm_kind check_tiling(const gm_safetensors *header, uint64_t data_bytes, gm_error *error) {
    uint64_t end = 0;
    for (size_t i = 0; i < header->entries.count; i++) {
        const gm_safetensors_entry *entry = &header->entries.items[i];
        if (entry->offset < end) {
            return gm_fail(error, GM_CORRUPT, "tensor '%.*s' overlaps '%.*s'", NAME_OF(entry),
                           NAME_OF(entry - 1));
        }
        if (entry->offset > end) {
            return gm_fail(error, GM_CORRUPT, "%" PRIu64 " bytes before tensor '%.*s' are unused",
                           entry->offset - end, NAME_OF(entry));
        }
        end += entry->bytes;
        if (end > data_bytes) {
            return gm_fail(error, GM_CORRUPT,
                           "it is truncated: tensor '%.*s' ends at byte %" PRIu64
                           " of the data, which has %" PRIu64,
                           NAME_OF(entry), end, data_bytes);
        }
    }
    if (end < data_bytes) {
        return gm_fail(error, GM_CORRUPT, "%" PRIu64 " bytes after the last tensor are unused",
                       data_bytes - end);
    }
    return GM_OK;
}

gm_kind gm_safetensors_parse(gm_safetensors *header, gm_text json, uint64_t data_bytes,
                             gm_error *error) {
    json_error_t why;
    json_t *tree;
    gm_kind kind = gm_json_read(json, &tree, &why);
    *header = (gm_safetensors){.tree = tree};
    if (kind == GM_OUT_OF_MEMORY) {
        return gm_fail_host_memory(error);
    }
    if (!json_is_object(tree)) {
        return gm_fail(error, GM_CORRUPT, "its header is no JSON object%s%s", tree ? "" : ": ",
                       tree ? "" : why.text);
    }
    for (void *at = json_object_iter(tree); at; at = json_object_iter_next(tree, at)) {
        gm_safetensors_entry entry = {.name = json_object_iter_key(at)};
        if (strcmp(entry.name, METADATA) == 0) {
            GM_TRY(check_metadata(json_object_iter_value(at), error));
            continue;
        }
        GM_TRY(read_entry(&entry, json_object_iter_value(at), error));
        if (!GM_ARRAY_PUSH(&header->entries, entry)) {
            return gm_fail_host_memory(error);
        }
    }
    sort(header, by_offset);
    return check_tiling(header, data_bytes, error);
}

static bool is_utf8(gm_text text) {
    for (size_t i = 0, length; i < text.length; i += length) {
        length = gm_text_character((gm_text){text.data + i, text.length - i});
        if (length == 0) {
            return false;
        }
    }
    return true;
}

/* Takes ownership of `value`. `*stored` is the object's own copy of the key. */
static gm_kind set_field(json_t **object, gm_text key, json_t *value, const char **stored,
                         gm_error *error) {
    if (!is_utf8(key) || memchr(key.data, '\0', key.length)) {
        json_decref(value);
        return gm_fail(error, GM_INVALID_ARGUMENT, "the name '%.*s' is not UTF-8 without NULs",
                       GM_TEXT_ARGS(key));
    }
    *object = *object ? *object : json_object();
    char *name = strndup(key.data, key.length);
    bool fits = json_object_set_new(*object, name, value) == 0;
    *stored = fits ? json_object_iter_key(json_object_iter_at(*object, name)) : NULL;
    free(name);
    return fits ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_safetensors_add(gm_safetensors *header, gm_text name, const gm_safetensors_dtype *dtype,
                           size_t rank, const uint64_t *shape, gm_error *error) {
    if (gm_text_equals(name, METADATA)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a tensor cannot be called " METADATA);
    }
    json_t *fields = json_pack("{s:s, s:[]}", "dtype", dtype->name, "shape");
    gm_safetensors_entry entry = {.dtype = dtype, .shape = json_object_get(fields, "shape")};
    GM_TRY(set_field(&header->tree, name, fields, &entry.name, error));
    for (size_t i = 0; i < rank; i++) {
        if (json_array_append_new(entry.shape, json_integer((json_int_t)shape[i])) != 0) {
            return gm_fail_host_memory(error);
        }
    }
    const char *why = measure(&entry);
    if (why) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "tensor '%.*s' %s", NAME_OF(&entry), why);
    }
    return GM_ARRAY_PUSH(&header->entries, entry) ? GM_OK : gm_fail_host_memory(error);
}

gm_kind gm_safetensors_add_metadata(gm_safetensors *header, gm_text key, gm_text value,
                                    gm_error *error) {
    if (!is_utf8(value)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the metadata '%.*s' is not UTF-8",
                       GM_TEXT_ARGS(key));
    }
    const char *stored;
    json_t *metadata = gm_safetensors_metadata(header);
    if (metadata == NULL) {
        metadata = json_object();
        GM_TRY(set_field(&header->tree, GM_TEXT(METADATA), metadata, &stored, error));
    }
    return set_field(&metadata, key, json_stringn(value.data, value.length), &stored, error);
}

static bool place_entries(gm_safetensors *header) {
    sort(header, by_width);
    uint64_t end = 0;
    for (size_t i = 0; i < header->entries.count; i++) {
        gm_safetensors_entry *entry = &header->entries.items[i];
        entry->offset = end;
        end += entry->bytes;
        json_t *offsets = json_pack("[I, I]", (json_int_t)entry->offset, (json_int_t)end);
        if (json_object_set_new(json_object_get(header->tree, entry->name), "data_offsets",
                                offsets) != 0) {
            return false;
        }
    }
    return true;
}

gm_kind gm_safetensors_encode(gm_safetensors *header, gm_buffer *bytes, gm_error *error) {
    header->tree = header->tree ? header->tree : json_object();
    gm_buffer json = {0};
    if (!place_entries(header) ||
        !gm_json_write(header->tree, JSON_COMPACT | JSON_SORT_KEYS, &json)) {
        free(json.items);
        return gm_fail_host_memory(error);
    }
    size_t length = json.count;
    uint64_t padded = gm_round_up(length, 8);
    uint8_t prefix[GM_SAFETENSORS_PREFIX_BYTES];
    for (size_t i = 0; i < sizeof prefix; i++) {
        prefix[i] = (uint8_t)(padded >> (8 * i));
    }
    bool fits = gm_buffer_append(bytes, prefix, sizeof prefix) &&
                gm_buffer_append(bytes, json.items, length) &&
                gm_buffer_append(bytes, "       ", padded - length);
    free(json.items);
    if (padded > GM_SAFETENSORS_LARGEST_HEADER) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "a header of %" PRIu64 " bytes is over the limit, %d", padded,
                       GM_SAFETENSORS_LARGEST_HEADER);
    }
    return fits ? GM_OK : gm_fail_host_memory(error);
}
