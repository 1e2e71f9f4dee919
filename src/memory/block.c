#include "memory/block.h"

#include <stdlib.h>

const gm_text gm_default_tag = {"untagged", sizeof "untagged" - 1};

uint64_t gm_next_generation(void) {
    static atomic_uint_fast64_t generations;
    return atomic_fetch_add_explicit(&generations, 1, memory_order_relaxed) + 1;
}

gm_kind gm_block_wrap(gm_device *device, uint64_t ptr, uint64_t bytes, gm_block **out,
                      gm_error *error) {
    gm_block *block = malloc(sizeof *block);
    if (block == NULL) {
        return gm_fail_host_memory(error);
    }
    *block = (gm_block){.ptr = ptr,
                        .bytes = bytes,
                        .generation = gm_next_generation(),
                        .stream = &device->stream,
                        .tag = gm_default_tag,
                        .state = GM_BLOCK_LIVE};
    gm_stream_retain(block->stream);
    *out = block;
    return GM_OK;
}

void gm_block_unwrap(gm_block *block) {
    if (block->sharers > 0) {
        block->sharers--;
        return;
    }
    if (block->detail) {
        gm_block_return_to_lender(block);
    }
    gm_block_forget_uses(block);
    gm_stream_release(block->stream);
    free(block->uses.items);
    free(block);
}
