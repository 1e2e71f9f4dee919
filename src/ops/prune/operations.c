#include "ops/prune/parameters.h"

#include "base/size.h"
#include "ops/float_tensor.h"
#include "ops/prune/native.h"
#include "ops/prune/select.h"

enum {
    MOST_BANDS = 32, /* of the column squares; with a thread for each column they fill a GPU */
    LEAST_BAND = 64
};

/* The kernels index weights with 32 bits. */
static const uint64_t most_weights = UINT64_C(1) << 31;

static gm_prune_tally *cleared_tally(void *address) {
    gm_prune_tally *tally = address;
    *tally = (gm_prune_tally){0};
    return tally;
}

static gm_kind run_native(const void *parameters, void *const *addresses, gm_error *error) {
    const gm_prune_parameters *given = parameters;
    void *extra = addresses[GM_PRUNE_EXTRA];
    void *result = addresses[GM_PRUNE_RESULT];
    gm_matrix weights = {addresses[GM_PRUNE_WEIGHTS], given->format, given->rows, given->columns,
                         NULL};
    switch (given->step) {
    case GM_PRUNE_INSPECT:
        gm_native_inspect(&weights, cleared_tally(result));
        break;
    case GM_PRUNE_SELECT:
        return gm_select_in_matrix(&weights, given->wanted, &((gm_prune_selection *)result)->cut,
                                   error);
    case GM_PRUNE_APPLY:
        gm_native_apply_cut(&weights, ((gm_prune_selection *)extra)->cut, cleared_tally(result));
        break;
    case GM_PRUNE_RUNS:
        weights.norms = extra;
        return gm_native_prune_runs(&weights, given->width, given->wanted, cleared_tally(result),
                                    error);
    case GM_PRUNE_SCORE_GROUPS:
        weights.norms = extra;
        gm_native_score_groups(&weights, given->height, given->width, result);
        break;
    case GM_PRUNE_CLEAR_GROUPS:
        gm_native_clear_groups(&weights, given->height, given->width, extra, cleared_tally(result));
        break;
    case GM_PRUNE_COLUMN_SQUARES:
        gm_native_column_squares(&weights, given->height, result);
        break;
    default:
        gm_native_transpose(&weights, result);
    }
    return GM_OK;
}

static const gm_operation_type pruning = {"prune", gm_prune_plan, run_native};

gm_kind gm_prune_check_matrix(const gm_tensor *tensor, gm_float_format *format, gm_error *error) {
    if (tensor->rank != 2) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "pruning takes matrices, not %s",
                       GM_SHAPE(tensor));
    }
    return gm_check_floats("pruning", "a matrix", tensor, format, error);
}

static bool suits(const gm_prune_request *request, const gm_prune_parameters *made) {
    const gm_tensor *extra = request->extra;
    uint64_t extra_bytes = extra && extra->dtype->bytes == 4 ? extra->bytes : 0;
    bool has_norms = extra == NULL || extra_bytes == made->columns * sizeof(float);
    switch (request->step) {
    case GM_PRUNE_APPLY:
        return extra_bytes == gm_prune_selection_bytes(request->weights->count);
    case GM_PRUNE_RUNS:
        return has_norms && made->columns % made->width == 0 && request->wanted > 0 &&
               request->wanted <= made->width;
    case GM_PRUNE_SCORE_GROUPS:
        return has_norms;
    case GM_PRUNE_CLEAR_GROUPS:
        return extra_bytes == gm_prune_groups(made) * sizeof(float);
    default:
        return extra == NULL && request->wanted <= request->weights->count;
    }
}

static gm_kind check(const gm_prune_request *request, gm_prune_parameters *made, gm_error *error) {
    const gm_tensor *weights = request->weights;
    gm_float_format format;
    GM_TRY(gm_prune_check_matrix(weights, &format, error));
    uint64_t rows = weights->shape[0];
    uint64_t columns = weights->shape[1];
    bool is_squares = request->step == GM_PRUNE_COLUMN_SQUARES;
    if ((is_squares ? gm_max(rows, columns) : weights->count) > most_weights) {
        return gm_fail(error, GM_UNSUPPORTED, "%s is too large: pruning counts to 2^31",
                       GM_SHAPE(weights));
    }
    uint64_t height =
        is_squares ? gm_max(gm_divide_up(rows, MOST_BANDS), LEAST_BAND) : request->height;
    *made = (gm_prune_parameters){request->step,
                                  format,
                                  (uint32_t)rows,
                                  (uint32_t)columns,
                                  (uint32_t)request->wanted,
                                  (uint32_t)gm_max(gm_min(height, rows), 1),
                                  (uint32_t)gm_max(gm_min(request->width, columns), 1)};
    if (!suits(request, made)) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a step of pruning does not suit weights of %s",
                       GM_SHAPE(weights));
    }
    return GM_OK;
}

static gm_kind describe_as(gm_tensor *result, const char *dtype, uint64_t rows, uint64_t columns,
                           gm_error *error) {
    return gm_tensor_describe(result, gm_dtype_named(gm_text_of(dtype)), 2,
                              (uint64_t[]){rows, columns}, error);
}

gm_kind gm_prune_describe(const gm_prune_request *request, gm_tensor *result, gm_error *error) {
    gm_prune_parameters made;
    GM_TRY(check(request, &made, error));
    uint64_t bands = gm_divide_up(made.rows, made.height);
    switch (request->step) {
    case GM_PRUNE_SELECT:
        return describe_as(result, "u32", 1, gm_prune_selection_bytes(request->weights->count) / 4,
                           error);
    case GM_PRUNE_SCORE_GROUPS:
        return describe_as(result, "f32", bands, gm_divide_up(made.columns, made.width), error);
    case GM_PRUNE_COLUMN_SQUARES:
        return describe_as(result, "f64", bands, made.columns, error);
    case GM_PRUNE_TRANSPOSE:
        return describe_as(result, request->weights->dtype->name, made.columns, made.rows, error);
    default:
        return describe_as(result, "u32", 1, sizeof(gm_prune_tally) / 4, error);
    }
}

gm_kind gm_prune_record(gm_executor *executor, const gm_prune_request *request,
                        const gm_tensor *result, gm_error *error) {
    gm_prune_parameters made;
    gm_tensor expected;
    GM_TRY(check(request, &made, error));
    GM_TRY(gm_prune_describe(request, &expected, error));
    if (result->dtype != expected.dtype || result->count != expected.count) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a step of pruning gives %s %s, not %s %s",
                       expected.dtype->name, GM_SHAPE(&expected), result->dtype->name,
                       GM_SHAPE(result));
    }
    gm_prune_step step = request->step;
    bool prunes = step == GM_PRUNE_APPLY || step == GM_PRUNE_RUNS || step == GM_PRUNE_CLEAR_GROUPS;
    gm_operand operands[] = {
        {request->weights, prunes ? GM_ACCESS_READ_WRITE : GM_ACCESS_READ,
         step == GM_PRUNE_COLUMN_SQUARES ? "activations" : "weight"},
        {request->extra, GM_ACCESS_READ, "scores"},
        {result, GM_ACCESS_WRITE, "result"},
    };
    return gm_executor_record(executor, &pruning, &made, sizeof made, operands, GM_COUNT(operands),
                              error);
}
