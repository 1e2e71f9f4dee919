/* Flash attention: softmax(scale * Q K^T) V for each head, without ever holding all the scores. */
#pragma once

#include "exec/executor.h"

/* The tensors are [seq_len, head_dim] or [heads, seq_len, head_dim], all alike. */
typedef struct {
    const gm_tensor *q;
    const gm_tensor *k;
    const gm_tensor *v;
    double scale;
    bool has_scale; /* else it is head_dim^-0.5 */
    bool causal;
} gm_attention;

/* Makes every check that does not concern the output, so that a caller can fail before allocating
 * it. */
gm_kind gm_attention_check(gm_executor *executor, const gm_attention *attention, gm_error *error);

/* `output` is the whole of new storage with the dtype and shape of q. */
gm_kind gm_attention_record(gm_executor *executor, const gm_attention *attention,
                            const gm_tensor *output, gm_error *error);
