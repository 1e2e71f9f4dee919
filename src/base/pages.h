/* The pages of the host's memory. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"

static inline uint64_t gm_page_bytes(void) {
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

/* False if part of the range is no memory at all. */
static inline bool gm_is_mapped(const void *data, uint64_t bytes) {
    uint64_t first = gm_round_down((uintptr_t)data, gm_page_bytes());
    return bytes <= GM_SIZE_MAX &&
           msync((void *)(uintptr_t)first, (uintptr_t)data - first + bytes, MS_ASYNC) == 0;
}
