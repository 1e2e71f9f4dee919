/* A key is "image3:" and the digest of all that decides the compiler's output. A value is the
 * buffers of an image, each after its length. Another layout needs another prefix. */
#include "kernel/image_cache.h"

#include <endian.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "kernel/c_headers.h"
#include "kernel/includes.h"
#include "kernel/reflect.h"

typedef struct {
    char prefix[7];
    gm_digest digest;
} image_key;

static atomic_uint_fast64_t compilations;

uint64_t gm_image_compilations(void) {
    return atomic_load(&compilations);
}

static bool add_part(gm_buffer *to, const void *data, size_t length) {
    uint64_t stored = htole64(length);
    return gm_buffer_append(to, &stored, sizeof stored) && gm_buffer_append(to, data, length);
}

static bool add_words(gm_buffer *to, gm_words words) {
    bool added = add_part(to, &words.count, sizeof words.count);
    for (size_t i = 0; added && i < words.count; i++) {
        added = add_part(to, words.items[i], strlen(words.items[i]));
    }
    return added;
}

/* NVRTC ignores white space around an option. */
static gm_text trim(const char *word) {
    return gm_text_strip(gm_text_of(word), " \t\r\n");
}

/* The value of the option at `index`, joined to it or not. NULL data if it has neither spelling. */
static gm_text value_of(gm_words options, size_t index, const char *brief, const char *full) {
    const char *option = trim(options.items[index]).data;
    const char *flag = strncmp(option, full, strlen(full)) == 0 ? full : brief;
    if (strncmp(option, flag, strlen(flag)) != 0) {
        return (gm_text){0};
    }
    option += strlen(flag);
    gm_text value = trim(option + strspn(option, "= "));
    return value.length > 0 || index + 1 == options.count ? value : trim(options.items[index + 1]);
}

/* NVRTC's own options can add folders and headers too. */
static bool describe_headers(const gm_nvrtc *nvrtc, const gm_source *source, gm_buffer *to) {
    GM_ARRAY(gm_text) folders = {0};
    gm_buffer text = {0};
    bool known = gm_buffer_append(&text, source->text.data, source->text.length) &&
                 gm_buffer_append(&text, "\n\n", 2);
    for (size_t i = 0; known && i < source->include_dirs.count; i++) {
        known = GM_ARRAY_PUSH(&folders, trim(source->include_dirs.items[i]));
    }
    for (size_t i = 0; known && i < source->options.count; i++) {
        gm_text folder = value_of(source->options, i, "-I", "--include-path");
        gm_text header = value_of(source->options, i, "-include", "--pre-include");
        known = folder.data == NULL || GM_ARRAY_PUSH(&folders, folder);
        if (known && header.data) {
            known = gm_buffer_append(&text, "#include \"", strlen("#include \"")) &&
                    gm_buffer_append(&text, header.data, header.length) &&
                    gm_buffer_append(&text, "\"\n", 2);
        }
    }
    gm_include_path path = {folders.items, folders.count,
                            (const char *const *)nvrtc->header_folders.items,
                            nvrtc->header_folders.count};
    known = known && gm_describe_includes((gm_text){text.items, text.count}, &path, to);
    free(folders.items);
    free(text.items);
    return known;
}

/* False if the result cannot be keyed. */
static bool make_key(const gm_nvrtc *nvrtc, int architecture, const gm_source *source,
                     image_key *key) {
    char compiler[sizeof nvrtc->build + 64];
    snprintf(compiler, sizeof compiler, "%d.%d %s sm_%d", nvrtc->major, nvrtc->minor, nvrtc->build,
             architecture);
    gm_buffer all = {0};
    bool known = add_part(&all, compiler, strlen(compiler)) &&
                 add_part(&all, source->text.data, source->text.length) &&
                 add_words(&all, source->defines) && add_words(&all, source->include_dirs) &&
                 add_words(&all, source->options) && add_words(&all, source->kernels) &&
                 gm_c_headers_describe(&all) && describe_headers(nvrtc, source, &all);
    memcpy(key->prefix, "image3:", sizeof key->prefix);
    key->digest = gm_digest_of((gm_text){all.items, all.count});
    free(all.items);
    return known;
}

static gm_text text_of(const image_key *key) {
    return (gm_text){(const char *)key, sizeof *key};
}

/* Leaves a NUL after the part's count. */
static bool take_part(gm_text *from, gm_buffer *part) {
    uint64_t length;
    if (from->length < sizeof length) {
        return false;
    }
    memcpy(&length, from->data, sizeof length);
    length = le64toh(length);
    if (length > from->length - sizeof length ||
        !gm_buffer_append(part, from->data + sizeof length, length) || !GM_ARRAY_PUSH(part, '\0')) {
        return false;
    }
    part->count--;
    *from = (gm_text){from->data + sizeof length + length, from->length - sizeof length - length};
    return true;
}

static bool recall(gm_cache *cache, const image_key *key, gm_image *image) {
    gm_cache_entry entry;
    gm_error ignored;
    if (gm_cache_get(cache, text_of(key), &entry, &ignored) != GM_OK || entry.key.data == NULL) {
        return false;
    }
    bool whole = take_part(&entry.value, &image->ptx) && take_part(&entry.value, &image->cubin) &&
                 take_part(&entry.value, &image->log) && take_part(&entry.value, &image->names) &&
                 take_part(&entry.value, &image->types);
    if (!whole) {
        gm_image_free(image);
    }
    return whole;
}

static void remember(gm_cache *cache, const image_key *key, const gm_image *image) {
    gm_buffer value = {0};
    gm_error ignored;
    if (add_part(&value, image->ptx.items, image->ptx.count) &&
        add_part(&value, image->cubin.items, image->cubin.count) &&
        add_part(&value, image->log.items, image->log.count) &&
        add_part(&value, image->names.items, image->names.count) &&
        add_part(&value, image->types.items, image->types.count)) {
        gm_cache_put(cache, text_of(key), (gm_text){value.items, value.count}, &ignored);
    }
    free(value.items);
}

gm_kind gm_image_compile_cached(gm_cache *cache, const gm_nvrtc *nvrtc, int architecture,
                                const gm_source *source, gm_image *image, gm_error *error) {
    image_key key;
    bool keyed = cache && make_key(nvrtc, architecture, source, &key);
    if (keyed && recall(cache, &key, image)) {
        return GM_OK;
    }
    atomic_fetch_add(&compilations, 1);
    GM_TRY(gm_image_compile(nvrtc, architecture, source, image, error));
    GM_TRY(gm_image_reflect(nvrtc, architecture, source, image, error));
    /* A header that was saved while the compiler ran would put the new code under the old key. */
    image_key after;
    if (keyed && make_key(nvrtc, architecture, source, &after) &&
        memcmp(&key, &after, sizeof key) == 0) {
        remember(cache, &key, image);
    }
    return GM_OK;
}
