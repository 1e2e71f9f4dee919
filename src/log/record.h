/* What a logging resource says about one operation. */
#pragma once

#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

typedef enum {
    GM_ACTION_ALLOCATE,
    GM_ACTION_DEALLOCATE,
    GM_ACTION_REAP_PENDING
} gm_action;

enum {
    GM_RECORD_MESSAGE_LIMIT = 256
};

/* A reap has no stream, bytes or tag. A zero ptr or generation, and a message with NULL data, are
 * absent. The texts are borrowed for the length of the call that is given the record. */
typedef struct {
    uint64_t order_counter;
    uint64_t timestamp_nanos;
    uint64_t stream_id;
    uint64_t ptr;
    uint64_t bytes;
    uint64_t generation;
    /* For a report, and in no file or table: the stack's reserved bytes after the operation, and a
     * number that tells stacks apart, or 0 if only the driver knows those bytes. */
    uint64_t reserved_bytes;
    uint64_t stack;
    gm_text tag;
    gm_text message;
    uint32_t thread_id;
    int device_ordinal;
    gm_action action;
    gm_kind result;
    bool collected;
} gm_record;

const char *gm_action_name(gm_action action);

/* Sets the record's counter, which is unique and rising in the process, its time and its thread. */
void gm_record_stamp(gm_record *record);

/* A counter of no record, above those of all records so far and below all later ones. */
uint64_t gm_record_mark_order(void);

/* A copy that holds its own texts: one allocation, or NULL if the host is out of memory. */
gm_record *gm_record_duplicate(const gm_record *record);

static inline size_t gm_record_text_bytes(const gm_record *record) {
    return record->tag.length + record->message.length;
}

/* Copies the record's texts to `room` and points it at them. Returns the end of what it used. */
char *gm_record_move_texts(gm_record *record, char *room);
