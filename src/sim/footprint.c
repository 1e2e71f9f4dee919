/* While a kernel runs, its accesses are bits in a patch for each 4 KiB of each block. Afterwards
 * the bits become ranges, for the shadow and for each block's initialized bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "base/bits.h"
#include "sim/kernel.h"

#define HOST_IS_SHORT " (the host is out of memory)"

enum {
    PATCH_BYTES = 4096,
    PATCH_WORDS = PATCH_BYTES / 64,
    RECENT_PATCHES = 256,

    /* A launch's further ranges go unchecked for races and count as written with their gaps, so
     * that a huge strided access cannot use up the host's memory. The findings say so. */
    MOST_RANGES = 1 << 18
};

#define SEVERAL_LINES UINT32_MAX

typedef struct {
    uint64_t touched[GM_TOUCH_KINDS][PATCH_WORDS];
    uint64_t initialized[PATCH_WORDS];
    uint32_t lines[GM_TOUCH_KINDS]; /* of the source, if all such accesses share one */
} patch_bits;

/* The addresses from node.key to `end`. An unchecked kernel's have no block and no bits. */
typedef struct {
    gm_tree_node node;
    uint64_t end;
    uint8_t *host;
    gm_sim_block *block;
    uint64_t good_origin; /* the last that was found to point into the block */
    patch_bits bits[];
} patch;

struct gm_footprint {
    gm_sim *gpu;
    gm_work *work;
    const gm_running_kernel *kernel;
    bool checked;
    bool writes_host;
    const char *hint;
    uint64_t ranges;
    uint32_t source_file; /* the number of the work's */
    gm_tree patches;
    patch *recent[RECENT_PATCHES];
};

gm_footprint *gm_footprint_begin(const gm_running_kernel *kernel) {
    gm_footprint *self = calloc(1, sizeof *self);
    if (self) {
        self->gpu = kernel->gpu;
        self->work = kernel->work;
        self->kernel = kernel;
        self->checked = gm_is_checked(&kernel->gpu->checks, kernel->work);
        self->hint = "";
    }
    return self;
}

/* Foreign code often has no lines on the host, so its races name those of its kernels. A kernel's
 * accesses are nearly all in one file, and lines of any other are left out. */
static uint32_t line_of(gm_footprint *self, const gm_ptx_access *access) {
    gm_work *work = self->work;
    if (work->actor.call == NULL || access->source_line == 0) {
        return 0;
    }
    if (work->source_file[0] == '\0') {
        self->source_file = access->source_file;
        snprintf(work->source_file, sizeof work->source_file, "%s",
                 gm_source_file_of(self->kernel, access));
    }
    return access->source_file == self->source_file ? access->source_line : 0;
}

static gm_touch touch_of(gm_footprint *self, gm_sim_block *block, const gm_ptx_access *access) {
    static const gm_touch_kind kinds[] = {
        [GM_PTX_LOAD] = GM_READS, [GM_PTX_STORE] = GM_WRITES, [GM_PTX_ATOMIC] = GM_UPDATES};
    return (gm_touch){self->work, block, kinds[access->kind], line_of(self, access)};
}

/* NULL if the device cannot touch all of the range, which lies within one page of the backing. */
static uint8_t *host_address(gm_footprint *self, gm_extent extent) {
    uint64_t bytes = extent.end - extent.first;
    gm_region *region = gm_region_accessible(self->gpu, extent.first, bytes);
    if (region == NULL) {
        return NULL;
    }
    if (!gm_region_is_reached(region, self->work->card)) {
        self->hint = " (that memory is another GPU's)";
        return NULL;
    }
    uint64_t contiguous = bytes;
    uint8_t *host =
        gm_backing_touch(&region->backing, extent.first - region->node.key, &contiguous);
    if (host == NULL) {
        self->hint = HOST_IS_SHORT;
    }
    return contiguous == bytes ? host : NULL;
}

/* One element, with no checks but that it is mapped, as on hardware. */
static uint8_t *touch_raw(gm_footprint *self, gm_ptx_access *access) {
    access->bytes = access->element_bytes;
    if (access->ptr >= GM_SIM_END_ADDRESS) {
        return NULL;
    }
    return host_address(self, (gm_extent){access->ptr, access->ptr + access->bytes});
}

