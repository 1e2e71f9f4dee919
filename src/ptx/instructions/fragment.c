#include "ptx/instructions/fragment.h"

static bool is_input(gm_ptx_role role) {
    return role == GM_PTX_ROLE_A || role == GM_PTX_ROLE_B;
}

static gm_ptx_fragment with_counts(gm_ptx_fragment fragment) {
    fragment.elements = fragment.rows * fragment.columns / GM_PTX_LANES;
    fragment.registers = fragment.elements / fragment.per_register;
    assert(fragment.registers >= 1 && fragment.registers <= GM_PTX_MOST_ELEMENTS);
    return fragment;
}

/* Without its counts. */
static gm_ptx_fragment tiled(const gm_ptx_mode *mode, gm_ptx_role role, gm_ptx_type type) {
    const gm_ptx_matrix_shape *shape = &mode->shape;
    bool is_halved = role == GM_PTX_ROLE_A && gm_ptx_has(mode, GM_PTX_SPARSE);
    unsigned per_register = type.bits < 32 ? 32U / type.bits : 1;
    return (gm_ptx_fragment){
        .type = type,
        .layout = role == GM_PTX_ROLE_B ? GM_PTX_TILES_ACROSS : GM_PTX_TILES_DOWN,
        .rows = role == GM_PTX_ROLE_B ? shape->n : shape->m,
        .columns = is_input(role) ? (unsigned)shape->k >> is_halved : shape->n,
        .run = is_input(role) ? per_register : 2,
        .per_register = per_register,
    };
}

gm_ptx_fragment gm_ptx_mma_fragment(const gm_ptx_mode *mode, gm_ptx_role role, gm_ptx_type type) {
    gm_ptx_fragment fragment = tiled(mode, role, type);
    if (mode->shape.k == 4 && mode->types[GM_PTX_ROLE_A].bits == 16) {
        const bool *is_column_major = mode->shape.is_column_major;
        bool by_columns = (role == GM_PTX_ROLE_A && is_column_major[0]) ||
                          (role == GM_PTX_ROLE_B && !is_column_major[1]);
        fragment.rows *= 4;
        fragment.layout = type.bits == 32 ? GM_PTX_QUAD_F32
                          : by_columns    ? GM_PTX_QUAD_COLUMNS
                                          : GM_PTX_QUAD_ROWS;
    }
    return with_counts(fragment);
}

gm_ptx_fragment gm_ptx_wmma_fragment(const gm_ptx_mode *mode, gm_ptx_role role, gm_ptx_type type) {
    gm_ptx_fragment fragment = with_counts(tiled(mode, role, type));
    if (is_input(role) && type.kind == GM_PTX_REAL && type.format == GM_PTX_F16) {
        fragment.registers = 8;
    }
    return fragment;
}

gm_ptx_registers gm_ptx_fragment_registers(const gm_ptx_fragment *fragment) {
    gm_ptx_type word = {GM_PTX_UNTYPED, 32, 1, 0};
    bool is_f64 = fragment->type.bits == 64;
    return (gm_ptx_registers){is_f64 ? fragment->type : word, fragment->registers};
}

/* In each tile, lane 4g + t holds the t-th run of row g. */
static void tiled_cells(const gm_ptx_fragment *fragment, unsigned element, gm_ptx_cell *cells) {
    unsigned run = fragment->run;
    unsigned tile = element / run;
    unsigned high = fragment->rows / 8;
    unsigned wide = fragment->columns / (4 * run);
    bool goes_down = fragment->layout == GM_PTX_TILES_DOWN;
    unsigned top = 8 * (goes_down ? tile % high : tile / wide);
    unsigned left = 4 * run * (goes_down ? tile / high : tile % wide) + element % run;
    for (unsigned lane = 0; lane < GM_PTX_LANES; lane++) {
        cells[lane] = (gm_ptx_cell){top + lane / 4, left + lane % 4 * run};
    }
}

/* Product q belongs to lanes 4q to 4q + 3, and to those 16 higher. */
static gm_ptx_cell quad_cell(gm_ptx_layout layout, unsigned lane, unsigned element) {
    unsigned top = lane / 4 % 4 * 8 + lane / 16 * 4;
    switch (layout) {
    case GM_PTX_QUAD_ROWS:
        return (gm_ptx_cell){top + lane % 4, element};
    case GM_PTX_QUAD_COLUMNS:
        return (gm_ptx_cell){top + element, lane % 4};
    default:
        return (gm_ptx_cell){top + (lane & 1) + (element & 2), (element & 5) + (lane & 2)};
    }
}

void gm_ptx_fragment_cells(const gm_ptx_fragment *fragment, unsigned element, gm_ptx_cell *cells) {
    element %= fragment->elements;
    if (fragment->layout == GM_PTX_TILES_DOWN || fragment->layout == GM_PTX_TILES_ACROSS) {
        tiled_cells(fragment, element, cells);
        return;
    }
    for (unsigned lane = 0; lane < GM_PTX_LANES; lane++) {
        cells[lane] = quad_cell(fragment->layout, lane, element);
    }
}
