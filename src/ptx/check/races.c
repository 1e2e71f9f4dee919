/* Decides which earlier accesses to a word race with a new one. */
#include "base/size.h"
#include "ptx/check/checker.h"

enum {
    /* A search ends so many records after a race, and after so many stores of the new value. */
    LONGEST_FRUITLESS_SEARCH = 64,
    RECORDS_PER_STEP = 16 /* visiting so many costs about as much as an instruction */
};

/* The heads of a word's four lists. */
typedef struct {
    uint32_t heads[4];
} word_history;

gm_ptx_record gm_ptx_unpack(const gm_ptx_word_access *access, uint32_t head) {
    gm_ptx_record record = access->shadow->records[(head & ~GM_PTX_PACKED) / GM_PTX_LANES];
    record.lanes = 1U << head % GM_PTX_LANES;
    record.value = (uint32_t)gm_ptx_load_bytes(access->whole_word, GM_PTX_WORD);
    return record;
}

/* `scratch` holds the record if it is packed. */
static inline const gm_ptx_record *record_at(const gm_ptx_word_access *access, uint32_t index,
                                             gm_ptx_record *scratch) {
    if (index & GM_PTX_PACKED) {
        *scratch = gm_ptx_unpack(access, index);
        return scratch;
    }
    return index ? &access->shadow->records[index] : NULL;
}

#define EACH_RECORD(record, access, head)                                                          \
    for (const gm_ptx_record *record = record_at((access), (head), &(gm_ptx_record){0}); record;   \
         record = record->next ? &(access)->shadow->records[record->next] : NULL)

unsigned gm_ptx_racing_lane(const gm_ptx_word_access *access, const gm_ptx_record *record,
                            bool is_store) {
    const gm_ptx_view *views = gm_ptx_warp_checks_of(access->machine)->views;
    bool is_own_warp = record->block == access->record.block && record->warp == access->record.warp;
    const gm_ptx_view *last = NULL;
    GM_PTX_EACH_LANE(lane, access->record.lanes) {
        /* Lanes with the same clock know the same of other warps. */
        bool is_new =
            is_own_warp || !last || last->clocks[GM_PTX_KNOWN] != views[lane].clocks[GM_PTX_KNOWN];
        if (is_new && gm_ptx_unordered_lanes(access->machine, record, is_store, lane) != 0) {
            return lane;
        }
        last = &views[lane];
    }
    return GM_PTX_LANES;
}

/* True if a thread has waited in a loop for the word to change. */
static bool is_flag(const gm_ptx_word_access *access, const word_history *word) {
    EACH_RECORD(record, access, word->heads[GM_PTX_ATOMIC_LOADS]) {
        if (gm_ptx_traits_of(access, record)->is_polled) {
            return true;
        }
    }
    return false;
}

/* True if an atomic read that came after the store happens before the access. */
static bool was_observed(const gm_ptx_word_access *access, const word_history *word,
                         const gm_ptx_record *store) {
    for (size_t list = 0; list < GM_COUNT(word->heads); list++) {
        EACH_RECORD(record, access, word->heads[list]) {
            if (record->time > store->time && gm_ptx_traits_of(access, record)->observes &&
                gm_ptx_racing_lane(access, record, false) == GM_PTX_LANES) {
                return true;
            }
        }
    }
    return false;
}

static bool is_narrow(const gm_ptx_word_access *access, const gm_ptx_record *record) {
    return access->machine->module->code.items[record->pc].mode.scope == GM_PTX_BLOCK_SCOPE;
}

static bool awaits_signal(const gm_ptx_traits *traits) {
    return traits->observes && !traits->is_glance;
}

/* Whether two conflicting accesses may be unordered. */
static bool is_allowed(const gm_ptx_word_access *access, const word_history *word,
                       const gm_ptx_record *record, bool is_store) {
    const gm_ptx_traits *earlier = gm_ptx_traits_of(access, record);
    const gm_ptx_traits *later = access->traits;
    bool are_in_scope = record->block == access->record.block ||
                        (!is_narrow(access, record) && !is_narrow(access, &access->record));
    if (earlier->strength == GM_PTX_WEAK || !are_in_scope) {
        return false;
    }
    if (earlier->strength == GM_PTX_INDIVISIBLE && later->strength == GM_PTX_INDIVISIBLE) {
        return true;
    }
    /* A volatile store may set a flag or open a lock, for an atomic read to see. */
    bool is_signal = (is_store && awaits_signal(later)) ||
                     (access->kind != GM_PTX_LOAD && awaits_signal(earlier));
    if (later->strength != GM_PTX_WEAK && (is_signal || is_flag(access, word))) {
        return true;
    }
    return is_store && was_observed(access, word, record);
}

static void note_race(const gm_ptx_word_access *access, const gm_ptx_record *record, bool is_store,
                      unsigned lane) {
    gm_ptx_machine *machine = access->machine;
    unsigned other = gm_ptx_first_lane(gm_ptx_unordered_lanes(machine, record, is_store, lane));
    gm_ptx_access_kind kind = !is_store                                   ? GM_PTX_LOAD
                              : gm_ptx_traits_of(access, record)->updates ? GM_PTX_ATOMIC
                                                                          : GM_PTX_STORE;
    gm_ptx_note_problem(
        machine,
        (gm_ptx_note){
            .problem = record->is_pending ? GM_PTX_RACE_WITH_COPY : GM_PTX_RACE,
            .first = {record->pc, record->block, record->warp * GM_PTX_LANES + other, kind},
            .second = gm_ptx_party_of(machine, lane, access->kind),
            .space = access->space,
            .detail =
                access->address + (unsigned)__builtin_ctz(record->bytes & access->record.bytes)});
}

