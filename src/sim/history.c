#include "sim/history.h"

#include <stdlib.h>

#include "base/size.h"

static bool precedes(const gm_record *one, const gm_record *other) {
    if (one->extent.first != other->extent.first) {
        return one->extent.first < other->extent.first;
    }
    return one->slot != other->slot ? one->slot < other->slot : one->id < other->id;
}

static bool outranks(const gm_record *one, const gm_record *other) {
    return gm_mix(one->id) > gm_mix(other->id);
}

static gm_record *refresh(gm_record *node) {
    uint64_t below = gm_max(node->left ? node->left->end : 0, node->right ? node->right->end : 0);
    node->end = gm_max(node->extent.end, below);
    if (node->frontier) {
        free(node->frontier);
        node->frontier = NULL;
    }
    return node;
}

static void split(gm_record *node, const gm_record *at, gm_record **before, gm_record **after) {
    if (node == NULL) {
        *before = NULL;
        *after = NULL;
    } else if (precedes(node, at)) {
        split(node->right, at, &node->right, after);
        *before = refresh(node);
    } else {
        split(node->left, at, before, &node->left);
        *after = refresh(node);
    }
}

static gm_record *join(gm_record *before, gm_record *after) {
    if (before == NULL || after == NULL) {
        return before ? before : after;
    }
    if (outranks(before, after)) {
        before->right = join(before->right, after);
        return refresh(before);
    }
    after->left = join(before, after->left);
    return refresh(after);
}

void gm_history_insert(gm_record **root, gm_record *record) {
    gm_record *node = *root;
    if (node && outranks(node, record)) {
        gm_history_insert(precedes(record, node) ? &node->left : &node->right, record);
        refresh(node);
    } else {
        split(node, record, &record->left, &record->right);
        *root = refresh(record);
    }
}

void gm_history_remove(gm_record **root, gm_record *record) {
    gm_record *node = *root;
    if (node == record) {
        *root = join(node->left, node->right);
        node->left = NULL;
        node->right = NULL;
    } else {
        gm_history_remove(precedes(record, node) ? &node->left : &node->right, record);
    }
    refresh(node);
}

gm_record *gm_history_next(gm_record *root, gm_extent extent, const gm_record *previous) {
    for (gm_record *node = root; node && node->end > extent.first; node = node->right) {
        if (precedes(previous, node)) {
            gm_record *found = gm_history_next(node->left, extent, previous);
            if (found || node->extent.first >= extent.end) {
                return found;
            }
            if (node->extent.end > extent.first) {
                return node;
            }
        }
    }
    return NULL;
}
