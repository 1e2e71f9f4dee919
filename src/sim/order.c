/* A vector clock is a radix tree of immutable nodes, most of which are shared. Each node records
 * the wait that created it, and any moment after that wait already includes the node's contents. So
 * a merge descends only where both sides have changed, however many streams there are. */
#include "sim/order.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum {
    BITS = 4,
    FAN = 1 << BITS
};

/* A node may be shorter than its position requires. It then holds that position's first slots. */
struct gm_vector {
    uint64_t owners;
    uint64_t made_at;
    uint32_t maker; /* a slot */
    uint32_t height;
    union {
        uint64_t known[FAN]; /* at height 0 */
        gm_vector *parts[FAN];
    };
};

/* One wait, in one view. */
typedef struct {
    const gm_slots *slots;
    const gm_moment *waiter;
    const gm_moment *awaited;
    gm_view view;
    uint64_t serial;
    bool failed;
} merger;

static gm_vector *retain(gm_vector *vector) {
    if (vector) {
        vector->owners++;
    }
    return vector;
}

static void release(gm_vector *vector);

static void release_parts(const gm_vector *vector) {
    for (size_t i = 0; vector->height > 0 && i < FAN; i++) {
        release(vector->parts[i]);
    }
}

static void release(gm_vector *vector) {
    if (vector && --vector->owners == 0) {
        release_parts(vector);
        free(vector);
    }
}

gm_moment gm_moment_copy(gm_moment moment) {
    retain(moment.waited[GM_VISIBLE]);
    retain(moment.waited[GM_REAL]);
    return moment;
}

void gm_moment_clear(gm_moment *moment) {
    release(moment->waited[GM_VISIBLE]);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not follow the counts. */
    release(moment->waited[GM_REAL]);
    *moment = (gm_moment){0};
}

static uint64_t slots_in_part(uint32_t height) {
    return UINT64_C(1) << (BITS * height);
}

bool gm_moment_knows(const gm_moment *moment, uint32_t slot, uint64_t serial, gm_view view) {
    if (serial <= moment->all_before[view]) {
        return true;
    }
    if (slot == moment->slot) {
        return moment->tick >= serial;
    }
    const gm_vector *node = moment->waited[view];
    while (node && slot < slots_in_part(node->height + 1)) {
        if (node->height == 0) {
            return node->known[slot] >= serial;
        }
        uint32_t shift = BITS * node->height;
        node = node->parts[slot >> shift];
        slot &= (1U << shift) - 1;
    }
    return false;
}

/* A stream that takes a slot over does not inherit what the last one had waited for. */
static bool follows_wait(const gm_slots *slots, const gm_moment *moment, uint32_t slot,
                         uint64_t serial, gm_view view) {
    return serial <= moment->all_before[view] ||
           (serial >= slots->items[slot].opened_at && gm_moment_knows(moment, slot, serial, view));
}

bool gm_moment_covers(const gm_slots *slots, const gm_moment *waiter, const gm_moment *awaited,
                      gm_view view) {
    return follows_wait(slots, waiter, awaited->slot, awaited->tick, view);
}

static bool is_known_to(const merger *self, const gm_vector *node, const gm_moment *moment) {
    return node == NULL ||
           follows_wait(self->slots, moment, node->maker, node->made_at, self->view);
}

static gm_vector *part_of(gm_vector *node, uint32_t height, size_t index) {
    if (node && node->height == height) {
        return node->parts[index];
    }
    return index == 0 ? node : NULL;
}

/* Takes the draft's parts. */
static gm_vector *make_node(merger *self, gm_vector draft) {
    gm_vector *node = malloc(sizeof *node);
    if (node == NULL) {
        release_parts(&draft);
        self->failed = true;
        return NULL;
    }
    *node = draft;
    node->owners = 1;
    node->maker = self->waiter->slot;
    node->made_at = self->serial;
    return node;
}

