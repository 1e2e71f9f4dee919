/* The launches of each step. */
#include "ops/prune/parameters.h"

#include "base/size.h"

extern const char gm_prune_ptx[];

/* Every kernel starts with the weights and their format. */
#define KERNEL(name, access, rest)                                                                 \
    static const gm_builtin name = {gm_prune_ptx, #name, access " u32 " rest}

KERNEL(inspect, "in", "u32 inout");
KERNEL(count_chunk, "in", "u32 u32 u32 u32 u32 inout");
KERNEL(choose_digit, "in", "u32 u32 u32 u32 u32 inout u32");
KERNEL(apply_cut, "inout", "u32 in inout");
KERNEL(prune_packed_runs, "inout", "u32 in u32 u32 u32 inout");
KERNEL(prune_short_runs, "inout", "u32 in u32 u32 u32 inout");
KERNEL(prune_long_runs, "inout", "u32 in u32 u32 u32 inout");
KERNEL(column_squares, "in", "u32 u32 u32 out");
KERNEL(score_groups, "in", "u32 in u32 u32 u32 u32 u32 out");
KERNEL(clear_groups, "inout", "u32 u32 u32 u32 in inout");
KERNEL(transpose, "in", "u32 u32 out");

enum {
    BLOCK_WEIGHTS = GM_PRUNE_THREADS * GM_PRUNE_PACK,
    LEAST_CHUNK = 4 * BLOCK_WEIGHTS, /* so that counting outweighs adding up the histograms */
    BLOCKS_A_MULTIPROCESSOR = 16     /* where a kernel loops: enough to even out the last wave */
};

typedef struct {
    gm_launcher *launcher;
    gm_prune_parameters parameters;
    uint64_t count;
    gm_argument weights;
    gm_argument extra;
    gm_argument result;
    gm_error *error;
} plan;

static gm_argument number(uint64_t value) {
    return (gm_argument){.kind = GM_ARGUMENT_INTEGER, .integer = (int64_t)value};
}

static gm_argument buffer(uint64_t ptr) {
    return (gm_argument){.kind = GM_ARGUMENT_BUFFER, .ptr = ptr};
}

static gm_kind add(const plan *self, const gm_builtin *kernel, uint64_t across, uint64_t down,
                   const gm_argument *arguments, size_t count) {
    gm_launch_shape shape = {{(int64_t)across, (int64_t)down, 1}, {GM_PRUNE_THREADS, 1, 1}, 0};
    return gm_launcher_add(self->launcher, kernel, &shape, arguments, count, self->error);
}

#define ARGUMENTS(self, ...)                                                                       \
    ((const gm_argument[]){(self)->weights, number((self)->parameters.format), __VA_ARGS__})
#define LAUNCH(self, kernel, across, down, ...)                                                    \
    add(self, kernel, across, down, ARGUMENTS(self, __VA_ARGS__),                                  \
        GM_COUNT(ARGUMENTS(self, __VA_ARGS__)))

/* The grid of a kernel that loops, and whose blocks take `share` weights at a time. */
static uint64_t looping_grid(const plan *self, uint64_t share) {
    uint64_t most = (uint64_t)gm_launcher_multiprocessors(self->launcher) * BLOCKS_A_MULTIPROCESSOR;
    return gm_min(gm_divide_up(self->count, share), most);
}

static uint64_t chunk_of(uint64_t count) {
    return gm_round_up(gm_max(gm_divide_up(count, GM_PRUNE_CHUNKS), LEAST_CHUNK), BLOCK_WEIGHTS);
}

uint64_t gm_prune_selection_bytes(uint64_t count) {
    return sizeof(gm_prune_selection) +
           gm_divide_up(count, chunk_of(count)) * GM_PRUNE_LAST_BINS * sizeof(unsigned);
}

static gm_kind plan_select(const plan *self) {
    /* The edges of the digits. The key of a 16-bit float has only zeros below bit 13. */
    static const uint64_t wide[] = {31, 20, 9, 0};
    static const uint64_t narrow[] = {31, 20, 11};
    bool is_wide = self->parameters.format == GM_FORMAT_F32;
    const uint64_t *edges = is_wide ? wide : narrow;
    size_t digits = (is_wide ? GM_COUNT(wide) : GM_COUNT(narrow)) - 1;
    uint64_t chunk = chunk_of(self->count);
    GM_TRY(gm_launcher_zero(self->launcher, self->result.ptr, sizeof(gm_prune_selection),
                            self->error));
    for (size_t i = 0; i < digits && self->parameters.wanted > 0; i++) {
        gm_argument is_last = number(i + 1 == digits);
        GM_TRY(LAUNCH(self, &count_chunk, gm_divide_up(self->count, chunk), 1, number(self->count),
                      number(chunk), number(edges[i]), number(edges[i + 1]), is_last,
                      self->result));
        GM_TRY(LAUNCH(self, &choose_digit, 1, 1, number(self->count), number(chunk),
                      number(edges[i]), number(edges[i + 1]), is_last, self->result,
                      number(self->parameters.wanted)));
    }
    return GM_OK;
}

static gm_kind plan_runs(const plan *self) {
    uint64_t length = self->parameters.width;
    const gm_builtin *kernel = &prune_long_runs;
    uint64_t share = length;
    if (length > 1 && GM_PRUNE_PACK % length == 0) {
        kernel = &prune_packed_runs;
        share = BLOCK_WEIGHTS;
    } else if (length <= GM_PRUNE_SHORT_RUN) {
        kernel = &prune_short_runs;
        share = GM_PRUNE_THREADS;
    }
    return LAUNCH(self, kernel, looping_grid(self, share), 1, number(self->count), self->extra,
                  number(self->parameters.columns), number(length), number(self->parameters.wanted),
                  self->result);
}

static gm_kind plan_tallied(const plan *self) {
    const gm_prune_parameters *given = &self->parameters;
    uint64_t grid = looping_grid(self, BLOCK_WEIGHTS);
    gm_argument count = number(self->count);
    GM_TRY(gm_launcher_zero(self->launcher, self->result.ptr, sizeof(gm_prune_tally), self->error));
    switch (given->step) {
    case GM_PRUNE_INSPECT:
        return LAUNCH(self, &inspect, grid, 1, count, self->result);
    case GM_PRUNE_APPLY:
        return LAUNCH(self, &apply_cut, grid, 1, count, self->extra, self->result);
    case GM_PRUNE_CLEAR_GROUPS:
        return LAUNCH(self, &clear_groups, grid, 1, count, number(given->columns),
                      number(given->height), number(given->width), self->extra, self->result);
    default:
        return plan_runs(self);
    }
}

static gm_kind plan_scores(const plan *self) {
    const gm_prune_parameters *given = &self->parameters;
    uint64_t lanes = given->width > GM_GROUP_LANES ? GM_GROUP_LANES : 1;
    uint64_t groups = gm_prune_groups(given);
    return LAUNCH(self, &score_groups, gm_divide_up(groups * lanes, GM_PRUNE_THREADS), 1,
                  number(given->rows), self->extra, number(given->columns), number(given->height),
                  number(given->width), number(lanes), number(groups), self->result);
}

gm_kind gm_prune_plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                      gm_error *error) {
    const gm_prune_parameters *given = parameters;
    uint64_t rows = given->rows;
    uint64_t columns = given->columns;
    const plan *self = &(plan){launcher,
                               *given,
                               rows * columns,
                               buffer(pointers[GM_PRUNE_WEIGHTS]),
                               buffer(pointers[GM_PRUNE_EXTRA]),
                               buffer(pointers[GM_PRUNE_RESULT]),
                               error};
    switch (given->step) {
    case GM_PRUNE_SELECT:
        return plan_select(self);
    case GM_PRUNE_SCORE_GROUPS:
        return plan_scores(self);
    case GM_PRUNE_COLUMN_SQUARES:
        return LAUNCH(self, &column_squares, gm_divide_up(columns, GM_PRUNE_THREADS),
                      gm_divide_up(rows, given->height), number(rows), number(columns),
                      number(given->height), self->result);
    case GM_PRUNE_TRANSPOSE:
        return LAUNCH(self, &transpose,
                      gm_divide_up(rows, GM_PRUNE_TILE_SIDE) *
                          gm_divide_up(columns, GM_PRUNE_TILE_SIDE),
                      1, number(rows), number(columns), self->result);
    default:
        return plan_tallied(self);
    }
}
