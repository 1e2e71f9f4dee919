/* Blocks over memory that the host program lends. It is returned once no work can touch it. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "memory/block.h"

/* The block's detail. */
typedef struct {
    gm_lender lender;
    char tag[];
} loan;

static gm_kind check_memory(const gm_device *device, const gm_lender *lender, gm_error *error) {
    uint64_t address = (uintptr_t)lender->data;
    if (lender->on_gpu != device->is_gpu) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "the %s device cannot wrap memory on %s",
                       gm_backend_name(device->backend), lender->on_gpu ? "a GPU" : "the host");
    }
    if (address == 0 || lender->bytes == 0 || lender->bytes > GM_SIZE_MAX ||
        address > GM_SIZE_MAX - lender->bytes) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "cannot wrap %s at %p", GM_SIZE(lender->bytes),
                       lender->data);
    }
    if (!lender->on_gpu && address % GM_LENT_HOST_ALIGNMENT != 0) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "memory on the host must be aligned to %d bytes, which %p is not",
                       GM_LENT_HOST_ALIGNMENT, lender->data);
    }
    return GM_OK;
}

static bool attach(gm_block *block, void *host) {
    gm_device *device = block->stream->device;
    gm_sim_note note = {.bytes = block->bytes, .tag = block->tag, .generation = block->generation};
    block->ptr = gm_observer_attach(device, host, &note);
    block->noted_ptr = gm_observer_is_checking(device) ? block->ptr : 0;
    return block->ptr != 0;
}

gm_kind gm_block_wrap_lent(gm_device *device, const gm_lender *lender, gm_text tag, gm_block **out,
                           gm_error *error) {
    GM_TRY(check_memory(device, lender, error));
    GM_TRY(gm_device_check_poison(device, error));
    gm_block *block = NULL;
    GM_TRY(gm_block_wrap(device, (uintptr_t)lender->data, lender->bytes, &block, error));
    loan *made = malloc(sizeof *made + tag.length);
    if (made) {
        made->lender = *lender;
        block->tag = (gm_text){memcpy(made->tag, tag.data, tag.length), tag.length};
    }
    if (made == NULL || !(lender->on_gpu || attach(block, lender->data))) {
        gm_block_unwrap(block);
        free(made);
        return gm_fail_host_memory(error);
    }
    block->detail = made;
    *out = block;
    return GM_OK;
}

/* If even the device cannot be waited for, its context is lost, and so is all queued work. */
static void wait_for_work(gm_block *block) {
    gm_device *device = block->stream->device;
    gm_error ignored;
    block->collected = true;
    gm_observer_hide();
    if (gm_block_order_free(block, &ignored) != GM_OK ||
        gm_stream_synchronize(block->stream, &ignored) != GM_OK) {
        gm_device_synchronize(device, &ignored);
    }
    gm_observer_unhide();
}

void gm_block_return_to_lender(gm_block *block) {
    loan *ended = block->detail;
    wait_for_work(block);
    if (!ended->lender.on_gpu) {
        gm_observer_detach(block->stream->device, block->ptr);
    }
    if (ended->lender.release) {
        ended->lender.release(ended->lender.data, ended->lender.owner);
    }
    free(ended);
}