/* The test that settles most pairs. */
static inline bool is_before_barrier(const gm_ptx_word_access *access, const gm_ptx_record *record,
                                     bool is_store) {
    const gm_ptx_block_checks *block = access->machine->block->checks;
    return record->time < block->barrier_time && record->block == access->record.block &&
           !(is_store && record->is_pending);
}

static bool stores_alike(const gm_ptx_word_access *access, const gm_ptx_record *record,
                         uint32_t value) {
    uint32_t mask = gm_ptx_byte_mask(record->bytes & access->record.bytes);
    return ((record->value ^ value) & mask) == 0 && !gm_ptx_traits_of(access, record)->updates;
}

/* True if each lane has stored what it now loads, since the last barrier. Other threads' stores of
 * that value then make no difference to it. */
static bool rereads(const gm_ptx_word_access *access, uint32_t stores) {
    const gm_ptx_record *load = &access->record;
    uint32_t lanes = load->lanes;
    EACH_RECORD(record, access, stores) {
        if (record->block == load->block && record->warp == load->warp && !record->is_pending &&
            record->time >= access->machine->block->checks->barrier_time &&
            (load->bytes & ~record->bytes) == 0 && stores_alike(access, record, access->before) &&
            (lanes &= ~record->lanes) == 0) {
            return true;
        }
    }
    return false;
}

static void search(const gm_ptx_word_access *access, const word_history *word, gm_ptx_list list) {
    bool is_store = list == GM_PTX_STORES || list == GM_PTX_ATOMIC_STORES;
    bool has_value = access->kind == GM_PTX_STORE && !access->traits->updates;
    bool is_silent = has_value && ((access->before ^ access->record.value) &
                                   gm_ptx_byte_mask(access->record.bytes)) == 0;
    uint32_t last_racing_pc = UINT32_MAX;
    size_t fruitless = 0;
    size_t visited = 0;
    EACH_RECORD(record, access, word->heads[list]) {
        visited++;
        fruitless += last_racing_pc != UINT32_MAX;
        if (fruitless > LONGEST_FRUITLESS_SEARCH) {
            break;
        }
        if ((record->bytes & access->record.bytes) == 0 || record->pc == last_racing_pc ||
            is_before_barrier(access, record, is_store) || (record->rereads && is_silent)) {
            continue;
        }
        if (is_store && has_value && stores_alike(access, record, access->record.value)) {
            /* Stores of other values come first in the list. */
            fruitless +=
                is_silent && list == GM_PTX_STORES && record->bytes == access->record.bytes;
            continue;
        }
        unsigned lane = gm_ptx_racing_lane(access, record, is_store);
        if (lane != GM_PTX_LANES && !is_allowed(access, word, record, is_store)) {
            note_race(access, record, is_store, lane);
            last_racing_pc = record->pc;
        }
    }
    access->machine->clock += visited / RECORDS_PER_STEP;
}

/* True if a barrier has ordered every store in the list. */
static inline bool is_settled(const gm_ptx_word_access *access, uint32_t stores) {
    if (stores == 0 || stores & GM_PTX_PACKED) {
        return stores == 0;
    }
    const gm_ptx_record *record = &access->shadow->records[stores];
    while (is_before_barrier(access, record, true)) {
        if (record->next == 0) {
            return true;
        }
        record = &access->shadow->records[record->next];
    }
    return false;
}

void gm_ptx_check_word(gm_ptx_word_access *access) {
    gm_ptx_shadow *shadow = access->shadow;
    gm_ptx_page *page = gm_ptx_shadow_page(shadow, access->address);
    bool is_atomic = access->list >= GM_PTX_ATOMIC_LOADS;
    if (!page || (is_atomic && !page->atomic &&
                  !(page->atomic = gm_ptx_allocate(shadow->allowance, sizeof *page->atomic)))) {
        return;
    }
    size_t place = access->address / GM_PTX_WORD % GM_PTX_PAGE_WORDS;
    uint32_t *plain = page->plain[place];
    bool writes = access->kind != GM_PTX_LOAD;
    if (writes && plain[GM_PTX_STORES] & GM_PTX_PACKED) { /* its value is about to be lost */
        gm_ptx_record record = gm_ptx_unpack(access, plain[GM_PTX_STORES]);
        plain[GM_PTX_STORES] = gm_ptx_shadow_add(shadow, &record);
    }
    if (!is_atomic && !page->atomic && !writes && plain[GM_PTX_STORES] == 0) {
        access->record.rereads = false;
        gm_ptx_remember(access, &plain[GM_PTX_LOADS]);
        return;
    }
    word_history word = {{plain[0], plain[1], page->atomic ? (*page->atomic)[place][0] : 0,
                          page->atomic ? (*page->atomic)[place][1] : 0}};
    access->record.rereads = false;
    if (!is_settled(access, plain[GM_PTX_STORES])) {
        access->record.rereads = !writes && rereads(access, plain[GM_PTX_STORES]);
        if (!access->record.rereads) {
            search(access, &word, GM_PTX_STORES);
        }
    }
    if (writes && word.heads[GM_PTX_LOADS]) {
        search(access, &word, GM_PTX_LOADS);
    }
    if (!is_atomic && word.heads[GM_PTX_ATOMIC_STORES]) {
        search(access, &word, GM_PTX_ATOMIC_STORES);
    }
    if (!is_atomic && writes && word.heads[GM_PTX_ATOMIC_LOADS]) {
        search(access, &word, GM_PTX_ATOMIC_LOADS);
    }
    gm_ptx_remember(access, is_atomic ? &(*page->atomic)[place][writes] : &plain[writes]);
}
