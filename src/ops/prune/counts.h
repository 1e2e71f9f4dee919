/* Computes how many of `total` weights a sparsity prunes. A tolerance makes the result agree with
 * decimal arithmetic: 0.29 of 100 is 29, although the product of the doubles is slightly less. */
#pragma once

#include <math.h>
#include <stdint.h>

static inline double gm_share_tolerance(double share) {
    return 1e-9 + share * 1e-15;
}

static inline uint64_t gm_share_floor(double sparsity, uint64_t total) {
    double share = sparsity * (double)total;
    return (uint64_t)(share + gm_share_tolerance(share));
}

/* Rounds to nearest, with ties to even. */
static inline uint64_t gm_share_round(double sparsity, uint64_t total) {
    double share = sparsity * (double)total;
    uint64_t whole = (uint64_t)share;
    double excess = share - (double)whole - 0.5;
    return whole + (fabs(excess) <= gm_share_tolerance(share) ? whole % 2 : excess > 0);
}
