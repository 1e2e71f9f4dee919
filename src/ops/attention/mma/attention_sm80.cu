/* Flash attention for f16 and bf16 on the tensor cores of sm_80 and later. A warp keeps the scores
 * and the output of its own queries in registers, and all warps share a tile of K and one of V.
 * While one of those is in use, the other is being fetched. A head_dim below the kernel's width is
 * padded with zeros. Only the two products are compiled for each format, which keeps the PTX small.
 *
 * A product cannot skip a value that is infinite or NaN: the zero weight of a later key, or a
 * weight's second term, would make NaN of it. A block that meets one therefore starts again with
 * such values as zero, and at the end adds them to the rows that see them. */
#include "ops/attention/mma/softmax.cuh"
#include "ops/attention/mma/tile.cuh"

/* The heads whose blocks are mixed, longest first. Their keys should fit the cache together. */
constexpr u32 HEADS_AT_ONCE = 8;

/* One thread's view of a block, for heads up to WIDTH wide. */
template <int WIDTH> struct Block {
    static constexpr int QUERIES = GM_ATTENTION_MMA_QUERIES(WIDTH);
    static constexpr int KEYS = GM_ATTENTION_MMA_KEYS(WIDTH);
    static constexpr int STRIPS = QUERIES / 16 / (GM_ATTENTION_THREADS / 32);

    const gm_attention_shape &shape;
    u16 *q; /* the block's first row, like `output` */
    u16 *output;
    u16 *k; /* the head's first row, like `v` */
    u16 *v;
    bool aligned;
    int queries;
    int position; /* of the first query among the keys, or past them all if it is not causal */

    int end_key = min(position + queries, int(shape.keys));
    u32 lane = threadIdx.x % 32;
    int warp_row = threadIdx.x / 32 * 16 * STRIPS;
    Tile<QUERIES, WIDTH> q_tile = {dynamic_shared()}; /* at last, the output */
    Tile<KEYS, WIDTH> k_tile = {q_tile.start + q_tile.BYTES};
    Tile<KEYS, WIDTH> v_tile = {k_tile.start + k_tile.BYTES};
    Softmax<WIDTH, STRIPS, KEYS> softmax = {shape.format};

    GM_METHOD Rows query_rows(u16 *first) {
        return {first, queries, shape.q_stride, shape.head_dim, aligned};
    }

    GM_METHOD Rows key_rows(u16 *head, int key) {
        return {head + u64(key) * shape.k_stride, end_key - key, shape.k_stride, shape.head_dim,
                aligned};
    }

    template <gm_float_format FORMAT> GM_METHOD void find_scores() {
        u32 q_at = q_tile.place(warp_row + lane % 16, lane / 16);
        u32 k_at = k_tile.place(lane % 8 + lane / 16 * 8, lane / 8 % 2);
        UNROLLED(step, WIDTH / 16) {
            u32 a[STRIPS][4];
            UNROLLED(s, STRIPS) {
                load_matrices(a[s], q_tile.moved(q_at, 16 * s, step));
            }
            UNROLLED(j, KEYS / 16) {
                u32 b[4];
                load_matrices(b, k_tile.moved(k_at, 16 * j, step));
                UNROLLED(s, STRIPS) {
                    multiply_add(&softmax.scores[s][8 * j], a[s], b, FORMAT);
                    multiply_add(&softmax.scores[s][8 * j + 4], a[s], b + 2, FORMAT);
                }
            }
        }
    }

    template <gm_float_format FORMAT> GM_METHOD void add_values() {
        u32 at = v_tile.place(lane % 16, lane / 16);
        UNROLLED(j, KEYS / 16) {
            u32 weights[STRIPS][2][4];
            UNROLLED(s, STRIPS) {
                softmax.template weigh<FORMAT>(weights[s], s, j);
            }
            UNROLLED(step, WIDTH / 16) {
                u32 b[4];
                load_transposed(b, v_tile.moved(at, 16 * j, step));
                UNROLLED(n, 2 * STRIPS) {
                    float *sums = &softmax.output[n % STRIPS][8 * step];
                    multiply_add(sums, weights[n % STRIPS][n / STRIPS], b, FORMAT);
                    multiply_add(sums + 4, weights[n % STRIPS][n / STRIPS], b + 2, FORMAT);
                }
            }
        }
    }

    /* A warp that has no queries only helps to fetch. */
    GM_METHOD void add_all_keys(bool hides_values) {
        bool has_queries = __any_sync(ALL_LANES, warp_row < queries);
        bool is_f16 = shape.format == GM_FORMAT_F16;
        softmax.start();
        k_tile.fetch_any(key_rows(k, 0));
#pragma unroll 1
        for (int key = 0; key < end_key; key += KEYS) {
            await_copies();
            __syncthreads();
            v_tile.fetch(key_rows(v, key));
            UNROLLED(n, STRIPS * KEYS / 2) {
                softmax.scores[n % STRIPS][n / STRIPS] = 0;
            }
            if (has_queries) {
                is_f16 ? find_scores<GM_FORMAT_F16>() : find_scores<GM_FORMAT_BF16>();
            }
            await_copies();
            if (hides_values) {
                v_tile.zero_non_finite(shape.format);
            }
            __syncthreads();
            if (key + KEYS < end_key) {
                k_tile.fetch(key_rows(k, key + KEYS));
            }
            if (has_queries) {
                softmax.mask(end_key - key, position + warp_row - key, shape.scale);
                softmax.move_origins();
                is_f16 ? add_values<GM_FORMAT_F16>() : add_values<GM_FORMAT_BF16>();
            }
        }
    }

    /* To shared memory first, so that global memory gets whole packets. */
    GM_METHOD void round_output() {
        UNROLLED(r, 2 * STRIPS) {
            float total = softmax.total[r] + __shfl_xor_sync(ALL_LANES, softmax.total[r], 1);
            float share = __fdividef(1, total + __shfl_xor_sync(ALL_LANES, total, 2));
            u32 at = q_tile.place(warp_row + lane / 4, 0) + lane % 4 * 4;
            UNROLLED(j, WIDTH / 8) {
                store_pair(q_tile.moved(at ^ j % 2 * 16, r * 8, j / 2),
                           narrow_pair(softmax.sum(r, 2 * j) * share,
                                       softmax.sum(r, 2 * j + 1) * share, shape.format));
            }
        }
    }

    GM_METHOD void restore_values(int column) {
        float hidden = 0;
        int key = 0;
#pragma unroll 1
        for (int row = 0; row < queries; row++) {
#pragma unroll 1
            for (; key < min(position + row + 1, end_key); key++) {
                u16 value = key_rows(v, key).first[column];
                hidden += non_finite(value, shape.format) ? widen_pair(value, shape.format).x : 0;
            }
            if (hidden != 0) {
                u16 &result = element(q_tile.place(row, column / 8) + column % 8 * 2);
                result =
                    u16(narrow_pair(widen_pair(result, shape.format).x + hidden, 0, shape.format));
            }
        }
    }

    GM_METHOD void run() {
        q_tile.fetch_any(query_rows(q));
        bool hides_values = false;
#pragma unroll 1
        for (;; hides_values = true) {
            add_all_keys(hides_values);
            if (!__syncthreads_or(!hides_values && softmax.is_spoilt())) {
                break;
            }
        }
        round_output();
        __syncthreads();
#pragma unroll 1
        for (int column = threadIdx.x; hides_values && column < shape.head_dim;
             column += GM_ATTENTION_THREADS) {
            restore_values(column);
        }
        __syncthreads();
        q_tile.store(query_rows(output));
    }
};

