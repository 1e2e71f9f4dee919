#include "emulate/fatbin.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

#define MOST_PTX_BYTES (64 * GM_MIB) /* all that the interpreter takes */

enum {
    KIND_PTX = 1,
    PACKED_BY_LZ4 = 0x2000,
    PACKED_BY_ZSTD = 0x8000
};

/* Its payload follows its header, which may be longer than this. */
typedef struct {
    uint16_t kind;
    uint16_t version;
    uint32_t header_bytes;
    uint64_t payload_bytes;
    uint32_t packed_bytes;
    uint32_t unknown[2];
    uint32_t architecture;
    uint32_t name[2];
    uint64_t flags;
    uint64_t zero;
    uint64_t unpacked_bytes;
} entry;

bool emu_is_fatbin(const char *image) {
    return strncmp(image, "\x50\xED\x55\xBA", 4) == 0;
}

uint64_t emu_fatbin_bytes(const char *header) {
    uint64_t bytes;
    memcpy(&bytes, header + 8, sizeof bytes);
    return gm_min(bytes, GM_SIZE_MAX) + EMU_FATBIN_HEADER_BYTES;
}

static gm_kind damaged(gm_error *error, const char *how) {
    return gm_fail(error, GM_CORRUPT, "a fat binary is damaged: %s", how);
}

/* The library is loaded now, so that only programs that need it do. */
static gm_kind find(const char *library, const char *name, void *function, gm_error *error) {
    void *loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *found = loaded ? dlsym(loaded, name) : NULL;
    memcpy(function, (void *)&found, sizeof found);
    return found ? GM_OK
                 : gm_fail(error, GM_IO, "the program's PTX is compressed, and %s", dlerror());
}

static gm_kind unpack(const entry *chosen, const char *payload, char *text, size_t bytes,
                      gm_error *error) {
    size_t (*zstd)(void *, size_t, const void *, size_t);
    int (*lz4)(const char *, char *, int, int);
    size_t made = bytes;
    if (chosen->flags & PACKED_BY_ZSTD) {
        GM_TRY(find("libzstd.so.1", "ZSTD_decompress", (void *)&zstd, error));
        made = zstd(text, bytes, payload, chosen->packed_bytes);
    } else if (chosen->flags & PACKED_BY_LZ4) {
        GM_TRY(find("liblz4.so.1", "LZ4_decompress_safe", (void *)&lz4, error));
        made = (size_t)lz4(payload, text, (int)chosen->packed_bytes, (int)bytes);
    } else {
        memcpy(text, payload, bytes);
    }
    return made == bytes ? GM_OK : damaged(error, "its PTX cannot be unpacked");
}

static gm_kind read_ptx(const entry *chosen, const char *payload, gm_buffer *ptx, gm_error *error) {
    bool is_packed = chosen->flags & (PACKED_BY_LZ4 | PACKED_BY_ZSTD);
    uint64_t bytes = is_packed ? chosen->unpacked_bytes : chosen->payload_bytes;
    if (bytes > MOST_PTX_BYTES) {
        return gm_fail(error, GM_CORRUPT, "a fat binary says that its PTX has %s; the limit is %s",
                       GM_SIZE(gm_min(bytes, GM_SIZE_MAX)), GM_SIZE(MOST_PTX_BYTES));
    }
    if (is_packed && chosen->packed_bytes > gm_min(chosen->payload_bytes, MOST_PTX_BYTES)) {
        return damaged(error, "its PTX is longer than its entry");
    }
    char *text = calloc(1, bytes + 1);
    gm_kind kind = text ? unpack(chosen, payload, text, bytes, error) : gm_fail_host_memory(error);
    if (kind != GM_OK) {
        free(text);
        return kind;
    }
    *ptx = (gm_buffer){text, strlen(text), bytes + 1};
    return GM_OK;
}

gm_kind emu_fatbin_ptx(gm_text image, unsigned architecture, gm_buffer *ptx, gm_error *error) {
    if (image.length < EMU_FATBIN_HEADER_BYTES || !emu_is_fatbin(image.data)) {
        return damaged(error, "it does not start as one");
    }
    uint64_t end = emu_fatbin_bytes(image.data);
    if (end > image.length) {
        return damaged(error, "it is shorter than its header says");
    }
    entry chosen = {0};
    const char *payload = NULL;
    uint32_t oldest = UINT32_MAX;
    for (uint64_t at = EMU_FATBIN_HEADER_BYTES; at < end;) {
        entry next = {0};
        memcpy(&next, image.data + at, gm_min(sizeof next, end - at));
        if (next.header_bytes < sizeof next || next.header_bytes > end - at ||
            next.payload_bytes > end - at - next.header_bytes) {
            return damaged(error, "an entry does not fit in it");
        }
        if (next.kind == KIND_PTX && next.architecture <= architecture &&
            next.architecture >= chosen.architecture) {
            chosen = next;
            payload = image.data + at + next.header_bytes;
        }
        oldest = next.kind == KIND_PTX && next.architecture < oldest ? next.architecture : oldest;
        at += next.header_bytes + next.payload_bytes;
    }
    if (payload) {
        return read_ptx(&chosen, payload, ptx, error);
    }
    return oldest == UINT32_MAX
               ? gm_fail(error, GM_UNSUPPORTED, "the program has only machine code, and no PTX")
               : gm_fail(error, GM_UNSUPPORTED,
                         "the program has no PTX older than compute_%" PRIu32 ", and the simulator "
                         "is sm_%u",
                         oldest, architecture);
}
