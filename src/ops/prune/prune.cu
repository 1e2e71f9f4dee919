/* Magnitude and Wanda pruning. Blocks have GM_PRUNE_THREADS threads, and a tensor has at most 2^31
 * weights, so a 32-bit index can step past its end without wrapping. */
#include "ops/prune/radix.cuh"

#define KERNEL extern "C" __global__ __launch_bounds__(GM_PRUNE_THREADS) void

#define FOR_GRID_PACKS(at, count)                                                                  \
    for (u32 at = blockIdx.x * BLOCK_PACKS + threadIdx.x * GM_PRUNE_PACK; at < (count);            \
         at += gridDim.x * BLOCK_PACKS)

KERNEL inspect(void *data, gm_float_format format, u32 count, gm_prune_tally *tally) {
    u32 zeros = 0;
    u32 non_finite = 0;
    FOR_GRID_PACKS(at, count) {
        pack keys = load_keys({data, format}, at, count);
        FOR_PACK(i) {
            zeros += keys.words[i] == 0 && at + i < count;
            non_finite = max(non_finite, keys.words[i] >= GM_KEY_INFINITY ? count - at - i : 0);
        }
    }
    if (non_finite > 0) {
        atomicMax(&tally->non_finite, non_finite);
    }
    add_to_tally(&tally->zeros, zeros);
}

/* Selection over a whole tensor runs this and then choose_digit, for each digit. A block counts one
 * chunk. With the last digit it also keeps its own counts, which later say where the ties are. */
KERNEL count_chunk(void *data, gm_float_format format, u32 count, u32 chunk, u32 high, u32 low,
                   u32 is_last, gm_prune_selection *selection) {
    __shared__ u32 histogram[GM_PRUNE_BINS];
    u32 first = blockIdx.x * chunk;
    count_digits({data, format}, first, min(first + chunk, count), selection->cut.key, {high, low},
                 histogram);
    u32 *own_counts = reinterpret_cast<u32 *>(selection + 1) + blockIdx.x * GM_PRUNE_LAST_BINS;
    for (u32 bin = threadIdx.x; bin < 1U << (high - low); bin += GM_PRUNE_THREADS) {
        if (histogram[bin] > 0) {
            atomicAdd(&selection->histogram[bin], histogram[bin]);
        }
        if (is_last) {
            own_counts[bin] = histogram[bin];
        }
    }
}

/* One block. */
KERNEL choose_digit(void *data, gm_float_format format, u32 count, u32 chunk, u32 high, u32 low,
                    u32 is_last, gm_prune_selection *selection, u32 wanted) {
    u32 below = selection->below;
    gm_prune_cut cut = selection->cut;
    found_bin digit = find_bin(selection->histogram, 1, 1U << (high - low), wanted - below);
    below += digit.before;
    cut.key |= digit.index << low;
    if (is_last) {
        const u32 *ties = reinterpret_cast<u32 *>(selection + 1) + digit.index;
        found_bin last =
            find_bin(ties, GM_PRUNE_LAST_BINS, (count + chunk - 1) / chunk, wanted - below);
        cut.index = find_end_of_ties({data, format}, last.index * chunk, count, cut.key,
                                     wanted - below - last.before);
    }
    for (u32 bin = threadIdx.x; bin < GM_PRUNE_BINS; bin += GM_PRUNE_THREADS) {
        selection->histogram[bin] = 0;
    }
    if (threadIdx.x == 0) {
        selection->below = below;
        selection->cut = cut;
    }
}

KERNEL apply_cut(void *data, gm_float_format format, u32 count, const gm_prune_selection *selection,
                 gm_prune_tally *tally) {
    gm_prune_cut cut = selection->cut;
    u32 cleared = 0;
    FOR_GRID_PACKS(at, count) {
        cleared += clear_to_cut({data, format}, at, count, cut);
    }
    add_to_tally(&tally->cleared, cleared);
}

/* The three kernels that follow prune the `wanted` lowest scores of each run of `length`. */

