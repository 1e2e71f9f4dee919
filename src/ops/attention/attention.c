/* Flash attention: softmax(scale * Q K^T) V for each head, without ever holding all the scores.
 * The tensors are [seq_len, head_dim] or [heads, seq_len, head_dim], all alike. */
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

extern const char gm_attention_ptx[];

#define KERNEL(name)                                                                               \
    { gm_attention_ptx, NAME "_" name, "in in in out u64 u64 i32 i32 f32 i32" }

/* For heads up to `width` wide. */
typedef struct {
    uint64_t width;
    gm_builtin usual;
    gm_builtin small;
} kernel_pair;

static const kernel_pair kernels[] = {
    {32, KERNEL("32"), KERNEL("32_small")},
    {64, KERNEL("64"), KERNEL("64_small")},
    {128, KERNEL("128"), KERNEL("128_small")},
    {GM_ATTENTION_MOST_HEAD_DIM, KERNEL("256"), KERNEL("256_small")},
};

typedef struct {
    uint64_t heads;
    uint64_t seq_len;
    uint64_t head_dim;
    double scale;
    gm_float_format format;
    bool causal;
} problem;

/* Blocks of few queries do less arithmetic for each load. They pay where the usual ones would be
 * mostly empty, or would leave most of the GPU idle for long. */
static const gm_builtin *choose_kernel(const problem *self, int multiprocessors, uint64_t *blocks) {
    const kernel_pair *pair = kernels;
    while (pair->width < self->head_dim) {
        pair++;
    }
    *blocks = self->heads * gm_divide_up(self->seq_len, GM_ATTENTION_QUERIES(pair->width));
    bool leaves_idle =
        self->seq_len > 2 * GM_ATTENTION_KEYS && *blocks <= (uint64_t)multiprocessors / 2;
    if (self->seq_len > GM_ATTENTION_FEW_QUERIES && !leaves_idle) {
        return &pair->usual;
    }
    *blocks = self->heads * gm_divide_up(self->seq_len, GM_ATTENTION_FEW_QUERIES);
    return &pair->small;
}

static gm_kind plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error) {
    const problem *self = parameters;
    uint64_t blocks;
    const gm_builtin *kernel = choose_kernel(self, gm_launcher_multiprocessors(launcher), &blocks);
    uint64_t grid_y = gm_divide_up(blocks, INT32_MAX);
    gm_launch_shape shape = {.grid = {(int64_t)gm_divide_up(blocks, grid_y), (int64_t)grid_y, 1},
                             .block = {GM_ATTENTION_THREADS, 1, 1}};
    gm_argument arguments[] = {
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[0]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[1]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[2]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[3]},
        {.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)self->heads},
        {.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)self->seq_len},
        {.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)self->head_dim},
        {.kind = GM_ARGUMENT_INTEGER, .integer = self->format},
        {.kind = GM_ARGUMENT_REAL, .real = self->scale * M_LOG2E},
        {.kind = GM_ARGUMENT_INTEGER, .integer = self->causal},
    };
    return gm_launcher_add(launcher, kernel, &shape, arguments, GM_COUNT(arguments), error);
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
    const problem *self = run->problem;
    uint64_t head_bytes = self->seq_len * self->head_dim * GM_FORMAT_BYTES(self->format);
    for (uint64_t task = first; task < end; task++) {
        uint64_t offset = task / run->tasks_per_head * head_bytes;
        gm_attention_head head = {
            .q = (const char *)run->addresses[0] + offset,
            .k = (const char *)run->addresses[1] + offset,
            .v = (const char *)run->addresses[2] + offset,
            .output = (char *)run->addresses[3] + offset,
            .seq_len = self->seq_len,
            .head_dim = self->head_dim,
            .format = self->format,
            .scale = (float)self->scale,
            .causal = self->causal,
        };
        uint64_t position = run->tasks_per_head - 1 - task % run->tasks_per_head;
        run->twins->attend(&head, position * run->twins->queries, &run->scratch[worker]);
    }
}

static gm_kind native(const void *parameters, void *const *addresses, gm_error *error) {
    const problem *self = parameters;
    native_run run = {
        .problem = self, .addresses = addresses, .twins = GM_BEST_TWIN(gm_attention_twin)};
    run.tasks_per_head = gm_divide_up(self->seq_len, run.twins->queries);
    uint64_t tasks = self->heads * run.tasks_per_head;
    uint64_t grain =
        gm_divide_up(PIECE_PRODUCTS, run.twins->queries * self->seq_len * self->head_dim);
    uint64_t workers = gm_min(gm_parallel_workers(), gm_divide_up(tasks, grain));
    run.scratch = aligned_alloc(_Alignof(gm_attention_scratch), workers * sizeof *run.scratch);
    if (!run.scratch) {
        return gm_fail_host_memory(error);
    }
    gm_parallel_for(tasks, grain, run_tasks, &run);
    free(run.scratch);
    return GM_OK;
}

static gm_kind check_like_q(const gm_tensor *q, const gm_tensor *other, const char *name,
                            gm_error *error) {
    if (other->dtype != q->dtype || !gm_tensor_same_shape(q, other)) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " needs one dtype and shape, but q is %s %s and %s is %s %s",
                       q->dtype->name, GM_SHAPE(q), name, other->dtype->name, GM_SHAPE(other));
    }
    return GM_OK;
}

enum {
    SCALE,
    CAUSAL
};

static gm_kind describe(const gm_op_call *call, void *parameters, gm_tensor *output,
                        gm_error *error) {
    (void)output;
    const gm_tensor *q = call->inputs[0];
    problem *self = parameters;
    *self = (problem){.causal = call->options[CAUSAL].value != 0};
    GM_TRY(gm_check_floats(NAME, "q", q, &self->format, error));
    if (q->rank != 2 && q->rank != 3) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " takes [seq_len, head_dim] or [heads, seq_len, head_dim], but q is %s",
                       GM_SHAPE(q));
    }
    GM_TRY(check_like_q(q, call->inputs[1], "k", error));
    GM_TRY(check_like_q(q, call->inputs[2], "v", error));
    self->heads = q->rank == 3 ? q->shape[0] : 1;
    self->seq_len = q->shape[q->rank - 2];
    self->head_dim = q->shape[q->rank - 1];
    if (self->head_dim > GM_ATTENTION_MOST_HEAD_DIM) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       NAME " takes a head_dim from 1 to %d, not %" PRIu64,
                       GM_ATTENTION_MOST_HEAD_DIM, self->head_dim);
    }
    self->scale =
        call->options[SCALE].is_set ? call->options[SCALE].value : 1 / sqrt((double)self->head_dim);
    if (!(fabs(self->scale) <= MOST_SCALE)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, NAME " takes a scale from %g to %g, not %g",
                       -MOST_SCALE, MOST_SCALE, self->scale);
    }
    return GM_OK;
}

const gm_op gm_op_flash_attention = {{NAME, plan, native},
                                     .inputs = {"q", "k", "v"},
                                     .options = {[SCALE] = "scale", [CAUSAL] = "causal"},
                                     .is_boolean = {[CAUSAL] = true},
                                     .describe = describe};