static bool is_alike(const gm_vector *one, const gm_vector *other) {
    return one->height == other->height && memcmp(one->known, other->known, sizeof one->known) == 0;
}

static gm_vector *merge(merger *self, gm_vector *ours, gm_vector *theirs) {
    if (ours == theirs || is_known_to(self, theirs, self->waiter)) {
        return retain(ours);
    }
    if (is_known_to(self, ours, self->awaited)) {
        return retain(theirs);
    }
    gm_vector draft = {.height = (uint32_t)gm_max(ours->height, theirs->height)};
    for (size_t i = 0; i < FAN; i++) {
        if (draft.height == 0) {
            draft.known[i] = gm_max(ours->known[i], theirs->known[i]);
        } else {
            draft.parts[i] =
                merge(self, part_of(ours, draft.height, i), part_of(theirs, draft.height, i));
        }
    }
    gm_vector *same = is_alike(&draft, theirs) ? theirs : ours;
    if (is_alike(&draft, same)) {
        release_parts(&draft);
        return retain(same);
    }
    return make_node(self, draft);
}

/* Returns a copy of the vector with the slot advanced to the awaited moment. */
static gm_vector *advance(merger *self, gm_vector *node, uint64_t slot) {
    gm_vector draft = {.height = node ? node->height : 0};
    while (slot >= slots_in_part(draft.height + 1)) {
        draft.height++;
    }
    if (draft.height == 0) {
        draft = node ? *node : draft;
        draft.known[slot] = gm_max(draft.known[slot], self->awaited->tick);
        return make_node(self, draft);
    }
    uint64_t size = slots_in_part(draft.height);
    for (size_t i = 0; i < FAN; i++) {
        gm_vector *part = part_of(node, draft.height, i);
        draft.parts[i] = i == slot / size ? advance(self, part, slot % size) : retain(part);
    }
    return make_node(self, draft);
}

static bool has_one_order(const gm_moment *moment) {
    return moment->waited[GM_VISIBLE] == moment->waited[GM_REAL] &&
           moment->all_before[GM_VISIBLE] == moment->all_before[GM_REAL];
}

static gm_vector *vector_after(merger *self) {
    gm_vector *both =
        merge(self, self->waiter->waited[self->view], self->awaited->waited[self->view]);
    gm_vector *after = advance(self, both, self->awaited->slot);
    release(both);
    return after;
}

bool gm_moment_wait(const gm_slots *slots, gm_moment *waiter, const gm_moment *awaited, bool hidden,
                    uint64_t serial) {
    assert(serial > waiter->tick && serial > awaited->tick);
    merger self = {slots, waiter, awaited, .serial = serial};
    gm_moment next = gm_moment_copy(*waiter);
    /* Until a hidden wait sets them apart, the two orders share one vector. */
    bool shares = !hidden && has_one_order(waiter) && has_one_order(awaited);
    for (self.view = hidden ? GM_REAL : GM_VISIBLE; self.view < GM_VIEWS; self.view++) {
        if (!gm_moment_covers(slots, waiter, awaited, self.view)) {
            release(next.waited[self.view]);
            next.waited[self.view] = shares && self.view == GM_REAL
                                         ? retain(next.waited[GM_VISIBLE])
                                         : vector_after(&self);
            next.all_before[self.view] =
                gm_max(waiter->all_before[self.view], awaited->all_before[self.view]);
            next.tick = serial;
        }
    }
    if (self.failed) {
        gm_moment_clear(&next);
        return false;
    }
    gm_moment_clear(waiter);
    *waiter = next;
    return true;
}

void gm_moment_wait_for_all(gm_moment *waiter, bool hidden, uint64_t serial) {
    for (gm_view view = hidden ? GM_REAL : GM_VISIBLE; view < GM_VIEWS; view++) {
        release(waiter->waited[view]);
        waiter->waited[view] = NULL;
        waiter->all_before[view] = serial;
    }
    waiter->tick = serial;
}
