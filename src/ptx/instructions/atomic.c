/* atom and red. Lanes take their turns in order. */
#include <math.h>

#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

/* In these, `a` is what memory held and `d` says whether that memory is global. */
static uint64_t update_integer(gm_ptx_lane in) {
    switch (in.mode->variant) {
    case GM_PTX_INCREMENT:
        return in.a >= in.b ? 0 : in.a + 1;
    case GM_PTX_DECREMENT:
        return in.a == 0 || in.a > in.b ? in.b : in.a - 1;
    case GM_PTX_EXCHANGE:
        return in.b;
    case GM_PTX_COMPARE_AND_SWAP:
        return in.a == in.b ? in.c : in.a;
    default:
        return gm_ptx_combine(in.mode, in.a, in.b);
    }
}

static uint64_t update_part(gm_ptx_lane in) {
    if (in.mode->variant != GM_PTX_ADD) {
        return gm_ptx_extreme_real(in.mode, in.a, in.b, in.mode->variant == GM_PTX_MAX);
    }
    gm_ptx_format format = in.mode->types[0].format;
    double a = gm_ptx_widen(format, in.a);
    double b = gm_ptx_widen(format, in.b);
    return gm_ptx_narrow(format, isnan(a + b) ? gm_ptx_nan(a, b, 0) : a + b, GM_PTX_NEAREST);
}

/* An f32 sum flushes subnormals in global memory, but not in shared memory. */
static uint64_t update_real(gm_ptx_lane in) {
    if (in.mode->types[0].format != GM_PTX_F32 || !in.d) {
        return gm_ptx_each_part(in, update_part);
    }
    in.a = gm_ptx_flush(GM_PTX_F32, in.a);
    in.b = gm_ptx_flush(GM_PTX_F32, in.b);
    return gm_ptx_flush(GM_PTX_F32, update_part(in));
}

/* The sources after the address: the elements of `b`, and for a swap those of `c`. */
typedef struct {
    gm_ptx_lanes values[2 * GM_PTX_MOST_ELEMENTS];
    gm_ptx_lanes old[GM_PTX_MOST_ELEMENTS];
} operands;

/* A program's own threads may update pinned or managed memory with the host's atomics meanwhile.
 * False if the value is no longer `old`. */
static bool replace(void *host, size_t bytes, uint64_t old, uint64_t value, bool is_global) {
    if (is_global && bytes == sizeof(uint32_t)) {
        return __sync_bool_compare_and_swap((uint32_t *)host, (uint32_t)old, (uint32_t)value);
    }
    if (is_global && bytes == sizeof(uint64_t)) {
        return __sync_bool_compare_and_swap((uint64_t *)host, old, value);
    }
    memcpy(host, &value, bytes);
    return true;
}

static void update_lane(gm_ptx_machine *machine, operands *given, unsigned lane, uint8_t *host,
                        bool is_global) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    size_t bytes = mode->types[0].bits / 8U;
    bool swaps = mode->variant == GM_PTX_COMPARE_AND_SWAP;
    bool differs = false;
    for (size_t i = 0; i < mode->elements; i++) {
        given->old[i][lane] = gm_ptx_load_bytes(host + i * bytes, bytes);
        differs |= given->old[i][lane] != given->values[i][lane];
    }
    for (size_t i = 0; i < mode->elements && !(swaps && differs);) {
        gm_ptx_lane in = {mode, given->old[i][lane], given->values[i][lane],
                          swaps ? given->values[mode->elements + i][lane] : 0, is_global};
        uint64_t value = machine->instruction->form->lane(in) & gm_ptx_ones(mode->types[0].bits);
        /* A failed attempt at a lock must not undo another host thread's plain store to it. */
        if (value == in.a || replace(host + i * bytes, bytes, in.a, value, is_global)) {
            machine->changes += value != in.a;
            i++;
        } else {
            given->old[i][lane] = gm_ptx_load_bytes(host + i * bytes, bytes);
        }
    }
}

