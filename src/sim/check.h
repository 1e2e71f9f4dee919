/* The simulator's checks. The GPU's lock guards all of their state.
 *
 * Work is checked as it runs, against earlier work, using only happens-before. So whichever of two
 * racing operations runs second finds the race. An address belongs to the block that had it when
 * the work was submitted. Each bug should give one finding, the same on every seed. */
#pragma once

#include "sim/ranges.h"
#include "sim/work.h"

typedef enum {
    GM_READS,
    GM_WRITES,
    GM_UPDATES /* atomically */
} gm_touch_kind;

enum {
    GM_TOUCH_KINDS = GM_UPDATES + 1
};

typedef struct gm_sim_block gm_sim_block;
struct gm_region;

/* One piece of work's use of one block. */
typedef struct {
    gm_work *work;
    gm_sim_block *block;
    gm_touch_kind kind;
    uint32_t line; /* of a kernel's source, in the work's `source_file`; 0 if it is not known */
} gm_touch;

/* node.key is the slot of its stream. */
typedef struct {
    gm_tree_node node;
    gm_work *work;
    gm_touch_kind kind;
    uint32_t line;
    uint64_t ptr;
} gm_last_use;

/* Its address is node.key. It outlives its free while the checks refer to it. */
struct gm_sim_block {
    gm_tree_node node;
    uint64_t bytes;
    uint64_t generation;
    uint64_t redzone;
    uint32_t owners;
    gm_actor allocator;
    gm_moment usable_after; /* without a vector: what its stream-ordered allocation follows */

    gm_actor freer; /* its serial is 0 while the block is live */
    gm_moment freed_at;
    bool collected;

    gm_tree last_uses; /* one a stream, while it is live */
    gm_ranges initialized;
    gm_sim_block *junk_source; /* where a copy brought uninitialized bytes from */
    uint64_t host_pattern;     /* what its unwritten words hold, if the host can write it; or 0 */
    bool is_variable;          /* of a module */
    bool is_registered;        /* its memory was the program's own before */
    bool gives_back_address;   /* once it is freed, other memory of the host may lie there */
    bool needs_junk;           /* it still holds its memory's last contents */
    bool was_argument;         /* of a kernel of foreign code */
    bool is_cut_short;         /* such a kernel had too few threads to write its last elements */

    /* The bugs reported for this block so far, which suppress follow-on findings. */
    bool raced;
    bool misfreed;
    bool read_too_early;

    size_t tag_length;
    char tag[];
};

/* A read of uninitialized bytes. It is reported late, since a race may yet explain it. */
typedef struct {
    gm_touch touch;
    uint64_t ptr;
    char *place;
} gm_sim_suspect;

typedef struct {
    gm_extent extent; /* a copy, so that a search reads no block */
    gm_sim_block *block;
} gm_freed_block;

enum {
    GM_FREED_BLOCKS = 1024
};

typedef struct {
    bool active;
    gm_tree blocks;
    GM_ARRAY(gm_freed_block) freed; /* the latest blocks to be freed, in a ring */
    uint64_t free_count;
    struct gm_record *shadow[GM_TOUCH_KINDS];
    uint64_t records_made;
    uint64_t shadow_count;
    uint64_t sweep_at;
    GM_ARRAY(gm_sim_suspect) suspects;
} gm_checks;

static inline gm_extent gm_block_extent(const gm_sim_block *block) {
    return (gm_extent){block->node.key, block->node.key + block->bytes};
}

static inline bool gm_extent_contains(gm_extent extent, uint64_t ptr) {
    return ptr >= extent.first && ptr < extent.end;
}

/* blocks.c */

/* `stream` is NULL for a block that the host makes or frees at once. The first gives NULL if the
 * checks are off. */
gm_sim_block *gm_check_allocation(gm_sim *gpu, const gm_sim_note *note, gm_sim_stream *stream);
void gm_check_free(gm_sim *gpu, uint64_t ptr, gm_sim_stream *stream, bool collected);

/* Ends a live block that no other work can name. It may be NULL. */
void gm_check_forget(gm_sim *gpu, gm_sim_block *block);

/* Work is checked against the free that was noted. This checks that the driver's own free, which
 * comes right after, follows that note. */
void gm_check_follows_noted_free(gm_sim *gpu, uint64_t ptr, gm_sim_stream *stream);

/* The block that had the address when the work was submitted, or else the last that had it before.
 * NULL if none is remembered. */
gm_sim_block *gm_block_at(const gm_sim *gpu, uint64_t ptr, const gm_work *work);

/* The same for work that would be submitted now. */
gm_sim_block *gm_block_now_at(const gm_sim *gpu, uint64_t ptr);

