/* Flash attention: softmax(scale * Q K^T) V for each head, without ever holding all the scores.
 * K and V may have another length than Q, and fewer heads. */
#include "ops/attention/attention.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "base/size.h"
#include "ops/float_tensor.h"
#include "ops/op.h"

#define NAME "flash_attention"

/* The kernels take the scale times log2(e), which must still be an f32. */
#define MOST_SCALE 1e38

/* The multiplications that are worth waking a thread for. */
#define PIECE_PRODUCTS (UINT64_C(1) << 20)

/* The kernels for tensor cores count positions and blocks in 32 bits. */
#define MOST_FOR_MMA (UINT64_C(1) << 30)

extern const char gm_attention_ptx[];
extern const char gm_attention_sm80_ptx[];

#define PLAIN(name)                                                                                \
    { gm_attention_ptx, NAME "_" name, "in in in out struct" }
#define MMA(name)                                                                                  \
    { gm_attention_sm80_ptx, NAME "_" name, "in in in out struct" }

/* Each is for heads up to `width` wide. */
typedef struct {
    int width;
    gm_builtin builtin;
} kernel;

static const kernel usual_kernels[] = {
    {32, PLAIN("32")}, {64, PLAIN("64")}, {128, PLAIN("128")}, {256, PLAIN("256")}};
static const kernel small_kernels[] = {{32, PLAIN("32_small")},
                                       {64, PLAIN("64_small")},
                                       {128, PLAIN("128_small")},
                                       {256, PLAIN("256_small")}};
static const kernel mma_kernels[] = {
    {64, MMA("64_mma")}, {128, MMA("128_mma")}, {256, MMA("256_mma")}};

typedef struct {
    gm_attention_shape shape;
    float scale;
} problem;

typedef struct {
    const gm_builtin *kernel;
    uint64_t blocks;
    uint64_t shared_bytes;
} choice;

static const kernel *narrowest(const kernel *kernels, int head_dim) {
    while (kernels->width < head_dim) {
        kernels++;
    }
    return kernels;
}

/* Blocks of few queries do less arithmetic for each load. They pay where the usual ones would be
 * mostly empty, or would leave most of the GPU idle for long. */
static choice choose_plain(const gm_attention_shape *self, int multiprocessors) {
    const kernel *usual = narrowest(usual_kernels, self->head_dim);
    uint64_t blocks = self->heads * gm_divide_up(self->queries, GM_ATTENTION_QUERIES(usual->width));
    bool leaves_idle =
        self->keys > 2 * GM_ATTENTION_KEYS && blocks <= (uint64_t)multiprocessors / 2;
    if (self->queries > GM_ATTENTION_FEW_QUERIES && !leaves_idle) {
        return (choice){&usual->builtin, blocks, 0};
    }
    return (choice){&narrowest(small_kernels, self->head_dim)->builtin,
                    self->heads * gm_divide_up(self->queries, GM_ATTENTION_FEW_QUERIES), 0};
}

/* Shared memory has the block's queries, a tile of keys and one of values. */
static choice choose_mma(const gm_attention_shape *self) {
    const kernel *mma = narrowest(mma_kernels, self->head_dim);
    uint64_t queries = GM_ATTENTION_MMA_QUERIES(mma->width);
    uint64_t keys = GM_ATTENTION_MMA_KEYS(mma->width);
    return (choice){&mma->builtin, self->heads * gm_divide_up(self->queries, queries),
                    (queries + 2 * keys) * (unsigned)mma->width * GM_FORMAT_BYTES(self->format)};
}

static gm_kind launch(gm_launcher *launcher, choice chosen, const gm_attention_shape *self,
                      const uint64_t *pointers, gm_error *error) {
    uint64_t grid_y = gm_divide_up(chosen.blocks, INT32_MAX);
    gm_launch_shape shape = {
        .grid = {(int64_t)gm_divide_up(chosen.blocks, grid_y), (int64_t)grid_y, 1},
        .block = {GM_ATTENTION_THREADS, 1, 1},
        .shared_bytes = chosen.shared_bytes};
    gm_argument arguments[] = {
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[0]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[1]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[2]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[3]},
        {.kind = GM_ARGUMENT_STRUCT, .bytes = {(const char *)self, sizeof *self}},
    };
    return gm_launcher_add(launcher, chosen.kernel, &shape, arguments, GM_COUNT(arguments), error);
}

