/* Moves matrices between memory and a warp's registers: ldmatrix, stmatrix, movmatrix, wmma.load
 * and wmma.store. */
#include "ptx/check/check.h"
#include "ptx/instructions/fragment.h"
#include "ptx/run/access.h"

enum {
    SIDE = 8 /* of the 16-bit matrices that the first three move */
};

typedef uint16_t tile[SIDE][SIDE];

/* Lane 4g + t holds elements 2t and 2t + 1 of row g, or of column g if the tile is transposed. */
static uint16_t *element_of(tile matrix, bool is_transposed, size_t lane, size_t half) {
    size_t along = lane % 4 * 2 + half;
    return is_transposed ? &matrix[along][lane / 4] : &matrix[lane / 4][along];
}

static void write_tile(gm_ptx_machine *machine, const gm_ptx_operand *operand, tile matrix,
                       bool is_transposed) {
    gm_ptx_lanes words;
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        words[lane] = *element_of(matrix, is_transposed, lane, 0) |
                      (uint64_t)*element_of(matrix, is_transposed, lane, 1) << 16;
    }
    gm_ptx_write(machine, operand, words, GM_PTX_NO_ORIGIN);
}

static void read_tile(const gm_ptx_machine *machine, const gm_ptx_operand *operand, tile matrix,
                      bool is_transposed) {
    gm_ptx_lanes scratch;
    const uint64_t *words = gm_ptx_read(machine, operand, scratch);
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        *element_of(matrix, is_transposed, lane, 0) = (uint16_t)words[lane];
        *element_of(matrix, is_transposed, lane, 1) = (uint16_t)(words[lane] >> 16);
    }
}

/* The whole warp makes a matrix's accesses, so they precede whatever any lane does next. */
static bool transfer_together(gm_ptx_machine *machine, gm_ptx_request request, uint8_t *data) {
    bool is_done = gm_ptx_transfer(machine, request, data);
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_order_lanes(machine, GM_PTX_ALL_LANES, true);
    }
    return is_done;
}

/* Lane 8i + r gives the address of row r of tile i. The other lanes' addresses are ignored. */
static bool transfer_tiles(gm_ptx_machine *machine, gm_ptx_access_kind kind, tile *tiles) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_lanes scratch;
    gm_ptx_request request = {.addresses = gm_ptx_read(machine, machine->sources, scratch),
                              .lanes = (uint32_t)gm_ptx_ones(SIDE * mode->elements),
                              .bytes = sizeof tiles[0][0],
                              .space = mode->space,
                              .kind = kind};
    machine->clock += mode->elements;
    return gm_ptx_require_shared(machine, &request) &&
           transfer_together(machine, request, (uint8_t *)tiles);
}

static void load_tiles(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    tile tiles[GM_PTX_LANES / SIDE];
    if (!gm_ptx_converge(machine) || !transfer_tiles(machine, GM_PTX_LOAD, tiles)) {
        return;
    }
    for (size_t i = 0; i < mode->elements; i++) {
        write_tile(machine, &machine->results[i], tiles[i], gm_ptx_has(mode, GM_PTX_TRANSPOSE));
    }
}

static void store_tiles(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    tile tiles[GM_PTX_LANES / SIDE];
    if (!gm_ptx_converge(machine)) {
        return;
    }
    for (size_t i = 0; i < mode->elements; i++) {
        read_tile(machine, &machine->sources[i + 1], tiles[i], gm_ptx_has(mode, GM_PTX_TRANSPOSE));
    }
    transfer_tiles(machine, GM_PTX_STORE, tiles);
}

static void transpose_tile(gm_ptx_machine *machine) {
    if (gm_ptx_converge(machine)) {
        tile matrix;
        read_tile(machine, machine->sources, matrix, false);
        write_tile(machine, machine->results, matrix, true);
    }
}

/* A wmma matrix in memory. It moves in pieces: whole registers if their elements are neighbours in
 * memory, or else single elements. */
typedef struct {
    gm_ptx_fragment fragment;
    bool is_by_rows; /* the fragment's rows are contiguous */
    unsigned piece_elements;
    unsigned piece_bytes;
    uint64_t origin;
    gm_ptx_lanes bases;
    gm_ptx_lanes strides; /* in elements */
} stored_matrix;

static gm_ptx_fragment fragment_of(const gm_ptx_mode *mode) {
    gm_ptx_role role = mode->variant == GM_PTX_MATRIX_A   ? GM_PTX_ROLE_A
                       : mode->variant == GM_PTX_MATRIX_B ? GM_PTX_ROLE_B
                                                          : GM_PTX_ROLE_C;
    return gm_ptx_wmma_fragment(mode, role, mode->types[0]);
}

/* The address is the first source, and the stride, if it is given, is source `stride_index`. */
static void locate_matrix(const gm_ptx_machine *machine, size_t stride_index,
                          stored_matrix *matrix) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_fragment fragment = fragment_of(mode);
    matrix->fragment = fragment;
    matrix->is_by_rows = mode->shape.is_column_major[0] == (mode->variant == GM_PTX_MATRIX_B);
    matrix->piece_elements = matrix->is_by_rows ? fragment.per_register : 1;
    matrix->piece_bytes = matrix->piece_elements * fragment.type.bits / 8;
    matrix->origin = gm_ptx_origin_of(machine, machine->sources);
    gm_ptx_read_copy(machine, machine->sources, matrix->bases);
    gm_ptx_operand dense = {.kind = GM_PTX_IMMEDIATE,
                            .bits = 32,
                            .value = matrix->is_by_rows ? fragment.columns : fragment.rows};
    bool is_given = stride_index < machine->instruction->sources.count;
    gm_ptx_read_copy(machine, is_given ? &machine->sources[stride_index] : &dense, matrix->strides);
}

