/* The state of the checks inside a kernel, and what their files share. The checker owns all of it,
 * and charges it to the machine's allowance. When that is spent the checks stop, since incomplete
 * state would give false findings.
 *
 * Time is one counter for the launch, which rises at each synchronization. An access happens before
 * a thread's next one if that thread knows a later time for the access's block, warp or thread. */
#pragma once

#include "ptx/check/check.h"
#include "ptx/check/shadow.h"

/* The clocks of a view. */
enum {
    GM_PTX_KNOWN,         /* what happens before the thread's next access */
    GM_PTX_FENCED_NEAR,   /* what a flag that it sets hands to its own block */
    GM_PTX_FENCED_FAR,    /* and to any block */
    GM_PTX_OBSERVED_NEAR, /* what relaxed loads have seen, which any fence makes known */
    GM_PTX_OBSERVED_FAR,  /* the same, for a fence of the whole device */
    GM_PTX_CLOCKS_IN_VIEW
};

/* What threads have learned through fences, atomics, mbarriers and barriers with a count. */
typedef struct {
    gm_ptx_clock *clocks[GM_PTX_CLOCKS_IN_VIEW];
} gm_ptx_view;

/* One lane's cp.async. */
typedef struct {
    uint32_t offset;
    uint32_t group;
    uint8_t bytes;
    uint8_t lane;
} gm_ptx_copy;

typedef struct {
    gm_ptx_times all_lanes; /* what every lane knows of every other */

    /* What one lane knows of another, after a collective of part of the warp. Times from the blocks
     * that used this state before are too early to matter. */
    gm_ptx_times lanes[GM_PTX_LANES][GM_PTX_LANES];

    gm_ptx_view views[GM_PTX_LANES];
    bool has_views;
    bool has_only_polled;              /* since `fence_time` */
    uint32_t fence_time;               /* of the last fence of the whole warp */
    uint32_t last_store[GM_PTX_LANES]; /* its pc, for the lanes in `workers` */
    uint32_t workers;                  /* lanes that have stored since the last barrier */

    GM_ARRAY(gm_ptx_copy) copies; /* those not yet waited for */
    uint32_t committed_groups[GM_PTX_LANES];

    uint32_t junk_inputs; /* lanes whose input to a shuffle is junk */
    uint32_t junk_input_cause;
} gm_ptx_warp_checks;

/* A warp's load from shared memory that is not yet in the shadow. */
typedef struct {
    gm_ptx_record record;
    uint32_t bytes;
    uint32_t offsets[GM_PTX_LANES];
} gm_ptx_deferred_load;

struct gm_ptx_block_checks {
    struct gm_ptx_block_checks *next;
    uint32_t start_time;
    uint32_t barrier_time; /* of the last barrier of the whole block, or else the start */
    uint32_t barrier_pc;
    gm_ptx_view view; /* every thread has this as well as its own */
    gm_ptx_view arrivals[GM_PTX_BARRIERS];
    gm_map flags; /* a word to the clock that was released there for this block */
    gm_ptx_shadow shadow;
    bool has_open_stores; /* in shared memory, which the last barrier may not have ordered */
    GM_ARRAY(gm_ptx_deferred_load) deferred;

    /* For each word of shared memory: a bit for each byte that holds a value, and above those four
     * the cause of the junk that was stored in the others, or 0. */
    uint32_t *written;

    gm_ptx_warp_checks warps[];
};

/* A thread at an instruction. */
typedef struct {
    uint32_t pc;
    uint32_t block;
    uint32_t thread;
    gm_ptx_access_kind kind;
} gm_ptx_party;

typedef enum {
    GM_PTX_RACE,
    GM_PTX_RACE_WITH_COPY,
    GM_PTX_SHARED_OVERRUN,
    GM_PTX_UNWRITTEN_USED,
    GM_PTX_ABSENT_LANE_USED,
    GM_PTX_BARRIER_SKIPPED,
    GM_PTX_BARRIERS_DIFFER,
    GM_PTX_NOT_IN_MASK,
    GM_PTX_MASKS_DIFFER,
    GM_PTX_NEVER_JOINED
} gm_ptx_problem;

/* The first instance of a problem at a pair of lines. */
typedef struct {
    gm_ptx_problem problem;
    gm_ptx_party first;
    gm_ptx_party second;
    gm_ptx_space space;
    uint64_t detail; /* an address in that space, a lane or a mask */
    uint64_t count;
} gm_ptx_note;

struct gm_ptx_checker {
    uint32_t now;
    uint32_t oldest_start; /* accesses before this time are by blocks that have ended */
    gm_ptx_clock_pool clocks;
    gm_ptx_block_checks *blocks;
    gm_map flags; /* a word of global memory to the clock that was released there for all blocks */
    gm_ptx_shadow shadow;
    gm_map reachable; /* a pair of instructions to how the first leads to the second */

    /* A cause is one more than an index here. Each instruction that has made junk has one. */
    GM_ARRAY(gm_ptx_note) causes;
    gm_map cause_of_pc;
    uint32_t stored_junk[GM_PTX_MOST_ELEMENTS]; /* lanes, for the current instruction's operands */
    uint32_t stored_cause;

