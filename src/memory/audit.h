/* An audit collects what goes wrong during one run of a program: findings and unreported faults on
 * the devices that it uses, leaked blocks, and entries that the caller adds.
 *
 * It is reference counted, and any thread may call it. A closed audit ignores additions. Its lock
 * is taken before any of a device's. */
#pragma once

#include "memory/block.h"

typedef struct gm_audit gm_audit;

typedef enum {
    GM_AUDIT_LIVE_BLOCK,      /* `detail` is the tag */
    GM_AUDIT_COLLECTED_BLOCK, /* likewise */
    GM_AUDIT_RUNNING_THREAD,
    GM_AUDIT_FAILED_THREAD,   /* from here on, `detail` is a message */
    GM_AUDIT_DROPPED_FAILURE, /* only the first message of each origin is kept */
    GM_AUDIT_FAULT,
    GM_AUDIT_LOST_RECORDS
} gm_audit_subject;

/* The total of the events that have the same subject, origin and detail. */
typedef struct gm_audit_entry {
    gm_audit *audit;
    uint64_t key;
    gm_audit_subject subject;
    gm_text origin; /* a place in the program, or empty */
    gm_text detail;
    uint64_t count;
    uint64_t bytes;
} gm_audit_entry;

/* Code in the folder `library` is not the program's, so it is never named as an origin. `device` is
 * the run's own, or NULL. Returns NULL if the host is out of memory. */
gm_audit *gm_audit_create(const char *library, gm_device *device);
const char *gm_audit_library(const gm_audit *audit);
void gm_audit_retain(gm_audit *audit);
void gm_audit_release(gm_audit *audit);
void gm_audit_close(gm_audit *audit);

/* From now on the device's findings are the audit's too. Adding it again changes nothing. */
void gm_audit_add_device(gm_audit *audit, gm_device *device);
bool gm_audit_has_device(gm_audit *audit, const gm_device *device);

/* The run's own device, for the caller to release. NULL if there is none. */
gm_device *gm_audit_own_device(gm_audit *audit);

/* The name of the device that a worker opens in place of the run's. Set it before sharing the audit
 * with another thread. */
void gm_audit_set_device_name(gm_audit *audit, const char *name);
const char *gm_audit_device_name(const gm_audit *audit);

/* For a block that has just been allocated. */
void gm_audit_add_block(gm_audit *audit, gm_block *block, gm_text origin);
void gm_audit_end_block(gm_block *block, bool is_leak);

/* Counts an event, and returns its entry with a reference to the audit, or NULL. Release the
 * reference with retract, which undoes the count, or with keep. Both accept NULL. */
gm_audit_entry *gm_audit_add(gm_audit *audit, gm_audit_subject subject, gm_text origin,
                             gm_text detail, uint64_t bytes);
void gm_audit_retract(gm_audit_entry *entry, uint64_t bytes);
void gm_audit_keep(gm_audit_entry *entry);

/* The number of events under the subject that were not retracted. */
uint64_t gm_audit_count(gm_audit *audit, gm_audit_subject subject);

/* Runs the simulators' queued work, so that the findings are up to date. */
void gm_audit_settle(gm_audit *audit);

/* Waits for each device, and adds an entry for a fault that the program has not seen. It
 * adds one too if sinks have lost records during the run, and nothing has reported that. */
void gm_audit_look_for_faults(gm_audit *audit);

/* The findings' omitted count includes what the audit had no host memory to record. */
gm_findings *gm_audit_findings(gm_audit *audit);

/* The entries in no order, in one allocation (texts too) that the caller frees; or NULL. */
gm_audit_entry *gm_audit_copy_entries(gm_audit *audit, size_t *count);