static gm_kind plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error) {
    const gm_attention_shape *self = &((const problem *)parameters)->shape;
    if (self->format != GM_FORMAT_F32 && self->keys <= MOST_FOR_MMA &&
        self->heads * self->queries <= MOST_FOR_MMA) {
        gm_kind kind = launch(launcher, choose_mma(self), self, pointers, error);
        if (kind != GM_UNSUPPORTED) {
            return kind;
        }
    }
    choice plain = choose_plain(self, gm_launcher_multiprocessors(launcher));
    return launch(launcher, plain, self, pointers, error);
}

typedef struct {
    const problem *problem;
    void *const *addresses;
    const gm_attention_twin *twins;
    uint64_t tasks_per_head;
    gm_attention_scratch *scratch; /* one for each worker */
} native_run;

/* A head's last queries go first: causal ones take longest, and threads should end together. */
static void run_tasks(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    const native_run *run = context;
    const gm_attention_shape *shape = &run->problem->shape;
    uint64_t size = GM_FORMAT_BYTES(shape->format);
    for (uint64_t task = first; task < end; task++) {
        uint64_t q_offset = task / run->tasks_per_head * shape->q_head_stride * size;
        uint64_t k_offset = task / run->tasks_per_head / shape->group * shape->k_head_stride * size;
        gm_attention_head head = {
            .shape = *shape,
            .q = (const char *)run->addresses[0] + q_offset,
            .k = (const char *)run->addresses[1] + k_offset,
            .v = (const char *)run->addresses[2] + k_offset,
            .output = (char *)run->addresses[3] + q_offset,
            .scale = run->problem->scale,
        };
        uint64_t position = run->tasks_per_head - 1 - task % run->tasks_per_head;
        run->twins->attend(&head, position * run->twins->queries, &run->scratch[worker]);
    }
}

static gm_kind native(const void *parameters, void *const *addresses, gm_error *error) {
    const gm_attention_shape *self = &((const problem *)parameters)->shape;
    native_run run = {
        .problem = parameters, .addresses = addresses, .twins = GM_BEST_TWIN(gm_attention_twin)};
    run.tasks_per_head = gm_divide_up(self->queries, run.twins->queries);
    uint64_t tasks = self->heads * run.tasks_per_head;
    uint64_t grain =
        gm_divide_up(PIECE_PRODUCTS, run.twins->queries * self->keys * (unsigned)self->head_dim);
    uint64_t workers = gm_min(gm_parallel_workers(), gm_divide_up(tasks, grain));
    run.scratch = aligned_alloc(_Alignof(gm_attention_scratch), workers * sizeof *run.scratch);
    if (!run.scratch) {
        return gm_fail_host_memory(error);
    }
    gm_parallel_for(tasks, grain, run_tasks, &run);
    free(run.scratch);
    return GM_OK;
}

enum {
    SCALE,
    CAUSAL,
    POSITIONS_FIRST
};

typedef struct {
    uint64_t heads;
    uint64_t length;
    uint64_t head_dim;
    uint64_t head_stride;
    uint64_t stride;
} layout;

static layout layout_of(const gm_tensor *tensor, bool positions_first) {
    const uint64_t *size = tensor->shape;
    if (tensor->rank == 2) {
        return (layout){1, size[0], size[1], 0, size[1]};
    }
    return positions_first ? (layout){size[1], size[0], size[2], size[2], size[1] * size[2]}
                           : (layout){size[0], size[1], size[2], size[1] * size[2], size[2]};
}

static gm_kind refuse(const char *need, const char *one_name, const gm_tensor *one,
                      const char *other_name, const gm_tensor *other, gm_error *error) {
    return gm_fail(error, GM_INVALID_ARGUMENT, NAME " needs %s, but %s is %s %s and %s is %s %s",
                   need, one_name, one->dtype->name, GM_SHAPE(one), other_name, other->dtype->name,
                   GM_SHAPE(other));
}

