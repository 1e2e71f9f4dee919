#include "ops/permute/permute.h"

#include <assert.h>
#include <string.h>

#include "base/parallel.h"
#include "base/size.h"
#include "exec/operation.h"
#include "ops/permute/layout.h"

enum {
    PIECE_ELEMENTS = 65536
};

_Static_assert((int)GM_PERMUTE_RANK == (int)GM_MOST_RANK, "a layout must hold any tensor");

extern const char gm_permute_ptx[];

static gm_permute_layout cut(const gm_permute_layout *whole, uint64_t width, uint64_t height) {
    gm_permute_layout layout = *whole;
    layout.tiles = 1;
    for (uint32_t i = 0; i < layout.rank; i++) {
        gm_permute_axis *axis = &layout.axes[i];
        axis->step = gm_min(axis->extent, i == 0 ? width : i == 1 ? height : 1);
        assert(axis->step > 0);
        axis->steps = (axis->extent - 1) / axis->step + 1;
        layout.tiles *= axis->steps;
    }
    return layout;
}

static gm_kind plan(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error) {
    static const gm_builtin by_element = {gm_permute_ptx, "permute_elements", "in out struct"};
    static const gm_builtin by_tile = {gm_permute_ptx, "permute_tiles", "in out struct"};
    const gm_permute_axis *axes = ((const gm_permute_layout *)parameters)->axes;
    bool is_tiled =
        axes[1].from_stride == 1 && gm_min(axes[0].extent, axes[1].extent) >= GM_PERMUTE_TILE / 2;
    uint64_t side = is_tiled ? GM_PERMUTE_TILE : 1;
    gm_permute_layout layout = cut(parameters, side, side);
    uint64_t blocks = is_tiled ? layout.tiles : (layout.tiles - 1) / GM_PERMUTE_THREADS + 1;
    gm_launch_shape shape = {.grid = {(int64_t)blocks, 1, 1}, .block = {GM_PERMUTE_THREADS, 1, 1}};
    gm_argument arguments[] = {
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[0]},
        {.kind = GM_ARGUMENT_BUFFER, .ptr = pointers[1]},
        {.kind = GM_ARGUMENT_STRUCT, .bytes = {(const char *)&layout, sizeof layout}},
    };
    return gm_launcher_add(launcher, is_tiled ? &by_tile : &by_element, &shape, arguments,
                           GM_COUNT(arguments), error);
}

typedef struct {
    gm_permute_layout layout;
    const char *x;
    char *y;
} native_run;

GM_SHARED void move_tile(const native_run *run, gm_permute_tile tile, uint32_t bytes) {
    const gm_permute_axis *axes = run->layout.axes;
    uint64_t stride = axes[0].from_stride;
    for (uint64_t row = 0; row < tile.extents[1]; row++) {
        const char *from = run->x + (tile.from + row * axes[1].from_stride) * bytes;
        char *to = run->y + (tile.to + row * axes[1].to_stride) * bytes;
        if (stride == 1) {
            memcpy(to, from, tile.extents[0] * bytes);
            continue;
        }
        for (uint64_t i = 0; i < tile.extents[0]; i++) {
            gm_element_store(to, i, bytes, gm_element_load(from, i * stride, bytes));
        }
    }
}

static void run_piece(void *context, uint64_t first, uint64_t end, uint32_t worker) {
    (void)worker;
    const native_run *run = context;
    for (uint64_t number = first; number < end; number++) {
        gm_permute_tile tile = gm_permute_locate(&run->layout, number);
        if (run->layout.bytes == 4) {
            move_tile(run, tile, 4);
        } else if (run->layout.bytes == 2) {
            move_tile(run, tile, 2);
        } else {
            move_tile(run, tile, run->layout.bytes);
        }
    }
}

static gm_kind native(const void *parameters, void *const *addresses, gm_error *error) {
    (void)error;
    const gm_permute_layout *whole = parameters;
    uint64_t width = whole->axes[0].from_stride == 1 ? PIECE_ELEMENTS : GM_PERMUTE_TILE;
    native_run run = {cut(whole, width, GM_PERMUTE_TILE), addresses[0], addresses[1]};
    uint64_t tile_elements = run.layout.axes[0].step * run.layout.axes[1].step;
    gm_parallel_for(run.layout.tiles, PIECE_ELEMENTS / tile_elements + 1, run_piece, &run);
    return GM_OK;
}

/* Drops extents of 1 and joins dimensions that stay neighbours. The rank may then be below 2. */
static gm_permute_layout simplify(const gm_tensor *x, const int *order) {
    uint64_t strides[GM_MOST_RANK] = {0};
    uint64_t stride = 1;
    for (int i = x->rank; i-- > 0; stride *= x->shape[i]) {
        strides[i] = stride;
    }
    gm_permute_layout layout = {.bytes = x->dtype->bytes};
    stride = 1;
    for (int i = x->rank; i-- > 0; stride *= x->shape[order[i]]) {
        gm_permute_axis axis = {x->shape[order[i]], strides[order[i]], stride, 0, 0};
        gm_permute_axis *inner = layout.rank > 0 ? &layout.axes[layout.rank - 1] : NULL;
        if (inner && inner->from_stride * inner->extent == axis.from_stride) {
            inner->extent *= axis.extent;
        } else if (axis.extent > 1) {
            layout.axes[layout.rank++] = axis;
        }
    }
    for (uint32_t i = 2; i < layout.rank; i++) {
        gm_permute_axis axis = layout.axes[i];
        if (axis.from_stride == 1) {
            layout.axes[i] = layout.axes[1];
            layout.axes[1] = axis;
        }
    }
    return layout;
}

gm_kind gm_permute(gm_executor *executor, const gm_tensor *x, const int *order, const gm_tensor *y,
                   gm_error *error) {
    static const gm_operation_type type = {"permute", plan, native};
    gm_permute_layout layout = simplify(x, order);
    if (layout.rank < 2 || x->count == 0) {
        gm_tensor reshaped = *y;
        reshaped.storage = x->storage;
        reshaped.offset = x->offset;
        return gm_executor_copy(executor, y, &reshaped, error);
    }
    gm_operand operands[] = {{x, GM_ACCESS_READ, "x"}, {y, GM_ACCESS_WRITE, "the output"}};
    return gm_executor_record(executor, &type, &layout, sizeof layout, operands, GM_COUNT(operands),
                              error);
}
