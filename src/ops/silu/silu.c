/* SiLU: x / (1 + e^-x) of each element. */
#include "ops/silu/silu.h"

#include "base/parallel.h"
#include "base/size.h"
#include "ops/float_tensor.h"
#include "ops/op.h"
#include "ops/silu/shape.h"

/* An output this large would leave the cache before its reader came. */
#define BYPASS_BYTES (16 * GM_MIB)
#define PIECE_ELEMENTS 65536

extern const char gm_silu_ptx[];

static const gm_builtin kernels[] = {
    [GM_FORMAT_F32] = {gm_silu_ptx, "silu_f32", "in out u64"},
    [GM_FORMAT_F16] = {gm_silu_ptx, "silu_f16", "in out u64"},
    [GM_FORMAT_BF16] = {gm_silu_ptx, "silu_bf16", "in out u64"},
};

typedef struct {
    uint64_t count;
    gm_float_format format;
} problem;

static gm_kind plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error) {
    const problem *self = parameters;
    uint64_t blocks = (self->count * GM_FORMAT_BYTES(self->format) - 1) / GM_SILU_BLOCK_BYTES + 1;
    gm_launch_shape shape = {.grid = {(int64_t)blocks, 1, 1}, .block = {GM_SILU_THREADS, 1, 1}};
    gm_argument arguments[] = {
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[0]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[1]},
        {.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)self->count},
    };
    return gm_launcher_add(launcher, &kernels[self->format], &shape, arguments, GM_COUNT(arguments),
                           error);
}

typedef struct {
    const problem *problem;
    const gm_silu_twin *twins;
    const char *x;
    char *y;
} native_run;

static void run_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const native_run *run = context;
    uint64_t bytes = GM_FORMAT_BYTES(run->problem->format);
    run->twins->silu(run->x + first * bytes, run->y + first * bytes, end - first,
                     run->problem->format, run->problem->count * bytes >= BYPASS_BYTES);
}

static gm_kind native(const void *parameters, void *const *addresses, gm_error *error) {
    (void)error;
    native_run run = {parameters, GM_BEST_TWIN(gm_silu_twin), addresses[0], addresses[1]};
    gm_parallel_for(run.problem->count, PIECE_ELEMENTS, run_piece, &run);
    return GM_OK;
}

static gm_kind describe(const gm_op_call *call, void *parameters, gm_tensor *output,
                        gm_error *error) {
    problem *self = parameters;
    self->count = output->count;
    return gm_check_floats("silu", "x", call->inputs[0], &self->format, error);
}

const gm_op gm_op_silu = {{"silu", plan, native}, .inputs = {"x"}, .describe = describe};
