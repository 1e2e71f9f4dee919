/* Filling a large buffer for the first time is mostly page faults, and huge pages take 512 times
 * fewer. */
#pragma once

#include <stddef.h>

/* Asks the kernel for them, if the buffer is large enough. It is only advice. A buffer that is
 * filled from its start takes at most one huge page more for it. */
void gm_prefer_huge_pages(void *data, size_t bytes);