static void update(gm_ptx_machine *machine) {
    const gm_ptx_instruction *instruction = machine->instruction;
    const gm_ptx_mode *mode = &instruction->mode;
    operands given;
    size_t count = (size_t)mode->elements << (mode->variant == GM_PTX_COMPARE_AND_SWAP);
    for (size_t i = 0; i < count; i++) {
        gm_ptx_read_copy(machine, &machine->sources[i + 1], given.values[i]);
        machine->has_stored_taint |= gm_ptx_origin_of(machine, &machine->sources[i + 1]) != 0;
    }
    memset(given.old, 0, mode->elements * sizeof given.old[0]);
    gm_ptx_lanes scratch;
    gm_ptx_request request = {gm_ptx_read(machine, machine->sources, scratch),
                              machine->active,
                              mode->types[0].bits / 8U * mode->elements,
                              mode->space,
                              GM_PTX_ATOMIC,
                              gm_ptx_origin_of(machine, machine->sources),
                              NULL};
    uint64_t changes = machine->changes;
    gm_ptx_span span;
    gm_ptx_lock_memory(machine, &request);
    while (gm_ptx_next_span(machine, &request, &span)) {
        machine->clock += span.count; /* each lane costs the host as much as a whole instruction */
        for (unsigned i = 0; i < span.count; i++) {
            update_lane(machine, &given, span.first + i, span.host + i * span.stride,
                        span.space == GM_PTX_GLOBAL);
        }
    }
    gm_ptx_unlock_memory(machine, &request);
    if (instruction->results.count > 0 && machine->changes == changes) {
        gm_ptx_note_poll(machine, request.addresses, given.old[0]);
    }
    bool is_unknown = machine->has_stored_taint && mode->types[0].bits == 64;
    for (size_t i = 0; i < instruction->results.count; i++) {
        gm_ptx_write(machine, &machine->results[i], given.old[i],
                     is_unknown ? GM_PTX_UNKNOWN_ORIGIN : GM_PTX_NO_ORIGIN);
    }
}

#define WHERE                                                                                      \
    " [global|" GM_PTX_SHARED_SPACES "] [relaxed|acquire|release|acq_rel] [" GM_PTX_SCOPES "] "    \
    "[L2::cache_hint]"
#define LOGIC "and|or|xor b32|b64" WHERE
#define ARITHMETIC "add|min|max u32|s32|u64|s64" WHERE
#define COUNTING "inc|dec u32" WHERE
#define SUM "add [v2|v4] f32|f64" WHERE
#define HALVES "add|min|max noftz [v2|v4|v8] f16|f16x2|bf16|bf16x2" WHERE

const gm_ptx_form gm_ptx_atomic_forms[] = {
    {"atom", LOGIC, "=A m A q?", .execute = update, .lane = update_integer},
    {"atom", ARITHMETIC, "=A m A q?", .execute = update, .lane = update_integer},
    {"atom", COUNTING, "=A m A q?", .execute = update, .lane = update_integer},
    {"atom", SUM, "=A* m A* q?", .execute = update, .lane = update_real},
    {"atom", HALVES, "=A* m A* q?", .execute = update, .lane = update_real},
    {"atom", "exch b32|b64|b128" WHERE, "=A* m A* q?", .execute = update, .lane = update_integer},
    {"atom", "cas b16|b32|b64|b128" WHERE, "=A* m A* A*", .execute = update,
     .lane = update_integer},

    {"red", LOGIC, "m A q?", .execute = update, .lane = update_integer},
    {"red", ARITHMETIC, "m A q?", .execute = update, .lane = update_integer},
    {"red", COUNTING, "m A q?", .execute = update, .lane = update_integer},
    {"red", SUM, "m A* q?", .execute = update, .lane = update_real},
    {"red", HALVES, "m A* q?", .execute = update, .lane = update_real},
    {0},
};
