/* How much memory a replay holds for a trace's private pools. */
#pragma once

#include "trace/trace.h"

/* At each moment this is what PyTorch had reserved for them, or what as many pools of ours would
 * need for their blocks, if that is more. It covers the event that follows the moment. `needs`
 * starts empty, and the caller frees it whatever the result. */
gm_kind gm_private_pool_needs(const gm_trace *trace, gm_steps *needs, gm_error *error);
