/* The host may write a pinned or managed block as soon as it has it, and no stream orders that. So
 * a freed block of such memory stays pending until the work queued before its free is over. Its
 * `allocated` event marks that point. */
#include "memory/pool/pool.h"

gm_kind gm_pool_delay(gm_pool *pool, gm_block *block, gm_error *error) {
    GM_TRY(gm_event_record(&block->allocated, block->stream, error));
    block->next = NULL;
    *(pool->first_delayed ? &pool->last_delayed->next : &pool->first_delayed) = block;
    pool->last_delayed = block;
    return GM_OK;
}

gm_kind gm_pool_retire_delayed(gm_pool *pool, uint64_t keep, gm_error *error) {
    for (gm_block *block; (block = pool->first_delayed);) {
        bool is_over = true;
        GM_TRY(pool->base.stats.pending_bytes > keep
                   ? gm_event_synchronize(pool->device, &block->allocated, error)
                   : gm_event_query(pool->device, &block->allocated, &is_over, error));
        if (!is_over) {
            break;
        }
        pool->first_delayed = block->next;
        gm_span *span = block->detail;
        pool->block_bytes -= span->bytes;
        gm_pool_give(pool, span, NULL);
        gm_block_retire(block);
    }
    return GM_OK;
}
