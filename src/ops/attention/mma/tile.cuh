/* Tiles of 16-bit floats in shared memory, which move in packets of 16 bytes. */
#pragma once

#include "ops/attention/mma/instructions.cuh"
#include "ops/attention/shape.h"

/* The rows of a head in global memory, from some row on. */
struct Rows {
    u16 *first;
    int count;
    int stride;
    int columns;
    bool aligned; /* every packet is whole, and aligned to its size */
};

/* The sign bit of each half that is infinite or NaN. */
GM_DEVICE u32 non_finite(u32 pair, gm_float_format format) {
    u32 exponents = format == GM_FORMAT_BF16 ? 0x7F807F80 : 0x7C007C00;
    return ((pair & exponents) + (0x80008000 - exponents)) & 0x80008000;
}

/* A tile is panels of 64 columns, whose rows are 8 packets. A packet's place in its row is XORed
 * with the row's number, so that 8 rows of one column cover all banks. */
template <int ROWS, int WIDTH> struct Tile {
    static constexpr int BYTES = ROWS * WIDTH * 2;
    static constexpr int PANELS = WIDTH / 64;
    static constexpr int ROW_STEP = GM_ATTENTION_THREADS / 8;

    u32 start;

    GM_METHOD u32 place(u32 row, u32 packet) const {
        return start + (packet / 8 * ROWS + row) * 128 + ((packet ^ row) & 7) * 16;
    }

    /* The place that lies `rows` (a multiple of 8) down, and 16 `steps` columns to the right, of
     * one in the first 16 columns. With constants, it leaves the compiler four addresses to keep.
     */
    GM_DEVICE u32 moved(u32 at, int rows, int steps) {
        return (at ^ steps % 4 * 32) + (steps / 4 * ROWS + rows) * 128;
    }

    /* Calls visit(row, column, place) for this thread's packets. */
    template <typename Visit> GM_METHOD void own_packets(Visit visit) const {
#pragma unroll 1
        for (u32 i = 0; i < ROWS / ROW_STEP * PANELS; i++) {
            u32 row = threadIdx.x / 8 + i / PANELS * ROW_STEP;
            u32 packet = threadIdx.x % 8 + i % PANELS * 8;
            visit(int(row), int(packet * 8), place(row, packet));
        }
    }

    /* Beyond the rows and columns of `from` nothing is read, and the tile is 0. */
    GM_METHOD void fetch_any(Rows from) const {
        own_packets([&](int row, int column, u32 at) {
            const u16 *packet = from.first + (row * from.stride + column);
            int count = row < from.count ? from.columns - column : 0;
            if (from.aligned && count > 0) {
                start_copy(at, packet);
                return;
            }
            store_packet(at, uint4{});
#pragma unroll 1
            for (int i = 0; i < min(count, 8); i++) {
                element(at + 2 * i) = packet[i];
            }
        });
    }

    GM_METHOD void fetch(Rows from) const {
        if (!from.aligned || from.columns != WIDTH || from.count < ROWS) {
            fetch_any(from);
            return;
        }
        const u16 *own = from.first + (threadIdx.x / 8 * from.stride + threadIdx.x % 8 * 8);
        u32 at = place(threadIdx.x / 8, threadIdx.x % 8);
        UNROLLED(i, ROWS / ROW_STEP) {
            UNROLLED(panel, PANELS) {
                start_copy(at + (panel * ROWS + i * ROW_STEP) * 128, own + panel * 64);
            }
            own += ROW_STEP * from.stride;
        }
    }

    GM_METHOD void store(Rows to) const {
        own_packets([&](int row, int column, u32 at) {
            u16 *packet = to.first + (row * to.stride + column);
            int count = row < to.count ? to.columns - column : 0;
            if (to.aligned && count > 0) {
                *reinterpret_cast<uint4 *>(packet) = load_packet(at);
                return;
            }
#pragma unroll 1
            for (int i = 0; i < min(count, 8); i++) {
                packet[i] = element(at + 2 * i);
            }
        });
    }

    /* A thread changes only the packets that it fetched, so no barrier need come first. */
    GM_METHOD void zero_non_finite(gm_float_format format) const {
        auto finite = [=](u32 pair) { return pair & ~((non_finite(pair, format) >> 15) * 0xFFFF); };
        own_packets([&](int, int, u32 at) {
            uint4 p = load_packet(at);
            store_packet(at, {finite(p.x), finite(p.y), finite(p.z), finite(p.w)});
        });
    }
};
