/* What the kernels and their launcher agree on. This header is both C and CUDA C. */
#pragma once

enum {
    GM_SILU_THREADS = 256,
    GM_SILU_PACKETS = 2, /* of 16 bytes, for each thread */
    GM_SILU_BLOCK_BYTES = GM_SILU_THREADS * GM_SILU_PACKETS * 16
};
