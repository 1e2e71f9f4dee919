/* mbarrier: a barrier that lives in 8 bytes of shared memory. Lanes take their turns in order.
 *
 * A phase completes when no arrivals and no transaction bytes are pending. The state that an
 * arrival returns is the object as it was before that arrival. */
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

enum {
    COUNT_BITS = 20,
    MOST_COUNT = (1 << COUNT_BITS) - 1
};

typedef struct {
    int64_t pending;
    int64_t expected;
    int64_t bytes; /* the ISA's tx-count, which may be negative */
    bool phase;
} mbarrier;

/* Applies one lane's instruction. Returns NULL, or what makes it undefined. */
typedef const char *operation(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count);

static mbarrier decode(uint64_t bits) {
    return (mbarrier){.pending = (int64_t)(bits & MOST_COUNT),
                      .expected = (int64_t)(bits >> COUNT_BITS & MOST_COUNT),
                      .bytes = gm_ptx_signed(bits >> 2 * COUNT_BITS, COUNT_BITS + 1),
                      .phase = bits >> 63 != 0};
}

static uint64_t encode(mbarrier barrier) {
    return (uint64_t)barrier.pending | (uint64_t)barrier.expected << COUNT_BITS |
           ((uint64_t)barrier.bytes & gm_ptx_ones(COUNT_BITS + 1)) << 2 * COUNT_BITS |
           (uint64_t)barrier.phase << 63;
}

static bool complete_if_due(mbarrier *barrier) {
    bool is_due = barrier->pending == 0 && barrier->bytes == 0;
    if (is_due) {
        barrier->phase = !barrier->phase;
        barrier->pending = barrier->expected;
    }
    return is_due;
}

static const char *add_bytes(mbarrier *barrier, int64_t bytes) {
    barrier->bytes += bytes;
    bool fits = barrier->bytes >= -MOST_COUNT && barrier->bytes <= MOST_COUNT;
    return fits ? NULL : "the transaction count goes beyond 1048575 bytes";
}

static const char *initialize_one(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count) {
    (void)mode;
    *barrier = (mbarrier){.pending = count, .expected = count};
    return count >= 1 && count <= MOST_COUNT ? NULL : "the count must be from 1 to 1048575";
}

static const char *invalidate_one(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count) {
    (void)mode;
    (void)count;
    *barrier = (mbarrier){0};
    return NULL;
}

static const char *arrive_one(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count) {
    if (gm_ptx_has(mode, GM_PTX_EXPECT_BYTES)) {
        const char *problem = add_bytes(barrier, count);
        if (problem) {
            return problem;
        }
        count = 1;
    }
    barrier->pending -= count;
    barrier->expected -= gm_ptx_has(mode, GM_PTX_DROP) ? count : 0;
    if (barrier->pending < 0 || barrier->expected < 0) {
        return "there are more arrivals than it expects, or it is not initialized";
    }
    bool is_forbidden = complete_if_due(barrier) && gm_ptx_has(mode, GM_PTX_NO_COMPLETE);
    return is_forbidden ? "an arrival with .noComplete completes the phase" : NULL;
}

static const char *transact_one(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count) {
    const char *problem =
        add_bytes(barrier, gm_ptx_has(mode, GM_PTX_EXPECT_BYTES) ? count : -count);
    complete_if_due(barrier);
    return problem;
}

/* Copies finish at once, so the arrival cancels the increment of the pending count before it. */
static const char *track_copies_one(const gm_ptx_mode *mode, mbarrier *barrier, int64_t count) {
    (void)mode;
    (void)barrier;
    (void)count;
    return NULL;
}

static gm_ptx_request request_for(const gm_ptx_machine *machine, gm_ptx_access_kind kind,
                                  uint64_t *scratch) {
    return (gm_ptx_request){.addresses = gm_ptx_read(machine, machine->sources, scratch),
                            .lanes = machine->active,
                            .bytes = sizeof(uint64_t),
                            .space = machine->instruction->mode.space,
                            .kind = kind};
}

static void order(gm_ptx_machine *machine, operation *apply, unsigned lane, uint32_t offset,
                  bool ends_phase) {
    if (apply == arrive_one || apply == track_copies_one) {
        gm_ptx_order_phase_arrival(machine, lane, offset);
    }
    if (ends_phase) {
        gm_ptx_order_phase_end(machine, offset);
    }
}

