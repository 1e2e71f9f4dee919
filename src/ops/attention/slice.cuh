/* Slices of Q, K and V on their way from global to shared memory, where they are f32. A slice rests
 * in registers between `fetch` and `commit`, so that its loads overlap the arithmetic on the slice
 * before it. It moves in quads: four neighbouring elements of a row. */
#pragma once

#include "ops/attention/shape.h"
#include "ops/float_format.cuh"

/* What Q, K and V have in common. */
struct Layout {
    gm_float_format format;
    bool aligned; /* every quad is whole, and aligned to its size */
};

/* The first `count` elements of a quad, then zeros. Those of 16 bits are packed into x and y. */
GM_DEVICE uint4 gather_quad(const u32 *from, int count) {
    u32 parts[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        parts[i] = i < count ? __ldg(from + i) : 0;
    }
    return {parts[0], parts[1], parts[2], parts[3]};
}

GM_DEVICE uint4 gather_quad(const u16 *from, int count) {
    u32 parts[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        parts[i] = i < count ? __ldg(from + i) : 0;
    }
    return {parts[0] | parts[1] << 16, parts[2] | parts[3] << 16, 0, 0};
}

GM_DEVICE uint4 load_quad(const u32 *from) {
    return __ldg(reinterpret_cast<const uint4 *>(from));
}

GM_DEVICE uint4 load_quad(const u16 *from) {
    uint2 pairs = __ldg(reinterpret_cast<const uint2 *>(from));
    return {pairs.x, pairs.y, 0, 0};
}

/* Hides where a pointer came from. Else the compiler works out the address of every load apart, and
 * keeps so many of them across the loops that registers spill. */
template <typename Element> GM_DEVICE const Element *opaque(const Element *pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

/* A thread's part of a slice of ROWS x COLUMNS. */
template <int ROWS, int COLUMNS> struct Slice {
    static constexpr int THREADS_PER_ROW = COLUMNS / 4;
    static constexpr int ROW_STEP = GM_ATTENTION_THREADS / THREADS_PER_ROW;
    static constexpr int QUADS = ROWS / ROW_STEP;

    uint4 quads[QUADS];

    /* Shared memory takes 16-byte stores eight threads at a time. Where those span two padded rows,
     * the rows are four apart, which puts them in different banks. */
    GM_DEVICE int own_row() {
        int row = threadIdx.x / THREADS_PER_ROW;
        return THREADS_PER_ROW == 4 ? (row & ~7) | (row & 1) << 2 | (row & 6) >> 1 : row;
    }

    GM_DEVICE int own_column() {
        return threadIdx.x % THREADS_PER_ROW * 4;
    }

    template <typename Element>
    GM_METHOD void fetch_as(const Element *corner, int stride, int rows, int columns,
                            Layout layout) {
        const Element *from = opaque(corner + u32(own_row() * stride + own_column()));
        u32 step = ROW_STEP * stride;
        int count = columns - own_column();
        rows -= own_row();
        if (layout.aligned) {
#pragma unroll
            for (int i = 0; i < QUADS; i++) {
                quads[i] = i * ROW_STEP < rows && count > 0 ? load_quad(from) : uint4{};
                from = opaque(from + step);
            }
        } else {
#pragma unroll
            for (int i = 0; i < QUADS; i++) {
                quads[i] = gather_quad(from, i * ROW_STEP < rows ? count : 0);
                from = opaque(from + step);
            }
        }
    }

    /* `corner` counts elements. Beyond `rows` and `columns` nothing is read, and the slice is 0. */
    GM_METHOD void fetch(const void *matrix, u64 corner, int stride, int rows, int columns,
                         Layout layout) {
        if (layout.format == GM_FORMAT_F32) {
            fetch_as(static_cast<const u32 *>(matrix) + corner, stride, rows, columns, layout);
        } else {
            fetch_as(static_cast<const u16 *>(matrix) + corner, stride, rows, columns, layout);
        }
    }

    GM_METHOD void widen(gm_float_format format) {
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            float2 low = widen_pair(quads[i].x, format);
            float2 high = widen_pair(quads[i].y, format);
            quads[i] = {__float_as_uint(low.x), __float_as_uint(low.y), __float_as_uint(high.x),
                        __float_as_uint(high.y)};
        }
    }

    template <int STRIDE> GM_METHOD void commit(float (&to)[ROWS][STRIDE], gm_float_format format) {
        if (format == GM_FORMAT_F16) {
            widen(GM_FORMAT_F16);
        } else if (format == GM_FORMAT_BF16) {
            widen(GM_FORMAT_BF16);
        }
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            *reinterpret_cast<uint4 *>(&to[own_row() + i * ROW_STEP][own_column()]) = quads[i];
        }
    }
};
