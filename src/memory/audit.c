#include "memory/audit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "device/faults.h"
#include "memory/layer.h"

struct gm_audit {
    gm_refcount refs;
    gm_findings findings;
    uint64_t earlier_losses; /* of all sinks, as the run began */
    char device_name[32];

    pthread_mutex_t lock; /* guards the rest */
    bool is_closed;
    bool has_own_device; /* as the first of `devices` */
    gm_map entries;
    uint64_t counts[GM_AUDIT_LOST_RECORDS + 1];
    GM_ARRAY(gm_device *) devices; /* each with a reference */
    gm_map device_keys;
    size_t devices_kept; /* by the last search for those that the program has let go */

    char library[];
};

gm_audit *gm_audit_create(const char *library, gm_device *device) {
    size_t size = strlen(library) + 1;
    gm_audit *audit = calloc(1, sizeof *audit + size);
    if (audit) {
        memcpy(audit->library, library, size);
        gm_refcount_init(&audit->refs);
        gm_findings_init(&audit->findings);
        audit->findings.caps_each_kind = true;
        audit->earlier_losses = gm_sinks_count_unreported(&(gm_error){0});
        pthread_mutex_init(&audit->lock, NULL);
    }
    if (audit && device) {
        audit->has_own_device = true;
        snprintf(audit->device_name, sizeof audit->device_name, device->is_gpu ? "%s:%d" : "%s",
                 gm_backend_name(device->backend), device->ordinal);
        gm_audit_add_device(audit, device);
    }
    return audit;
}

const char *gm_audit_library(const gm_audit *audit) {
    return audit->library;
}

void gm_audit_set_device_name(gm_audit *audit, const char *name) {
    snprintf(audit->device_name, sizeof audit->device_name, "%s", name);
}

const char *gm_audit_device_name(const gm_audit *audit) {
    return audit->device_name;
}

void gm_audit_retain(gm_audit *audit) {
    gm_refcount_retain(&audit->refs);
}

void gm_audit_release(gm_audit *audit) {
    if (!gm_refcount_release(&audit->refs)) {
        return;
    }
    for (gm_map_entry *slot = NULL; (slot = gm_map_next(&audit->entries, slot));) {
        free(slot->pointer);
    }
    gm_map_free(&audit->entries);
    gm_map_free(&audit->device_keys);
    free(audit->devices.items);
    gm_findings_destroy(&audit->findings);
    pthread_mutex_destroy(&audit->lock);
    free(audit);
}

gm_findings *gm_audit_findings(gm_audit *audit) {
    return &audit->findings;
}

/* Copies the entry's texts to `room` and points it at them. Gives the end of what it used. */
static char *move_texts(gm_audit_entry *entry, char *room) {
    entry->origin.data = memcpy(room, entry->origin.data, entry->origin.length);
    room += entry->origin.length;
    entry->detail.data = memcpy(room, entry->detail.data, entry->detail.length);
    return room + entry->detail.length;
}

/* The caller holds the lock. */
static gm_audit_entry *count_in(gm_audit *audit, gm_audit_subject subject, gm_text origin,
                                gm_text detail, uint64_t bytes) {
    uint64_t key = gm_hash(origin, subject);
    key = subject == GM_AUDIT_DROPPED_FAILURE ? key : gm_hash(detail, key);
    gm_audit_entry *entry = gm_map_pointer(&audit->entries, key);
    if (entry == NULL) {
        entry = malloc(sizeof *entry + origin.length + detail.length);
        gm_map_entry *slot = entry ? gm_map_insert(&audit->entries, key) : NULL;
        if (slot == NULL) {
            free(entry);
            gm_findings_omit(&audit->findings);
            return NULL;
        }
        *entry = (gm_audit_entry){audit, key, subject, origin, detail, 0, 0};
        move_texts(entry, (char *)(entry + 1));
        slot->pointer = entry;
    }
    entry->count++;
    entry->bytes += bytes;
    audit->counts[subject]++;
    return entry;
}

gm_audit_entry *gm_audit_add(gm_audit *audit, gm_audit_subject subject, gm_text origin,
                             gm_text detail, uint64_t bytes) {
    pthread_mutex_lock(&audit->lock);
    gm_audit_entry *entry =
        audit->is_closed ? NULL : count_in(audit, subject, origin, detail, bytes);
    pthread_mutex_unlock(&audit->lock);
    if (entry) {
        gm_audit_retain(audit);
    }
    return entry;
}

void gm_audit_retract(gm_audit_entry *entry, uint64_t bytes) {
    if (entry == NULL) {
        return;
    }
    gm_audit *audit = entry->audit;
    pthread_mutex_lock(&audit->lock);
    audit->counts[entry->subject]--;
    entry->bytes -= bytes;
    if (--entry->count == 0) {
        gm_map_remove(&audit->entries, entry->key);
        free(entry);
    }
    pthread_mutex_unlock(&audit->lock);
    gm_audit_release(audit);
}

void gm_audit_keep(gm_audit_entry *entry) {
    if (entry) {
        gm_audit_release(entry->audit);
    }
}

uint64_t gm_audit_count(gm_audit *audit, gm_audit_subject subject) {
    pthread_mutex_lock(&audit->lock);
    uint64_t count = audit->counts[subject];
    pthread_mutex_unlock(&audit->lock);
    return count;
}