template <u32 LENGTH> GM_DEVICE u32 clear_lowest(pack &values, const pack &keys, u32 wanted) {
    u32 ranks[GM_PRUNE_PACK] = {};
    FOR_PACK(later) {
        FOR_PACK(earlier) {
            if (earlier < later && earlier / LENGTH == later / LENGTH) {
                bool in_order = keys.words[earlier] <= keys.words[later];
                ranks[later] += in_order;
                ranks[earlier] += !in_order;
            }
        }
    }
    u32 cleared = 0;
    FOR_PACK(i) {
        cleared += clear_if(ranks[i] < wanted, values.words[i]);
    }
    return cleared;
}

/* For runs of 2, 4 or 8, which a thread ranks in its registers between one load and one store. */
KERNEL prune_packed_runs(void *data, gm_float_format format, u32 count, const float *norms,
                         u32 columns, u32 length, u32 wanted, gm_prune_tally *tally) {
    matrix weights = {data, format, norms, columns};
    u32 cleared = 0;
    FOR_GRID_PACKS(at, count) {
        pack values = load_pack(data, format, at, count);
        pack keys = keys_of(weights, at, values);
        cleared += length == 4   ? clear_lowest<4>(values, keys, wanted)
                   : length == 8 ? clear_lowest<8>(values, keys, wanted)
                                 : clear_lowest<2>(values, keys, wanted);
        store_pack(weights, at, count, values);
    }
    add_to_tally(&tally->cleared, cleared);
}

/* A lane holds one weight, and a warp as many whole runs as fit. */
KERNEL prune_short_runs(void *data, gm_float_format format, u32 count, const float *norms,
                        u32 columns, u32 length, u32 wanted, gm_prune_tally *tally) {
    matrix weights = {data, format, norms, columns};
    u32 lane = threadIdx.x % 32;
    u32 run_start = lane / length * length;
    u32 used_lanes = 32 / length * length;
    u32 warp = (blockIdx.x * GM_PRUNE_THREADS + threadIdx.x) / 32;
    u32 step = gridDim.x * (GM_PRUNE_THREADS / 32) * used_lanes;
    u32 cleared = 0;
    for (u32 first = warp * used_lanes; first < count; first += step) {
        u32 at = first + lane;
        bool has_weight = lane < used_lanes && at < count;
        u32 word = has_weight ? load_word(data, format, at) : 0;
        u32 key = __float_as_uint(score_of(weights, word, at % columns));
        u32 rank = 0;
        for (u32 rival = run_start; rival < run_start + length; rival++) {
            rank += __shfl_sync(ALL_LANES, key, rival % 32) < key + (rival < lane);
        }
        if (has_weight && rank < wanted) {
            cleared += !is_zero(word);
            store_word(data, format, at, 0);
        }
    }
    add_to_tally(&tally->cleared, cleared);
}

GM_DEVICE gm_prune_cut select_in_run(matrix weights, u32 first, u32 end, u32 wanted) {
    __shared__ u32 histogram[GM_PRUNE_BINS];
    u32 key = 0;
#pragma unroll 1
    for (u32 high = 31, low = 20; high > 0; high = low, low = low == 20 ? 9 : 0) {
        count_digits(weights, first, end, key, {high, low}, histogram);
        found_bin digit = find_bin(histogram, 1, 1U << (high - low), wanted);
        key |= digit.index << low;
        wanted -= digit.before;
        if (wanted == digit.count) {
            return {key + (1U << low), 0};
        }
    }
    return {key, find_end_of_ties(weights, first, end, key, wanted)};
}

/* A block takes a run at a time, such as a row. Only its first pass over it goes to memory. */
KERNEL prune_long_runs(void *data, gm_float_format format, u32 count, const float *norms,
                       u32 columns, u32 length, u32 wanted, gm_prune_tally *tally) {
    matrix weights = {data, format, norms, columns};
    u32 cleared = 0;
    for (u32 run = blockIdx.x; run < count / length; run += gridDim.x) {
        u32 first = run * length;
        u32 end = first + length;
        gm_prune_cut cut = select_in_run(weights, first, end, wanted);
        for (u32 at = first + threadIdx.x * GM_PRUNE_PACK; at < end; at += BLOCK_PACKS) {
            cleared += clear_to_cut(weights, at, end, cut);
        }
    }
    add_to_tally(&tally->cleared, cleared);
}