/* Loads or stores the piece that starts at each lane's element number `element`. */
static bool transfer_piece(gm_ptx_machine *machine, const stored_matrix *matrix, unsigned element,
                           gm_ptx_access_kind kind, uint8_t *data) {
    gm_ptx_cell cells[GM_PTX_LANES];
    gm_ptx_fragment_cells(&matrix->fragment, element, cells);
    gm_ptx_lanes addresses;
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        uint64_t major = matrix->is_by_rows ? cells[lane].row : cells[lane].column;
        uint64_t minor = matrix->is_by_rows ? cells[lane].column : cells[lane].row;
        uint64_t index = major * matrix->strides[lane] + minor;
        addresses[lane] = matrix->bases[lane] + index * matrix->fragment.type.bits / 8;
    }
    gm_ptx_request request = {.addresses = addresses,
                              .lanes = GM_PTX_ALL_LANES,
                              .bytes = matrix->piece_bytes,
                              .space = machine->instruction->mode.space,
                              .kind = kind,
                              .origin = matrix->origin};
    machine->clock += 4;
    return transfer_together(machine, request, data);
}

/* Loads or stores register number `index` of each lane's fragment. */
static bool transfer_register(gm_ptx_machine *machine, const stored_matrix *matrix, unsigned index,
                              gm_ptx_access_kind kind, uint64_t *words) {
    unsigned per_register = matrix->fragment.per_register;
    size_t bytes = matrix->piece_bytes;
    for (unsigned part = 0; part < per_register; part += matrix->piece_elements) {
        size_t offset = part * matrix->fragment.type.bits / 8;
        uint8_t data[sizeof(gm_ptx_lanes)];
        for (size_t lane = 0; kind == GM_PTX_STORE && lane < GM_PTX_LANES; lane++) {
            memcpy(data + lane * bytes, (uint8_t *)&words[lane] + offset, bytes);
        }
        if (!transfer_piece(machine, matrix, index * per_register + part, kind, data)) {
            return false;
        }
        for (size_t lane = 0; kind == GM_PTX_LOAD && lane < GM_PTX_LANES; lane++) {
            memcpy((uint8_t *)&words[lane] + offset, data + lane * bytes, bytes);
        }
    }
    return true;
}

static void load_fragment(gm_ptx_machine *machine) {
    if (!gm_ptx_converge(machine)) {
        return;
    }
    stored_matrix matrix;
    locate_matrix(machine, 1, &matrix);
    for (unsigned i = 0; i < matrix.fragment.registers; i++) {
        gm_ptx_lanes words = {0};
        if (!transfer_register(machine, &matrix, i, GM_PTX_LOAD, words)) {
            return;
        }
        gm_ptx_write(machine, &machine->results[i], words, GM_PTX_NO_ORIGIN);
    }
}

static void store_fragment(gm_ptx_machine *machine) {
    if (!gm_ptx_converge(machine)) {
        return;
    }
    unsigned count = fragment_of(&machine->instruction->mode).registers;
    stored_matrix matrix;
    locate_matrix(machine, 1 + count, &matrix);
    for (unsigned i = 0; i < count && !gm_ptx_has_failed(machine); i++) {
        gm_ptx_lanes words;
        gm_ptx_read_copy(machine, &machine->sources[1 + i], words);
        transfer_register(machine, &matrix, i, GM_PTX_STORE, words);
    }
}

static gm_ptx_registers registers_of(const gm_ptx_mode *mode, size_t operand) {
    (void)operand;
    gm_ptx_fragment fragment = fragment_of(mode);
    return gm_ptx_fragment_registers(&fragment);
}

#define TILES "sync aligned m8n8 x1|x2|x4 [trans] [shared|shared::cta] b16"
#define WMMA " sync [aligned] [global|shared|shared::cta] "
#define LOAD(words)                                                                                \
    { "wmma", "load" WMMA words, "=F m w?", .execute = load_fragment, .fragment = registers_of }
#define STORE(words)                                                                               \
    { "wmma", "store" WMMA words, "m F w?", .execute = store_fragment, .fragment = registers_of }

const gm_ptx_form gm_ptx_matrix_move_forms[] = {
    {"ldmatrix", TILES, "=w* m", .execute = load_tiles},
    {"stmatrix", TILES, "m w*", .execute = store_tiles},
    {"movmatrix", "sync aligned m8n8 trans b16", "=w w", .execute = transpose_tile},

    LOAD("a|b row|col " GM_PTX_WMMA_SHAPES " f16|bf16|s8|u8"),
    LOAD("a|b row|col m16n16k8 tf32"),
    LOAD("a|b|c row|col m8n8k4 f64"),
    LOAD("a row m8n8k32 s4|u4"),
    LOAD("b col m8n8k32 s4|u4"),
    LOAD("a row m8n8k128 b1"),
    LOAD("b col m8n8k128 b1"),
    LOAD("c row|col " GM_PTX_WMMA_SHAPES " f16|f32|s32"),
    LOAD("c row|col m16n16k8 f32"),
    LOAD("c row|col m8n8k32|m8n8k128 s32"),

    STORE("d row|col " GM_PTX_WMMA_SHAPES " f16|f32|s32"),
    STORE("d row|col m16n16k8 f32"),
    STORE("d row|col m8n8k4 f64"),
    STORE("d row|col m8n8k32|m8n8k128 s32"),
    {0},
};
