#include "sim/ranges.h"

#include <stdlib.h>

#include "base/size.h"

/* It starts at node.key. */
typedef struct {
    gm_tree_node node;
    uint64_t end;
} range;

static range *insert(gm_ranges *set, gm_extent extent) {
    range *made = malloc(sizeof *made);
    if (made) {
        *made = (range){.node.key = extent.first, .end = extent.end};
        gm_tree_insert(&set->tree, &made->node);
    }
    return made;
}

static void erase(gm_ranges *set, range *unwanted) {
    gm_tree_remove(&set->tree, &unwanted->node);
    free(unwanted);
}

bool gm_ranges_add(gm_ranges *set, gm_extent extent) {
    if (extent.first >= extent.end) {
        return true;
    }
    range *grown = gm_tree_floor(&set->tree, extent.first);
    if (grown == NULL || grown->end < extent.first) {
        grown = insert(set, extent);
    }
    if (grown == NULL) {
        return false;
    }
    grown->end = gm_max(grown->end, extent.end);
    for (range *next; (next = gm_tree_ceiling(&set->tree, grown->node.key + 1)) &&
                      next->node.key <= grown->end;) {
        grown->end = gm_max(grown->end, next->end);
        erase(set, next);
    }
    return true;
}

bool gm_ranges_remove(gm_ranges *set, gm_extent extent) {
    if (extent.first >= extent.end) {
        return true;
    }
    for (range *last;
         (last = gm_tree_floor(&set->tree, extent.end - 1)) && last->end > extent.first;) {
        if (last->end > extent.end && !insert(set, (gm_extent){extent.end, last->end})) {
            return false;
        }
        if (last->node.key < extent.first) {
            last->end = extent.first;
        } else {
            erase(set, last);
        }
    }
    return true;
}

gm_extent gm_ranges_first_in(const gm_ranges *set, gm_extent within) {
    const range *found = gm_tree_floor(&set->tree, within.first);
    if (found == NULL || found->end <= within.first) {
        found = gm_tree_ceiling(&set->tree, within.first);
    }
    if (found == NULL || found->node.key >= within.end) {
        return (gm_extent){within.end, within.end};
    }
    return (gm_extent){gm_max(found->node.key, within.first), gm_min(found->end, within.end)};
}

gm_extent gm_ranges_first_gap(const gm_ranges *set, gm_extent within) {
    gm_extent present = gm_ranges_first_in(set, within);
    if (present.first > within.first) {
        return (gm_extent){within.first, present.first};
    }
    within.first = present.end;
    return (gm_extent){within.first, gm_ranges_first_in(set, within).first};
}

void gm_ranges_free(gm_ranges *set) {
    while (set->tree.root) {
        erase(set, (range *)set->tree.root);
    }
}