/* A float's square is exact in a double, so it does not matter whether the addition is fused. */
GM_DEVICE double sum_column(matrix weights, u32 column, u32 first_row, u32 end_row) {
    double sum = 0;
#pragma unroll 4
    for (u32 row = first_row; row < end_row; row++) {
        u32 word = load_word(weights.data, weights.format, u64(row) * weights.columns + column);
        double score = score_of(weights, word, column);
        sum += score * score;
    }
    return sum;
}

/* A thread for each column, and a band of rows for each y of the grid. */
KERNEL column_squares(void *data, gm_float_format format, u32 rows, u32 columns, u32 height,
                      double *sums) {
    u32 column = blockIdx.x * GM_PRUNE_THREADS + threadIdx.x;
    u32 row = blockIdx.y * height;
    if (column < columns) {
        sums[u64(blockIdx.y) * columns + column] =
            sum_column({data, format, nullptr, columns}, column, row, min(row + height, rows));
    }
}

/* A group gets `lanes` threads: a warp, or 1 if it has no more columns than a warp has lanes. */
KERNEL score_groups(void *data, gm_float_format format, u32 rows, const float *norms, u32 columns,
                    u32 height, u32 width, u32 lanes, u32 groups, u32 *keys) {
    u32 group = blockIdx.x * (GM_PRUNE_THREADS / lanes) + threadIdx.x / lanes;
    if (group >= groups) {
        return;
    }
    u32 across = (columns + width - 1) / width;
    u32 row = group / across * height;
    u32 column = group % across * width;
    height = min(height, rows - row);
    width = min(width, columns - column);
    double own = 0;
    for (u32 i = threadIdx.x % lanes; i < width; i += lanes) {
        own += sum_column({data, format, norms, columns}, column + i, row, row + height);
    }
    double total = own;
    for (u32 lane = 1; lane < lanes; lane++) {
        total += __shfl_sync(ALL_LANES, own, lane);
    }
    if (threadIdx.x % lanes == 0) {
        keys[group] = __float_as_uint(float(sqrt(total / double(height * width)))) + 1;
    }
}

KERNEL clear_groups(void *data, gm_float_format format, u32 count, u32 columns, u32 height,
                    u32 width, const u32 *keys, gm_prune_tally *tally) {
    u32 across = (columns + width - 1) / width;
    u32 cleared = 0;
    u32 grouped = 0;
    FOR_GRID_PACKS(at, count) {
        pack values = load_pack(data, format, at, count);
        u32 row = at / columns;
        u32 column = at % columns;
        FOR_PACK(i) {
            bool is_pruned = at + i < count && keys[row / height * across + column / width] == 0;
            cleared += clear_if(is_pruned, values.words[i]);
            grouped += is_pruned;
            column = column + 1 == columns ? 0 : column + 1;
            row += column == 0;
        }
        store_pack({data, format}, at, count, values);
    }
    add_to_tally(&tally->cleared, cleared);
    add_to_tally(&tally->grouped, grouped);
}

/* A block for each tile. The tile's spare column spreads each of its columns over all banks. */
KERNEL transpose(const void *data, gm_float_format format, u32 rows, u32 columns, void *out) {
    constexpr u32 SIDE = GM_PRUNE_TILE_SIDE;
    __shared__ u32 tile[SIDE][SIDE + 1];
    u32 across = (columns + SIDE - 1) / SIDE;
    u32 row = blockIdx.x / across * SIDE;
    u32 column = blockIdx.x % across * SIDE;
    u32 x = threadIdx.x % SIDE;
    for (u32 y = threadIdx.x / SIDE; y < SIDE; y += GM_PRUNE_THREADS / SIDE) {
        if (row + y < rows && column + x < columns) {
            tile[y][x] = load_word(data, format, (row + y) * columns + column + x);
        }
    }
    __syncthreads();
    for (u32 y = threadIdx.x / SIDE; y < SIDE; y += GM_PRUNE_THREADS / SIDE) {
        if (row + x < rows && column + y < columns) {
            store_word(out, format, (column + y) * rows + row + x, tile[x][y]);
        }
    }
}
