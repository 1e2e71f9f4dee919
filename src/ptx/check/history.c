/* Keeps a word's lists short. A record is dropped, or never added, only if whatever would race with
 * it also races with one that stays. So each racing word is found, though not each pair of lines.
 */
#include "ptx/check/checker.h"

enum {
    /* How many records are tried for dropping. A spinning warp must find its own last record. */
    MOST_TRIED = 40,
    MOST_TRIED_BY_POLL = 2048,
    MOST_TRIED_BY_CLOCK = 2
};

#define NOBODY UINT32_MAX

/* The state of one pass over a list. */
typedef struct {
    gm_ptx_word_access *access;
    bool is_store;
    size_t tried;
    uint32_t other_block; /* the first that was seen with a record as good as the new one */
    uint32_t other_warp;
    bool has_ended_block;
} pass;

/* True if the two conflict with the same accesses, bytes and values aside. */
static inline bool is_alike(const gm_ptx_word_access *access, const gm_ptx_record *record) {
    return record->pc == access->record.pc ||
           gm_ptx_traits_of(access, record)->conflict_class == access->traits->conflict_class;
}

static inline bool is_same_event(const gm_ptx_record *a, const gm_ptx_record *b) {
    return a->time == b->time && a->pc == b->pc && a->warp == b->warp && a->block == b->block &&
           a->bytes == b->bytes && a->value == b->value && a->rereads == b->rereads &&
           a->is_pending == b->is_pending && !a->is_superseded;
}

/* In a kernel that cannot order blocks, every later access is unordered with an ended block, and
 * with one of any two. The same holds for warps between two barriers. */
static inline bool makes_needless(pass *self, const gm_ptx_record *record) {
    const gm_ptx_machine *machine = self->access->machine;
    const gm_ptx_record *own = &self->access->record;
    if ((own->bytes & ~record->bytes) != 0 || record->rereads) {
        return false;
    }
    if (record->block != own->block) {
        bool is_second = self->other_block != NOBODY && self->other_block != record->block;
        self->other_block = record->block;
        return !machine->entry->orders_blocks &&
               (is_second || record->time < machine->checker->oldest_start);
    }
    if (machine->entry->orders_warps || record->time < machine->block->checks->barrier_time) {
        return false;
    }
    bool is_second = self->other_warp != NOBODY && self->other_warp != record->warp;
    self->other_warp = record->warp;
    return is_second;
}

/* Those of the record's lanes that the new access does not stand for. */
static inline uint32_t lanes_to_keep(pass *self, const gm_ptx_record *record) {
    const gm_ptx_word_access *access = self->access;
    const gm_ptx_machine *machine = access->machine;
    const gm_ptx_record *own = &access->record;
    bool is_near = record->block == own->block;
    uint32_t others =
        record->lanes & ~(is_near && record->warp == own->warp ? own->lanes : (uint32_t)0);
    if (!is_near && !machine->entry->orders_blocks) {
        bool has_ended = record->time < machine->checker->oldest_start &&
                         record->value == own->value && record->bytes == own->bytes;
        bool is_spare = has_ended && self->has_ended_block;
        self->has_ended_block |= has_ended;
        return is_spare ? 0 : others;
    }
    /* A thread's own atomic read, and its own store of this value, excuse its later accesses. */
    bool is_recent = is_near && record->time >= machine->block->checks->barrier_time;
    if (others == 0 || access->traits->observes ||
        (is_recent && access->kind == GM_PTX_STORE && record->value == own->value)) {
        return others;
    }
    if (is_near && !is_recent && !self->is_store) {
        return 0;
    }
    if (access->was_deferred) {
        return others;
    }
    bool is_worth_asking = !is_recent || record->warp == own->warp || machine->entry->orders_warps;
    is_worth_asking &= self->is_store || is_near || self->tried <= MOST_TRIED_BY_CLOCK;
    return is_worth_asking && gm_ptx_racing_lane(access, record, self->is_store) == GM_PTX_LANES
               ? 0
               : others;
}

static inline bool may_replace(const gm_ptx_word_access *access, const gm_ptx_record *record) {
    return (record->bytes & ~access->record.bytes) == 0 && !record->is_pending &&
           (record->rereads || !access->record.rereads);
}