static gm_kind check_inputs(const gm_op_call *call, gm_float_format *format, gm_error *error) {
    const gm_tensor *q = call->inputs[0];
    const gm_tensor *k = call->inputs[1];
    const gm_tensor *v = call->inputs[2];
    GM_TRY(gm_check_floats(NAME, "q", q, format, error));
    if (q->rank != 2 && q->rank != 3) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " takes [seq_len, head_dim] or %s, but q is %s",
                       call->options[POSITIONS_FIRST].value != 0 ? "[seq_len, heads, head_dim]"
                                                                 : "[heads, seq_len, head_dim]",
                       GM_SHAPE(q));
    }
    if (k->dtype != q->dtype || k->rank != q->rank ||
        k->shape[k->rank - 1] != q->shape[q->rank - 1]) {
        return refuse("one dtype, rank and head_dim", "q", q, "k", k, error);
    }
    if (v->dtype != k->dtype || !gm_tensor_same_shape(k, v)) {
        return refuse("k and v alike", "k", k, "v", v, error);
    }
    return gm_check_floats(NAME, "k", k, format, error);
}

static gm_kind check_layouts(const gm_op_call *call, layout q, layout k, gm_error *error) {
    if (q.head_dim > GM_ATTENTION_MOST_HEAD_DIM) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " takes a head_dim from 1 to %d, not %" PRIu64,
                       GM_ATTENTION_MOST_HEAD_DIM, q.head_dim);
    }
    if (q.stride > GM_ATTENTION_MOST_STRIDE) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " takes at most %d elements for a position, not %" PRIu64,
                       GM_ATTENTION_MOST_STRIDE, q.stride);
    }
    if (q.heads % k.heads != 0) {
        return refuse("q's heads to be a multiple of k's", "q", call->inputs[0], "k",
                      call->inputs[1], error);
    }
    if (call->options[CAUSAL].value != 0 && q.length > k.length) {
        return refuse("no more queries than keys when it is causal", "q", call->inputs[0], "k",
                      call->inputs[1], error);
    }
    return GM_OK;
}

/* A lone query sees every key. The heads of a group can then be the queries of one head, so that
 * their keys are read once. */
static void fold_groups(gm_attention_shape *shape) {
    shape->queries = shape->group;
    shape->heads /= shape->group;
    shape->group = 1;
    shape->q_stride = shape->head_dim;
    shape->q_head_stride = shape->queries * (unsigned)shape->head_dim;
    shape->causal = false;
}

static gm_kind describe(const gm_op_call *call, void *parameters, gm_tensor *output,
                        gm_error *error) {
    (void)output;
    gm_float_format format;
    GM_TRY(check_inputs(call, &format, error));
    layout q = layout_of(call->inputs[0], call->options[POSITIONS_FIRST].value != 0);
    layout k = layout_of(call->inputs[1], call->options[POSITIONS_FIRST].value != 0);
    GM_TRY(check_layouts(call, q, k, error));
    double scale =
        call->options[SCALE].is_set ? call->options[SCALE].value : 1 / sqrt((double)q.head_dim);
    if (!(fabs(scale) <= MOST_SCALE)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, NAME " takes a scale from %g to %g, not %g",
                       -MOST_SCALE, MOST_SCALE, scale);
    }
    problem *self = parameters;
    self->scale = (float)scale;
    self->shape = (gm_attention_shape){
        .heads = q.heads,
        .group = q.heads / k.heads,
        .queries = q.length,
        .keys = k.length,
        .q_head_stride = q.head_stride,
        .k_head_stride = k.head_stride,
        .q_stride = (int)q.stride,
        .k_stride = (int)k.stride,
        .head_dim = (int)q.head_dim,
        .format = format,
        .scale = (float)(scale * M_LOG2E),
        .causal = call->options[CAUSAL].value != 0,
    };
    if (q.length == 1) {
        fold_groups(&self->shape);
    }
    return GM_OK;
}

const gm_op gm_op_flash_attention = {
    {NAME, plan, native},
    .inputs = {"q", "k", "v"},
    .options = {[SCALE] = "scale", [CAUSAL] = "causal", [POSITIONS_FIRST] = "positions_first"},
    .is_boolean = {[CAUSAL] = true, [POSITIONS_FIRST] = true},
    .describe = describe};
