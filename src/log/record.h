/* A log record: what a logging resource reports about one operation. */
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

/* A reap_pending record has no stream, ptr, bytes, generation or tag. A zero ptr or generation, or
 * a message with NULL data, means that the field is absent. A function that is given a record
 * borrows its strings only until it returns. */
typedef struct {
    uint64_t order_counter;
    uint64_t timestamp_nanos;
    uint64_t stream_id;
    uint64_t ptr;
    uint64_t bytes;
    uint64_t generation;
    /* Only reports use these two; no file or Lua table has them. They are the reserved bytes of the
     * resource stack after the operation, and a number that identifies the stack. That number is 0
     * if only the driver knows the reserved bytes. */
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

/* Sets the record's time, thread and order_counter, which is unique and increasing in the
 * process. */
void gm_record_stamp(gm_record *record);

/* Takes an order_counter that no record will have, to mark a point between earlier and later
 * records. */
uint64_t gm_record_mark_order(void);

/* Copies the record and its strings into one allocation, which the caller frees. Returns NULL if
 * the host is out of memory. */
gm_record *gm_record_duplicate(const gm_record *record);

static inline size_t gm_record_text_bytes(const gm_record *record) {
    return record->tag.length + record->message.length;
}

/* Copies the record's strings to `room` and points the record at them. Returns the end of the
 * copies. */
char *gm_record_move_texts(gm_record *record, char *room);
