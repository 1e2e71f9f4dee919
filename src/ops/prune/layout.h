/* What the pruning kernels, their native twins and their callers agree on. It is both C and CUDA C.
 *
 * Selection works on keys. A key is the bits of a score, which is a float that is not negative, so
 * keys order as their scores do. Every step from a weight to its key rounds in one defined way, and
 * sums have one defined order. That is why all devices prune the same weights. */
#pragma once

#include "ops/float_format.h"

enum {
    GM_KEY_INFINITY = 0x7F800000,
    GM_KEY_END = 0x7FFFFFFF, /* above every key, and still positive as a signed number */

    /* The columns of a group go round-robin into this many sums, which are then added in order. */
    GM_GROUP_LANES = 32,

    GM_PRUNE_THREADS = 256,  /* in a block of any of the kernels */
    GM_PRUNE_PACK = 8,       /* neighbouring weights that a thread takes at once */
    GM_PRUNE_TILE_SIDE = 32, /* of the square that a block transposes */
    GM_PRUNE_SHORT_RUN = 32, /* the longest run that threads rank instead of selecting in it */
    GM_PRUNE_CHUNKS = 1024,  /* the most blocks that share a tensor's histogram */
    GM_PRUNE_BINS = 2048,    /* values of a digit */
    GM_PRUNE_LAST_BINS = 512 /* values of the last digit */
};

/* Prunes the keys below `key`, and those equal to it whose index is below `index`. */
typedef struct {
    unsigned key;
    unsigned index;
} gm_prune_cut;

/* Counts that the operations add to. It must start zeroed. */
typedef struct {
    unsigned non_finite; /* the distance from the first such weight to the end; 0 if none */
    unsigned zeros;      /* before pruning */
    unsigned cleared;    /* weights that pruning changed to zero */
    unsigned grouped;    /* weights in the groups that were pruned */
} gm_prune_tally;

/* The state of a radix selection over a whole tensor. It starts as zeros, and is followed in memory
 * by GM_PRUNE_LAST_BINS counts for each chunk. The twins use only `cut`. */
typedef struct {
    gm_prune_cut cut; /* its key has the digits chosen so far */
    unsigned below;   /* keys that those digits already prune */
    unsigned histogram[GM_PRUNE_BINS];
} gm_prune_selection;
