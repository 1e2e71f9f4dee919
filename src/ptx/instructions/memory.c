/* Loads, stores and copies, and the instructions about addresses and ordering. Every access takes
 * effect at once and for all threads, so fences and waits have nothing to do. */
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

static gm_ptx_request request_for(const gm_ptx_machine *machine, gm_ptx_access_kind kind,
                                  uint64_t *scratch) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    return (gm_ptx_request){gm_ptx_read(machine, machine->sources, scratch),
                            machine->active,
                            mode->types[0].bits / 8U * mode->elements,
                            mode->space,
                            kind,
                            gm_ptx_origin_of(machine, machine->sources)};
}

/* Inlined for each size and for the strides of a whole warp, so that the copies vectorize. */
GM_PTX_INLINE void gather_by(uint64_t *restrict values, const uint8_t *restrict host, size_t count,
                             size_t stride, size_t bytes) {
    for (size_t i = 0; i < count; i++) {
        values[i] = gm_ptx_load_bytes(host + i * stride, bytes);
    }
}

GM_PTX_INLINE void gather(uint64_t *values, const uint8_t *host, const gm_ptx_span *span,
                          size_t bytes) {
    if (span->count == GM_PTX_LANES && span->stride == 0) {
        gather_by(values, host, GM_PTX_LANES, 0, bytes);
    } else if (span->count == GM_PTX_LANES && span->stride == bytes) {
        gather_by(values, host, GM_PTX_LANES, bytes, bytes);
    } else {
        gather_by(values, host, span->count, span->stride, bytes);
    }
}

GM_PTX_INLINE void scatter_by(uint8_t *restrict host, const uint64_t *restrict values, size_t count,
                              size_t stride, size_t bytes) {
    for (size_t i = 0; i < count; i++) {
        memcpy(host + i * stride, &values[i], bytes);
    }
}

GM_PTX_INLINE void scatter(uint8_t *host, const uint64_t *values, const gm_ptx_span *span,
                           size_t bytes) {
    if (span->count == GM_PTX_LANES && span->stride == bytes) {
        scatter_by(host, values, GM_PTX_LANES, bytes, bytes);
    } else {
        scatter_by(host, values, span->count, span->stride, bytes);
    }
}

static void load_element(uint64_t *values, const uint8_t *host, const gm_ptx_span *span,
                         size_t bytes) {
    if (bytes == 4) {
        gather(values, host, span, 4);
    } else if (bytes == 8) {
        gather(values, host, span, 8);
    } else if (bytes == 2) {
        gather(values, host, span, 2);
    } else {
        gather(values, host, span, 1);
    }
}

static void store_element(uint8_t *host, const uint64_t *values, const gm_ptx_span *span,
                          size_t bytes) {
    if (bytes == 4) {
        scatter(host, values, span, 4);
    } else if (bytes == 8) {
        scatter(host, values, span, 8);
    } else if (bytes == 2) {
        scatter(host, values, span, 2);
    } else {
        scatter(host, values, span, 1);
    }
}

/* The origin of the element that lies `offset` bytes into the span's first lane. */
static uint64_t origin_in_memory(const gm_ptx_machine *machine, const gm_ptx_span *span,
                                 size_t offset, size_t bytes) {
    if (span->space == GM_PTX_LOCAL) {
        uint64_t origin =
            gm_ptx_origin_get(gm_ptx_local_word(machine, span->offset + offset), 1U << span->first);
        return bytes == 8 ? origin : gm_ptx_origin_lose(origin);
    }
    if (bytes != 8) {
        return GM_PTX_NO_ORIGIN;
    }
    uint64_t value = gm_ptx_load_bytes(span->host + offset, 8);
    bool is_pointer =
        value >= machine->launch->first_address && value < machine->launch->end_address;
    if (span->space != GM_PTX_PARAM) {
        /* The difference of two loaded pointers must not be taken for a plain offset. */
        return is_pointer || machine->has_stored_taint ? GM_PTX_UNKNOWN_ORIGIN : GM_PTX_NO_ORIGIN;
    }
    if (span->count > 1 && span->stride != 0) {
        return GM_PTX_UNKNOWN_ORIGIN;
    }
    return is_pointer ? value : GM_PTX_NO_ORIGIN;
}

