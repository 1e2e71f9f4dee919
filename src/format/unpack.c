#include "format/unpack.h"

#include <dlfcn.h>
#include <endian.h>
#include <inttypes.h>
#include <sys/types.h>

#include "base/size.h"
#include "format/scan.h"

#define MOST_BYTES (4 * GM_GIB - 1)
#define TRUSTED_BYTES (256 * GM_MIB)
#define GZIP_MAGIC "\x1F\x8B\x08"

enum {
    MOST_RATIO = 500, /* beyond TRUSTED_BYTES. Real snapshots reach about 50 */
    CHUNK = 1 << 16,
    GZIP_TRAILER = 8
};

typedef struct {
    const char *magic;
    const char *name;
    const char *enabler;
} packing;

static const packing packings[] = {
    {GZIP_MAGIC, "gzip", "archive_read_support_filter_gzip"},
    {"\xFD\x37zXZ", "xz", "archive_read_support_filter_xz"},
    {"\x28\xB5\x2F\xFD", "zstd", "archive_read_support_filter_zstd"},
    {"\x50\x2A\x4D\x18", "zstd", "archive_read_support_filter_zstd"}, /* as pzstd starts */
};

typedef struct {
    void *(*create)(void);
    int (*enable_filter)(void *);
    int (*enable_raw)(void *);
    int (*open)(void *, const void *, size_t);
    int (*next_header)(void *, void **);
    ssize_t (*read)(void *, void *, size_t);
    int (*filter_count)(void *);
    int64_t (*filter_bytes)(void *, int);
    const char *(*error_string)(void *);
    int (*destroy)(void *);
    unsigned long (*crc32)(unsigned long, const void *, unsigned); /* of the zlib that it links */
} library;

typedef struct {
    library calls;
    const packing *format;
    gm_text packed;
    gm_kind (*check)(gm_text, gm_error *);
    gm_buffer *out;
    uint64_t total; /* unpacked so far, whether kept or not */
    gm_error *error;
} unpacker;

static const packing *packing_of(gm_text start) {
    for (size_t i = 0; i < GM_COUNT(packings); i++) {
        if (gm_text_starts_with(start, gm_text_of(packings[i].magic))) {
            return &packings[i];
        }
    }
    return NULL;
}

bool gm_looks_packed(gm_text start) {
    return packing_of(start) != NULL;
}

static gm_kind load(unpacker *self) {
    library *calls = &self->calls;
    const struct {
        const char *name;
        void *slot;
    } symbols[] = {
        {"archive_read_new", (void *)&calls->create},
        {self->format->enabler, (void *)&calls->enable_filter},
        {"archive_read_support_format_raw", (void *)&calls->enable_raw},
        {"archive_read_open_memory", (void *)&calls->open},
        {"archive_read_next_header", (void *)&calls->next_header},
        {"archive_read_data", (void *)&calls->read},
        {"archive_filter_count", (void *)&calls->filter_count},
        {"archive_filter_bytes", (void *)&calls->filter_bytes},
        {"archive_error_string", (void *)&calls->error_string},
        {"archive_read_free", (void *)&calls->destroy},
        {"crc32", (void *)&calls->crc32},
    };
    void *loaded = dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < GM_COUNT(symbols); i++) {
        void *found = loaded ? dlsym(loaded, symbols[i].name) : NULL;
        if (found == NULL) {
            return gm_fail(self->error, GM_IO,
                           "it is compressed with %s; unpack it, or install libarchive13 (%s)",
                           self->format->name, dlerror());
        }
        memcpy(symbols[i].slot, (void *)&found, sizeof found);
    }
    return GM_OK;
}

static gm_kind damaged(const unpacker *self, uint64_t offset, const char *how) {
    return gm_fail(self->error, GM_CORRUPT,
                   "offset %" PRIu64 ": its %s data is damaged or cut short (%s)", offset,
                   self->format->name, how ? how : "it ends early");
}

static uint64_t offset_of(const unpacker *self, void *archive) {
    int64_t offset = self->calls.filter_bytes(archive, -1);
    return offset > 0 ? (uint64_t)offset : 0;
}

