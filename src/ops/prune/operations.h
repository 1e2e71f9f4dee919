/* The device operations that pruning is made of. Each is recorded on an executor, and has kernels
 * and a native twin that give the same bits. */
#pragma once

#include "exec/executor.h"
#include "ops/prune/layout.h"

/* The weights are f32, f16 or bf16, and [rows, columns]. A step's result is new storage. */
typedef enum {
    GM_PRUNE_INSPECT,        /* gives a gm_prune_tally */
    GM_PRUNE_SELECT,         /* the `wanted` smallest magnitudes; gives a gm_prune_selection */
    GM_PRUNE_APPLY,          /* prunes by the selection in `extra`; gives a tally */
    GM_PRUNE_RUNS,           /* prunes `wanted` of each `width` in a row; gives a tally */
    GM_PRUNE_SCORE_GROUPS,   /* of `height` by `width`; gives an f32 for each, and never zero */
    GM_PRUNE_CLEAR_GROUPS,   /* those whose score in `extra` is zero; gives a tally */
    GM_PRUNE_COLUMN_SQUARES, /* gives f64 [bands, columns], to be added up over the bands */
    GM_PRUNE_TRANSPOSE
} gm_prune_step;

typedef struct {
    gm_prune_step step;
    const gm_tensor *weights;
    const gm_tensor *extra; /* for runs and scores: NULL, or an f32 factor for each column */
    uint64_t wanted;
    uint64_t height;
    uint64_t width;
} gm_prune_request;

/* Fails with InvalidArgument unless the tensor is a matrix of f32, f16 or bf16, and is not
 * empty. */
gm_kind gm_prune_check_matrix(const gm_tensor *tensor, gm_float_format *format, gm_error *error);

/* Checks the request, and describes the storage that its result needs. */
gm_kind gm_prune_describe(const gm_prune_request *request, gm_tensor *result, gm_error *error);

gm_kind gm_prune_record(gm_executor *executor, const gm_prune_request *request,
                        const gm_tensor *result, gm_error *error);