/* An access outside the block that was meant, or in none. */
static uint8_t *stray(gm_footprint *self, gm_sim_block *meant, gm_ptx_access *access) {
    uint8_t *host = touch_raw(self, access);
    if (host && !self->gpu->options.strict) {
        /* Or the neighbour's first use would wipe out what lands in it. */
        gm_check_give_junk(self->gpu, gm_block_at(self->gpu, access->ptr, self->work));
        return touch_raw(self, access);
    }
    gm_touch touch = touch_of(self, meant ? meant : gm_block_near(self->gpu, access->ptr), access);
    if (touch.block || host) {
        uint64_t end = touch.block ? gm_block_extent(touch.block).end : 0;
        bool straddles = access->ptr < end && access->ptr + access->bytes > end;
        gm_report_out_of_bounds(self->gpu, touch, straddles ? end : access->ptr,
                                gm_place_of(self->kernel, access).text);
        self->hint = self->work->actor.call ? "" : " (device:findings() has the block)";
    }
    return NULL;
}

/* The block that the address was computed from, if that is known. A pointer just past a block
 * stands for it when the access lies below, unless it was passed as the block that starts there. */
static gm_sim_block *origin_of(const gm_footprint *self, const gm_ptx_access *access) {
    if (access->origin == 0) {
        return NULL;
    }
    bool may_be_end =
        access->ptr < access->origin && !gm_buffer_at(self->kernel->buffers, access->origin);
    gm_sim_block *ending =
        may_be_end ? gm_block_at(self->gpu, access->origin - 1, self->work) : NULL;
    return ending ? ending : gm_block_at(self->gpu, access->origin, self->work);
}

static void set_bits(uint64_t *words, uint64_t first, uint64_t last) {
    for (uint64_t word = first / 64; word <= last / 64; word++) {
        words[word] |= gm_bits_mask(word, first, last);
    }
}

static void load_initialized(patch *made) {
    gm_extent rest = {made->node.key, made->end};
    for (gm_extent part; rest.first < rest.end; rest.first = part.end) {
        part = gm_ranges_first_in(&made->block->initialized, rest);
        if (part.first < part.end) {
            set_bits(made->bits->initialized, part.first % PATCH_BYTES,
                     (part.end - 1) % PATCH_BYTES);
        }
    }
}

static patch *new_patch(gm_footprint *self, gm_sim_block *block, gm_extent bounds, uint64_t ptr) {
    uint64_t page = gm_round_down(ptr, PATCH_BYTES);
    gm_extent extent = {gm_max(page, bounds.first), gm_min(page + PATCH_BYTES, bounds.end)};
    uint8_t *host = host_address(self, extent);
    patch *made = host ? calloc(1, sizeof *made + (block ? sizeof(patch_bits) : 0)) : NULL;
    if (made == NULL) {
        self->hint = host ? HOST_IS_SHORT : self->hint;
        return NULL;
    }
    made->node.key = extent.first;
    made->end = extent.end;
    made->host = host;
    made->block = block;
    if (block) {
        gm_check_notice_host_writes(self->gpu, block, extent);
        load_initialized(made);
    }
    gm_tree_insert(&self->patches, &made->node);
    return made;
}

static bool covers(const patch *candidate, const gm_ptx_access *access) {
    return candidate && access->ptr >= candidate->node.key && access->ptr < candidate->end &&
           access->element_bytes <= candidate->end - access->ptr;
}

/* Only an element with no written byte counts, since compilers load a struct's padding with its
 * fields. The read is cut so that such an element is its first, or it has none. */
static void check_written(gm_footprint *self, const patch *found, gm_touch touch,
                          gm_ptx_access *access) {
    uint64_t first = access->ptr % PATCH_BYTES;
    const uint64_t *initialized = found->bits->initialized;
    if (touch.block->read_too_early || gm_bits_all(initialized, first, first + access->bytes - 1)) {
        return;
    }
    uint64_t good = 0;
    while (good < access->bytes &&
           gm_bits_count(initialized, first + good, first + good + access->element_bytes) > 0) {
        good += access->element_bytes;
    }
    if (good > 0) {
        access->bytes = good;
    } else {
        gm_check_suspect(self->gpu, touch, access->ptr, gm_place_of(self->kernel, access).text);
    }
}

