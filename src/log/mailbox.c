#include "log/mailbox.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#define READER_GONE "the callback's Lua state has closed"

struct gm_mailbox {
    gm_refcount refs;
    atomic_size_t waiting;
    pthread_mutex_t lock; /* guards the rest, and each sink's `waiting` */
    gm_letter *first;
    gm_letter **end;
    bool closed;
};

/* The last letter is embedded in the sink, so destroying a sink cannot fail, and its memory
 * outlasts its queued records. */
typedef struct gm_mail_sink {
    gm_sink base;
    gm_mailbox *mailbox;
    size_t waiting;
    gm_letter last_letter;
} mail_sink;

gm_mailbox *gm_mailbox_create(void) {
    gm_mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (mailbox) {
        gm_refcount_init(&mailbox->refs);
        pthread_mutex_init(&mailbox->lock, NULL);
        mailbox->end = &mailbox->first;
    }
    return mailbox;
}

static void release(gm_mailbox *mailbox) {
    if (gm_refcount_release(&mailbox->refs)) {
        pthread_mutex_destroy(&mailbox->lock);
        free(mailbox);
    }
}

/* Returns NULL, or the reason why the letter was not queued. */
static const char *post(gm_mailbox *mailbox, gm_letter *letter) {
    const char *refusal = NULL;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->closed) {
        refusal = READER_GONE;
    } else if (letter->record && letter->sink->waiting >= GM_MAILBOX_LIMIT) {
        refusal = "the callback's queue is full";
    } else {
        *mailbox->end = letter;
        mailbox->end = &letter->next;
        letter->sink->waiting++;
        atomic_fetch_add(&mailbox->waiting, 1);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return refusal;
}

static void send_record(gm_sink *base, const gm_record *record, gm_drops *drops) {
    mail_sink *sink = (mail_sink *)base;
    gm_letter *letter = malloc(sizeof *letter);
    gm_record *copy = letter ? gm_record_duplicate(record) : NULL;
    if (copy == NULL) {
        free(letter);
        gm_sink_drop(base, drops, GM_OUT_OF_MEMORY, "the host is out of memory");
        return;
    }
    gm_drops_retain(drops);
    *letter = (gm_letter){
        .sink = sink, .address = sink->last_letter.address, .record = copy, .drops = drops};
    const char *refusal = post(sink->mailbox, letter);
    if (refusal) {
        gm_letter_lose(letter, GM_FAILED_PRECONDITION, refusal);
    }
}

static void send_last_letter(gm_sink *base) {
    mail_sink *sink = (mail_sink *)base;
    gm_mailbox *mailbox = sink->mailbox;
    if (post(mailbox, &sink->last_letter) != NULL) {
        free(sink);
    }
    release(mailbox);
}

static const gm_sink_type mail_type = {
    .name = "callback", .write = send_record, .destroy = send_last_letter};

gm_kind gm_mailbox_sink_create(gm_mailbox *mailbox, int address, gm_sink **out, gm_error *error) {
    mail_sink *sink = malloc(sizeof *sink);
    if (sink == NULL) {
        return gm_fail_host_memory(error);
    }
    *sink = (mail_sink){.mailbox = mailbox, .last_letter = {.sink = sink, .address = address}};
    gm_sink_init(&sink->base, &mail_type);
    gm_refcount_retain(&mailbox->refs);
    *out = &sink->base;
    return GM_OK;
}

size_t gm_mailbox_waiting(gm_mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->waiting, memory_order_relaxed);
}

gm_letter *gm_mailbox_take(gm_mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    gm_letter *letter = mailbox->first;
    if (letter) {
        mailbox->first = letter->next;
        mailbox->end = letter->next ? mailbox->end : &mailbox->first;
        assert(letter->sink->waiting > 0);
        letter->sink->waiting--;
        atomic_fetch_sub(&mailbox->waiting, 1);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return letter;
}

void gm_letter_finish(gm_letter *letter, const char *refusal) {
    if (letter->record == NULL) {
        /* The sink's last records were delivered after it ended. */
        gm_sink_print_unreported(&letter->sink->base);
        free(letter->sink);
        return;
    }
    if (refusal) {
        gm_drops_add(letter->drops, 1, refusal);
    }
    gm_drops_release(letter->drops);
    free(letter->record);
    free(letter);
}

void gm_letter_lose(gm_letter *letter, gm_kind kind, const char *reason) {
    gm_sink_note_loss(&letter->sink->base, 1, kind, reason);
    gm_letter_finish(letter, reason);
}

void gm_mailbox_close(gm_mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
    gm_letter *letter = mailbox->first;
    mailbox->first = NULL;
    mailbox->closed = true;
    pthread_mutex_unlock(&mailbox->lock);
    while (letter) {
        gm_letter *next = letter->next;
        gm_letter_finish(letter, READER_GONE);
        letter = next;
    }
    release(mailbox);
}
