#include "log/record.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/process.h"

const char *gm_action_name(gm_action action) {
    static const char *const names[] = {"allocate", "deallocate", "reap_pending"};
    return names[action];
}

static atomic_uint_fast64_t records_made;

uint64_t gm_record_mark_order(void) {
    return atomic_fetch_add_explicit(&records_made, 1, memory_order_relaxed) + 1;
}

void gm_record_stamp(gm_record *record) {
    record->order_counter = gm_record_mark_order();
    record->timestamp_nanos = gm_clock_wall();
    record->thread_id = gm_thread_id();
}

static char *move_text(gm_text *text, char *room) {
    if (text->data) {
        text->data = memcpy(room, text->data, text->length);
    }
    return room + text->length;
}

char *gm_record_move_texts(gm_record *record, char *room) {
    return move_text(&record->message, move_text(&record->tag, room));
}

gm_record *gm_record_duplicate(const gm_record *record) {
    gm_record *copy = malloc(sizeof *copy + gm_record_text_bytes(record));
    if (copy) {
        *copy = *record;
        gm_record_move_texts(copy, (char *)(copy + 1));
    }
    return copy;
}
