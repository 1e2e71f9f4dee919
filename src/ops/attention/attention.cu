/* Flash attention. A block takes some queries of one head through the keys, 128 at a time: it finds
 * their scores, folds them into a running softmax, and adds the weighted values to its output. Both
 * products stream their operands through shared memory in slices, so that any head_dim fits.
 *
 * The threads form 8 groups of 16. Group g has queries g, g + 8, ...; its member m has their scores
 * for keys m, m + 16, ... and a sixteenth of their output, all in registers. A warp interleaves the
 * members of groups g and g + 4. Neighbouring lanes then read the same key or value, which shared
 * memory broadcasts, and rows with a quad of padding put the two groups in different banks. */
#include "ops/attention/slice.cuh"

constexpr int GROUPS = 8;
constexpr int MEMBERS = GM_ATTENTION_THREADS / GROUPS;
constexpr int KEYS = GM_ATTENTION_KEYS;
constexpr int OWN_KEYS = KEYS / MEMBERS;
constexpr int DEPTH = 16; /* the columns of a slice of Q or K */
constexpr int PADDING = 4;

struct Problem : gm_attention_shape {
    const void *q;
    const void *k;
    const void *v;
    void *output;
    Layout layout;
};

/* Neighbouring floats that move in one instruction. */
template <int COUNT> struct alignas(4 * COUNT) Run { float at[COUNT]; };

template <int COUNT> GM_DEVICE Run<COUNT> &run_at(float &first) {
    return reinterpret_cast<Run<COUNT> &>(first);
}

template <typename Combine> GM_DEVICE float across_group(float value, Combine combine) {
#pragma unroll
    for (int distance = 2; distance < 32; distance *= 2) {
        value = combine(value, __shfl_xor_sync(0xFFFFFFFF, value, distance));
    }
    return value;
}

