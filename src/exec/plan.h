/* A plan is a list of operations that are checked once and can be submitted many times. It keeps
 * all of their storage alive, and belongs to its executor's thread. It is not a CUDA graph, because
 * stream capture would forbid the frees that a finalizer can make at any moment. */
#pragma once

#include "exec/executor.h"

typedef struct gm_plan gm_plan;

/* Starts a capture: until gm_plan_end, the executor's operations go into the plan. A thread can
 * have only one capture open. */
gm_kind gm_plan_begin(gm_executor *executor, gm_plan **out, gm_error *error);
void gm_plan_end(gm_plan *plan);

/* Submits the executor's queue and then the plan. The caller releases the batch. */
gm_kind gm_plan_submit(gm_plan *plan, gm_batch **out, gm_error *error);

/* If the plan was never submitted, the storage that was created during its capture fails with
 * `cause`. */
void gm_plan_free(gm_plan *plan, const char *cause, bool collected);

size_t gm_plan_length(const gm_plan *plan);
gm_stream *gm_plan_stream(const gm_plan *plan);