static uint8_t *touch_patch(gm_footprint *self, patch *found, gm_ptx_access *access) {
    uint64_t room = found->end - access->ptr;
    if (access->bytes > room) {
        access->bytes = gm_round_down(room, access->element_bytes);
    }
    if (found->block) {
        gm_touch touch = touch_of(self, found->block, access);
        if (touch.kind != GM_WRITES) {
            check_written(self, found, touch, access);
        }
        uint64_t first = access->ptr % PATCH_BYTES;
        uint64_t last = first + access->bytes - 1;
        uint32_t *line = &found->bits->lines[touch.kind];
        *line = touch.line != 0 && (*line == 0 || *line == touch.line) ? touch.line : SEVERAL_LINES;
        set_bits(found->bits->touched[touch.kind], first, last);
        if (touch.kind != GM_READS) {
            set_bits(found->bits->initialized, first, last);
        }
    }
    return found->host + (access->ptr - found->node.key);
}

static uint8_t *touch_unchecked(gm_footprint *self, patch **recent, gm_ptx_access *access) {
    patch *found = gm_tree_floor(&self->patches, access->ptr);
    if (found == NULL || access->ptr >= found->end) {
        const gm_region *region = gm_region_holding(self->gpu, access->ptr, 1);
        gm_extent bounds = {region ? region->node.key : 0,
                            region ? region->node.key + region->bytes : 0};
        found = region ? new_patch(self, NULL, bounds, access->ptr) : NULL;
    }
    if (!covers(found, access)) {
        return NULL;
    }
    *recent = found;
    return touch_patch(self, found, access);
}

static uint8_t *touch_checked(gm_footprint *self, patch **recent, gm_ptx_access *access) {
    patch *found = gm_tree_floor(&self->patches, access->ptr);
    found = found && access->ptr < found->end ? found : NULL;
    gm_sim_block *block = found ? found->block : gm_block_at(self->gpu, access->ptr, self->work);
    bool is_known = found && access->origin == found->good_origin;
    gm_sim_block *meant = is_known ? NULL : origin_of(self, access);
    if (block == NULL || (meant && meant != block)) {
        return stray(self, meant, access);
    }
    if (access->element_bytes > gm_block_extent(block).end - access->ptr) {
        return stray(self, block, access);
    }
    if (found == NULL) {
        /* The place is formatted only where a report can follow. */
        bool is_doubtful = block->freer.serial != 0 || block->usable_after.number != 0;
        if (!gm_check_lifetime(
                self->gpu, touch_of(self, block, access), access->ptr,
                is_doubtful && !block->misfreed ? gm_place_of(self->kernel, access).text : "")) {
            return touch_raw(self, access);
        }
        found = new_patch(self, block, gm_block_extent(block), access->ptr);
    }
    if (found == NULL) {
        return NULL;
    }
    found->good_origin = access->origin;
    *recent = found;
    return touch_patch(self, found, access);
}

/* Cuts the access at the end of the slice or view that it derives from. Returns false if it starts
 * outside that but inside the block, which has been reported. */
static bool check_argument(gm_footprint *self, gm_ptx_access *access) {
    gm_buffer_argument *buffer = gm_buffer_at(self->kernel->buffers, access->origin);
    if (buffer == NULL || buffer->note.bytes == 0) {
        return true;
    }
    uint64_t offset = access->ptr - buffer->ptr;
    uint64_t room = offset < buffer->note.bytes ? buffer->note.bytes - offset : 0;
    if (room >= access->element_bytes) {
        access->bytes = gm_min(access->bytes, gm_round_down(room, access->element_bytes));
        if (access->kind != GM_PTX_LOAD && buffer->note.is_read_only && buffer->bad_stores++ == 0) {
            buffer->first_bad_store = *access;
        }
        return true;
    }
    const gm_sim_block *block = gm_block_at(self->gpu, buffer->ptr, self->work);
    gm_extent extent = block ? gm_block_extent(block) : (gm_extent){0};
    if (!self->gpu->options.strict || !gm_extent_contains(extent, access->ptr) ||
        access->element_bytes > extent.end - access->ptr) {
        return true;
    }
    gm_report_outside_argument(self->kernel, buffer, access);
    self->hint = " (device:findings() has the block)";
    return false;
}

uint8_t *gm_footprint_touch(gm_footprint *self, gm_ptx_access *access) {
    if (self->checked && !check_argument(self, access)) {
        return NULL;
    }
    /* The origin keeps small blocks that share a page from sharing an entry. */
    patch **recent =
        &self->recent[(access->ptr / PATCH_BYTES + access->origin / 256 * 37) % RECENT_PATCHES];
    patch *found = *recent;
    if (covers(found, access) && (!self->checked || access->origin == found->good_origin)) {
        return touch_patch(self, found, access);
    }
    return self->checked ? touch_checked(self, recent, access)
                         : touch_unchecked(self, recent, access);
}

