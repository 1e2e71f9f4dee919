#include "sim/backing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/random.h"
#include "base/size.h"

#define GRANULE (4 * GM_KIB)
#define PAGE (2 * GM_MIB)
#define WINDOW GM_GIB

/* Below this, malloc serves: a process may have only 65,530 mappings. */
#define SMALL (256 * GM_KIB)

typedef uint16_t granule_state;
enum {
    JUNK,
    REAL,
    FILLED = 0x100 /* with the low byte */
};

typedef struct gm_backing_page {
    granule_state *granules; /* NULL while they are all `uniform` */
    granule_state uniform;
} page;

static uint64_t window_span(const gm_backing *backing) {
    return backing->plain ? backing->bytes : WINDOW;
}

static uint64_t window_bytes(const gm_backing *backing, uint64_t index) {
    return gm_min(window_span(backing), backing->bytes - index * window_span(backing));
}

static uint64_t left_in(uint64_t unit, uint64_t offset) {
    return unit - offset % unit;
}

void gm_backing_free(gm_backing *backing) {
    if (backing->windows && !backing->borrowed) {
        for (uint64_t i = 0; i < gm_divide_up(backing->bytes, window_span(backing)); i++) {
            if (backing->bytes <= SMALL) {
                free(backing->windows[i]);
            } else if (backing->windows[i]) {
                munmap(backing->windows[i], window_bytes(backing, i));
            }
        }
    }
    if (backing->pages) {
        for (uint64_t i = 0; i < gm_divide_up(backing->bytes, PAGE); i++) {
            free(backing->pages[i].granules);
        }
    }
    free(backing->windows);
    free(backing->pages);
}

bool gm_backing_borrow(gm_backing *backing, void *host, uint64_t bytes) {
    *backing = (gm_backing){
        .bytes = bytes, .plain = true, .borrowed = true, .windows = malloc(sizeof(uint8_t *))};
    if (backing->windows) {
        backing->windows[0] = host;
    }
    return backing->windows != NULL;
}

static uint8_t *new_window(const gm_backing *backing, uint64_t bytes) {
    if (backing->bytes <= SMALL) {
        return calloc(1, bytes);
    }
    void *window = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (window == MAP_FAILED) {
        return NULL;
    }
    /* Huge pages speed up computing, but would make one written byte cost 2 MiB. */
    madvise(window, bytes, backing->plain ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return window;
}

/* NULL if the window does not exist. */
static uint8_t *host_address(const gm_backing *backing, uint64_t offset) {
    uint8_t *window = backing->windows ? backing->windows[offset / window_span(backing)] : NULL;
    return window ? window + offset % window_span(backing) : NULL;
}

static uint8_t *make_host_address(gm_backing *backing, uint64_t offset) {
    if (backing->windows == NULL) {
        backing->windows =
            calloc(gm_divide_up(backing->bytes, window_span(backing)), sizeof(void *));
        if (backing->windows == NULL) {
            return NULL;
        }
    }
    uint64_t index = offset / window_span(backing);
    if (backing->windows[index] == NULL) {
        backing->windows[index] = new_window(backing, window_bytes(backing, index));
    }
    return host_address(backing, offset);
}

/* The state at `offset`. Cuts `*length` to bytes that share it and a window. */
static granule_state run_at(const gm_backing *backing, uint64_t offset, uint64_t *length) {
    if (backing->plain) {
        return backing->windows && backing->windows[0] ? REAL : FILLED;
    }
    *length = gm_min(*length, left_in(PAGE, offset));
    if (backing->pages == NULL) {
        return JUNK;
    }
    const page *entry = &backing->pages[offset / PAGE];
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
    if (backing->pages == NULL) {
        backing->pages = calloc(gm_divide_up(backing->bytes, PAGE), sizeof(page));
        if (backing->pages == NULL) {
            return false;
        }
    }
    page *entry = &backing->pages[offset / PAGE];
    uint64_t page_bytes = gm_min(PAGE, backing->bytes - gm_round_down(offset, PAGE));
    if (length >= page_bytes) {
        free(entry->granules);
        *entry = (page){.uniform = state};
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
        const uint8_t *from = host_address(backing, offset);
        if (from) {
            memmove(to, from, length);
        }
    }
}

uint8_t *gm_backing_touch(gm_backing *backing, uint64_t offset, uint64_t *length) {
    *length = gm_min(*length, left_in(window_span(backing), offset));
    uint8_t *host = make_host_address(backing, offset);
    if (host == NULL || backing->plain) {
        return host;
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
    return host;
}

void gm_backing_read(const gm_backing *backing, uint64_t offset, uint8_t *to, uint64_t length) {
    for (uint64_t done = 0, run; done < length; done += run) {
        run = length - done;
        granule_state state = run_at(backing, offset + done, &run);
        render(backing, state, offset + done, to + done, run);
    }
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
    if (backing->pages) {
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

void gm_backing_discard(gm_backing *backing, uint64_t offset, uint64_t length) {
    for (uint64_t at = offset; at < offset + length; at += PAGE) {
        if (backing->pages) {
            set_state(backing, at, PAGE, JUNK);
        }
        uint8_t *host = host_address(backing, at);
        if (host) {
            madvise(host, PAGE, MADV_DONTNEED);
        }
    }
}
