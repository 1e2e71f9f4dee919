/* A resource whose placement is decided by the user's own code, such as a script's.
 *
 * That code takes blocks from the inner resource and hands out pieces of them. The resource checks
 * each piece, makes a block of it, and keeps the whole block alive meanwhile. It calls the
 * allocator with no lock held. */
#pragma once

#include "base/tree.h"
#include "memory/resource.h"

/* The allocator owns the struct, and sets the address (node.key), `bytes` and `whole`. */
typedef struct {
    gm_tree_node node;
    uint64_t bytes;
    gm_block *whole;
    gm_stream *stream;
} gm_piece;

typedef struct gm_allocator gm_allocator;

struct gm_allocator {
    gm_kind (*allocate)(gm_allocator *self, const gm_request *request, gm_piece **out,
                        gm_error *error);

    /* For a piece that `allocate` has just given, and that was refused. */
    void (*discard)(gm_allocator *self, gm_piece *piece);

    /* Any thread may call these two, also in a finalizer. Before the piece is reused, its owner's
     * thread must call gm_piece_end. */
    void (*free)(gm_allocator *self, gm_piece *piece);
    void (*finish)(gm_allocator *self);

    /* Completes the frees so far. If it `trims`, it also gives idle memory back. */
    gm_kind (*reclaim)(gm_allocator *self, bool trims, gm_error *error);
};

/* On success the resource will call `finish`. */
gm_kind gm_custom_create(gm_resource *inner, gm_allocator *allocator, gm_resource **out,
                         gm_error *error);

/* Makes the whole block's free wait for the piece's stream, and releases both. */
gm_kind gm_piece_end(gm_piece *piece, gm_error *error);

/* That of the uppermost custom resource at or below this one, or NULL. */
gm_allocator *gm_resource_allocator(const gm_resource *resource);
