/* Warp collectives: shuffles, votes, matches and reductions.
 *
 * Each lane stores its first source in the warp's `inputs`, and waits until all live lanes of its
 * mask have done so, perhaps at another instruction of the same kind. Then the form's `collective`
 * computes its result. A second result, if there is one, is in bit 32. */
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

struct gm_ptx_collective {
    const gm_ptx_mode *mode;
    const uint64_t *inputs;
    uint64_t junk;

    /* These belong to the lane whose result is being computed. */
    unsigned lane;
    uint32_t members; /* live ones only */
    uint64_t b;
    uint64_t c;
};

static uint64_t with_second(uint64_t first, bool second) {
    return (uint32_t)first | (uint64_t)second << 32;
}

/* The lane to read from, or -1 if that is out of range. */
static int shuffle_source(const gm_ptx_collective *group) {
    int lane = (int)group->lane;
    int distance = (int)(group->b & 31);
    int segment = (int)(group->c >> 8 & 31);
    int bound = (lane & segment) | ((int)(group->c & 31) & ~segment);
    gm_ptx_variant variant = group->mode->variant;
    int source = variant == GM_PTX_UP          ? lane - distance
                 : variant == GM_PTX_DOWN      ? lane + distance
                 : variant == GM_PTX_BUTTERFLY ? lane ^ distance
                                               : (lane & segment) | (distance & ~segment);
    bool is_in_range = variant == GM_PTX_UP ? source >= bound : source <= bound;
    return is_in_range ? source : -1;
}

static uint64_t shuffle(const gm_ptx_collective *group) {
    int source = shuffle_source(group);
    bool is_in_range = source >= 0;
    source = is_in_range ? source : (int)group->lane;
    return with_second(group->members >> source & 1 ? group->inputs[source] : group->junk,
                       is_in_range);
}

static uint64_t vote(const gm_ptx_collective *group) {
    uint32_t true_votes = gm_ptx_mask_of(group->inputs) & group->members;
    switch (group->mode->variant) {
    case GM_PTX_ALL:
        return true_votes == group->members;
    case GM_PTX_ANY:
        return true_votes != 0;
    case GM_PTX_UNIFORM:
        return true_votes == 0 || true_votes == group->members;
    default:
        return true_votes;
    }
}

static uint64_t match(const gm_ptx_collective *group) {
    uint32_t alike = gm_ptx_lanes_equal(group->inputs, group->members, group->inputs[group->lane]);
    bool all = alike == group->members;
    return group->mode->variant == GM_PTX_ANY ? alike : with_second(all ? alike : 0, all);
}

static uint64_t reduce(const gm_ptx_collective *group) {
    uint64_t result = group->inputs[group->lane];
    GM_PTX_EACH_LANE(lane, group->members & ~(1U << group->lane)) {
        result = (uint32_t)gm_ptx_combine(group->mode, result, group->inputs[lane]);
    }
    return result;
}

static uint64_t elect(const gm_ptx_collective *group) {
    unsigned leader = gm_ptx_first_lane(group->members);
    return with_second(leader, leader == group->lane);
}

/* Gives the active lanes their results. */
static void finish(gm_ptx_machine *machine) {
    const gm_ptx_instruction *instruction = machine->instruction;
    gm_ptx_warp *warp = machine->warp;
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_check_collective(machine, machine->active);
    }
    if (instruction->results.count == 0) {
        return;
    }
    gm_ptx_lanes scratch[2];
    bool has_more = instruction->sources.count >= 3;
    const uint64_t *b =
        has_more ? gm_ptx_read(machine, &machine->sources[1], scratch[0]) : warp->inputs;
    const uint64_t *c =
        has_more ? gm_ptx_read(machine, &machine->sources[2], scratch[1]) : warp->inputs;
    gm_ptx_collective group = {&instruction->mode, warp->inputs,
                               .junk = gm_random_next(&machine->random)};
    bool follows_junk = instruction->form->collective == shuffle && gm_ptx_is_checked(machine);
    gm_ptx_lanes firsts = {0};
    gm_ptx_lanes seconds = {0};
    GM_PTX_EACH_LANE(lane, machine->active) {
        group.members = warp->members[lane] & warp->alive;
        group.lane = lane;
        group.b = b[lane];
        group.c = c[lane];
        uint64_t both = instruction->form->collective(&group);
        firsts[lane] = (uint32_t)both;
        seconds[lane] = both >> 32;
        if (follows_junk) {
            gm_ptx_shuffle_junk(machine, lane,
                                seconds[lane] ? (unsigned)shuffle_source(&group) : lane);
        }
    }
    gm_ptx_write(machine, &machine->results[0], firsts,
                 warp->inputs_are_tainted ? GM_PTX_UNKNOWN_ORIGIN : GM_PTX_NO_ORIGIN);
    if (instruction->results.count > 1) {
        gm_ptx_write(machine, &machine->results[1], seconds, GM_PTX_NO_ORIGIN);
    }
}

