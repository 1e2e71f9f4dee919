/* Matrix products on tensor cores: mma, mma.sp and wmma.mma.
 *
 * The fragments are unpacked into matrices of doubles, which hold every element type and every
 * integer sum exactly. The ISA leaves the rounding of other sums unspecified, except for f64. Here
 * they are added as doubles and then rounded to nearest. */
#include <math.h>

#include "ptx/instructions/fragment.h"
#include "ptx/run/machine.h"

enum {
    ROLES = 4,
    MOST_CELLS = 16 * 256, /* of A in m16n8k256 */
    MOST_SUMS = 256,
    CELLS_PER_STEP = 8, /* unpacking so many costs about as much as an instruction */
    TF32_UNUSED_BITS = 0x1FFF
};

/* Each matrix is stored by rows. */
typedef struct {
    const gm_ptx_mode *mode;
    gm_ptx_fragment fragments[ROLES];
    gm_ptx_lanes metadata; /* of a sparse A */
    unsigned selector;
    double a[MOST_CELLS];
    double b[MOST_CELLS];
    double sums[MOST_SUMS];
} product;

static gm_ptx_fragment mma_fragment(const gm_ptx_mode *mode, gm_ptx_role role) {
    return gm_ptx_mma_fragment(mode, role, mode->types[role]);
}

/* With f16 inputs, wmma names only the types of D and C. */
static gm_ptx_fragment wmma_fragment(const gm_ptx_mode *mode, gm_ptx_role role) {
    gm_ptx_type half = {GM_PTX_REAL, 16, 1, GM_PTX_F16};
    gm_ptx_type implied[ROLES] = {mode->types[0], half, half, mode->types[1]};
    bool names_all = mode->types[GM_PTX_ROLE_C].bits != 0;
    return gm_ptx_wmma_fragment(mode, role, names_all ? mode->types[role] : implied[role]);
}

static double decode(gm_ptx_type type, uint64_t bits) {
    if (type.kind != GM_PTX_REAL) {
        return (double)(int64_t)gm_ptx_extend(bits, type);
    }
    uint64_t unused = type.format == GM_PTX_TF32 ? TF32_UNUSED_BITS : 0;
    return gm_ptx_widen(type.format, bits & ~unused);
}

static uint64_t encode(const gm_ptx_mode *mode, gm_ptx_type type, double value) {
    if (type.kind == GM_PTX_REAL) {
        return gm_ptx_narrow(type.format, value, GM_PTX_NEAREST);
    }
    bool saturates = gm_ptx_has(mode, GM_PTX_SATURATE_FINITE);
    return (uint32_t)(saturates ? gm_ptx_clamp((int64_t)value, type) : (int64_t)value);
}

/* Reads a fragment from `operands` into `matrix`, and returns the operand that follows. */
static const gm_ptx_operand *unpack(gm_ptx_machine *machine, const gm_ptx_operand *operands,
                                    const gm_ptx_fragment *fragment, bool transposes,
                                    double *matrix) {
    size_t row_step = transposes ? 1 : fragment->columns;
    size_t column_step = transposes ? fragment->rows : 1;
    for (unsigned i = 0; i < fragment->elements; i++) {
        gm_ptx_lanes scratch;
        const uint64_t *words =
            gm_ptx_read(machine, &operands[i / fragment->per_register], scratch);
        unsigned shift = i % fragment->per_register * fragment->type.bits;
        gm_ptx_cell cells[GM_PTX_LANES];
        gm_ptx_fragment_cells(fragment, i, cells);
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            matrix[cells[lane].row * row_step + cells[lane].column * column_step] =
                decode(fragment->type, words[lane] >> shift);
        }
    }
    machine->clock += fragment->rows * fragment->columns / CELLS_PER_STEP;
    return operands + fragment->registers;
}

