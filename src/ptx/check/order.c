/* Happens-before among the threads of a launch.
 *
 * A barrier of the whole block and a collective of a warp only set times. Everything else passes
 * views: a fence takes a snapshot of what its thread knows, a later atomic or volatile store leaves
 * that at its word, and a thread that reads the word learns it. */
#include "base/size.h"
#include "ptx/check/checker.h"

enum {
    /* After a block's number, a key has a thread's index, or one of these. */
    FIRST_WARP = GM_PTX_MOST_WARPS * GM_PTX_LANES,
    WHOLE_BLOCK = FIRST_WARP + GM_PTX_MOST_WARPS,
    UNIT_BITS = 11,

    /* Added to a word's address to key the other clocks that it has in a block's `flags`. */
    FAR_FLAG = 1,
    OPEN_PHASE = 2,
    ENDED_PHASE = 3,

    NODES_PER_STEP = 64 /* visiting so many costs about as much as an instruction */
};

static uint64_t key_of(uint64_t block, uint32_t unit) {
    return block << UNIT_BITS | unit;
}

static void join(gm_ptx_machine *machine, gm_ptx_clock **clock, gm_ptx_clock *other) {
    assert(machine->checker);
    gm_ptx_clock_pool *pool = &machine->checker->clocks;
    gm_ptx_clock_join(pool, clock, other);
    machine->clock += pool->steps / NODES_PER_STEP;
    pool->steps %= NODES_PER_STEP;
}

static void join_view(gm_ptx_machine *machine, gm_ptx_view *view, const gm_ptx_view *other) {
    for (size_t i = 0; i < GM_PTX_CLOCKS_IN_VIEW; i++) {
        if (other->clocks[i] && other->clocks[i] != view->clocks[i]) {
            join(machine, &view->clocks[i], other->clocks[i]);
        }
    }
}

static void clear_view(gm_ptx_machine *machine, gm_ptx_view *view) {
    for (size_t i = 0; i < GM_PTX_CLOCKS_IN_VIEW; i++) {
        gm_ptx_clock_clear(&machine->checker->clocks, &view->clocks[i]);
    }
}

static void clear_views(gm_ptx_machine *machine, gm_ptx_warp_checks *warp) {
    GM_PTX_EACH_LANE(lane, warp->has_views ? GM_PTX_ALL_LANES : 0) {
        clear_view(machine, &warp->views[lane]);
    }
    warp->has_views = false;
}

/* A lane's view, for changing it. */
static gm_ptx_clock **own_clocks(const gm_ptx_machine *machine, unsigned lane) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    warp->has_views = true;
    return warp->views[lane].clocks;
}

/* Adds one of the lane's clocks, with the part that its whole block has, to `clock`. */
static void add_own(gm_ptx_machine *machine, gm_ptx_clock **clock, unsigned lane, size_t which) {
    join(machine, clock, machine->block->checks->view.clocks[which]);
    join(machine, clock, gm_ptx_warp_checks_of(machine)->views[lane].clocks[which]);
}

void gm_ptx_order_reset(gm_ptx_machine *machine, gm_ptx_block_checks *block) {
    block->start_time = block->barrier_time = gm_ptx_tick(machine);
    clear_view(machine, &block->view);
    for (size_t i = 0; i < GM_PTX_BARRIERS; i++) {
        clear_view(machine, &block->arrivals[i]);
    }
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        clear_views(machine, &block->warps[i]);
        block->warps[i].has_only_polled = false;
    }
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&block->flags, entry));) {
        gm_ptx_clock *clock = entry->pointer;
        gm_ptx_clock_clear(&machine->checker->clocks, &clock);
    }
    machine->allowance.bytes += block->flags.capacity * sizeof(gm_map_entry);
    gm_map_free(&block->flags);
    block->flags = (gm_map){0};
}

static bool covers(gm_ptx_times times, const gm_ptx_record *record, bool is_store) {
    return record->time < (is_store ? times.stores : times.loads);
}

static uint32_t lanes_unknown_to(const gm_ptx_clock *clock, const gm_ptx_record *record,
                                 bool is_store, uint32_t lanes) {
    if (!clock || lanes == 0) {
        return lanes;
    }
    uint64_t block = key_of(record->block, 0);
    if (covers(gm_ptx_clock_get(clock, block + WHOLE_BLOCK), record, is_store) ||
        covers(gm_ptx_clock_get(clock, block + FIRST_WARP + record->warp), record, is_store)) {
        return 0;
    }
    GM_PTX_EACH_LANE(lane, lanes) {
        uint64_t key = block + (uint64_t)record->warp * GM_PTX_LANES + lane;
        lanes &= ~((uint32_t)covers(gm_ptx_clock_get(clock, key), record, is_store) << lane);
    }
    return lanes;
}