gm_audit_entry *gm_audit_copy_entries(gm_audit *audit, size_t *count) {
    pthread_mutex_lock(&audit->lock);
    *count = audit->entries.count;
    size_t bytes = *count * sizeof(gm_audit_entry);
    for (gm_map_entry *slot = NULL; (slot = gm_map_next(&audit->entries, slot));) {
        const gm_audit_entry *entry = slot->pointer;
        bytes += entry->origin.length + entry->detail.length;
    }
    gm_audit_entry *copies = malloc(bytes + 1);
    if (copies) {
        gm_audit_entry *copy = copies;
        char *room = (char *)(copies + *count);
        for (gm_map_entry *slot = NULL; (slot = gm_map_next(&audit->entries, slot)); copy++) {
            *copy = *(const gm_audit_entry *)slot->pointer;
            room = move_texts(copy, room);
        }
    }
    pthread_mutex_unlock(&audit->lock);
    return copies;
}

void gm_audit_add_block(gm_audit *audit, gm_block *block, gm_text origin) {
    block->audited = gm_audit_add(audit, GM_AUDIT_LIVE_BLOCK, origin, block->tag, block->bytes);
    atomic_store_explicit(&block->owner->stack->is_audited, true, memory_order_relaxed);
}

void gm_audit_end_block(gm_block *block, bool is_leak) {
    gm_audit_entry *entry = block->audited;
    block->audited = NULL;
    if (entry && is_leak) {
        gm_audit_keep(gm_audit_add(entry->audit, GM_AUDIT_COLLECTED_BLOCK, entry->origin,
                                   entry->detail, block->bytes));
    }
    gm_audit_retract(entry, block->bytes);
}

/* The devices of one machine have the same key. */
static uint64_t key_of(const gm_device *device) {
    return (uintptr_t)device->machine;
}

static void look_for_fault(gm_audit *audit, gm_device *device) {
    gm_observer_settle(device);
    const gm_error *fault = gm_faults_find_unseen(device);
    if (fault) {
        count_in(audit, GM_AUDIT_FAULT, GM_TEXT(""), gm_text_of(fault->message), 0);
    }
}

static void remove_device(gm_audit *audit, gm_device *device) {
    gm_findings_unfollow(device->findings, &audit->findings);
    gm_map_remove(&audit->device_keys, key_of(device));
    gm_device_release(device);
}

/* Without this, a run that creates simulators in a loop would keep them all. */
static void finish_abandoned_devices(gm_audit *audit) {
    size_t kept = 0;
    for (size_t i = 0; i < audit->devices.count; i++) {
        gm_device *device = audit->devices.items[i];
        if (i > 0 && atomic_load(&device->machine->refs.owners) == 1) {
            look_for_fault(audit, device);
            remove_device(audit, device);
        } else {
            audit->devices.items[kept++] = device;
        }
    }
    audit->devices.count = audit->devices_kept = kept;
}

static bool follow(gm_audit *audit, gm_device *device) {
    gm_observer_settle(device); /* what its earlier work finds is not this run's */
    if (!GM_ARRAY_RESERVE(&audit->devices, 1) ||
        !gm_map_insert(&audit->device_keys, key_of(device))) {
        return false;
    }
    gm_device_retain(device);
    audit->devices.items[audit->devices.count++] = device;
    return gm_findings_follow(device->findings, &audit->findings);
}

void gm_audit_add_device(gm_audit *audit, gm_device *device) {
    pthread_mutex_lock(&audit->lock);
    if (!audit->is_closed && !gm_map_find(&audit->device_keys, key_of(device))) {
        if (audit->devices.count >= 2 * audit->devices_kept) {
            finish_abandoned_devices(audit);
        }
        if (!follow(audit, device)) {
            gm_findings_omit(&audit->findings);
        }
    }
    pthread_mutex_unlock(&audit->lock);
}

bool gm_audit_has_device(gm_audit *audit, const gm_device *device) {
    pthread_mutex_lock(&audit->lock);
    bool has = gm_map_find(&audit->device_keys, key_of(device)) != NULL;
    pthread_mutex_unlock(&audit->lock);
    return has;
}

gm_device *gm_audit_own_device(gm_audit *audit) {
    pthread_mutex_lock(&audit->lock);
    gm_device *device =
        audit->has_own_device && audit->devices.count > 0 ? audit->devices.items[0] : NULL;
    if (device) {
        gm_device_retain(device);
    }
    pthread_mutex_unlock(&audit->lock);
    return device;
}

void gm_audit_settle(gm_audit *audit) {
    pthread_mutex_lock(&audit->lock);
    for (size_t i = 0; i < audit->devices.count; i++) {
        gm_observer_settle(audit->devices.items[i]);
    }
    pthread_mutex_unlock(&audit->lock);
}

void gm_audit_look_for_faults(gm_audit *audit) {
    gm_error loss;
    bool has_loss = gm_sinks_count_unreported(&loss) > audit->earlier_losses;
    pthread_mutex_lock(&audit->lock);
    if (has_loss) {
        count_in(audit, GM_AUDIT_LOST_RECORDS, GM_TEXT(""), gm_text_of(loss.message), 0);
    }
    for (size_t i = 0; i < audit->devices.count; i++) {
        look_for_fault(audit, audit->devices.items[i]);
    }
    pthread_mutex_unlock(&audit->lock);
}

void gm_audit_close(gm_audit *audit) {
    pthread_mutex_lock(&audit->lock);
    audit->is_closed = true;
    while (audit->devices.count > 0) {
        remove_device(audit, audit->devices.items[--audit->devices.count]);
    }
    pthread_mutex_unlock(&audit->lock);
}