    GM_ARRAY(gm_ptx_note) notes;
    gm_map note_of_lines;
    bool has_lost_notes;
};

static inline uint32_t gm_ptx_pc(const gm_ptx_machine *machine) {
    return (uint32_t)(machine->instruction - machine->module->code.items);
}

static inline gm_ptx_warp_checks *gm_ptx_warp_checks_of(const gm_ptx_machine *machine) {
    return &machine->block->checks->warps[machine->warp->index];
}

/* A lane of the current warp, at the current instruction. */
static inline gm_ptx_party gm_ptx_party_of(const gm_ptx_machine *machine, unsigned lane,
                                           gm_ptx_access_kind kind) {
    return (gm_ptx_party){gm_ptx_pc(machine), (uint32_t)machine->block->number,
                          machine->warp->index * GM_PTX_LANES + lane, kind};
}

/* Returns a time that is later than every access so far. */
static inline uint32_t gm_ptx_tick(gm_ptx_machine *machine) {
    machine->allowance.is_spent |= machine->checker->now == UINT32_MAX;
    return ++machine->checker->now;
}

/* order.c */

void gm_ptx_order_reset(gm_ptx_machine *machine, gm_ptx_block_checks *block);

/* Those of the record's lanes whose access does not happen before the next one of `lane`. */
uint32_t gm_ptx_unordered_lanes(const gm_ptx_machine *machine, const gm_ptx_record *record,
                                bool is_store, unsigned lane);

/* What an atomic or volatile access to the word takes from it, and leaves there. */
void gm_ptx_order_acquire(gm_ptx_machine *machine, unsigned lane, gm_ptx_space space,
                          uint64_t word);
void gm_ptx_order_release(gm_ptx_machine *machine, unsigned lane, gm_ptx_space space,
                          uint64_t word);

/* races.c and history.c */

/* An access to one word. All but its first group of fields last for a whole span. */
typedef struct {
    uint64_t address;
    uint32_t before;           /* what the accessed bytes hold */
    const uint8_t *whole_word; /* to be read only if all of it is known to be there */
    gm_ptx_record record;

    gm_ptx_machine *machine;
    gm_ptx_shadow *shadow;
    const gm_ptx_traits *traits;
    gm_ptx_space space;
    gm_ptx_access_kind kind;
    gm_ptx_list list;
    bool may_pack;
    bool was_deferred; /* so it is not by the machine's current warp */
    uint32_t packed;   /* the record that this span's untouched words share, or 0 */
} gm_ptx_word_access;

/* Reports the access's races with earlier ones, and remembers it. */
void gm_ptx_check_word(gm_ptx_word_access *access);
void gm_ptx_remember(gm_ptx_word_access *access, uint32_t *head);

/* The record that a packed head stands for. */
gm_ptx_record gm_ptx_unpack(const gm_ptx_word_access *access, uint32_t head);

/* The first lane of the access that the record is not ordered before, or GM_PTX_LANES. */
unsigned gm_ptx_racing_lane(const gm_ptx_word_access *access, const gm_ptx_record *record,
                            bool is_store);

/* A bit for each byte of an aligned element, in the first word that it touches. */
static inline uint32_t gm_ptx_bytes_in_word(uint64_t address, uint32_t bytes) {
    return bytes >= GM_PTX_WORD ? 0xF : ((1U << bytes) - 1) << address % GM_PTX_WORD;
}

/* Turns a bit for each byte into a mask of those bytes. */
static inline uint32_t gm_ptx_byte_mask(unsigned bytes) {
    return (bytes * 0x00204081U & 0x01010101U) * 0xFF;
}

static inline const gm_ptx_traits *gm_ptx_traits_of(const gm_ptx_word_access *access,
                                                    const gm_ptx_record *record) {
    return &access->machine->module->code.items[record->pc].traits;
}

/* deferred.c */

/* Takes the current load if nothing can be wrong with it yet. */
bool gm_ptx_defer_load(gm_ptx_machine *machine, const uint32_t *offsets, uint32_t bytes);

/* Call this before any other access to shared memory is checked. */
void gm_ptx_record_deferred(gm_ptx_machine *machine);

/* Returns one lane for each offset, and gives its `groups` entry the lanes with that offset. */
uint32_t gm_ptx_group_lanes(const uint32_t *offsets, uint32_t lanes, uint32_t bytes,
                            uint32_t *groups);

/* copies.c */
void gm_ptx_note_copy(gm_ptx_machine *machine, unsigned lane, uint32_t offset, uint32_t bytes);

/* junk.c: follows junk into and out of the memory that `lanes` access at one address. */
void gm_ptx_access_junk(gm_ptx_machine *machine, const gm_ptx_request *request, gm_ptx_space space,
                        uint64_t address, uint32_t lanes);

/* report.c */

/* Counts one instance of a problem. */
void gm_ptx_note_problem(gm_ptx_machine *machine, gm_ptx_note note);
void gm_ptx_report_notes(const gm_ptx_machine *machine);
