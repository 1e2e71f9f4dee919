/* A plan: operations that were checked and frozen once, to be submitted many times. It keeps all
 * of their storage alive. It is no CUDA graph, since stream capture would forbid the frees that a
 * finalizer can make at any moment. */
#pragma once

#include "exec/executor.h"

typedef struct gm_plan gm_plan;

/* Until gm_plan_end, the executor's operations go into the plan. A thread has at most one open. */
gm_kind gm_plan_begin(gm_executor *executor, gm_plan **out, gm_error *error);
void gm_plan_end(gm_plan *plan);

/* Submits the executor's queue and then the plan. The caller releases the batch. */
gm_kind gm_plan_submit(gm_plan *plan, gm_batch **out, gm_error *error);

/* If it was never submitted, the storage made in it fails with that cause. */
void gm_plan_free(gm_plan *plan, const char *cause, bool collected);

size_t gm_plan_length(const gm_plan *plan);
gm_stream *gm_plan_stream(const gm_plan *plan);
