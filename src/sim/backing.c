#include "sim/backing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/random.h"
#include "base/size.h"

#define GRANULE (4 * GM_KIB)
#define PAGE GM_BACKING_PAGE
#define TABLE (256 * PAGE) /* what one table of pages covers */

/* Below this, malloc serves: a process may have only 65,530 mappings. */
#define SMALL (256 * GM_KIB)
#define ALIGNMENT 512

typedef uint16_t granule_state;
enum {
    JUNK,
    REAL,
    FILLED = 0x100 /* with the low byte */
};

typedef struct gm_backing_page {
    uint8_t *host;           /* NULL until a granule is real */
    granule_state *granules; /* NULL while they are all `uniform` */
    granule_state uniform;
    struct gm_backing_page *alias; /* if not NULL, that page stands for this one */
} page;

static uint64_t left_in(uint64_t unit, uint64_t offset) {
    return unit - offset % unit;
}

/* The size of the page or table that has the offset; the last may be short. */
static uint64_t bytes_in(const gm_backing *backing, uint64_t unit, uint64_t offset) {
    return gm_min(unit, backing->bytes - gm_round_down(offset, unit));
}

static uint8_t *new_memory(uint64_t bytes, bool has_pages, int advice) {
    if (bytes <= SMALL && !has_pages) {
        /* Aligned as device memory is, since a C caller gets it on the cpu device. */
        void *small = aligned_alloc(ALIGNMENT, gm_round_up(bytes, ALIGNMENT));
        return small ? memset(small, 0, bytes) : NULL;
    }
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    madvise(memory, bytes, advice);
    return memory;
}

static void free_memory(uint8_t *memory, uint64_t bytes) {
    if (bytes <= SMALL) {
        free(memory);
    } else if (memory) {
        munmap(memory, bytes);
    }
}

/* NULL if its table does not exist, and so it is junk. */
static page *own_page_at(const gm_backing *backing, uint64_t offset) {
    page *table = backing->tables ? backing->tables[offset / TABLE] : NULL;
    return table ? &table[offset % TABLE / PAGE] : NULL;
}

static page *page_at(const gm_backing *backing, uint64_t offset) {
    page *own = own_page_at(backing, offset);
    return own && own->alias ? own->alias : own;
}

static page *make_page(gm_backing *backing, uint64_t offset) {
    if (backing->tables == NULL) {
        backing->tables = calloc(gm_divide_up(backing->bytes, TABLE), sizeof(page *));
    }
    if (backing->tables && backing->tables[offset / TABLE] == NULL) {
        backing->tables[offset / TABLE] =
            calloc(gm_divide_up(bytes_in(backing, TABLE, offset), PAGE), sizeof(page));
    }
    return page_at(backing, offset);
}

static void discard_pages(gm_backing *backing, uint64_t offset, uint64_t end) {
    while (offset < end) {
        page *entry = own_page_at(backing, offset);
        if (entry) {
            free_memory(entry->host, bytes_in(backing, PAGE, offset));
            free(entry->granules);
            *entry = (page){0};
        }
        offset += left_in(entry ? PAGE : TABLE, offset);
    }
}

