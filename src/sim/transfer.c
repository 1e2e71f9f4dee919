/* Fills and copies. */
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

typedef struct {
    gm_work work;
    uint64_t to; /* 0 for the host */
    uint64_t from;
    uint64_t bytes;
    uint8_t byte;
    const void *host_source;
    void *host_target;
} transfer;

/* Device memory, as it stands when the work runs. */
typedef struct {
    gm_sim_block *block; /* NULL if the access is unchecked or was wrong */
    gm_backing *backing; /* NULL if the memory has gone, which the checks have reported */
    uint64_t offset;
    gm_extent extent;
} operand;

static operand reach(gm_sim *gpu, transfer *self, gm_touch_kind kind) {
    uint64_t ptr = kind == GM_READS ? self->from : self->to;
    gm_extent extent = {ptr, ptr + self->bytes};
    gm_region *region = gm_region_accessible(gpu, ptr, self->bytes);
    return (operand){gm_check_transfer(gpu, &self->work, kind, extent),
                     region ? &region->backing : NULL, region ? ptr - region->node.key : 0, extent};
}

/* Simulated time: a microsecond, and a terabyte a second. */
static void finish(gm_sim *gpu, const transfer *self, bool moved) {
    gpu->schedule.nanos += 1000 + self->bytes / 1000;
    if (!moved) {
        gm_sim_fault(gpu, GM_CU_LAUNCH_FAILED, "the host is out of memory for the device's bytes");
    }
}

static void initialize(gm_sim *gpu, operand target) {
    if (target.block && !gm_ranges_add(&target.block->initialized, target.extent)) {
        gm_checks_give_up(gpu);
    }
}

static void run_fill(gm_sim *gpu, gm_work *work) {
    transfer *self = (transfer *)work;
    operand target = reach(gpu, self, GM_WRITES);
    initialize(gpu, target);
    finish(gpu, self,
           !target.backing ||
               gm_backing_fill(target.backing, target.offset, self->byte, self->bytes));
}

static void run_write(gm_sim *gpu, gm_work *work) {
    transfer *self = (transfer *)work;
    operand target = reach(gpu, self, GM_WRITES);
    initialize(gpu, target);
    finish(gpu, self,
           !target.backing ||
               gm_backing_write(target.backing, target.offset, self->host_source, self->bytes));
}

/* The first unwritten part of `within`, as far as that lies in the block. */
static gm_extent first_unwritten(const gm_sim_block *block, gm_extent within) {
    within.end = gm_max(within.first, gm_min(within.end, gm_block_extent(block).end));
    return gm_ranges_first_gap(&block->initialized, within);
}

static void run_read(gm_sim *gpu, gm_work *work) {
    transfer *self = (transfer *)work;
    operand source = reach(gpu, self, GM_READS);
    gm_extent gap = source.block ? first_unwritten(source.block, source.extent) : (gm_extent){0};
    if (gap.first < gap.end) {
        gm_check_suspect(gpu, (gm_touch){work, source.block, GM_READS}, gap.first, "");
    }
    if (source.backing) {
        gm_backing_read(source.backing, source.offset, self->host_target, self->bytes);
    }
    finish(gpu, self, true);
}

static void note_junk_source(gm_sim_block *target, gm_sim_block *source) {
    while (source->junk_source && source != target) {
        source = source->junk_source;
    }
    if (source != target) {
        source->owners++;
        gm_sim_block_release(target->junk_source);
        target->junk_source = source;
    }
}

/* A copy of unwritten bytes is no bug yet: they stay unwritten where they land. */
static void carry_unwritten(gm_sim *gpu, operand target, operand source) {
    gm_extent gap = source.block ? first_unwritten(source.block, source.extent) : (gm_extent){0};
    if (target.block && gap.first < gap.end) {
        note_junk_source(target.block, source.block);
        source.extent.end = gm_min(source.extent.end, gm_block_extent(source.block).end);
        if (!gm_ranges_copy(&target.block->initialized, target.extent.first,
                            &source.block->initialized, source.extent)) {
            gm_checks_give_up(gpu);
        }
        /* What comes from past the source's end has been reported already. */
        target.extent.first += source.extent.end - source.extent.first;
    }
    initialize(gpu, target);
}