/* One thread's view of a block, for heads up to WIDTH wide. */
template <int WIDTH, int QUERIES> struct Block {
    static constexpr int OWN_QUERIES = QUERIES / GROUPS;
    static constexpr int RUN = WIDTH < 4 * MEMBERS ? WIDTH / MEMBERS : 4;
    static constexpr int RUNS = WIDTH / MEMBERS / RUN;
    static constexpr int VALUES = KEYS * DEPTH / WIDTH;        /* the rows of a slice of V */
    static constexpr int Q_ROWS = QUERIES < 32 ? 32 : QUERIES; /* a quad for every thread */

    struct alignas(16) Shared {
        float weights[QUERIES][(WIDTH > KEYS ? WIDTH : KEYS) + PADDING]; /* at last, the output */
        float q[Q_ROWS][DEPTH + PADDING];
        union {
            float k[KEYS][DEPTH + PADDING];
            float v[VALUES][WIDTH];
        };
    };

    const Problem &problem;
    Shared &shared;
    u64 q_corner; /* of the block, in elements */
    u64 k_corner; /* of the head */
    u64 first_query;
    int group = threadIdx.x / 32 + threadIdx.x % 2 * 4;
    int member = threadIdx.x % 32 / 2;
    int queries = int(min(problem.queries - first_query, u64(QUERIES)));
    u64 position = first_query + problem.keys - problem.queries; /* of that query, among the keys */
    u64 end_key = problem.causal ? position + queries : problem.keys;

    Slice<Q_ROWS, DEPTH> next_q;
    Slice<KEYS, DEPTH> next_k;
    Slice<VALUES, WIDTH> next_v;
    float scores[OWN_QUERIES][OWN_KEYS];
    float highest[OWN_QUERIES];
    float total[OWN_QUERIES]; /* of this member's weights alone */
    Run<RUN> output[OWN_QUERIES][RUNS];

    GM_METHOD u64 corner_of(u64 key) {
        return k_corner + key * problem.k_stride;
    }

    GM_METHOD int keys_from(u64 first_key) {
        return int(min(end_key - first_key, u64(KEYS)));
    }

    GM_METHOD void fetch_q_and_k(u64 first_key, int depth) {
        int columns = problem.head_dim - depth;
        next_q.fetch(problem.q, q_corner + depth, problem.q_stride, queries, columns,
                     problem.layout);
        next_k.fetch(problem.k, corner_of(first_key) + depth, problem.k_stride,
                     keys_from(first_key), columns, problem.layout);
    }

    GM_METHOD void fetch_v(u64 first_key) {
        next_v.fetch(problem.v, corner_of(first_key), problem.k_stride, keys_from(first_key),
                     problem.head_dim, problem.layout);
    }

    GM_METHOD void add_to_scores(int depth) {
        Run<4> q[OWN_QUERIES];
#pragma unroll
        for (int i = 0; i < OWN_QUERIES; i++) {
            q[i] = run_at<4>(shared.q[group + i * GROUPS][depth]);
        }
#pragma unroll
        for (int j = 0; j < OWN_KEYS; j++) {
            Run<4> k = run_at<4>(shared.k[member + j * MEMBERS][depth]);
#pragma unroll
            for (int n = 0; n < 4 * OWN_QUERIES; n++) {
                float &score = scores[n % OWN_QUERIES][j];
                score = fmaf(q[n % OWN_QUERIES].at[n / OWN_QUERIES], k.at[n / OWN_QUERIES], score);
            }
        }
    }

    GM_METHOD void find_scores(u64 first_key) {
#pragma unroll
        for (int n = 0; n < OWN_QUERIES * OWN_KEYS; n++) {
            scores[n / OWN_KEYS][n % OWN_KEYS] = 0;
        }
        int depth = 0;
#pragma unroll 1
        do {
            __syncthreads();
            next_q.commit(shared.q, problem.format);
            next_k.commit(shared.k, problem.format);
            __syncthreads();
            int columns = min(problem.head_dim - depth, DEPTH);
            depth += DEPTH;
            if (depth < problem.head_dim) {
                fetch_q_and_k(first_key, depth);
            }
#pragma unroll 1
            for (int column = 0; column < columns; column += 4) {
                add_to_scores(column);
            }
        } while (depth < problem.head_dim);
    }

    /* Turns the scores of a thread's i-th query into weights, relative to its highest so far. */
    GM_METHOD void weigh(int i, int visible_keys) {
        float most = highest[i];
#pragma unroll
        for (int j = 0; j < OWN_KEYS; j++) {
            /* Were this product fused with the subtraction below, the highest of huge scores would
             * differ from itself by enough to overflow. */
            float scaled = __fmul_rn(scores[i][j], problem.scale);
            scores[i][j] = j * MEMBERS < visible_keys - member ? scaled : MINUS_INFINITY;
            most = fmaxf(most, scores[i][j]);
        }
        most = across_group(most, [](float a, float b) { return fmaxf(a, b); });
        float origin = most == MINUS_INFINITY ? 0 : most;
        float decay = power_of_two(highest[i] - origin);
        highest[i] = most;
        total[i] *= decay;
#pragma unroll
        for (int j = 0; j < OWN_KEYS; j++) {
            float weight = power_of_two(scores[i][j] - origin);
            total[i] += weight;
            shared.weights[group + i * GROUPS][member + j * MEMBERS] = weight;
        }
#pragma unroll
        for (int n = 0; n < RUNS * RUN; n++) {
            output[i][n / RUN].at[n % RUN] *= decay;
        }
    }

    GM_METHOD void add_weighted(int i, float weight, const Run<RUN> (&value)[RUNS]) {
#pragma unroll
        for (int n = 0; n < RUNS * RUN; n++) {
            float &sum = output[i][n / RUN].at[n % RUN];
            sum = fmaf(weight, value[n / RUN].at[n % RUN], sum);
        }
    }

    GM_METHOD void load_value(int row, Run<RUN> (&value)[RUNS]) {
#pragma unroll
        for (int r = 0; r < RUNS; r++) {
            value[r] = run_at<RUN>(shared.v[row][(member + r * MEMBERS) * RUN]);
        }
    }

    GM_METHOD void add_four_values(int key) {
        Run<4> weights[OWN_QUERIES];
#pragma unroll
        for (int i = 0; i < OWN_QUERIES; i++) {
            weights[i] = run_at<4>(shared.weights[group + i * GROUPS][key]);
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
            Run<RUN> value[RUNS];
            load_value((key & (VALUES - 1)) + j, value);
#pragma unroll
            for (int i = 0; i < OWN_QUERIES; i++) {
                add_weighted(i, weights[i].at[j], value);
            }
        }
    }

    /* A weight of zero would not hide a later value that is infinite or NaN. */
    GM_METHOD void add_value_on_diagonal(int key, int first_query_to_see_it) {
        Run<RUN> value[RUNS];
        load_value(key & (VALUES - 1), value);
#pragma unroll
        for (int i = 0; i < OWN_QUERIES; i++) {
            float weight = shared.weights[group + i * GROUPS][key];
            if (i * GROUPS >= first_query_to_see_it - group) {
                add_weighted(i, weight, value);
            }
        }
    }

    /* `diagonal` is the key that has the position of the first query. It may precede the tile. */
    GM_METHOD void add_values(u64 first_key, int diagonal) {
        int keys = keys_from(first_key);
        int key = 0;
#pragma unroll 1
        do {
            __syncthreads();
            next_v.commit(shared.v, problem.format);
            __syncthreads();
            int end = min(key + VALUES, keys);
            if (end < keys) {
                fetch_v(first_key + end);
            }
#pragma unroll 1
            for (; key < min(end, diagonal & ~3); key += 4) {
                add_four_values(key);
            }
#pragma unroll 1
            for (; key < end; key++) {
                add_value_on_diagonal(key, key - diagonal);
            }
        } while (key < keys);
    }

    /* Through shared memory, so that a warp writes neighbouring elements whatever head_dim is. */
    GM_METHOD void store_output() {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < OWN_QUERIES; i++) {
            float share =
                __fdividef(1, across_group(total[i], [](float a, float b) { return a + b; }));
#pragma unroll
            for (int n = 0; n < RUNS * RUN; n++) {
                output[i][n / RUN].at[n % RUN] *= share;
            }
#pragma unroll
            for (int r = 0; r < RUNS; r++) {
                run_at<RUN>(shared.weights[group + i * GROUPS][(member + r * MEMBERS) * RUN]) =
                    output[i][r];
            }
        }
        __syncthreads();
#pragma unroll 1
        for (int row = threadIdx.x / 32; row < queries; row += GM_ATTENTION_THREADS / 32) {
#pragma unroll 1
            for (int column = threadIdx.x % 32; column < problem.head_dim; column += 32) {
                u64 index = q_corner + (row * problem.q_stride + column);
                float value = shared.weights[row][column];
                if (problem.format == GM_FORMAT_F32) {
                    static_cast<float *>(problem.output)[index] = value;
                } else {
                    static_cast<u16 *>(problem.output)[index] = narrow(value, problem.format);
                }
            }
        }
    }

    GM_METHOD void run() {
#pragma unroll
        for (int i = 0; i < OWN_QUERIES; i++) {
            highest[i] = MINUS_INFINITY;
        }
#pragma unroll 1
        for (u64 first_key = 0; first_key < end_key; first_key += KEYS) {
            fetch_q_and_k(first_key, 0);
            find_scores(first_key);
            fetch_v(first_key);
            long long ahead = position - first_key;
            int diagonal = problem.causal && ahead < KEYS ? int(ahead) : KEYS;
#pragma unroll
            for (int i = 0; i < OWN_QUERIES; i++) {
                weigh(i, min(keys_from(first_key), diagonal + group + i * GROUPS + 1));
            }
            add_values(first_key, diagonal);
        }
        store_output();
    }
};

