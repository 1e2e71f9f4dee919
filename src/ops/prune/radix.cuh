/* The steps of a radix selection that a block takes together: every one of its threads must call
 * each function here. A key's 31 bits are three digits, of 11, 11 and 9 bits. */
#pragma once

#include "ops/prune/pack.cuh"

constexpr u32 ALL_LANES = 0xFFFFFFFF;
constexpr u32 BLOCK_PACKS = GM_PRUNE_THREADS * GM_PRUNE_PACK;

struct prefix_sum {
    u32 before; /* over the threads before this one */
    u32 total;
};

GM_DEVICE prefix_sum scan_block(u32 value) {
    __shared__ u32 warp_totals[GM_PRUNE_THREADS / 32];
    u32 lane = threadIdx.x % 32;
    u32 through = value;
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        u32 earlier = __shfl_up_sync(ALL_LANES, through, distance);
        through += lane >= distance ? earlier : 0;
    }
    if (lane == 31) {
        warp_totals[threadIdx.x / 32] = through;
    }
    __syncthreads();
    prefix_sum sum = {through - value, 0};
#pragma unroll
    for (u32 warp = 0; warp < GM_PRUNE_THREADS / 32; warp++) {
        sum.before += warp < threadIdx.x / 32 ? warp_totals[warp] : 0;
        sum.total += warp_totals[warp];
    }
    __syncthreads();
    return sum;
}

/* One atomic for the block, since all blocks add to one address. */
GM_DEVICE void add_to_tally(u32 *total, u32 count) {
    u32 sum = scan_block(count).total;
    if (threadIdx.x == 0 && sum > 0) {
        atomicAdd(total, sum);
    }
}

/* Bits [low, high) of a key. */
struct digit_place {
    u32 high;
    u32 low;
};

/* Fills a shared histogram from the keys in [first, end) whose higher digits are the prefix's. */
GM_DEVICE void count_digits(matrix weights, u32 first, u32 end, u32 prefix, digit_place place,
                            u32 *histogram) {
    u32 bins = 1U << (place.high - place.low);
    for (u32 bin = threadIdx.x; bin < bins; bin += GM_PRUNE_THREADS) {
        histogram[bin] = 0;
    }
    __syncthreads();
    for (u32 at = first + threadIdx.x * GM_PRUNE_PACK; at < end; at += BLOCK_PACKS) {
        pack keys = load_keys(weights, at, end);
        FOR_PACK(i) {
            u32 bin = (keys.words[i] ^ prefix) >> place.low;
            if (bin < bins && at + i < end) {
                atomicAdd(&histogram[bin], 1);
            }
        }
    }
    __syncthreads();
}

struct found_bin {
    u32 index;
    u32 before; /* the sum of the bins before it */
    u32 count;
};

/* The bin in which the running sum reaches `wanted`, which is from 1 to the sum of all. */
GM_DEVICE found_bin find_bin(const u32 *counts, u32 stride, u32 bins, u32 wanted) {
    __shared__ found_bin found;
    u32 share = (bins + GM_PRUNE_THREADS - 1) / GM_PRUNE_THREADS;
    u32 first = threadIdx.x * share;
    u32 end = min(first + share, bins);
    u32 own = 0;
    for (u32 bin = first; bin < end; bin++) {
        own += counts[bin * stride];
    }
    u32 before = scan_block(own).before;
    for (u32 bin = first; bin < end && before < wanted && wanted <= before + own; bin++) {
        u32 count = counts[bin * stride];
        found = {bin, before, count};
        before += count;
        own -= count;
    }
    __syncthreads();
    return found;
}

/* The index that follows the `ties`th appearance of `key` from `first` on. */
GM_DEVICE u32 find_end_of_ties(matrix weights, u32 first, u32 end, u32 key, u32 ties) {
    __shared__ u32 found;
    for (u32 seen = 0; seen < ties && first < end; first += BLOCK_PACKS) {
        u32 at = first + threadIdx.x * GM_PRUNE_PACK;
        pack keys = load_keys(weights, at, end);
        u32 matches = 0;
        FOR_PACK(i) {
            matches |= u32(keys.words[i] == key && at + i < end) << i;
        }
        prefix_sum sum = scan_block(__popc(matches));
        for (u32 rank = seen + sum.before + 1; matches != 0; matches &= matches - 1, rank++) {
            if (rank == ties) {
                found = at + __ffs(matches);
            }
        }
        seen += sum.total;
    }
    __syncthreads();
    return found;
}