static void run_copy(gm_sim *gpu, gm_work *work) {
    transfer *self = (transfer *)work;
    operand source = reach(gpu, self, GM_READS);
    operand target = reach(gpu, self, GM_WRITES);
    carry_unwritten(gpu, target, source);
    finish(gpu, self,
           !target.backing || !source.backing ||
               gm_backing_copy(target.backing, target.offset, source.backing, source.offset,
                               self->bytes));
}

static bool is_device_range(const gm_sim *gpu, uint64_t ptr, uint64_t bytes) {
    const gm_region *region = gm_region_accessible(gpu, ptr, bytes);
    return region && region->freed_at == 0 && ptr + bytes <= region->node.key + region->asked_bytes;
}

/* Pageable memory has been read by the time an asynchronous copy returns. */
static bool take_host_bytes(transfer *self) {
    self->work.data = malloc(self->bytes);
    if (self->work.data) {
        self->host_source = memcpy(self->work.data, self->host_source, self->bytes);
        self->work.data_bytes = self->bytes;
    }
    return self->work.data != NULL;
}

static gm_cu_result submit(gm_sim *gpu, gm_cu_stream stream, const char *name,
                           void (*run)(gm_sim *, gm_work *), transfer what) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    if (queue == NULL || what.bytes == 0) {
        return queue ? GM_CU_SUCCESS : GM_CU_INVALID_HANDLE;
    }
    bool has_target =
        run == run_read ? what.host_target != NULL : is_device_range(gpu, what.to, what.bytes);
    bool has_source =
        run == run_fill ||
        (run == run_write ? what.host_source != NULL : is_device_range(gpu, what.from, what.bytes));
    if (!has_target || !has_source) {
        return GM_CU_INVALID_VALUE;
    }
    transfer *self = gm_work_new(sizeof *self, name, run);
    if (self == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    what.work = self->work;
    *self = what;
    if (run == run_write && gpu->options.simulated &&
        !gm_sim_is_page_locked(gpu, what.host_source, what.bytes) && !take_host_bytes(self)) {
        gm_work_release(&self->work);
        return GM_CU_OUT_OF_MEMORY;
    }
    gm_cu_result result = gm_sim_submit(gpu, queue, &self->work);
    /* And a copy to pageable memory is over by then. */
    return result == GM_CU_SUCCESS && run == run_read ? gm_sim_await(gpu, queue->now) : result;
}

gm_cu_result gm_sim_cuMemsetD8Async(gm_sim *gpu, gm_cu_ptr ptr, unsigned char byte, size_t bytes,
                                    gm_cu_stream stream) {
    return submit(gpu, stream, "fill", run_fill,
                  (transfer){.to = ptr, .bytes = bytes, .byte = byte});
}

gm_cu_result gm_sim_cuMemcpyHtoDAsync(gm_sim *gpu, gm_cu_ptr to, const void *from, size_t bytes,
                                      gm_cu_stream stream) {
    return submit(gpu, stream, "write from the host", run_write,
                  (transfer){.to = to, .bytes = bytes, .host_source = from});
}

gm_cu_result gm_sim_cuMemcpyDtoHAsync(gm_sim *gpu, void *to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    return submit(gpu, stream, "read by the host", run_read,
                  (transfer){.from = from, .bytes = bytes, .host_target = to});
}

gm_cu_result gm_sim_cuMemcpyDtoDAsync(gm_sim *gpu, gm_cu_ptr to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    if (to != from && to < from + bytes && from < to + bytes) {
        gm_sim_misuse(gpu, "cuMemcpyDtoDAsync was given ranges that overlap");
    }
    return submit(gpu, stream, "copy", run_copy,
                  (transfer){.to = to, .from = from, .bytes = bytes});
}