/* A head's blocks are neighbours, to share its keys in the cache. Its last queries go first, since
 * they have the most keys when attention is causal. The grid's y counts what its x cannot. */
template <int WIDTH, int QUERIES> GM_DEVICE void attend(const Problem &problem) {
    __shared__ typename Block<WIDTH, QUERIES>::Shared shared;
    u64 block = u64(blockIdx.y) * gridDim.x + blockIdx.x;
    u64 blocks_per_head = (problem.queries + QUERIES - 1) / QUERIES;
    u64 head = block / blocks_per_head;
    if (head < problem.heads) {
        u64 first_query = ((head + 1) * blocks_per_head - 1 - block) * QUERIES;
        u64 q_corner = head * problem.q_head_stride + first_query * problem.q_stride;
        u64 k_corner = head / problem.group * problem.k_head_stride;
        Block<WIDTH, QUERIES>{problem, shared, q_corner, k_corner, first_query}.run();
    }
}

GM_DEVICE Layout layout_of(const void *q, const void *k, const void *v, gm_attention_shape shape) {
    u64 misalignment = (u64(q) | u64(k) | u64(v)) & (4 * GM_FORMAT_BYTES(shape.format) - 1);
    return {shape.format, shape.head_dim % 4 == 0 && misalignment == 0};
}

/* Unless it is told how many blocks a multiprocessor should hold, ptxas may spill to fit more. */
#define BLOCKS(width, queries) (queries == GM_ATTENTION_FEW_QUERIES && width <= 64 ? 4 : 2)

#define KERNEL(name, width, queries)                                                               \
    extern "C" __global__ __launch_bounds__(GM_ATTENTION_THREADS, BLOCKS(width, queries)) void     \
    name(const void *q, const void *k, const void *v, void *output, gm_attention_shape shape) {    \
        attend<width, queries>({shape, q, k, v, output, layout_of(q, k, v, shape)});               \
    }

KERNEL(flash_attention_32, 32, GM_ATTENTION_QUERIES(32))
KERNEL(flash_attention_32_small, 32, GM_ATTENTION_FEW_QUERIES)
KERNEL(flash_attention_64, 64, GM_ATTENTION_QUERIES(64))
KERNEL(flash_attention_64_small, 64, GM_ATTENTION_FEW_QUERIES)
KERNEL(flash_attention_128, 128, GM_ATTENTION_QUERIES(128))
KERNEL(flash_attention_128_small, 128, GM_ATTENTION_FEW_QUERIES)
KERNEL(flash_attention_256, 256, GM_ATTENTION_QUERIES(256))
KERNEL(flash_attention_256_small, 256, GM_ATTENTION_FEW_QUERIES)
