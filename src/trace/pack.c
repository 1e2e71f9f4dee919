#include "trace/pack.h"

#include <stdlib.h>

#include "base/size.h"

enum {
    /* Smaller gaps are alignment and redzones, and stay inside a region. */
    SMALLEST_GAP = 4096
};

typedef struct {
    size_t from; /* the first moment at which it is live */
    size_t to;   /* the first after that at which it is not */
    uint32_t block;
    double weight;
} lifetime;

typedef struct {
    uint64_t address;
    uint64_t bytes;
    size_t position; /* among the kept */
} extent;

typedef struct {
    const gm_trace *trace;
    lifetime *kept; /* in the order of allocation */
    size_t count;
    size_t stride;         /* moments that share a step */
    uint32_t *tag_numbers; /* by tag, plus one; 0 until it is used */
    uint32_t tags_used;
    gm_buffer bytes;
    bool failed; /* the host ran out of memory */
} packer;

static void *allocate(packer *self, size_t count, size_t size) {
    void *items = calloc(count + 1, size);
    self->failed |= items == NULL;
    return items;
}

static void put(packer *self, uint64_t number) {
    if (!GM_ARRAY_RESERVE(&self->bytes, 10)) {
        self->failed = true;
        return;
    }
    for (; number >= 0x80; number >>= 7) {
        self->bytes.items[self->bytes.count++] = (char)(number | 0x80);
    }
    self->bytes.items[self->bytes.count++] = (char)number;
}

static int heaviest_first(const void *left, const void *right) {
    const lifetime *a = left;
    const lifetime *b = right;
    return a->weight != b->weight ? (a->weight < b->weight ? 1 : -1)
                                  : (a->block > b->block) - (a->block < b->block);
}

static int oldest_first(const void *left, const void *right) {
    const lifetime *a = left;
    const lifetime *b = right;
    return (a->block > b->block) - (a->block < b->block);
}

static void choose_blocks(packer *self, size_t most) {
    const gm_trace *trace = self->trace;
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        if (event.is_free) {
            self->kept[event.block].to = i + 1;
        } else {
            self->kept[event.block] = (lifetime){i + 1, trace->events.count + 1, event.block, 0};
        }
    }
    self->count = gm_min(trace->blocks.count, most);
    if (self->count == trace->blocks.count) {
        return;
    }
    for (lifetime *life = self->kept; life < self->kept + trace->blocks.count; life++) {
        bool at_peak = life->from <= trace->peak_event && trace->peak_event < life->to;
        life->weight = (double)trace->blocks.items[life->block].bytes *
                       (at_peak ? 0x1p128 : (double)(life->to - life->from));
    }
    qsort(self->kept, trace->blocks.count, sizeof *self->kept, heaviest_first);
    qsort(self->kept, self->count, sizeof *self->kept, oldest_first);
    self->stride = 4 * trace->events.count / most;
}

static void put_text(packer *self, gm_text text) {
    put(self, text.length);
    self->failed |= !gm_buffer_append(&self->bytes, text.data, text.length);
}

static void put_tag(packer *self, uint32_t tag) {
    bool is_new = self->tag_numbers[tag] == 0;
    self->tag_numbers[tag] = is_new ? ++self->tags_used : self->tag_numbers[tag];
    put(self, self->tag_numbers[tag] - 1);
    if (is_new) {
        put_text(self, gm_trace_tag(self->trace, tag));
    }
}

static void put_blocks(packer *self) {
    put(self, self->count);
    for (size_t i = 0; i < self->count; i++) {
        const lifetime *life = &self->kept[i];
        const gm_trace_block *block = &self->trace->blocks.items[life->block];
        put(self, life->from - (i > 0 ? life[-1].from : 0));
        put(self, life->to - life->from);
        put(self, block->bytes);
        put(self, block->stream);
        put_tag(self, block->tag);
    }
}

static void put_stacks(packer *self) {
    const gm_trace *trace = self->trace;
    put(self, trace->frames.count);
    if (trace->frames.count == 0) {
        return;
    }
    for (size_t i = 0; i < trace->frames.count; i++) {
        put(self, trace->frames.items[i].caller);
        put_tag(self, trace->frames.items[i].name);
    }
    put(self, GM_ROLE_COUNT);
    for (size_t i = 0; i < GM_ROLE_COUNT; i++) {
        put_text(self, gm_text_of(gm_role_names[i]));
    }
    for (size_t i = 0; i < self->count; i++) {
        put(self, trace->blocks.items[self->kept[i].block].stack);
        put(self, trace->blocks.items[self->kept[i].block].role);
    }
}

/* A moment begins at the time of its event. The times reach to the end of the last moment. */
static void put_times(packer *self) {
    const uint64_t *times = self->trace->times.items;
    size_t events = self->trace->times.count;
    bool passes = events > 0 && times[events - 1] > times[0];
    size_t count = passes ? gm_divide_up(events + 1, self->stride) + 1 : 0;
    put(self, self->stride);
    put(self, count);
    for (size_t i = 0, last = 0; i < count; i++) {
        size_t event = gm_min(gm_max(i * self->stride, 1), events) - 1;
        put(self, times[event] - times[last]);
        last = event;
    }
}

