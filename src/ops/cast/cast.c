#include "ops/cast/cast.h"

#include "base/parallel.h"
#include "base/size.h"
#include "exec/operation.h"
#include "ops/cast/convert.h"

enum {
    THREADS = 256,
    PIECE_ELEMENTS = 65536
};

extern const char gm_cast_ptx[];

typedef struct {
    uint64_t count;
    uint32_t from;
    uint32_t to;
} problem;

static gm_kind plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error) {
    static const gm_builtin kernel = {gm_cast_ptx, "cast", "in out u64 u32 u32"};
    const problem *self = parameters;
    gm_launch_shape shape = {.grid = {(int64_t)((self->count - 1) / THREADS + 1), 1, 1},
                             .block = {THREADS, 1, 1}};
    gm_argument arguments[] = {
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[0]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[1]},
        {.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)self->count},
        {.kind = GM_ARGUMENT_INTEGER, .integer = self->from},
        {.kind = GM_ARGUMENT_INTEGER, .integer = self->to},
    };
    return gm_launcher_add(launcher, &kernel, &shape, arguments, GM_COUNT(arguments), error);
}

typedef struct {
    problem problem;
    const void *x;
    void *y;
} native_run;

GM_SHARED void convert(native_run run, uint64_t first, uint64_t end, uint32_t from, uint32_t to) {
    for (uint64_t i = first; i < end; i++) {
        gm_cast_element(run.x, run.y, i, from, to);
    }
}

/* The common pairs get loops of their own, which have no branches on the dtypes. */
static void run_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    native_run run = *(const native_run *)context;
#define PAIR(source, target)                                                                       \
    case (source) << 8 | (target):                                                                 \
        convert(run, first, end, source, target);                                                  \
        break;
#define TO_AND_FROM_F32(other) PAIR(other, GM_CAST_F32) PAIR(GM_CAST_F32, other)
    switch (run.problem.from << 8 | run.problem.to) {
        TO_AND_FROM_F32(GM_CAST_F16)
        TO_AND_FROM_F32(GM_CAST_BF16)
        TO_AND_FROM_F32(GM_CAST_F64)
    default:
        convert(run, first, end, run.problem.from, run.problem.to);
    }
}

static gm_kind native(const void *parameters, void *const *addresses, gm_error *error) {
    (void)error;
    native_run run = {*(const problem *)parameters, addresses[0], addresses[1]};
    gm_parallel_for(run.problem.count, PIECE_ELEMENTS, run_piece, &run);
    return GM_OK;
}

static uint32_t code_of(const gm_dtype *dtype) {
    if (dtype->type_class == GM_DTYPE_FLOAT) {
        bool is_brain = dtype->bytes == 2 && dtype->exponent_bits == 8;
        return is_brain ? GM_CAST_BF16 : GM_CAST_FLOAT | dtype->bytes;
    }
    return dtype->bytes | (dtype->type_class == GM_DTYPE_SIGNED ? GM_CAST_SIGNED : 0);
}

gm_kind gm_cast(gm_executor *executor, const gm_tensor *x, const gm_tensor *y, gm_error *error) {
    static const gm_operation_type type = {"cast", plan, native};
    if (x->dtype == y->dtype) {
        return gm_executor_copy(executor, y, x, error);
    }
    problem self = {x->count, code_of(x->dtype), code_of(y->dtype)};
    gm_operand operands[] = {{x, GM_ACCESS_READ, "x"}, {y, GM_ACCESS_WRITE, "the output"}};
    return x->count == 0 ? GM_OK
                         : gm_executor_record(executor, &type, &self, sizeof self, operands,
                                              GM_COUNT(operands), error);
}