/* The live block that is closest to the address, if any is close. */
gm_sim_block *gm_block_near(const gm_sim *gpu, uint64_t ptr);

void gm_sim_block_release(gm_sim_block *block);
/* Call this when a context ends, since later work cannot race with that context's. */
void gm_checks_forget_work(gm_sim *gpu);

void gm_checks_free(gm_sim *gpu);

/* Disables the checks when the host is out of memory, as missing state would cause false
 * reports. */
void gm_checks_give_up(gm_sim *gpu);

/* check.c */

static inline bool gm_is_checked(const gm_checks *checks, const gm_work *work) {
    return checks->active && !work->hidden;
}

static inline gm_touch gm_touch_copy(gm_touch touch) {
    touch.work->owners++;
    touch.block->owners++;
    return touch;
}

void gm_touch_release(gm_touch touch);

/* Fills the block, which may be NULL, with junk unless that has been done. */
void gm_check_give_junk(gm_sim *gpu, gm_sim_block *block);

/* Checks that the block may be used at all, and gives it its junk if this is the first use. False
 * if it may not, which has been reported. `place` is empty, or says where in a kernel. */
bool gm_check_lifetime(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);

/* True if the work is ordered before the block's free. If not, it reports a finding. */
bool gm_check_precedes_free(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);

/* Checks a copy's or a fill's range, before any byte moves. Gives its block if all is well. */
gm_sim_block *gm_check_transfer(gm_sim *gpu, gm_work *work, gm_touch_kind kind, gm_extent extent);

/* These two take a NULL block too. The second is for bytes that reach the host's own hands. */
void gm_check_written(gm_sim *gpu, gm_sim_block *block, gm_extent extent);
void gm_check_host_reads(gm_sim *gpu, gm_work *work, gm_sim_block *block, gm_extent extent);

/* Call it after a kernel of foreign code has run, with its packed arguments. */
void gm_check_note_outputs(gm_sim *gpu, const gm_work *work, gm_text arguments, uint64_t blocks,
                           uint64_t block_threads);

/* The first unwritten part of `within`, as far as that lies in the block. */
gm_extent gm_check_first_unwritten(gm_sim *gpu, gm_sim_block *block, gm_extent within);

void gm_check_suspect(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);
void gm_check_report_suspects(gm_sim *gpu);

/* host_access.c */

void gm_check_new_host_block(gm_sim *gpu, gm_sim_block *block);

/* These do nothing to a block that the host cannot write. Call the first before asking what has
 * been written, and the second after bytes have become unwritten. */
void gm_check_notice_host_writes(gm_sim *gpu, gm_sim_block *block, gm_extent extent);
void gm_check_paint_unwritten(const gm_sim_block *block, gm_extent extent);

/* The last page of foreign code's block is filled up with a pattern, which its free checks. */
void gm_check_paint_tail(const struct gm_region *region);
void gm_check_tail(gm_sim *gpu, const struct gm_region *region);

/* shadow.c */

/* Reports races with earlier uses of the range, and remembers this one. */
void gm_shadow_touch(gm_sim *gpu, gm_touch touch, gm_extent extent);

/* Forgets a range. With `call`, first reports work on it that the host has not waited for. */
void gm_shadow_release(gm_sim *gpu, gm_extent extent, const char *call);

/* Once in a while, forgets the uses that all future work must follow. It runs queued work. */
void gm_shadow_sweep(gm_sim *gpu);

/* report.c */

typedef struct {
    char text[80];
} gm_whereabouts;

/* "on stream 2", "on stream 2 of GPU 1" or "by the host" */
gm_whereabouts gm_actor_whereabouts(const gm_actor *actor);

void gm_report_race(gm_sim *gpu, gm_touch one, gm_touch other, uint64_t ptr);
void gm_report_early_use(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);
void gm_report_use_after_free(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);
void gm_report_early_release(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *call);
void gm_report_uninitialized(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);

/* For the foreign call in progress, which may not use the range: it is a copy's, a fill's, or with
 * 0 bytes a free's. */
void gm_report_refused(gm_sim *gpu, gm_touch_kind kind, uint64_t ptr, uint64_t bytes);

/* The host has touched what the work does. `place` is where, or NULL if that is unknown. */
void gm_report_host_access(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);

/* The host has written there, past the end of the block. */
void gm_report_host_overrun(gm_sim *gpu, gm_sim_block *block, uint64_t ptr);

/* The touch's block is the one that was probably meant, or NULL if that is unknown. */
void gm_report_out_of_bounds(gm_sim *gpu, gm_touch touch, uint64_t ptr, const char *place);