/* The grid has a block for each QUERIES of each head. Last queries go first, since they have the
 * most keys when attention is causal. */
template <int WIDTH>
GM_DEVICE void attend(u16 *q, u16 *k, u16 *v, u16 *output, const gm_attention_shape &shape) {
    constexpr u32 QUERIES = GM_ATTENTION_MMA_QUERIES(WIDTH);
    u32 blocks_per_head = (u32(shape.queries) + QUERIES - 1) / QUERIES;
    u32 first_head = blockIdx.x / blocks_per_head / HEADS_AT_ONCE * HEADS_AT_ONCE;
    u32 mixed = min(u32(shape.heads) - first_head, HEADS_AT_ONCE);
    u32 turn = blockIdx.x - first_head * blocks_per_head;
    u32 head = first_head + turn % mixed;
    int first_query = (blocks_per_head - 1 - turn / mixed) * QUERIES;
    int rest = int(shape.queries) - first_query;
    u64 q_corner = head * shape.q_head_stride + u64(first_query) * shape.q_stride;
    u64 k_corner = head / u32(shape.group) * shape.k_head_stride;
    bool aligned = shape.head_dim % 8 == 0 && (u64(q) | u64(k) | u64(v) | u64(output)) % 16 == 0;
    int position = int(shape.keys) - (shape.causal ? rest : 0);
    Block<WIDTH>{shape,        q + q_corner, output + q_corner,       k + k_corner,
                 v + k_corner, aligned,      min(rest, int(QUERIES)), position}
        .run();
}

#define KERNEL(name, width)                                                                        \
    extern "C" __global__ __launch_bounds__(GM_ATTENTION_THREADS, 2) void name(                    \
        u16 *q, u16 *k, u16 *v, u16 *output, gm_attention_shape shape) {                           \
        attend<width>(q, k, v, output, shape);                                                     \
    }

KERNEL(flash_attention_64_mma, 64)
KERNEL(flash_attention_128_mma, 128)
KERNEL(flash_attention_256_mma, 256)