static void insert(gm_ptx_word_access *access, uint32_t *link) {
    access->record.next = *link;
    *link = gm_ptx_shadow_add(access->shadow, &access->record);
}

/* A later store may have this one's value and still race with the one before, so the last store of
 * another value stays too. Those come first in the list, which lets a search stop early. */
static void remember_store(pass *self, uint32_t *link) {
    gm_ptx_word_access *access = self->access;
    const gm_ptx_record *own = &access->record;
    bool changes = (access->before & gm_ptx_byte_mask(own->bytes)) != own->value;
    uint32_t *place = link;
    while (*link && (changes || self->tried < MOST_TRIED)) {
        gm_ptx_record *record = &access->shadow->records[*link];
        if (!changes && is_same_event(record, own)) {
            record->lanes |= own->lanes;
            return;
        }
        bool differs =
            ((record->value ^ own->value) & gm_ptx_byte_mask(record->bytes & own->bytes)) != 0;
        bool is_covered = (record->bytes & ~own->bytes) == 0;
        if (differs && record->is_superseded && changes && is_covered && !record->is_pending) {
            record->lanes = 0; /* it precedes the store that superseded it, or has raced with it */
        } else if (!differs && may_replace(access, record) && is_alike(access, record)) {
            record->lanes = lanes_to_keep(self, record);
        }
        if (record->lanes == 0) {
            gm_ptx_shadow_drop(access->shadow, link);
            continue;
        }
        record->is_superseded |= differs && is_covered;
        self->tried += !differs;
        link = &record->next;
        place = differs ? link : place;
    }
    insert(access, place);
}

static void remember_other(pass *self, uint32_t *head) {
    gm_ptx_word_access *access = self->access;
    bool observes = access->traits->observes;
    /* An atomic whose result is used follows all those before it. */
    bool follows_all = observes && access->list == GM_PTX_ATOMIC_STORES;
    size_t most = observes ? MOST_TRIED_BY_POLL : MOST_TRIED;
    for (uint32_t *link = head; *link && self->tried++ < most;) {
        gm_ptx_record *record = &access->shadow->records[*link];
        if (is_same_event(record, &access->record) && !follows_all) {
            record->lanes |= access->record.lanes;
            return;
        }
        bool alike = is_alike(access, record);
        if (alike && !observes && makes_needless(self, record)) {
            return;
        }
        if ((alike || follows_all) && may_replace(access, record)) {
            uint32_t kept = follows_all ? 0 : lanes_to_keep(self, record);
            if (kept == 0) {
                gm_ptx_shadow_drop(access->shadow, link);
                continue;
            }
            record->lanes = kept;
        }
        link = &record->next;
    }
    insert(access, head);
}

static bool pack(gm_ptx_word_access *access, uint32_t *head) {
    const gm_ptx_record *own = &access->record;
    if (!access->may_pack || access->list > GM_PTX_STORES || own->bytes != 0xF ||
        (own->lanes & (own->lanes - 1)) != 0 || own->rereads || access->traits->updates ||
        access->shadow->count >= GM_PTX_PACKED / GM_PTX_LANES - 1) {
        return false;
    }
    if (!access->packed) {
        access->record.next = 0;
        access->packed = gm_ptx_shadow_add(access->shadow, own);
    }
    *head = GM_PTX_PACKED | access->packed * GM_PTX_LANES | gm_ptx_first_lane(own->lanes);
    return true;
}

void gm_ptx_remember(gm_ptx_word_access *access, uint32_t *head) {
    if (*head == 0 && pack(access, head)) {
        return;
    }
    pass self = {access, access->kind != GM_PTX_LOAD, .other_block = NOBODY, .other_warp = NOBODY};
    if (*head & GM_PTX_PACKED) {
        assert(access->list == GM_PTX_LOADS);
        gm_ptx_record record = gm_ptx_unpack(access, *head);
        record.value = 0;
        if (is_alike(access, &record) && !access->traits->observes &&
            makes_needless(&self, &record)) {
            return;
        }
        *head = gm_ptx_shadow_add(access->shadow, &record);
    }
    if (access->list == GM_PTX_STORES && !access->traits->updates) {
        remember_store(&self, head);
    } else {
        remember_other(&self, head);
    }
}
