/* The contents of a range of device addresses, at a cost in host memory of only what was written.
 *
 * Each 4 KiB granule is junk (computed from the seed on every read), a fill (one byte, repeated)
 * or real. A 2 MiB page whose granules are all alike is one table entry. A page takes host address
 * space only once it has real bytes, and tables are made as they are needed. The owner's lock
 * guards it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/size.h"

#define GM_BACKING_PAGE (2 * GM_MIB)

typedef struct {
    uint64_t bytes;
    uint64_t junk_seed;
    struct gm_backing_page **tables;
    uint8_t *plain; /* if not NULL, all is real and lies here, so that native code can use it */
    bool borrowed;  /* that memory belongs to someone else */
    bool has_pages; /* it is whole pages of the host, whose addresses are never used again */
} gm_backing;

/* To make one, set the first two fields and zero the rest. */
void gm_backing_free(gm_backing *backing);

/* Makes a new one plain. False if the host has no room for it. */
bool gm_backing_make_plain(gm_backing *backing);

/* Makes real and gives the bytes at `offset`. `*length` is cut to what is contiguous in the host.
 * Here and below, NULL or false means that the host is out of memory. */
uint8_t *gm_backing_touch(gm_backing *backing, uint64_t offset, uint64_t *length);

bool gm_backing_write(gm_backing *backing, uint64_t offset, const uint8_t *from, uint64_t length);
bool gm_backing_fill(gm_backing *backing, uint64_t offset, uint8_t byte, uint64_t length);
bool gm_backing_copy(gm_backing *to, uint64_t to_offset, const gm_backing *from,
                     uint64_t from_offset, uint64_t length);

/* Turns the range back into junk, as far as host memory allows. */
void gm_backing_scrub(gm_backing *backing, uint64_t offset, uint64_t length);

/* Until it is discarded, makes the range from `offset` another name for all of `other`. Neither is
 * plain, and both are whole pages. */
bool gm_backing_alias(gm_backing *backing, uint64_t offset, gm_backing *other);

/* Turns whole pages back into junk and returns their host memory. */
void gm_backing_discard(gm_backing *backing, uint64_t offset, uint64_t length);