static void load(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_type type = mode->types[0];
    size_t bytes = type.bits / 8U;
    gm_ptx_lanes scratch;
    gm_ptx_request request = request_for(machine, GM_PTX_LOAD, scratch);
    gm_ptx_lanes values[GM_PTX_MOST_ELEMENTS];
    uint64_t origins[GM_PTX_MOST_ELEMENTS] = {0};
    size_t elements = mode->elements;
    for (size_t i = 0; i < elements; i++) {
        memset(values[i], 0, sizeof values[i]);
    }
    gm_ptx_span span;
    for (bool is_first = true; gm_ptx_next_span(machine, &request, &span); is_first = false) {
        for (size_t i = 0; i < elements; i++) {
            load_element(values[i] + span.first, span.host + i * bytes, &span, bytes);
            uint64_t origin = origin_in_memory(machine, &span, i * bytes, bytes);
            origins[i] = is_first ? origin : gm_ptx_origin_merge(origins[i], origin);
        }
    }
    if (gm_ptx_has_failed(machine)) {
        return;
    }
    if (gm_ptx_has(mode, GM_PTX_POLLS)) {
        gm_ptx_note_poll(machine, request.addresses, values[0]);
    }
    for (size_t i = 0; i < elements; i++) {
        if (type.kind == GM_PTX_SIGNED && machine->results[i].bits > type.bits) {
            for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
                values[i][lane] = gm_ptx_extend(values[i][lane], type);
            }
        }
        gm_ptx_write(machine, &machine->results[i], values[i], origins[i]);
    }
}

/* Local memory keeps origins, for calls and spills. Other memory does not, so once a value derived
 * from a pointer is stored there, every 64-bit load from it has an unknown origin. */
static void store_origin(gm_ptx_machine *machine, const gm_ptx_span *span, size_t offset,
                         size_t bytes, uint64_t origin) {
    if (span->space != GM_PTX_LOCAL) {
        machine->has_stored_taint |= origin != GM_PTX_NO_ORIGIN;
        machine->changes++;
        return;
    }
    gm_ptx_provenance *word = gm_ptx_local_word(machine, span->offset + offset);
    uint32_t lane = 1U << span->first;
    gm_ptx_origin_set(word, lane,
                      bytes == 8 ? origin
                                 : gm_ptx_origin_lose(origin | gm_ptx_origin_get(word, lane)));
}