uint32_t gm_ptx_unordered_lanes(const gm_ptx_machine *machine, const gm_ptx_record *record,
                                bool is_store, unsigned lane) {
    const gm_ptx_block_checks *block = machine->block->checks;
    const gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    uint32_t lanes = record->lanes;
    if (record->is_pending) {
        return lanes;
    }
    bool is_near = record->block == machine->block->number;
    if (is_near && record->time < block->barrier_time) {
        return 0;
    }
    if (is_near && record->warp == machine->warp->index) {
        lanes &= covers(warp->all_lanes, record, is_store) ? 0 : ~(1U << lane);
        GM_PTX_EACH_LANE(other, lanes) {
            lanes &= ~((uint32_t)covers(warp->lanes[lane][other], record, is_store) << other);
        }
    }
    lanes = lanes_unknown_to(block->view.clocks[GM_PTX_KNOWN], record, is_store, lanes);
    return lanes_unknown_to(warp->views[lane].clocks[GM_PTX_KNOWN], record, is_store, lanes);
}

/* Adds all that happens before the lane's next instruction to `clock`. */
static void add_snapshot(gm_ptx_machine *machine, gm_ptx_clock **clock, unsigned lane) {
    gm_ptx_clock_pool *pool = &machine->checker->clocks;
    const gm_ptx_block_checks *block = machine->block->checks;
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    uint64_t key = key_of(machine->block->number, 0);
    uint32_t barrier = block->barrier_time;
    uint32_t now = gm_ptx_tick(machine);
    gm_ptx_clock *own = NULL;
    if (barrier > block->start_time) {
        gm_ptx_clock_raise(pool, &own, key + WHOLE_BLOCK, (gm_ptx_times){barrier, barrier});
    }
    if (warp->all_lanes.loads > barrier) {
        gm_ptx_clock_raise(pool, &own, key + FIRST_WARP + machine->warp->index, warp->all_lanes);
    }
    key += (uint64_t)machine->warp->index * GM_PTX_LANES;
    for (unsigned other = 0; other < GM_PTX_LANES; other++) {
        gm_ptx_times times = other == lane ? (gm_ptx_times){now, now} : warp->lanes[lane][other];
        if (times.loads > gm_max(barrier, warp->all_lanes.stores)) {
            gm_ptx_clock_raise(pool, &own, key + other, times);
        }
    }
    add_own(machine, &own, lane, GM_PTX_KNOWN);
    join(machine, clock, own);
    gm_ptx_clock_clear(pool, &own);
}

static void fence(gm_ptx_machine *machine, uint32_t lanes) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    bool is_far = mode->scope != GM_PTX_BLOCK_SCOPE;
    GM_PTX_EACH_LANE(lane, lanes) {
        gm_ptx_clock **own = own_clocks(machine, lane);
        if (mode->order != GM_PTX_RELEASE) {
            add_own(machine, &own[GM_PTX_KNOWN], lane,
                    is_far ? GM_PTX_OBSERVED_FAR : GM_PTX_OBSERVED_NEAR);
        }
        if (mode->order != GM_PTX_ACQUIRE) {
            add_snapshot(machine, &own[GM_PTX_FENCED_NEAR], lane);
            join(machine, &own[GM_PTX_FENCED_FAR], is_far ? own[GM_PTX_FENCED_NEAR] : NULL);
        }
    }
}

/* A warp that spins on flags with a fence and a vote in each round, as decoupled look-back does,
 * shares its views anyway. Then one lane's fence serves for all. */
void gm_ptx_order_fence(gm_ptx_machine *machine) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    uint32_t alive = machine->warp->alive;
    if (machine->active != alive) {
        fence(machine, machine->active);
        return;
    }
    if (warp->has_only_polled && warp->all_lanes.loads > warp->fence_time) {
        gm_ptx_order_lanes(machine, alive, false);
        fence(machine, 1U << gm_ptx_first_lane(alive));
        gm_ptx_order_lanes(machine, alive, false);
    } else {
        fence(machine, alive);
    }
    warp->has_only_polled = machine->instruction->mode.order != GM_PTX_ACQUIRE;
    warp->fence_time = machine->checker->now;
}

