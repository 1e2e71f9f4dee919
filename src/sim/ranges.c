/* A set is its boundaries in a randomized search tree: an address is in it if an odd number of them
 * lie at or below it. A node's address is relative to its parent's, and a node with several owners
 * is copied before it changes, so that sets can share a subtree at different addresses. */
#include "sim/ranges.h"

#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"

typedef struct gm_boundary {
    gm_ranges below;
    gm_ranges above;
    uint64_t count; /* in the subtree */
    uint64_t owners;
} boundary;

static uint64_t count_of(gm_ranges set) {
    return set.root ? set.root->count : 0;
}

static gm_ranges moved(gm_ranges set, uint64_t distance) {
    return (gm_ranges){set.root, set.at + distance};
}

static gm_ranges shared(gm_ranges set) {
    if (set.root) {
        set.root->owners++;
    }
    return set;
}

void gm_ranges_free(gm_ranges *set) {
    if (set->root && --set->root->owners == 0) {
        gm_ranges_free(&set->root->below);
        gm_ranges_free(&set->root->above);
        free(set->root);
    }
    *set = (gm_ranges){0};
}

/* The functions with `ok` take the trees that they are given. For want of memory they clear it and
 * lose boundaries. */

static gm_ranges new_node(uint64_t at, const boundary *like, bool *ok) {
    boundary *made = malloc(sizeof *made);
    if (made) {
        *made = (boundary){shared(like->below), shared(like->above), like->count, .owners = 1};
    }
    *ok &= made != NULL;
    return (gm_ranges){made, at};
}

static gm_ranges with_own_root(gm_ranges set, bool *ok) {
    if (set.root == NULL || set.root->owners == 1) {
        return set;
    }
    set.root->owners--;
    return new_node(set.at, set.root, ok);
}

static gm_ranges with_child(gm_ranges set, gm_ranges *place, gm_ranges child) {
    *place = moved(child, -set.at);
    set.root->count = 1 + count_of(set.root->below) + count_of(set.root->above);
    return set;
}

/* Gives the boundaries below the address, and leaves the others in `rest`. */
static gm_ranges split(gm_ranges set, uint64_t address, gm_ranges *rest, bool *ok) {
    set = with_own_root(set, ok);
    boundary *node = set.root;
    if (node == NULL) {
        *rest = set;
        return set;
    }
    if (set.at < address) {
        return with_child(set, &node->above, split(moved(node->above, set.at), address, rest, ok));
    }
    gm_ranges front = split(moved(node->below, set.at), address, rest, ok);
    *rest = with_child(set, &node->below, *rest);
    return front;
}

static gm_ranges join(gm_ranges front, gm_ranges back, bool *ok) {
    if (front.root == NULL || back.root == NULL) {
        return front.root ? front : back;
    }
    uint64_t count = count_of(front) + count_of(back);
    bool front_on_top = gm_mix(gm_mix(front.at + count) + back.at) % count < count_of(front);
    gm_ranges top = with_own_root(front_on_top ? front : back, ok);
    if (top.root == NULL) {
        return front_on_top ? back : front;
    }
    gm_ranges *side = front_on_top ? &top.root->above : &top.root->below;
    gm_ranges inner = moved(*side, top.at);
    return with_child(top, side, front_on_top ? join(inner, back, ok) : join(front, inner, ok));
}

/* Whether the address is in the set. `next` is the first boundary above it, or UINT64_MAX. */
static bool holds(gm_ranges set, uint64_t address, uint64_t *next) {
    uint64_t passed = 0;
    *next = UINT64_MAX;
    while (set.root) {
        if (set.at <= address) {
            passed += count_of(set.root->below) + 1;
            set = moved(set.root->above, set.at);
        } else {
            *next = set.at;
            set = moved(set.root->below, set.at);
        }
    }
    return passed % 2 == 1;
}

/* Makes sure that what comes after the last boundary, from the address on, is in the set or not. */
static gm_ranges continued(gm_ranges set, uint64_t address, bool is_in, bool *ok) {
    if ((count_of(set) % 2 == 1) == is_in) {
        return set;
    }
    return join(set, new_node(address, &(boundary){.count = 1}, ok), ok);
}

/* `inside` has the new boundaries that lie strictly within the extent. */
static void replace(gm_ranges *set, gm_extent extent, bool starts_in, gm_ranges inside, bool *ok) {
    gm_ranges back;
    gm_ranges front = split(*set, extent.first, &back, ok);
    gm_ranges old = split(back, extent.end + 1, &back, ok);
    bool end_is_in = (count_of(front) + count_of(old)) % 2 == 1;
    gm_ranges_free(&old);
    front = join(continued(front, extent.first, starts_in, ok), inside, ok);
    *set = join(continued(front, extent.end, end_is_in, ok), back, ok);
}

bool gm_ranges_add(gm_ranges *set, gm_extent extent) {
    bool ok = true;
    uint64_t next;
    if (extent.first < extent.end && (!holds(*set, extent.first, &next) || next < extent.end)) {
        replace(set, extent, true, (gm_ranges){0}, &ok);
    }
    return ok;
}

bool gm_ranges_copy(gm_ranges *to, uint64_t first, const gm_ranges *from, gm_extent extent) {
    if (extent.first >= extent.end) {
        return true;
    }
    bool ok = true;
    gm_ranges back;
    gm_ranges front = split(shared(*from), extent.first + 1, &back, &ok);
    gm_ranges inside = split(back, extent.end, &back, &ok);
    bool starts_in = count_of(front) % 2 == 1;
    gm_ranges_free(&front);
    gm_ranges_free(&back);
    uint64_t distance = first - extent.first;
    replace(to, (gm_extent){first, extent.end + distance}, starts_in, moved(inside, distance), &ok);
    return ok;
}

static gm_extent first_part(const gm_ranges *set, gm_extent within, bool is_in) {
    uint64_t next;
    if (holds(*set, within.first, &next) != is_in) {
        within.first = gm_min(next, within.end);
        holds(*set, within.first, &next);
    }
    return (gm_extent){within.first, gm_min(next, within.end)};
}

gm_extent gm_ranges_first_in(const gm_ranges *set, gm_extent within) {
    return first_part(set, within, true);
}

gm_extent gm_ranges_first_gap(const gm_ranges *set, gm_extent within) {
    return first_part(set, within, false);
}
