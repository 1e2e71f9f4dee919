/* Messages between a worker and its parent, over a stream socket. Each is a parcel of plain values,
 * or bare bytes. A call is CODE, RUN, PATHS and ARGUMENTS; its answer is any number of NOTICEs and
 * FINDINGs, then RESULTS or FAILURE, then READY or POISONED. A channel borrows its socket, and has
 * no lock. */
#pragma once

#include "binding/process/parcel.h"

typedef enum {
    GM_MESSAGE_NONE, /* the peer has gone, or sent a malformed message */
    GM_MESSAGE_CODE,
    GM_MESSAGE_RUN, /* the name of a scenario's device, with its NUL; or nothing outside a run */
    GM_MESSAGE_PATHS,
    GM_MESSAGE_ARGUMENTS,
    GM_MESSAGE_NOTICE,
    GM_MESSAGE_FINDING, /* its message, with its kind for a count */
    GM_MESSAGE_RESULTS,
    GM_MESSAGE_FAILURE,
    GM_MESSAGE_READY,
    GM_MESSAGE_POISONED
} gm_message;

typedef struct gm_channel {
    int socket;

    /* For a socket that does not block: waits a while for poll's `events`, and gives false to give
     * up. It may raise. */
    bool (*wait)(struct gm_channel *channel, short events);

    bool overflowed; /* the last message was lost, since the host had no memory for it */
} gm_channel;

bool gm_channel_send(gm_channel *channel, gm_message message, const gm_parcel *parcel);

/* Replaces what `parcel` holds. */
gm_message gm_channel_receive(gm_channel *channel, gm_parcel *parcel);