static void leave_at(gm_ptx_machine *machine, gm_map *flags, uint64_t key, gm_ptx_clock *clock) {
    gm_map_entry *entry = clock ? gm_ptx_insert(&machine->allowance, flags, key) : NULL;
    if (entry) {
        gm_ptx_clock *held = entry->pointer;
        join(machine, &held, clock);
        entry->pointer = held;
    }
}

/* An access of block scope to global memory neither gives to other blocks nor takes from them. */
static gm_map *far_flags(const gm_ptx_machine *machine, gm_ptx_space space) {
    if (space == GM_PTX_SHARED) {
        return &machine->block->checks->flags;
    }
    return machine->instruction->mode.scope == GM_PTX_BLOCK_SCOPE ? NULL : &machine->checker->flags;
}

void gm_ptx_order_release(gm_ptx_machine *machine, unsigned lane, gm_ptx_space space,
                          uint64_t word) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_clock *near = NULL;
    gm_ptx_clock *far = NULL;
    if (mode->order == GM_PTX_RELEASE || mode->order == GM_PTX_ACQUIRE_RELEASE) {
        add_snapshot(machine, &near, lane);
        join(machine, &far, mode->scope != GM_PTX_BLOCK_SCOPE ? near : NULL);
    }
    add_own(machine, &near, lane, GM_PTX_FENCED_NEAR);
    add_own(machine, &far, lane, GM_PTX_FENCED_FAR);
    leave_at(machine, &machine->block->checks->flags, word, near);
    gm_map *flags = far_flags(machine, space);
    if (flags) {
        leave_at(machine, flags, word + FAR_FLAG, far);
    }
    gm_ptx_clock_clear(&machine->checker->clocks, &near);
    gm_ptx_clock_clear(&machine->checker->clocks, &far);
}

/* Only an access that is marked relaxed needs a fence after it. CUDA's own last-block reduction has
 * none after its atomic, and code like it is everywhere. But a lock that is taken with a fence of
 * block scope learns nothing from other blocks. */
void gm_ptx_order_acquire(gm_ptx_machine *machine, unsigned lane, gm_ptx_space space,
                          uint64_t word) {
    const gm_map *flags = far_flags(machine, space);
    gm_ptx_clock *near = gm_map_pointer(&machine->block->checks->flags, word);
    gm_ptx_clock *far = flags ? gm_map_pointer(flags, word + FAR_FLAG) : NULL;
    if (!near && !far) {
        return;
    }
    gm_ptx_clock **own = own_clocks(machine, lane);
    uint8_t order = machine->instruction->mode.order;
    bool needs_fence = order == GM_PTX_RELAXED || order == GM_PTX_RELEASE;
    gm_ptx_clock **learned = &own[needs_fence ? GM_PTX_OBSERVED_FAR : GM_PTX_KNOWN];
    bool is_held_back = space != GM_PTX_SHARED && machine->instruction->traits.needs_far_fence;
    join(machine, is_held_back ? &own[GM_PTX_OBSERVED_FAR] : learned, far);
    join(machine, learned, near);
    join(machine, &own[GM_PTX_OBSERVED_NEAR], needs_fence ? near : NULL);
    join(machine, &own[GM_PTX_FENCED_FAR], far);
}

static void order_some_lanes(gm_ptx_warp_checks *warp, uint32_t lanes, gm_ptx_times times) {
    gm_ptx_times known[GM_PTX_LANES] = {{0}};
    GM_PTX_EACH_LANE(lane, lanes) {
        for (size_t other = 0; other < GM_PTX_LANES; other++) {
            gm_ptx_times own = warp->lanes[lane][other];
            known[other].loads = own.loads > known[other].loads ? own.loads : known[other].loads;
            known[other].stores =
                own.stores > known[other].stores ? own.stores : known[other].stores;
        }
    }
    GM_PTX_EACH_LANE(lane, lanes) {
        known[lane] = (gm_ptx_times){times.loads, times.stores ? times.stores : known[lane].stores};
    }
    GM_PTX_EACH_LANE(lane, lanes) {
        memcpy(warp->lanes[lane], known, sizeof known);
    }
}

