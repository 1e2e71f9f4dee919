/* Sinks whose records wait for one reader, who takes them when it suits it. A callback cannot run
 * where a record is made: that is under a lock, and perhaps on another thread.
 *
 * A mailbox serves many sinks, in the order of arrival, and lasts as long as any of them. */
#pragma once

#include "log/sink.h"

/* Records that may wait for one sink; further ones are dropped. */
enum {
    GM_MAILBOX_LIMIT = 65536
};

typedef struct gm_mailbox gm_mailbox;

/* Without a record, it says that the sink has ended and its address is free. */
typedef struct gm_letter {
    struct gm_letter *next;
    struct gm_mail_sink *sink;
    int address;
    gm_record *record;
    gm_drops *drops;
} gm_letter;

/* NULL if the host is out of memory. */
gm_mailbox *gm_mailbox_create(void);

/* Ends the reader's hold. Records that wait, and all later ones, are dropped. */
void gm_mailbox_close(gm_mailbox *mailbox);

/* `address` comes back on the sink's letters. */
gm_kind gm_mailbox_sink_create(gm_mailbox *mailbox, int address, gm_sink **out, gm_error *error);

/* Takes no lock. */
size_t gm_mailbox_waiting(gm_mailbox *mailbox);

/* The oldest letter, or NULL. It must be finished before the next is taken. */
gm_letter *gm_mailbox_take(gm_mailbox *mailbox);

/* `refusal` is NULL, or why the record counts as dropped. */
void gm_letter_finish(gm_letter *letter, const char *refusal);

/* Finishes a record that was dropped by accident, so that the sink reports it too. */
void gm_letter_lose(gm_letter *letter, gm_kind kind, const char *reason);
