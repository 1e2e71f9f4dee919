/* An ordered set of nodes with distinct 64-bit keys. A node is the first member of a struct that
 * the caller owns, so nothing here allocates. A zeroed tree is empty. It has no lock. */
#pragma once

#include <stdint.h>

typedef struct gm_tree_node {
    uint64_t key;
    struct gm_tree_node *left;
    struct gm_tree_node *right;
} gm_tree_node;

typedef struct {
    gm_tree_node *root;
} gm_tree;

void gm_tree_insert(gm_tree *tree, gm_tree_node *node);
void gm_tree_remove(gm_tree *tree, gm_tree_node *node);

/* The node with the greatest key at or below `key`, or NULL. */
void *gm_tree_floor(const gm_tree *tree, uint64_t key);

/* The node with the least key at or above `key`, or NULL. */
void *gm_tree_ceiling(const gm_tree *tree, uint64_t key);
