/* The special registers, such as %tid and %clock. */
#pragma once

#include "ptx/program.h"

/* Fills in the operand if there is one of that name. */
bool gm_ptx_special_find(gm_text name, gm_ptx_operand *operand, bool *is_vector);

/* True if it refers to the system's reserved shared memory, which cooperative groups use. */
bool gm_ptx_special_needs_reserve(const gm_ptx_operand *operand);

/* True for %tid.x and %laneid. */
bool gm_ptx_special_counts_lanes(const gm_ptx_operand *operand);

void gm_ptx_special_read(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                         uint64_t *lanes);
