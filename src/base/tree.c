/* A treap whose priorities are hashes of the keys, so its shape depends on the keys alone. */
#include "base/tree.h"

#include <assert.h>
#include <stddef.h>

#include "base/random.h"

static gm_tree_node **child_towards(gm_tree_node *node, uint64_t key) {
    return key < node->key ? &node->left : &node->right;
}

void gm_tree_insert(gm_tree *tree, gm_tree_node *node) {
    uint64_t priority = gm_mix(node->key);
    gm_tree_node **link = &tree->root;
    while (*link && gm_mix((*link)->key) > priority) {
        link = child_towards(*link, node->key);
    }
    gm_tree_node *rest = *link;
    gm_tree_node **below = &node->left;
    gm_tree_node **above = &node->right;
    while (rest) {
        assert(rest->key != node->key);
        if (rest->key < node->key) {
            *below = rest;
            below = &rest->right;
            rest = rest->right;
        } else {
            *above = rest;
            above = &rest->left;
            rest = rest->left;
        }
    }
    *below = NULL;
    *above = NULL;
    *link = node;
}

void gm_tree_remove(gm_tree *tree, gm_tree_node *node) {
    gm_tree_node **link = &tree->root;
    while (*link != node) {
        assert(*link != NULL);
        link = child_towards(*link, node->key);
    }
    gm_tree_node *below = node->left;
    gm_tree_node *above = node->right;
    while (below && above) {
        if (gm_mix(below->key) > gm_mix(above->key)) {
            *link = below;
            link = &below->right;
            below = below->right;
        } else {
            *link = above;
            link = &above->left;
            above = above->left;
        }
    }
    *link = below ? below : above;
}

void *gm_tree_floor(const gm_tree *tree, uint64_t key) {
    gm_tree_node *best = NULL;
    for (gm_tree_node *node = tree->root; node; node = *child_towards(node, key)) {
        if (node->key <= key) {
            best = node;
        }
    }
    return best;
}

void *gm_tree_ceiling(const gm_tree *tree, uint64_t key) {
    gm_tree_node *best = NULL;
    for (gm_tree_node *node = tree->root; node;) {
        if (node->key >= key) {
            best = node;
            node = node->left;
        } else {
            node = node->right;
        }
    }
    return best;
}