static gm_kind start(const unpacker *self, void *archive) {
    const library *calls = &self->calls;
    /* Any other answer means that libarchive would start a program to do the work. */
    if (calls->enable_filter(archive) != 0 || calls->enable_raw(archive) != 0) {
        return gm_fail(self->error, GM_IO, "this libarchive was built without %s; unpack it first",
                       self->format->name);
    }
    void *entry;
    if (calls->open(archive, self->packed.data, self->packed.length) != 0 ||
        calls->next_header(archive, &entry) != 0) {
        /* Any contents at all would pass as the raw format. */
        const char *how = calls->error_string(archive);
        bool is_empty = how != NULL && strstr(how, "Unrecognized archive format") != NULL;
        return damaged(self, 0, is_empty ? "or the file in it is empty" : how);
    }
    /* The input itself counts as a filter. */
    if (calls->filter_count(archive) > 2) {
        return gm_fail(self->error, GM_UNSUPPORTED,
                       "offset 0: it is compressed twice; unpack it first");
    }
    return calls->filter_count(archive) == 2 ? GM_OK : damaged(self, 0, "its header is wrong");
}

static gm_kind check_limits(const unpacker *self, uint64_t offset) {
    if (self->total > gm_min(MOST_BYTES, TRUSTED_BYTES + MOST_RATIO * offset)) {
        return gm_fail(self->error, GM_UNSUPPORTED,
                       "offset %" PRIu64 ": unpacked, it is over the limit of 4 GiB, or of %s plus "
                       "%d times its packed size; if you trust it, unpack it first",
                       offset, GM_SIZE(TRUSTED_BYTES), MOST_RATIO);
    }
    return GM_OK;
}

/* Keeps the first `most_kept` bytes or so, and counts the rest. */
static gm_kind drain(unpacker *self, void *archive, uint64_t most_kept) {
    gm_buffer *out = self->out;
    out->count = self->total = 0;
    for (;;) {
        if (!GM_ARRAY_RESERVE(out, CHUNK)) {
            return gm_fail_host_memory(self->error);
        }
        ssize_t count = self->calls.read(archive, out->items + out->count, CHUNK);
        if (count < 0) {
            return damaged(self, offset_of(self, archive), self->calls.error_string(archive));
        }
        if (count == 0) {
            return GM_OK;
        }
        if (self->total == 0 && count == CHUNK) {
            GM_TRY(self->check((gm_text){out->items, CHUNK}, self->error));
        }
        self->total += (uint64_t)count;
        out->count = self->total <= most_kept ? self->total : out->count;
        GM_TRY(check_limits(self, offset_of(self, archive)));
    }
}

static gm_kind run(unpacker *self, uint64_t most_kept) {
    void *archive = self->calls.create();
    if (archive == NULL) {
        return gm_fail_host_memory(self->error);
    }
    gm_kind kind = start(self, archive);
    if (kind == GM_OK) {
        kind = drain(self, archive, most_kept);
    }
    self->calls.destroy(archive);
    return kind;
}

/* libarchive ignores gzip's checksums. A member's trailer, its CRC and its length, comes before the
 * next member's magic or the end. The magic also occurs by chance, so a trailer that does not match
 * is passed over, within a budget that keeps this linear. */
static gm_kind check_gzip(const unpacker *self) {
    gm_text unchecked = {self->out->items, self->out->count};
    gm_text rest = self->packed;
    uint64_t budget = 32 * self->total;
    bool matches = false;
    while (rest.length > GZIP_TRAILER) {
        const char *next = gm_text_find(gm_text_from(rest, GZIP_TRAILER), GM_TEXT(GZIP_MAGIC));
        rest = gm_text_from(rest, next ? (size_t)(next - rest.data) : rest.length);
        uint32_t trailer[2];
        memcpy(trailer, rest.data - GZIP_TRAILER, sizeof trailer);
        uint32_t length = le32toh(trailer[1]);
        matches = length <= gm_min(unchecked.length, budget);
        budget -= matches ? length : 0;
        matches = matches && self->calls.crc32(0, unchecked.data, length) == le32toh(trailer[0]);
        unchecked = gm_text_from(unchecked, matches ? length : 0);
    }
    if (!matches || unchecked.length > 0) {
        return damaged(self, self->packed.length, "the checksum is wrong, or other data follows");
    }
    return GM_OK;
}

gm_kind gm_unpack(gm_text packed, gm_kind (*check)(gm_text start, gm_error *error), gm_buffer *out,
                  gm_error *error) {
    unpacker self = {
        .format = packing_of(packed), .packed = packed, .check = check, .out = out, .error = error};
    GM_TRY(load(&self));
    /* Large contents are unpacked twice, so that they get memory only once they are known to be
     * within the limits. */
    GM_TRY(run(&self, TRUSTED_BYTES));
    if (out->count < self.total) {
        GM_TRY(run(&self, self.total));
    }
    return self.format == &packings[0] ? check_gzip(&self) : GM_OK;
}