gm_ptx_mapping gm_footprint_map(gm_footprint *self, uint64_t ptr) {
    const gm_region *region = gm_region_holding(self->gpu, ptr, 1);
    if (region == NULL) {
        return (gm_ptx_mapping){0};
    }
    uint64_t page = gm_round_down(ptr, PATCH_BYTES);
    gm_extent extent = {gm_max(page, region->node.key),
                        gm_min(page + PATCH_BYTES, region->node.key + region->bytes)};
    uint8_t *host = host_address(self, extent);
    return (gm_ptx_mapping){extent.first, host ? extent.end - extent.first : 0, host};
}

/* The index of the first bit from `from` that has `value`, or PATCH_BYTES. */
static uint64_t next_bit(const uint64_t *words, uint64_t from, bool value) {
    for (uint64_t word = from / 64; word < PATCH_WORDS; word++) {
        uint64_t wanted =
            (value ? words[word] : ~words[word]) & gm_bits_mask(word, from, PATCH_BYTES);
        if (wanted) {
            return word * 64 + (uint64_t)__builtin_ctzll(wanted);
        }
    }
    return PATCH_BYTES;
}

uint64_t gm_footprint_first_unwritten(const gm_footprint *self, gm_extent extent) {
    while (extent.first < extent.end) {
        const patch *at = gm_tree_floor(&self->patches, extent.first);
        if (at == NULL || extent.first >= at->end) {
            return extent.first;
        }
        uint64_t from = extent.first % PATCH_BYTES;
        uint64_t to = gm_max(next_bit(at->bits->touched[GM_WRITES], from, false),
                             next_bit(at->bits->touched[GM_UPDATES], from, false));
        if (to == from) {
            return extent.first;
        }
        extent.first += to - from;
    }
    return extent.end;
}

static void commit_range(gm_footprint *self, gm_touch touch, gm_extent extent) {
    if (touch.block == NULL) {
        return;
    }
    if (self->ranges++ < MOST_RANGES) {
        gm_shadow_touch(self->gpu, touch, extent);
    }
    if (!self->kernel->function->kernel->may_signal_host) {
        gm_watches_add(self->gpu, touch, extent);
    }
    self->writes_host |= touch.kind != GM_READS && extent.first < GM_SIM_FIRST_ADDRESS;
    if (touch.kind != GM_READS) {
        gm_check_written(self->gpu, touch.block, extent);
    }
}

static void commit(gm_footprint *self, gm_touch_kind kind) {
    gm_touch touch = {self->work, NULL, kind, 0};
    gm_extent open = {0};
    for (const patch *at = gm_tree_ceiling(&self->patches, 0); at;
         at = gm_tree_ceiling(&self->patches, at->end)) {
        const uint64_t *words = at->bits->touched[kind];
        uint64_t page = gm_round_down(at->node.key, PATCH_BYTES);
        uint32_t line = at->bits->lines[kind] == SEVERAL_LINES ? 0 : at->bits->lines[kind];
        for (uint64_t first, end = 0; (first = next_bit(words, end, true)) < PATCH_BYTES;) {
            end = next_bit(words, first, false);
            if (at->block != touch.block ||
                (page + first != open.end && self->ranges < MOST_RANGES)) {
                commit_range(self, touch, open);
                touch.block = at->block;
                touch.line = line;
                open.first = page + first;
            }
            touch.line = touch.line == line ? line : 0;
            open.end = page + end;
        }
    }
    commit_range(self, touch, open);
}

const char *gm_footprint_end(gm_footprint *self) {
    if (self->checked) {
        commit(self, GM_WRITES);
        commit(self, GM_UPDATES);
        commit(self, GM_READS);
    }
    /* The host may poll what this wrote, and so learn that earlier work is over. */
    if (self->writes_host && self->kernel->function->kernel->may_signal_host) {
        gm_watches_excuse(self->gpu, self->work);
    }
    if (self->ranges > MOST_RANGES) {
        gm_findings_omit(self->gpu->findings);
    }
    while (self->patches.root) {
        gm_tree_node *node = self->patches.root;
        gm_tree_remove(&self->patches, node);
        free(node);
    }
    const char *hint = self->hint;
    free(self);
    return hint;
}
