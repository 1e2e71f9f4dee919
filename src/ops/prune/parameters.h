/* A checked request, as the kernels' plans and the twins get it. */
#pragma once

#include "base/size.h"
#include "exec/operation.h"
#include "ops/prune/operations.h"

typedef struct {
    gm_prune_step step;
    gm_float_format format;
    uint32_t rows;
    uint32_t columns;
    uint32_t wanted;
    uint32_t height; /* from 1 to `rows` */
    uint32_t width;  /* from 1 to `columns` */
} gm_prune_parameters;

/* The operands of every step. */
enum {
    GM_PRUNE_WEIGHTS,
    GM_PRUNE_EXTRA,
    GM_PRUNE_RESULT
};

static inline uint64_t gm_prune_groups(const gm_prune_parameters *parameters) {
    return gm_divide_up(parameters->rows, parameters->height) *
           gm_divide_up(parameters->columns, parameters->width);
}

/* plans.c */

/* The bytes of a selection among that many weights, with its chunks' counts. */
uint64_t gm_prune_selection_bytes(uint64_t count);

gm_kind gm_prune_plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                      gm_error *error);
