/* A batch: work that an executor submitted together, and the event after it. It is reference
 * counted, keeps its device alive, and belongs to the executor's thread. */
#pragma once

#include "device/stream.h"

typedef struct gm_batch gm_batch;

void gm_batch_retain(gm_batch *batch);

/* `batch` may be NULL. */
void gm_batch_release(gm_batch *batch);

/* The batch must have been submitted. */
gm_kind gm_batch_event(gm_batch *batch, const gm_event **event, gm_error *error);
gm_kind gm_batch_query(gm_batch *batch, bool *done, gm_error *error);
gm_kind gm_batch_wait(gm_batch *batch, gm_error *error);