static void store(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    size_t elements = mode->elements;
    size_t bytes = mode->types[0].bits / 8U;
    gm_ptx_lanes scratch[GM_PTX_MOST_ELEMENTS + 1];
    gm_ptx_request request = request_for(machine, GM_PTX_STORE, scratch[0]);
    const uint64_t *values[GM_PTX_MOST_ELEMENTS];
    uint64_t origins[GM_PTX_MOST_ELEMENTS];
    for (size_t i = 0; i < elements; i++) {
        values[i] = gm_ptx_read(machine, &machine->sources[i + 1], scratch[i + 1]);
        origins[i] = gm_ptx_origin_of(machine, &machine->sources[i + 1]);
    }
    gm_ptx_span span;
    while (gm_ptx_next_span(machine, &request, &span)) {
        for (size_t i = 0; i < elements; i++) {
            store_element(span.host + i * bytes, values[i] + span.first, &span, bytes);
            store_origin(machine, &span, i * bytes, bytes, origins[i]);
        }
    }
}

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
        gm_ptx_request request = {addresses,   whole.lanes, step,
                                  whole.space, whole.kind,  whole.origin};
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
    read_source_sizes(machine, bytes, sizes);
    gm_ptx_request to = {gm_ptx_read(machine, &sources[0], scratch[0]),
                         0,
                         (uint32_t)bytes,
                         GM_PTX_SHARED,
                         GM_PTX_STORE,
                         GM_PTX_NO_ORIGIN};
    gm_ptx_request from = {gm_ptx_read(machine, &sources[1], scratch[1]),
                           0,
                           (uint32_t)bytes,
                           GM_PTX_GLOBAL,
                           GM_PTX_LOAD,
                           gm_ptx_origin_of(machine, &sources[1])};
    GM_PTX_EACH_LANE(lane, machine->active) {
        uint8_t data[16] = {0};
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

static void make_policy(gm_ptx_machine *machine) {
    gm_ptx_write_all(machine, machine->results, 0);
}

#define SPACES "global|local|const|param|param::entry|param::func|" GM_PTX_SHARED_SPACES
#define EVICTIONS "L2::evict_normal|L2::evict_first|L2::evict_last|L2::evict_unchanged"
#define PREFETCHES "[L2::64B|L2::128B|L2::256B]"
#define HINTS                                                                                      \
    "[L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate] "       \
    "[" EVICTIONS "] [L2::cache_hint] [mmio] [" GM_PTX_SCOPES "]"
#define DATA "[v2|v4|v8] b8|u8|s8|b128|" GM_PTX_REGISTER_TYPES
#define COPY "async ca|cg shared|shared::cta global [L2::cache_hint] " PREFETCHES

const gm_ptx_form gm_ptx_memory_forms[] = {
    {"ld",
     DATA " [" SPACES "] [weak|volatile|relaxed|acquire] [ca|cg|cs|lu|cv] [nc] " HINTS
          " " PREFETCHES,
     "=A+* m q?", .execute = load},
    {"ldu", DATA " [global]", "=A+* m", .execute = load},
    {"st",
     DATA " [global|local|param|param::func|" GM_PTX_SHARED_SPACES "] "
          "[weak|volatile|relaxed|release] [wb|cg|cs|wt] " HINTS,
     "m A+* q?", .execute = store},

    {"cvta", SPACES " u32|u64", "=A A", .loops = to_generic_loops, .passing = GM_PTX_PASSES_FIRST},
    {"cvta", "to " SPACES " u32|u64", "=A A", .loops = from_generic_loops,
     .passing = GM_PTX_PASSES_FIRST},
    {"isspacep", SPACES, "=p n", .lane = is_in_space},

    {"cp", "async ca|cg shared|shared::cta global " PREFETCHES, "s g w w?", .execute = copy_async},
    {"cp", COPY, "s g w q", .execute = copy_async},
    {"cp", COPY, "s g w w q", .execute = copy_async},
    {"cp", COPY, "s g w p q?", .execute = copy_async},
    {"cp", "async commit_group|wait_all", "", .execute = do_nothing},
    {"cp", "async wait_group", "w", .execute = do_nothing},

    {"membar", "cta|gl|sys", "", .execute = do_nothing},
    {"membar", "proxy alias", "", .execute = do_nothing},
    {"fence", "[sc|acq_rel|acquire|release] " GM_PTX_SCOPES, "", .execute = do_nothing},
    {"fence", "mbarrier_init release cluster", "", .execute = do_nothing},
    {"fence", "proxy alias|async [global|" GM_PTX_SHARED_SPACES "]", "", .execute = do_nothing},

    {"prefetch", "[global|local] L1|L2|" EVICTIONS, "m", .execute = do_nothing},
    {"prefetchu", "L1", "m", .execute = do_nothing},
    {"applypriority", "[global] " EVICTIONS, "m n", .execute = do_nothing},
    {"discard", "[global] L2", "m n", .execute = do_nothing},
    {"createpolicy", "fractional " EVICTIONS " [" EVICTIONS "] b64", "=A f?",
     .execute = make_policy},
    {"createpolicy", "range [global] " EVICTIONS " [" EVICTIONS "] b64", "=A m w w",
     .execute = make_policy},
    {"createpolicy", "cvt L2 b64", "=A A", .execute = make_policy},

    {"griddepcontrol", "launch_dependents|wait", "", .execute = do_nothing},
    {"pmevent", "[mask]", "n", .execute = do_nothing},
    {0},
};