static void write_sums(gm_ptx_machine *machine, const product *work) {
    const gm_ptx_fragment *fragment = &work->fragments[GM_PTX_ROLE_D];
    for (unsigned i = 0; i < fragment->registers; i++) {
        gm_ptx_lanes words = {0};
        for (unsigned part = 0; part < fragment->per_register; part++) {
            gm_ptx_cell cells[GM_PTX_LANES];
            gm_ptx_fragment_cells(fragment, i * fragment->per_register + part, cells);
            for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
                double sum = work->sums[cells[lane].row * fragment->columns + cells[lane].column];
                words[lane] |= encode(work->mode, fragment->type, sum)
                               << part * fragment->type.bits;
            }
        }
        gm_ptx_write(machine, &machine->results[i], words, GM_PTX_NO_ORIGIN);
    }
}

/* How many lanes of each four supply a sparse A's metadata. The selector says which. */
static unsigned metadata_lanes(const gm_ptx_mode *mode) {
    unsigned bits = mode->types[GM_PTX_ROLE_A].bits;
    return mode->shape.k * bits / (bits <= 8 ? 128 : 256);
}

/* The column of the dense matrix that a sparse A's element stands in. A row is a series of chunks
 * of four units, of which two are stored. Four bits of metadata give their two positions. A unit is
 * an element, or half of a tf32, or a pair of 4-bit elements. */
static unsigned dense_column(const product *work, unsigned row, unsigned stored) {
    unsigned bits = work->fragments[GM_PTX_ROLE_A].type.bits;
    unsigned unit = bits == 32 ? stored * 2 : bits == 4 ? stored / 2 : stored;
    unsigned chunk = unit / 2;
    unsigned lane = row % 8 * 4 + work->selector * metadata_lanes(work->mode) +
                    (bits <= 8 ? chunk / 8 * 2 + row / 8 : chunk / 4);
    unsigned nibble = bits <= 8 ? chunk % 8 : chunk % 4 + row / 8 * 4;
    unsigned dense = 4 * chunk + (work->metadata[lane] >> (4 * nibble + 2 * (unit % 2)) & 3);
    return bits == 32 ? dense / 2 : bits == 4 ? dense * 2 + stored % 2 : dense;
}

/* Adds one element of A, times a row of B, to a row of sums. */
static void accumulate(const gm_ptx_mode *mode, double *restrict sums, double a, const double *b) {
    size_t count = mode->shape.n;
    if (mode->types[GM_PTX_ROLE_D].bits == 64) {
        for (size_t i = 0; i < count; i++) {
            sums[i] = gm_double_of(gm_ptx_fused(GM_PTX_F64, a, b[i], sums[i], mode->rounding));
        }
    } else if (mode->variant == GM_PTX_XOR) {
        for (size_t i = 0; i < count; i++) {
            sums[i] += fabs(a - b[i]);
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            sums[i] += a * b[i];
        }
    }
}

static void multiply(product *work) {
    const gm_ptx_mode *mode = work->mode;
    const gm_ptx_fragment *a = &work->fragments[GM_PTX_ROLE_A];
    size_t b_width = work->fragments[GM_PTX_ROLE_B].rows;
    bool is_sparse = gm_ptx_has(mode, GM_PTX_SPARSE);
    for (unsigned row = 0; row < a->rows; row++) {
        const double *b = work->b + (size_t)(row / mode->shape.m) * mode->shape.n; /* if stacked */
        for (unsigned i = 0; i < a->columns; i++) {
            unsigned k = is_sparse ? dense_column(work, row, i) : i;
            accumulate(mode, work->sums + (size_t)row * mode->shape.n,
                       work->a[row * a->columns + i], b + k * b_width);
        }
    }
}

static bool read_metadata(gm_ptx_machine *machine, const gm_ptx_operand *operands, product *work) {
    unsigned choices = 4 / metadata_lanes(work->mode);
    if (operands[1].kind != GM_PTX_IMMEDIATE || operands[1].value >= choices) {
        gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, 0,
                     "the sparsity selector must be a constant below %u", choices);
        return false;
    }
    gm_ptx_read_copy(machine, &operands[0], work->metadata);
    work->selector = (unsigned)operands[1].value;
    return true;
}