void gm_backing_free(gm_backing *backing) {
    if (backing->tables) {
        discard_pages(backing, 0, backing->bytes);
        for (uint64_t i = 0; i < gm_divide_up(backing->bytes, TABLE); i++) {
            free(backing->tables[i]);
        }
        free(backing->tables);
    }
    if (backing->has_pages) {
        /* So a stale pointer faults, and is not taken for other memory of the program. */
        (void)mmap(backing->plain, backing->bytes, PROT_NONE,
                   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    } else if (!backing->borrowed) {
        free_memory(backing->plain, backing->bytes);
    }
}

bool gm_backing_make_plain(gm_backing *backing) {
    /* Huge pages speed up computing. */
    backing->plain = new_memory(backing->bytes, backing->has_pages, MADV_HUGEPAGE);
    return backing->plain != NULL;
}

/* Of a real byte. */
static uint8_t *host_address(const gm_backing *backing, uint64_t offset) {
    return backing->plain ? backing->plain + offset
                          : page_at(backing, offset)->host + offset % PAGE;
}

/* The state at `offset`. Cuts `*length` to bytes that share it and are contiguous in the host. */
static granule_state run_at(const gm_backing *backing, uint64_t offset, uint64_t *length) {
    if (backing->plain) {
        return REAL;
    }
    *length = gm_min(*length, left_in(PAGE, offset));
    const page *entry = page_at(backing, offset);
    if (entry == NULL) {
        return JUNK;
    }
    if (entry->granules == NULL) {
        return entry->uniform;
    }
    const granule_state *granule = &entry->granules[offset % PAGE / GRANULE];
    uint64_t run = left_in(GRANULE, offset);
    for (; run < *length && granule[1] == granule[0]; granule++) {
        run += GRANULE;
    }
    *length = gm_min(*length, run);
    return *granule;
}

/* Sets whole granules within one page. */
static bool set_state(gm_backing *backing, uint64_t offset, uint64_t length, granule_state state) {
    page *entry = make_page(backing, offset);
    if (entry == NULL) {
        return false;
    }
    uint64_t page_bytes = bytes_in(backing, PAGE, offset);
    if (length >= page_bytes) {
        free(entry->granules);
        *entry = (page){.host = entry->host, .uniform = state};
        return true;
    }
    if (entry->granules == NULL) {
        uint64_t count = gm_divide_up(page_bytes, GRANULE);
        entry->granules = malloc(count * sizeof(granule_state));
        if (entry->granules == NULL) {
            return false;
        }
        for (uint64_t i = 0; i < count; i++) {
            entry->granules[i] = entry->uniform;
        }
    }
    for (uint64_t done = 0; done < length; done += GRANULE) {
        entry->granules[(offset + done) % PAGE / GRANULE] = state;
    }
    return true;
}

static void write_junk(uint64_t seed, uint64_t offset, uint8_t *to, uint64_t length) {
    while (length > 0) {
        uint64_t word = gm_mix(seed + offset / 8);
        uint64_t part = gm_min(length, left_in(8, offset));
        if (part == 8) {
            memcpy(to, &word, 8);
        } else {
            memcpy(to, (const uint8_t *)&word + offset % 8, part);
        }
        to += part;
        offset += part;
        length -= part;
    }
}

static void render(const gm_backing *backing, granule_state state, uint64_t offset, uint8_t *to,
                   uint64_t length) {
    if (state == JUNK) {
        write_junk(backing->junk_seed, offset, to, length);
    } else if (state != REAL) {
        memset(to, state & 0xFF, length);
    } else {
        memmove(to, host_address(backing, offset), length);
    }
}

uint8_t *gm_backing_touch(gm_backing *backing, uint64_t offset, uint64_t *length) {
    if (backing->plain) {
        return host_address(backing, offset);
    }
    *length = gm_min(*length, left_in(PAGE, offset));
    page *entry = make_page(backing, offset);
    if (entry && entry->host == NULL) {
        /* A huge page would make one written byte cost 2 MiB. */
        entry->host = new_memory(bytes_in(backing, PAGE, offset), false, MADV_NOHUGEPAGE);
    }
    if (entry == NULL || entry->host == NULL) {
        return NULL;
    }
    uint64_t end = gm_min(gm_round_up(offset + *length, GRANULE), backing->bytes);
    for (uint64_t at = gm_round_down(offset, GRANULE), run; at < end; at += run) {
        run = end - at;
        granule_state state = run_at(backing, at, &run);
        if (state != REAL) {
            if (!set_state(backing, at, run, REAL)) {
                return NULL;
            }
            render(backing, state, at, host_address(backing, at), run);
        }
    }
    return host_address(backing, offset);
}

bool gm_backing_write(gm_backing *backing, uint64_t offset, const uint8_t *from, uint64_t length) {
    for (uint64_t done = 0, run; done < length; done += run) {
        run = length - done;
        uint8_t *to = gm_backing_touch(backing, offset + done, &run);
        if (to == NULL) {
            return false;
        }
        memcpy(to, from + done, run);
    }
    return true;
}

/* Gives the range the contents that a state stands for; whole granules just take the state. */
static bool paint(gm_backing *backing, uint64_t offset, uint64_t length, granule_state state) {
    for (uint64_t at = offset, end = offset + length, run; at < end; at += run) {
        run = gm_min(end - at, left_in(PAGE, at));
        if (!backing->plain && at % GRANULE == 0 && run >= GRANULE) {
            run = gm_round_down(run, GRANULE);
            if (!set_state(backing, at, run, state)) {
                return false;
            }
            continue;
        }
        run = backing->plain ? end - at : gm_min(run, left_in(GRANULE, at));
        uint8_t *to = gm_backing_touch(backing, at, &run);
        if (to == NULL) {
            return false;
        }
        render(backing, state, at, to, run);
    }
    return true;
}

bool gm_backing_fill(gm_backing *backing, uint64_t offset, uint8_t byte, uint64_t length) {
    return paint(backing, offset, length, FILLED | byte);
}

void gm_backing_scrub(gm_backing *backing, uint64_t offset, uint64_t length) {
    if (backing->tables) {
        paint(backing, offset, length, JUNK);
    }
}

bool gm_backing_copy(gm_backing *to, uint64_t to_offset, const gm_backing *from,
                     uint64_t from_offset, uint64_t length) {
    for (uint64_t done = 0, run; done < length; done += run) {
        run = length - done;
        granule_state state = run_at(from, from_offset + done, &run);
        if (state >= FILLED) {
            if (!gm_backing_fill(to, to_offset + done, (uint8_t)state, run)) {
                return false;
            }
            continue;
        }
        uint8_t *host = gm_backing_touch(to, to_offset + done, &run);
        if (host == NULL) {
            return false;
        }
        render(from, state, from_offset + done, host, run);
    }
    return true;
}

bool gm_backing_alias(gm_backing *backing, uint64_t offset, gm_backing *other) {
    for (uint64_t done = 0; done < other->bytes; done += PAGE) {
        page *entry = make_page(backing, offset + done);
        if (entry == NULL || (entry->alias = make_page(other, done)) == NULL) {
            discard_pages(backing, offset, offset + done);
            return false;
        }
    }
    return true;
}

void gm_backing_discard(gm_backing *backing, uint64_t offset, uint64_t length) {
    if (backing->plain) {
        madvise(backing->plain + offset, length, MADV_DONTNEED);
    } else {
        discard_pages(backing, offset, offset + length);
    }
}