static void store_inputs(gm_ptx_machine *machine, const uint64_t *masks) {
    gm_ptx_warp *warp = machine->warp;
    gm_ptx_lanes scratch;
    const uint64_t *values = gm_ptx_read(machine, machine->sources, scratch);
    warp->inputs_are_tainted |= gm_ptx_origin_of(machine, machine->sources) != GM_PTX_NO_ORIGIN;
    const gm_ptx_instruction *instruction = machine->instruction;
    bool is_ballot = instruction->form->collective == vote && instruction->mode.types[0].bits == 32;
    GM_PTX_EACH_LANE(lane, machine->active) {
        uint32_t mask = masks ? (uint32_t)masks[lane] : machine->active;
        /* The ISA leaves open what a lane outside its own mask does. Hardware masks a ballot. */
        warp->inputs[lane] = is_ballot && !(mask >> lane & 1) ? 0 : values[lane];
        warp->members[lane] = mask | 1U << lane;
    }
}

static bool is_same_kind(const gm_ptx_instruction *a, const gm_ptx_instruction *b) {
    return a->form == b->form && a->mode.variant == b->mode.variant &&
           a->mode.types[0].kind == b->mode.types[0].kind &&
           a->mode.types[0].bits == b->mode.types[0].bits;
}

/* The lanes that wait at instructions of the same kind as `path` does. */
static uint32_t lanes_at_same_kind(const gm_ptx_machine *machine, const gm_ptx_path *path) {
    const gm_ptx_instruction *code = machine->module->code.items;
    const gm_ptx_warp *warp = machine->warp;
    uint32_t lanes = 0;
    for (const gm_ptx_path *other = warp->paths; other < warp->paths + warp->path_count; other++) {
        if (other->state == GM_PTX_AWAITING_LANES &&
            is_same_kind(&code[other->pc - 1], &code[path->pc - 1])) {
            lanes |= other->lanes;
        }
    }
    return lanes;
}

static bool is_complete(const gm_ptx_warp *warp, unsigned lane, uint32_t present) {
    uint32_t wanted = warp->members[lane] & warp->alive;
    if ((wanted & ~present) != 0) {
        return false;
    }
    GM_PTX_EACH_LANE(other, wanted) {
        if ((warp->members[other] & warp->alive) != wanted) {
            return false;
        }
    }
    return true;
}

void gm_ptx_release_lanes(gm_ptx_machine *machine) {
    gm_ptx_warp *warp = machine->warp;
    size_t count = warp->path_count;
    uint32_t complete = 0;
    for (const gm_ptx_path *path = warp->paths; path < warp->paths + count; path++) {
        uint32_t present =
            path->state == GM_PTX_AWAITING_LANES ? lanes_at_same_kind(machine, path) : 0;
        GM_PTX_EACH_LANE(lane, path->lanes & present) {
            complete |= (uint32_t)is_complete(warp, lane, present) << lane;
        }
    }
    for (gm_ptx_path *path = warp->paths; complete && path < warp->paths + count; path++) {
        if (path->lanes & complete) {
            gm_ptx_path *freed = gm_ptx_split(machine, path, path->lanes & complete);
            freed->state = GM_PTX_READY;
            gm_ptx_select(machine, freed, &machine->module->code.items[freed->pc - 1]);
            finish(machine);
        }
    }
}

/* The mask is the last source. */
static void synchronize(gm_ptx_machine *machine) {
    gm_ptx_lanes scratch;
    const gm_ptx_operand *mask = &machine->sources[machine->instruction->sources.count - 1];
    const uint64_t *masks = gm_ptx_read(machine, mask, scratch);
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_check_masks(machine, masks);
    }
    store_inputs(machine, masks);
    uint32_t wanted = 0;
    GM_PTX_EACH_LANE(lane, machine->active) {
        wanted |= machine->warp->members[lane];
    }
    if ((wanted & machine->warp->alive) == machine->active) {
        finish(machine);
        return;
    }
    gm_ptx_split(machine, machine->path, machine->active)->state = GM_PTX_AWAITING_LANES;
    gm_ptx_release_lanes(machine);
}

/* The forms from before independent scheduling take whichever lanes are there. */
static void take_active(gm_ptx_machine *machine) {
    store_inputs(machine, NULL);
    finish(machine);
}

static void active_mask(gm_ptx_machine *machine) {
    gm_ptx_write_all(machine, machine->results, machine->active);
}

const gm_ptx_form gm_ptx_collective_forms[] = {
    {"bar", "warp sync", "w", .execute = synchronize},
    {"shfl", "sync up|down|bfly|idx b32", "=A| A w w w", .execute = synchronize,
     .collective = shuffle},
    {"shfl", "up|down|bfly|idx b32", "=A| A w w", .execute = take_active, .collective = shuffle},
    {"vote", "sync all|any|uni pred", "=p p w", .execute = synchronize, .collective = vote},
    {"vote", "sync ballot b32", "=A p w", .execute = synchronize, .collective = vote},
    {"vote", "all|any|uni pred", "=p p", .execute = take_active, .collective = vote},
    {"vote", "ballot b32", "=A p", .execute = take_active, .collective = vote},
    {"match", "sync any b32|b64", "=w+ A w", .execute = synchronize, .collective = match},
    {"match", "sync all b32|b64", "=w+| A w", .execute = synchronize, .collective = match},
    {"redux", "sync add|min|max u32|s32", "=A A w", .execute = synchronize, .collective = reduce},
    {"redux", "sync and|or|xor b32", "=A A w", .execute = synchronize, .collective = reduce},
    {"elect", "sync", "=w| w", .execute = synchronize, .collective = elect},
    {"activemask", "b32", "=A", .execute = active_mask},
    {0},
};
