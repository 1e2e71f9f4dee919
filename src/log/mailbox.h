/* The queue behind callback sinks. A callback cannot run where a record is made, because that is
 * under a lock and may be on another thread. So the sink queues each record as a gm_letter, and one
 * reader takes the letters later.
 *
 * A mailbox serves many sinks, in order of arrival. Its reader and each sink hold a reference to
 * it. Any thread may write to the sinks; the mailbox's own lock guards the queue. */
#pragma once

#include "log/sink.h"

/* The most records that may be queued for one sink. Further ones are dropped. */
enum {
    GM_MAILBOX_LIMIT = 65536
};

typedef struct gm_mailbox gm_mailbox;

/* An entry in the queue. One with no record means that its sink has been destroyed, so that the
 * reader may reuse the address. */
typedef struct gm_letter {
    struct gm_letter *next;
    struct gm_mail_sink *sink;
    int address;
    gm_record *record;
    gm_drops *drops;
} gm_letter;

/* Returns NULL if the host is out of memory. */
gm_mailbox *gm_mailbox_create(void);

/* Releases the reader's reference. Queued records and all later ones are dropped. */
void gm_mailbox_close(gm_mailbox *mailbox);

/* `address` is a number by which the reader identifies the sink. Each of its letters carries it. */
gm_kind gm_mailbox_sink_create(gm_mailbox *mailbox, int address, gm_sink **out, gm_error *error);

/* Returns the number of queued letters, without taking the lock. */
size_t gm_mailbox_waiting(gm_mailbox *mailbox);

/* Removes and returns the oldest letter, or NULL. Finish it before taking the next. */
gm_letter *gm_mailbox_take(gm_mailbox *mailbox);

/* Frees the letter. `refusal` is NULL if the record was delivered, or else why it was dropped. */
void gm_letter_finish(gm_letter *letter, const char *refusal);

/* Like gm_letter_finish with a refusal, but the sink also reports the loss as an error. */
void gm_letter_lose(gm_letter *letter, gm_kind kind, const char *reason);
