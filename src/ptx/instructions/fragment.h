/* How a warp's registers hold a matrix. A fragment is one lane's share of the elements.
 *
 * The layouts of mma are the ISA's. The ISA leaves those of wmma unspecified, and here they are
 * mma's, extended to the larger shapes. */
#pragma once

#include "ptx/instructions/form.h"

/* The operands of D = A * B + C, in the order in which mma takes them. */
typedef enum {
    GM_PTX_ROLE_D,
    GM_PTX_ROLE_A,
    GM_PTX_ROLE_B,
    GM_PTX_ROLE_C
} gm_ptx_role;

typedef enum {
    GM_PTX_TILES_DOWN,   /* tiles of 8 rows, which go down the matrix and then across */
    GM_PTX_TILES_ACROSS, /* the same tiles, across and then down */

    /* m8n8k4 on f16 does four products, each by 8 lanes. Their matrices are stacked. */
    GM_PTX_QUAD_ROWS,
    GM_PTX_QUAD_COLUMNS,
    GM_PTX_QUAD_F32
} gm_ptx_layout;

/* B is described by its transpose, so that the columns of both A and B run along k. */
typedef struct {
    gm_ptx_type type; /* of an element */
    gm_ptx_layout layout;
    unsigned rows;
    unsigned columns;
    unsigned run; /* how many neighbours in a row a lane holds; these three are powers of two */
    unsigned elements; /* in each lane, without repeats */
    unsigned per_register;
    unsigned registers; /* wmma's f16 inputs always have 8, and repeat elements to fill them */
} gm_ptx_fragment;

typedef struct {
    unsigned row;
    unsigned column;
} gm_ptx_cell;

gm_ptx_fragment gm_ptx_mma_fragment(const gm_ptx_mode *mode, gm_ptx_role role, gm_ptx_type type);
gm_ptx_fragment gm_ptx_wmma_fragment(const gm_ptx_mode *mode, gm_ptx_role role, gm_ptx_type type);

gm_ptx_registers gm_ptx_fragment_registers(const gm_ptx_fragment *fragment);

/* Finds where in the matrix each of the 32 lanes' element number `element` lies. */
void gm_ptx_fragment_cells(const gm_ptx_fragment *fragment, unsigned element, gm_ptx_cell *cells);

#define GM_PTX_WMMA_SHAPES "m16n16k16|m8n32k16|m32n8k16"