void gm_ptx_order_lanes(gm_ptx_machine *machine, uint32_t lanes, bool orders_stores) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    uint32_t now = gm_ptx_tick(machine);
    if (lanes == machine->warp->alive) {
        warp->all_lanes = (gm_ptx_times){now, orders_stores ? now : warp->all_lanes.stores};
    } else {
        order_some_lanes(warp, lanes, (gm_ptx_times){now, orders_stores ? now : 0});
    }
    if (warp->has_views) {
        gm_ptx_view all = {{0}};
        GM_PTX_EACH_LANE(lane, lanes) {
            join_view(machine, &all, &warp->views[lane]);
        }
        /* Even a shuffle orders the stores that a lane has fenced. */
        join(machine, &all.clocks[GM_PTX_KNOWN],
             orders_stores ? NULL : all.clocks[GM_PTX_FENCED_NEAR]);
        GM_PTX_EACH_LANE(lane, lanes) {
            clear_view(machine, &warp->views[lane]);
            join_view(machine, &warp->views[lane], &all);
        }
        clear_view(machine, &all);
    }
}

void gm_ptx_order_arrival(gm_ptx_machine *machine, unsigned number) {
    gm_ptx_view *arrivals = &machine->block->checks->arrivals[number];
    unsigned lane = gm_ptx_first_lane(machine->warp->alive);
    gm_ptx_order_lanes(machine, machine->warp->alive, true);
    join_view(machine, arrivals, &gm_ptx_warp_checks_of(machine)->views[lane]);
    add_snapshot(machine, &arrivals->clocks[GM_PTX_KNOWN], lane);
}

static void order_whole_block(gm_ptx_machine *machine) {
    gm_ptx_block_checks *block = machine->block->checks;
    block->barrier_time = gm_ptx_tick(machine);
    block->deferred.count = 0;
    block->has_open_stores = false;
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        gm_ptx_warp_checks *warp = &block->warps[i];
        GM_PTX_EACH_LANE(lane, warp->has_views ? GM_PTX_ALL_LANES : 0) {
            join_view(machine, &block->view, &warp->views[lane]);
        }
        clear_views(machine, warp);
        block->has_open_stores |= warp->copies.count > 0;
        warp->workers = 0;
    }
}

void gm_ptx_order_barrier(gm_ptx_machine *machine, unsigned number) {
    gm_ptx_block *block = machine->block;
    gm_ptx_view *arrivals = &block->checks->arrivals[number];
    gm_ptx_barrier barrier = block->barriers[number];
    bool is_for_all = barrier.expected_warps == 0 || barrier.expected_warps >= machine->warp_count;
    if (is_for_all && barrier.waiting_warps == block->warps_alive) {
        join_view(machine, &block->checks->view, arrivals);
        order_whole_block(machine);
        clear_view(machine, arrivals);
        return;
    }
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        const gm_ptx_warp *warp = &block->warps[i];
        for (const gm_ptx_path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
            bool wakes = path->state == GM_PTX_AWAITING_BLOCK && path->barrier == number;
            GM_PTX_EACH_LANE(lane, wakes ? path->lanes : 0) {
                block->checks->warps[i].has_views = true;
                join_view(machine, &block->checks->warps[i].views[lane], arrivals);
            }
        }
    }
    clear_view(machine, arrivals);
}

void gm_ptx_order_phase_arrival(gm_ptx_machine *machine, unsigned lane, uint32_t offset) {
    gm_ptx_clock *given = NULL;
    if (machine->instruction->mode.order == GM_PTX_RELAXED) {
        add_own(machine, &given, lane, GM_PTX_FENCED_NEAR);
    } else {
        add_snapshot(machine, &given, lane);
    }
    leave_at(machine, &machine->block->checks->flags, offset + OPEN_PHASE, given);
    gm_ptx_clock_clear(&machine->checker->clocks, &given);
}

void gm_ptx_order_phase_end(gm_ptx_machine *machine, uint32_t offset) {
    gm_map *flags = &machine->block->checks->flags;
    leave_at(machine, flags, offset + ENDED_PHASE, gm_map_pointer(flags, offset + OPEN_PHASE));
}

void gm_ptx_order_phase_wait(gm_ptx_machine *machine, unsigned lane, uint32_t offset) {
    join(machine, &own_clocks(machine, lane)[GM_PTX_KNOWN],
         gm_map_pointer(&machine->block->checks->flags, offset + ENDED_PHASE));
}