static void execute(gm_ptx_machine *machine,
                    gm_ptx_fragment (*describe)(const gm_ptx_mode *, gm_ptx_role)) {
    if (!gm_ptx_converge(machine)) {
        return;
    }
    product work;
    work.mode = &machine->instruction->mode;
    for (gm_ptx_role role = GM_PTX_ROLE_D; role <= GM_PTX_ROLE_C; role++) {
        work.fragments[role] = describe(work.mode, role);
    }
    const gm_ptx_operand *next = machine->sources;
    next = unpack(machine, next, &work.fragments[GM_PTX_ROLE_A], false, work.a);
    next = unpack(machine, next, &work.fragments[GM_PTX_ROLE_B], true, work.b);
    next = unpack(machine, next, &work.fragments[GM_PTX_ROLE_C], false, work.sums);
    if (!gm_ptx_has(work.mode, GM_PTX_SPARSE) || read_metadata(machine, next, &work)) {
        multiply(&work);
        write_sums(machine, &work);
    }
}

static void mma(gm_ptx_machine *machine) {
    execute(machine, mma_fragment);
}

static void wmma(gm_ptx_machine *machine) {
    execute(machine, wmma_fragment);
}

static gm_ptx_registers mma_registers(const gm_ptx_mode *mode, size_t operand) {
    gm_ptx_fragment fragment = mma_fragment(mode, (gm_ptx_role)operand);
    return gm_ptx_fragment_registers(&fragment);
}

static gm_ptx_registers wmma_registers(const gm_ptx_mode *mode, size_t operand) {
    gm_ptx_fragment fragment = wmma_fragment(mode, (gm_ptx_role)operand);
    return gm_ptx_fragment_registers(&fragment);
}

#define F16 " f16|f32 f16 f16 f16|f32"
#define BF16 " f32 bf16 bf16 f32"
#define TF32 " f32 tf32 tf32 f32"
#define FP8 " f16|f32 e4m3|e5m2 e4m3|e5m2 f16|f32"
#define F64 " f64 f64 f64 f64 [" GM_PTX_ROUNDINGS "]"
#define INT8 " s32 s8|u8 s8|u8 s32 [satfinite]"
#define INT4 " s32 s4|u4 s4|u4 s32 [satfinite]"
#define BITS " s32 b1 b1 s32 and|xor popc"

#define DENSE(words)                                                                               \
    { "mma", "sync aligned " words, "=F F F F", .execute = mma, .fragment = mma_registers }
#define SPARSE(words)                                                                              \
    {                                                                                              \
        "mma", "sp|sp::ordered_metadata sync aligned row col " words, "=F F F F w w",              \
            .execute = mma, .fragment = mma_registers                                              \
    }
#define WMMA(words)                                                                                \
    {                                                                                              \
        "wmma", "mma sync [aligned] row|col row|col " words, "=F F F F",                           \
            .execute = wmma, .fragment = wmma_registers                                            \
    }

const gm_ptx_form gm_ptx_mma_forms[] = {
    DENSE("row|col row|col m8n8k4" F16),
    DENSE("row col m16n8k8|m16n8k16" F16),
    DENSE("row col m16n8k8|m16n8k16" BF16),
    DENSE("row col m16n8k4|m16n8k8" TF32),
    DENSE("row col m16n8k16|m16n8k32" FP8),
    DENSE("row col m8n8k4|m16n8k4|m16n8k8|m16n8k16" F64),
    DENSE("row col m8n8k16|m16n8k16|m16n8k32" INT8),
    DENSE("row col m8n8k32|m16n8k32|m16n8k64" INT4),
    DENSE("row col m8n8k128|m16n8k128|m16n8k256" BITS),

    SPARSE("m16n8k16|m16n8k32" F16),
    SPARSE("m16n8k16|m16n8k32" BF16),
    SPARSE("m16n8k8|m16n8k16" TF32),
    SPARSE("m16n8k64" FP8),
    SPARSE("m16n8k32|m16n8k64" INT8),
    SPARSE("m16n8k64|m16n8k128" INT4),

    WMMA(GM_PTX_WMMA_SHAPES " f16|f32 f16|f32"),
    WMMA(GM_PTX_WMMA_SHAPES BF16),
    WMMA(GM_PTX_WMMA_SHAPES INT8),
    WMMA("m16n16k8" TF32),
    WMMA("m8n8k4" F64),
    WMMA("m8n8k32" INT4),
    WMMA("m8n8k128" BITS),
    {0},
};