/* Every instruction that changes a barrier goes through here. The count is 1 unless it is given. */
static void update(gm_ptx_machine *machine, gm_ptx_access_kind kind, operation *apply) {
    static const gm_ptx_operand one = {.kind = GM_PTX_IMMEDIATE, .bits = 32, .value = 1};
    const gm_ptx_instruction *instruction = machine->instruction;
    gm_ptx_lanes scratch[2];
    gm_ptx_request request = request_for(machine, kind, scratch[0]);
    const uint64_t *counts = gm_ptx_read(
        machine, instruction->sources.count > 1 ? &machine->sources[1] : &one, scratch[1]);
    if (!gm_ptx_require_shared(machine, &request)) {
        return;
    }
    gm_ptx_lanes states = {0};
    gm_ptx_span span;
    while (gm_ptx_next_span(machine, &request, &span)) {
        for (unsigned lane = span.first; lane < span.first + span.count; lane++) {
            uint8_t *host = span.host + (lane - span.first) * span.stride;
            states[lane] = gm_ptx_load_bytes(host, sizeof(uint64_t));
            mbarrier barrier = decode(states[lane]);
            const char *problem = apply(&instruction->mode, &barrier, (uint32_t)counts[lane]);
            if (problem) {
                gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, lane,
                             "the mbarrier at shared offset 0x%x: %s",
                             (uint32_t)request.addresses[lane], problem);
                return;
            }
            uint64_t bits = encode(barrier);
            memcpy(host, &bits, sizeof bits);
            if (kind == GM_PTX_ATOMIC && gm_ptx_is_checked(machine)) {
                order(machine, apply, lane, (uint32_t)request.addresses[lane],
                      barrier.phase != decode(states[lane]).phase);
            }
        }
    }
    machine->changes++;
    if (instruction->results.count > 0) {
        gm_ptx_write(machine, machine->results, states, GM_PTX_NO_ORIGIN);
    }
}

static void initialize(gm_ptx_machine *machine) {
    update(machine, GM_PTX_STORE, initialize_one);
}

static void invalidate(gm_ptx_machine *machine) {
    update(machine, GM_PTX_STORE, invalidate_one);
}

static void arrive(gm_ptx_machine *machine) {
    update(machine, GM_PTX_ATOMIC, arrive_one);
}

static void transact(gm_ptx_machine *machine) {
    update(machine, GM_PTX_ATOMIC, transact_one);
}

static void arrive_after_copies(gm_ptx_machine *machine, operation *apply) {
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_order_copies(machine, 0, true);
    }
    update(machine, GM_PTX_ATOMIC, apply);
}

static void track_copies(gm_ptx_machine *machine) {
    arrive_after_copies(machine, track_copies_one);
}

static void count_copies(gm_ptx_machine *machine) {
    arrive_after_copies(machine, arrive_one);
}

/* test_wait and try_wait. Neither blocks: a thread that keeps asking yields, as in any spin. */
static void test_phase(gm_ptx_machine *machine) {
    gm_ptx_lanes scratch[2];
    gm_ptx_request request = request_for(machine, GM_PTX_LOAD, scratch[0]);
    gm_ptx_lanes objects = {0};
    if (!gm_ptx_require_shared(machine, &request) ||
        !gm_ptx_transfer(machine, request, (uint8_t *)objects)) {
        return;
    }
    bool by_parity = gm_ptx_has(&machine->instruction->mode, GM_PTX_PARITY);
    const uint64_t *awaited = gm_ptx_read(machine, &machine->sources[1], scratch[1]);
    gm_ptx_lanes is_over;
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        bool phase = by_parity ? awaited[lane] & 1 : decode(awaited[lane]).phase;
        is_over[lane] = decode(objects[lane]).phase != phase;
    }
    GM_PTX_EACH_LANE(lane,
                     gm_ptx_is_checked(machine) ? machine->active & gm_ptx_mask_of(is_over) : 0) {
        gm_ptx_order_phase_wait(machine, lane, (uint32_t)request.addresses[lane]);
    }
    if ((machine->active & ~gm_ptx_mask_of(is_over)) != 0) {
        gm_ptx_note_poll(machine, request.addresses, objects);
    }
    gm_ptx_write(machine, machine->results, is_over, GM_PTX_NO_ORIGIN);
}

static uint64_t pending_count(gm_ptx_lane in) {
    return (uint64_t)decode(in.a).pending;
}

#define OBJECT " [" GM_PTX_SHARED_SPACES "] b64"
#define ARRIVE "arrive|arrive_drop [release|relaxed] [cta|cluster]" OBJECT
#define WAIT " [acquire|relaxed] [cta|cluster]" OBJECT

const gm_ptx_form gm_ptx_mbarrier_forms[] = {
    {"mbarrier", "init" OBJECT, "m w", .execute = initialize},
    {"mbarrier", "inval" OBJECT, "m", .execute = invalidate},
    {"mbarrier", ARRIVE, "=A m w?", .execute = arrive},
    {"mbarrier", "expect_tx|noComplete " ARRIVE, "=A m w", .execute = arrive},
    {"mbarrier", "expect_tx|complete_tx [relaxed] [cta|cluster]" OBJECT, "m w",
     .execute = transact},
    {"mbarrier", "test_wait" WAIT, "=p m A", .execute = test_phase},
    {"mbarrier", "test_wait parity" WAIT, "=p m w", .execute = test_phase},
    {"mbarrier", "try_wait" WAIT, "=p m A w?", .execute = test_phase},
    {"mbarrier", "try_wait parity" WAIT, "=p m w w?", .execute = test_phase},
    {"mbarrier", "pending_count b64", "=w A", .lane = pending_count},
    {"cp", "async mbarrier arrive" OBJECT, "m", .execute = track_copies},
    {"cp", "async mbarrier arrive noinc" OBJECT, "m", .execute = count_copies},
    {0},
};
