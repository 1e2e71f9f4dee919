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
    return gm_series_next(&records_made, &(gm_taker){0});
}

/* The clock costs more than an allocation. In a long run from one writer, records that come within
 * about a microsecond share a reading; another's record ends the run, so times keep their order. */
static uint64_t read_time(gm_stamper *stamper) {
#ifdef __x86_64__
    const uint64_t shared_ticks = 2048;
    if (gm_taker_is_alone(&stamper->counters)) {
        uint64_t ticks = __builtin_ia32_rdtsc();
        if (ticks - stamper->ticks < shared_ticks) {
            return stamper->nanos;
        }
        stamper->ticks = ticks;
    }
#endif
    return stamper->nanos = gm_clock_wall();
}

void gm_record_stamp(gm_record *record, gm_stamper *stamper) {
    record->order_counter = gm_series_next(&records_made, &stamper->counters);
    record->timestamp_nanos = read_time(stamper);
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
