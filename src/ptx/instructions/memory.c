/* Asynchronous copies, address conversions, fences and cache hints. Every access takes effect at
 * once, so fences and waits matter only to the checks. */
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

/* How many bytes of each lane's copy come from the source; the rest are zeros. */
static void read_source_sizes(const gm_ptx_machine *machine, uint64_t bytes, uint64_t *sizes) {
    const gm_ptx_operand *operand = &machine->sources[3];
    bool is_given = machine->instruction->sources.count > 3 && operand->bits != 64;
    gm_ptx_lanes scratch;
    const uint64_t *given = is_given ? gm_ptx_read(machine, operand, scratch) : NULL;
    for (size_t i = 0; i < GM_PTX_LANES; i++) {
        sizes[i] = !given ? bytes : operand->bits != 1 ? given[i] : given[i] ? 0 : bytes;
    }
}

static bool fetch_part(gm_ptx_machine *machine, gm_ptx_request whole, uint64_t size,
                       uint8_t *data) {
    unsigned lane = gm_ptx_first_lane(whole.lanes);
    uint64_t address = whole.addresses[lane];
    /* A partial read goes by bytes, so as to touch nothing beyond them. */
    uint32_t step = size >= whole.bytes || address % whole.bytes != 0 ? whole.bytes : 1;
    for (uint32_t done = 0; done < size && done < whole.bytes; done += step) {
        gm_ptx_lanes addresses;
        addresses[lane] = address + done;
        gm_ptx_request request = {addresses,  whole.lanes,  step, whole.space,
                                  whole.kind, whole.origin, NULL};
        gm_ptx_span span;
        if (!gm_ptx_next_span(machine, &request, &span)) {
            return false;
        }
        memcpy(data + done, span.host, step);
    }
    return true;
}

static void copy_async(gm_ptx_machine *machine) {
    const gm_ptx_operand *sources = machine->sources;
    uint64_t bytes = sources[2].value;
    if (sources[2].kind != GM_PTX_IMMEDIATE || (bytes != 4 && bytes != 8 && bytes != 16)) {
        gm_ptx_fault(machine, GM_PTX_ILLEGAL_INSTRUCTION, gm_ptx_first_lane(machine->active),
                     "cp.async copies 4, 8 or 16 bytes");
        return;
    }
    gm_ptx_lanes scratch[2];
    gm_ptx_lanes sizes;
    uint8_t copied[GM_PTX_LANES * 16] = {0};
    read_source_sizes(machine, bytes, sizes);
    gm_ptx_request to = {gm_ptx_read(machine, &sources[0], scratch[0]),
                         0,
                         (uint32_t)bytes,
                         GM_PTX_SHARED,
                         GM_PTX_STORE,
                         GM_PTX_NO_ORIGIN,
                         copied};
    gm_ptx_request from = {gm_ptx_read(machine, &sources[1], scratch[1]),
                           0,
                           (uint32_t)bytes,
                           GM_PTX_GLOBAL,
                           GM_PTX_LOAD,
                           gm_ptx_origin_of(machine, &sources[1]),
                           NULL};
    GM_PTX_EACH_LANE(lane, machine->active) {
        uint8_t *data = copied + lane * bytes;
        gm_ptx_span span;
        from.lanes = to.lanes = 1U << lane;
        if (!fetch_part(machine, from, sizes[lane], data) ||
            !gm_ptx_next_span(machine, &to, &span)) {
            return;
        }
        memcpy(span.host, data, bytes);
    }
    machine->changes++;
}

GM_PTX_INLINE uint64_t to_generic(gm_ptx_lane in) {
    return in.a + gm_ptx_window(in.mode->space);
}
GM_PTX_VECTORIZE(to_generic);

GM_PTX_INLINE uint64_t from_generic(gm_ptx_lane in) {
    return in.a - gm_ptx_window(in.mode->space);
}
GM_PTX_VECTORIZE(from_generic);

/* A kernel's arguments count as global memory too. */
static uint64_t is_in_space(gm_ptx_lane in) {
    gm_ptx_space space = gm_ptx_space_of(in.a);
    return space == in.mode->space || (space == GM_PTX_PARAM && in.mode->space == GM_PTX_GLOBAL);
}

static void do_nothing(gm_ptx_machine *machine) {
    (void)machine;
}

static void fence(gm_ptx_machine *machine) {
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_order_fence(machine);
    }
}

static void commit_copies(gm_ptx_machine *machine) {
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_order_commit(machine);
    }
}

static void await_copies(gm_ptx_machine *machine) {
    if (gm_ptx_is_checked(machine)) {
        bool takes_all = machine->instruction->sources.count == 0;
        gm_ptx_order_copies(machine, takes_all ? 0 : machine->sources->value, takes_all);
    }
}

static void make_policy(gm_ptx_machine *machine) {
    gm_ptx_write_all(machine, machine->results, 0);
}

#define COPY "async ca|cg shared|shared::cta global [L2::cache_hint] " GM_PTX_PREFETCHES

const gm_ptx_form gm_ptx_memory_forms[] = {
    {"cvta", GM_PTX_SPACES " u32|u64", "=A A", .loops = to_generic_loops,
     .passing = GM_PTX_PASSES_FIRST},
    {"cvta", "to " GM_PTX_SPACES " u32|u64", "=A A", .loops = from_generic_loops,
     .passing = GM_PTX_PASSES_FIRST},
    {"isspacep", GM_PTX_SPACES, "=p n", .lane = is_in_space},

    {"cp", "async ca|cg shared|shared::cta global " GM_PTX_PREFETCHES, "s g w w?",
     .execute = copy_async},
    {"cp", COPY, "s g w q", .execute = copy_async},
    {"cp", COPY, "s g w w q", .execute = copy_async},
    {"cp", COPY, "s g w p q?", .execute = copy_async},
    {"cp", "async commit_group", "", .execute = commit_copies},
    {"cp", "async wait_all", "", .execute = await_copies},
    {"cp", "async wait_group", "w", .execute = await_copies},

    {"membar", "cta|gl|sys", "", .execute = fence},
    {"membar", "proxy alias", "", .execute = do_nothing},
    {"fence", "[sc|acq_rel|acquire|release] " GM_PTX_SCOPES, "", .execute = fence},
    {"fence", "mbarrier_init release cluster", "", .execute = do_nothing},
    {"fence", "proxy alias|async [global|" GM_PTX_SHARED_SPACES "]", "", .execute = do_nothing},

    {"prefetch", "[global|local] L1|L2|" GM_PTX_EVICTIONS, "m", .execute = do_nothing},
    {"prefetchu", "L1", "m", .execute = do_nothing},
    {"applypriority", "[global] " GM_PTX_EVICTIONS, "m n", .execute = do_nothing},
    {"discard", "[global] L2", "m n", .execute = do_nothing},
    {"createpolicy", "fractional " GM_PTX_EVICTIONS " [" GM_PTX_EVICTIONS "] b64", "=A f?",
     .execute = make_policy},
    {"createpolicy", "range [global] " GM_PTX_EVICTIONS " [" GM_PTX_EVICTIONS "] b64", "=A m w w",
     .execute = make_policy},
    {"createpolicy", "cvt L2 b64", "=A A", .execute = make_policy},

    {"griddepcontrol", "launch_dependents|wait", "", .execute = do_nothing},
    {"pmevent", "[mask]", "n", .execute = do_nothing},
    {0},
};
