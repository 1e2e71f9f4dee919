#include "exec/host_use.h"

#include <stdlib.h>

#include "base/size.h"
#include "device/call.h"
#include "exec/inside.h"

static gm_claim claim_of(const gm_host_use *use) {
    return gm_operand_claim(&(gm_operand){&use->tensor, use->access, NULL});
}

static gm_kind check_claim(const gm_host_use *use, gm_error *error) {
    if (gm_claim_is_allowed(claim_of(use), NULL, true)) {
        return GM_OK;
    }
    return gm_operand_refuse(&(gm_operand){&use->tensor, use->access, NULL}, "the storage", error);
}

/* The block whose uses scripts can see, or NULL. */
static gm_block *shared_block(const gm_host_use *use) {
    const gm_storage *storage = use->tensor.storage;
    return storage && storage->shares_block ? storage->block : use->block;
}

static gm_kind follow_earlier_work(const gm_host_use *use, gm_error *error) {
    if (use->tensor.storage) {
        gm_claim claim = claim_of(use);
        GM_TRY(check_claim(use, error));
        GM_TRY(gm_claims_order(&claim, 1, claim.storage->home, false, error));
        GM_TRY(check_claim(use, error)); /* what that submitted may have failed */
    }
    gm_block *block = shared_block(use);
    return block ? gm_block_prepare(block, use->stream, use->access, error) : GM_OK;
}

/* A writer gets the old contents too, unchecked, since on a GPU the bytes it skips would stay. */
static gm_kind copy_out(gm_host_use *use, gm_error *error) {
    void *copy = aligned_alloc(GM_BLOCK_ALIGNMENT, gm_round_up(use->bytes, GM_BLOCK_ALIGNMENT));
    if (copy == NULL) {
        return gm_fail_host_memory(error);
    }
    if (use->access == GM_ACCESS_WRITE) {
        gm_observer_hide();
    }
    gm_kind kind = gm_stream_read(use->stream, copy, use->ptr, use->bytes, error);
    if (use->access == GM_ACCESS_WRITE) {
        gm_observer_unhide();
    }
    if (kind == GM_OK) {
        use->data = copy;
    } else {
        free(copy);
    }
    return kind;
}

static gm_kind expose(gm_host_use *use, gm_error *error) {
    gm_device *device = use->stream->device;
    if (gm_observer_needs_copies(device)) {
        return copy_out(use, error);
    }
    if (device->is_host) {
        return gm_observer_host_address(device, use->ptr, use->bytes, &use->data, error);
    }
    use->data = (void *)(uintptr_t)use->ptr;
    return use->host_stream ? gm_device_order(device, use->stream->handle, use->host_stream, error)
                            : GM_OK;
}

gm_kind gm_host_use_begin(gm_host_use *use, gm_error *error) {
    use->stream = use->block ? use->block->stream : use->tensor.storage->home->stream;
    gm_device *device = use->stream->device;
    use->host_stream = device->is_gpu ? use->host_stream : NULL;
    GM_TRY(gm_check_no_capture("used by the host program", error));
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(gm_device_check_deferred(device, error));
    if (use->bytes > 0) {
        GM_TRY(follow_earlier_work(use, error));
        GM_TRY(expose(use, error));
    }
    if (use->block) {
        use->block->sharers++;
    } else {
        gm_storage_retain(use->tensor.storage);
    }
    return GM_OK;
}

/* An empty batch marks the end of the host's work. */
static gm_kind commit_claim(const gm_host_use *use, bool complete, gm_error *error) {
    gm_claim claim = claim_of(use);
    gm_storage *storage = claim.storage;
    if (!complete && (storage->has_failed || !storage->is_initialized)) {
        return gm_stream_synchronize(use->stream, error);
    }
    gm_batch *batch = NULL;
    GM_TRY(check_claim(use, error));
    GM_TRY(gm_batch_begin(storage->home, &claim, 1, &batch, error));
    if (claim.writes) {
        gm_storage_clear_failure(storage);
    }
    return gm_batch_finish(batch, NULL, NULL, error);
}

static gm_kind precede_later_work(const gm_host_use *use, bool complete, gm_error *error) {
    gm_device *device = use->stream->device;
    if (use->host_stream) {
        GM_TRY(gm_device_order(device, use->host_stream, use->stream->handle, error));
    }
    if (gm_observer_needs_copies(device) && (use->access & GM_ACCESS_WRITE)) {
        GM_TRY(gm_stream_write(use->stream, use->ptr, use->data, use->bytes, error));
    }
    if (use->tensor.storage) {
        GM_TRY(commit_claim(use, complete, error));
    }
    gm_block *block = shared_block(use);
    return block ? gm_block_finish(block, use->stream, use->access, error) : GM_OK;
}

/* Nothing on the device may be left to order, so the host waits. */
static void make_up_for(const gm_host_use *use, const gm_error *failure) {
    gm_error ignored;
    if (use->host_stream) {
        (void)GM_CALL(use->stream->device, &ignored, cuStreamSynchronize, use->host_stream);
    }
    gm_stream_synchronize(use->stream, &ignored);
    if (use->tensor.storage && (use->access & GM_ACCESS_WRITE)) {
        gm_storage_fail(use->tensor.storage, failure->message);
    }
}

static void let_go(gm_host_use *use) {
    if (gm_observer_needs_copies(use->stream->device)) {
        free(use->data);
    }
    if (use->block == NULL) {
        gm_storage_release(use->tensor.storage);
    } else if (use->block->owner) {
        gm_block_free_deferring_errors(use->block);
    } else {
        gm_block_unwrap(use->block);
    }
}

gm_kind gm_host_use_end(gm_host_use *use, bool complete, gm_error *error) {
    gm_kind kind = use->bytes > 0 ? precede_later_work(use, complete, error) : GM_OK;
    if (kind != GM_OK) {
        make_up_for(use, error);
    }
    let_go(use);
    return kind;
}

void gm_host_use_drop(gm_host_use *use) {
    if (use->stream->device->is_gpu) {
        gm_error ignored; /* a context that cannot be waited for runs nothing more */
        gm_device_synchronize(use->stream->device, &ignored);
    }
    let_go(use);
}
