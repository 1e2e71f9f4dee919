/* mov, in all its shapes, and selection. */
#include "ptx/instructions/form.h"
#include "ptx/run/machine.h"

/* A vector is read whole before any of it is written, so that its elements can trade places. */
static void move_vector(gm_ptx_machine *machine) {
    size_t count = machine->instruction->results.count;
    gm_ptx_lanes values[GM_PTX_MOST_ELEMENTS];
    uint64_t origins[GM_PTX_MOST_ELEMENTS];
    for (size_t i = 0; i < count; i++) {
        gm_ptx_read_copy(machine, &machine->sources[i], values[i]);
        origins[i] = gm_ptx_origin_of(machine, &machine->sources[i]);
    }
    for (size_t i = 0; i < count; i++) {
        gm_ptx_write(machine, &machine->results[i], values[i], origins[i]);
    }
}

static void move(gm_ptx_machine *machine) {
    gm_ptx_lanes scratch;
    gm_ptx_write(machine, machine->results, gm_ptx_read(machine, machine->sources, scratch),
                 gm_ptx_origin_of(machine, machine->sources));
}

GM_PTX_INLINE uint64_t pack_two(gm_ptx_lane in) {
    return in.a | in.b << in.mode->types[0].bits / 2;
}
GM_PTX_VECTORIZE(pack_two);

static uint64_t pack_four(gm_ptx_lane in) {
    unsigned bits = in.mode->types[0].bits / 4U;
    return in.a | in.b << bits | in.c << 2 * bits | in.d << 3 * bits;
}

static void unpack(gm_ptx_machine *machine) {
    gm_ptx_lanes parts;
    gm_ptx_read_copy(machine, machine->sources, parts);
    uint64_t origin = gm_ptx_origin_of(machine, machine->sources);
    uint32_t count = machine->instruction->results.count;
    unsigned bits = machine->instruction->mode.types[0].bits / count;
    for (size_t i = 0; i < count; i++) {
        gm_ptx_write(machine, &machine->results[i], parts, origin);
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            parts[lane] >>= bits;
        }
    }
}

/* A .b128 is two registers of 64 bits. */
static void pack_128(gm_ptx_machine *machine) {
    for (size_t half = 0; half < 2; half++) {
        const gm_ptx_operand *words = &machine->sources[2 * half];
        gm_ptx_lanes low;
        gm_ptx_lanes high;
        gm_ptx_read_copy(machine, &words[0], low);
        gm_ptx_read_copy(machine, &words[1], high);
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            low[lane] |= high[lane] << 32;
        }
        uint64_t origin =
            gm_ptx_origin_of(machine, &words[0]) | gm_ptx_origin_of(machine, &words[1]);
        gm_ptx_write(machine, &machine->results[half], low, gm_ptx_origin_lose(origin));
    }
}

static void unpack_128(gm_ptx_machine *machine) {
    for (size_t word = 0; word < 4; word++) {
        const gm_ptx_operand *half = &machine->sources[word / 2];
        gm_ptx_lanes values;
        gm_ptx_read_copy(machine, half, values);
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            values[lane] >>= word % 2 * 32;
        }
        gm_ptx_write(machine, &machine->results[word], values, gm_ptx_origin_of(machine, half));
    }
}

GM_PTX_INLINE uint64_t select_by_predicate(gm_ptx_lane in) {
    return in.b ^ ((in.a ^ in.b) & -in.c);
}
GM_PTX_VECTORIZE(select_by_predicate);

static uint64_t select_by_sign(gm_ptx_lane in) {
    gm_ptx_type type = in.mode->types[1];
    bool first = type.kind == GM_PTX_REAL ? gm_ptx_real_source(in.mode, type, in.c) >= 0
                                          : gm_ptx_signed(in.c, 32) >= 0;
    return first ? in.a : in.b;
}

const gm_ptx_form gm_ptx_move_forms[] = {
    {"mov", "pred|" GM_PTX_REGISTER_TYPES, "=A A", .execute = move},
    {"mov", "v2|v4 b8|u8|s8|" GM_PTX_REGISTER_TYPES, "=A* A*", .execute = move_vector},
    {"mov", "b128", "=A* A*", .execute = move_vector},
    {"mov", "b128", "=A* H4", .execute = pack_128},
    {"mov", "b128", "=H4 A*", .execute = unpack_128},
    {"mov", GM_PTX_BIT_TYPES, "=A H2", .loops = pack_two_loops},
    {"mov", "b32|b64", "=A Q4", .lane = pack_four},
    {"mov", GM_PTX_BIT_TYPES, "=H2 A", .execute = unpack},
    {"mov", "b32|b64", "=Q4 A", .execute = unpack},
    {"selp", GM_PTX_REGISTER_TYPES, "=A A A p", .loops = select_by_predicate_loops,
     .lane = select_by_predicate, .passing = GM_PTX_PASSES_CHOSEN},
    {"slct", GM_PTX_REGISTER_TYPES " s32", "=A A A B", .lane = select_by_sign,
     .passing = GM_PTX_PASSES_CHOSEN},
    {"slct", "[ftz] " GM_PTX_REGISTER_TYPES " f32", "=A A A B", .lane = select_by_sign,
     .passing = GM_PTX_PASSES_CHOSEN},
    {0},
};
