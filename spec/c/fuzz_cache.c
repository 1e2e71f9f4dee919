/* The cache's record parser. Checksums would stop every mutation at the door, so the input is also
 * cut into records, encoded, and then damaged as its first bytes say. */
#include <string.h>

#include "base/size.h"
#include "cache/record.h"
#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    NONCE_OFFSET = 8
};

static gm_kind read_memory(const void *source, uint64_t offset, void *data, size_t *length,
                           gm_error *error) {
    (void)error;
    const gm_text *bytes = source;
    *length = offset < bytes->length ? gm_min(*length, bytes->length - offset) : 0;
    memcpy(data, bytes->data + gm_min(offset, bytes->length), *length);
    return GM_OK;
}

/* Gives how many records it found with this nonce. Any other is a seed's, which a mutation left in
 * a value at the very offset that it had: once the head before it is damaged, it is a good record.
 * `claimed` may pass the end, as when a file is cut meanwhile. */
static size_t scan(gm_text bytes, uint64_t claimed, size_t read_ahead, uint8_t nonce) {
    gm_cache_reader reader = {read_memory, &bytes, claimed, read_ahead, {0}, 0};
    gm_error error;
    uint32_t version;
    bool whole;
    gm_cache_classify_header(bytes, &version);
    CHECK(gm_cache_starts_whole(&reader, &whole, &error) == GM_OK);
    CHECK(gm_cache_ends_whole(&reader, &whole, &error) == GM_OK);
    size_t count = 0;
    gm_cache_record record;
    for (uint64_t at = GM_CACHE_HEADER.length;; at = record.offset + record.whole.length) {
        CHECK(gm_cache_read_next(&reader, at, &record, &error) == GM_OK);
        if (record.whole.data == NULL) {
            break;
        }
        count += memcmp(record.whole.data + NONCE_OFFSET, (uint8_t[4]){nonce}, 4) == 0;
        CHECK(record.offset >= at && record.offset + record.whole.length <= bytes.length);
        CHECK(memcmp(record.value.data,
                     bytes.data + record.offset + GM_CACHE_HEAD_BYTES + record.key.length,
                     record.value.length) == 0);
    }
    free(reader.window.items);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) {
        return 0;
    }
    const char *input = (const char *)data;
    scan((gm_text){input, size}, size + data[0] % 2 * 100, data[1], data[3]);

    gm_buffer file = {0};
    CHECK(gm_buffer_append(&file, GM_CACHE_HEADER.data, GM_CACHE_HEADER.length));
    size_t records = 0;
    for (size_t at = 4, length; at < size; at += 1 + length, records++) {
        length = gm_min(data[at], size - at - 1);
        gm_text key = {input + at + 1, length / 3};
        gm_text value = {key.data + key.length, length - key.length};
        CHECK(gm_cache_encode(&file, file.count, data[3], key, value));
    }
    gm_text bytes = {file.items, file.count};
    CHECK(scan(bytes, bytes.length, data[1], data[3]) == records);
    size_t victim = ((size_t)data[2] << 8 | data[3]) % file.count;
    file.items[victim] = (char)(file.items[victim] ^ (data[0] | 1));
    CHECK(scan(bytes, bytes.length, data[1], data[3]) ==
          records - (victim >= GM_CACHE_HEADER.length));
    free(file.items);
    return 0;
}