/* Of the steps within one stride only the first highest and the last are kept. */
static void put_steps(packer *self, const gm_steps *steps) {
    gm_steps thinned = {0};
    for (size_t first = 0, next; first < steps->count; first = next) {
        size_t highest = first;
        size_t end = (steps->items[first].moment / self->stride + 1) * self->stride;
        for (next = first; next < steps->count && steps->items[next].moment < end; next++) {
            highest = steps->items[next].bytes > steps->items[highest].bytes ? next : highest;
        }
        self->failed |= !GM_ARRAY_PUSH(&thinned, steps->items[highest]) ||
                        (highest != next - 1 && !GM_ARRAY_PUSH(&thinned, steps->items[next - 1]));
    }
    put(self, thinned.count);
    for (size_t i = 0; i < thinned.count; i++) {
        put(self, thinned.items[i].moment - (i > 0 ? thinned.items[i - 1].moment : 0));
        put(self, thinned.items[i].bytes);
    }
    free(thinned.items);
}

static void put_live_bytes(packer *self) {
    const gm_trace *trace = self->trace;
    gm_steps steps = {0};
    uint64_t live = 0;
    for (size_t i = 0; i < trace->events.count && self->count < trace->blocks.count; i++) {
        gm_trace_event event = trace->events.items[i];
        uint64_t bytes = trace->blocks.items[event.block].bytes;
        live = event.is_free ? live - bytes : live + bytes;
        self->failed |= !GM_ARRAY_PUSH(&steps, (gm_layout_step){i + 1, live});
    }
    put_steps(self, &steps);
    free(steps.items);
}

static int lowest_first(const void *left, const void *right) {
    const extent *a = left;
    const extent *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Merges the extents into regions, in place, and gives their number. */
static size_t merge_extents(extent *extents, size_t count, uint64_t *offsets) {
    qsort(extents, count, sizeof *extents, lowest_first);
    size_t regions = 0;
    uint64_t start = 0; /* the offset of the last region */
    for (size_t i = 0; i < count; i++) {
        extent block = extents[i];
        extent *last = &extents[regions > 0 ? regions - 1 : 0];
        if (regions == 0 || block.address - last->address >= last->bytes + SMALLEST_GAP) {
            start += regions > 0 ? last->bytes : 0;
            last = &extents[regions++];
            *last = block;
        }
        last->bytes = gm_max(last->bytes, block.address - last->address + block.bytes);
        offsets[block.position] = 1 + start + (block.address - last->address);
    }
    return regions;
}

static void put_layout(packer *self, const gm_layout *layout) {
    put_steps(self, &layout->reserved);
    extent *extents = allocate(self, self->count, sizeof *extents);
    uint64_t *offsets = allocate(self, self->count, sizeof *offsets);
    size_t regions = 0;
    if (extents != NULL && offsets != NULL && gm_layout_has_addresses(layout, self->trace)) {
        size_t placed = 0;
        for (size_t i = 0; i < self->count; i++) {
            uint32_t block = self->kept[i].block;
            extents[placed] = (extent){gm_layout_address(layout, block),
                                       self->trace->blocks.items[block].bytes, i};
            placed += extents[placed].address != 0;
        }
        regions = merge_extents(extents, placed, offsets);
    }
    put(self, regions);
    for (size_t i = 0; i < regions; i++) {
        put(self, extents[i].address);
        put(self, extents[i].bytes);
    }
    for (size_t i = 0; i < self->count && regions > 0; i++) {
        put(self, offsets[i]);
    }
    free(extents);
    free(offsets);
}

static bool append_base64(gm_buffer *out, const unsigned char *bytes, size_t count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!GM_ARRAY_RESERVE(out, count / 3 * 4 + 4)) {
        return false;
    }
    for (size_t at = 0; at < count; at += 3) {
        size_t taken = gm_min(count - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < taken; i++) {
            bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        }
        for (size_t i = 0; i < 4; i++) {
            out->items[out->count++] = (char)(i <= taken ? digits[bits >> (18 - 6 * i) & 63] : '=');
        }
    }
    return true;
}

gm_kind gm_trace_pack(const gm_trace *trace, const gm_layout *const *layouts, size_t layout_count,
                      size_t most_blocks, gm_buffer *out, gm_error *error) {
    packer self = {.trace = trace, .stride = 1};
    self.kept = allocate(&self, trace->blocks.count, sizeof *self.kept);
    self.tag_numbers = allocate(&self, trace->tag_ends.count, sizeof *self.tag_numbers);
    if (self.failed) {
        free(self.kept);
        free(self.tag_numbers);
        return gm_fail_host_memory(error);
    }
    choose_blocks(&self, most_blocks);
    put(&self, trace->events.count);
    put(&self, trace->streams.count);
    for (size_t i = 0; i < trace->streams.count; i++) {
        put(&self, trace->streams.items[i].id);
    }
    put_blocks(&self);
    put_stacks(&self);
    put_times(&self);
    put_live_bytes(&self);
    for (size_t i = 0; i < layout_count; i++) {
        put_layout(&self, layouts[i]);
    }
    bool whole = !self.failed &&
                 append_base64(out, (const unsigned char *)self.bytes.items, self.bytes.count);
    free(self.kept);
    free(self.tag_numbers);
    free(self.bytes.items);
    return whole ? GM_OK : gm_fail_host_memory(error);
}

bool gm_layout_has_addresses(const gm_layout *layout, const gm_trace *trace) {
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    uint64_t live = 0;
    uint64_t peak = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        uint64_t address = gm_layout_address(layout, event.block);
        uint64_t bytes = trace->blocks.items[event.block].bytes;
        if (address > UINT64_MAX - bytes) {
            return false;
        }
        if (address != 0) {
            lowest = gm_min(lowest, address);
            highest = gm_max(highest, address + bytes);
            live = event.is_free ? live - bytes : live + bytes;
            peak = gm_max(peak, live);
        }
    }
    return peak > 0 && highest - lowest >= peak;
}
