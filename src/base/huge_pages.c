#include "base/huge_pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"

/* However it is aligned, that much holds a whole huge page of 2 MiB. */
#define LEAST_BYTES (4 * GM_MIB)

void gm_prefer_huge_pages(void *data, size_t bytes) {
    if (bytes >= LEAST_BYTES) {
        /* The first and last page too: advice for a part would split malloc's mapping, and realloc
         * would then have to copy it. */
        size_t skipped = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
        madvise((void *)((uintptr_t)data - skipped), skipped + bytes, MADV_HUGEPAGE);
    }
}
