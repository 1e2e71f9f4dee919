#include "binding/process/channel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define MAGIC UINT64_C(0x316b726f776d67)

typedef struct {
    uint64_t magic;
    uint32_t message;
    int32_t count;
    uint64_t length;
} header;

/* `direction` is POLLIN or POLLOUT. */
static bool transfer(gm_channel *channel, short direction, void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        char *rest = (char *)data + done;
        ssize_t moved = direction == POLLIN
                            ? recv(channel->socket, rest, length - done, 0)
                            : send(channel->socket, rest, length - done, MSG_NOSIGNAL);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved == 0 || (errno != EINTR && errno != EAGAIN) ||
                   (channel->wait && !channel->wait(channel, direction))) {
            return false;
        }
    }
    return true;
}

bool gm_channel_send(gm_channel *channel, gm_message message, const gm_parcel *parcel) {
    header head = {MAGIC, message, parcel->count, parcel->bytes.count};
    return transfer(channel, POLLOUT, &head, sizeof head) &&
           transfer(channel, POLLOUT, parcel->bytes.items, parcel->bytes.count);
}

gm_message gm_channel_receive(gm_channel *channel, gm_parcel *parcel) {
    header head;
    gm_parcel_clear(parcel);
    if (!transfer(channel, POLLIN, &head, sizeof head) || head.magic != MAGIC ||
        head.message > GM_MESSAGE_POISONED) {
        return GM_MESSAGE_NONE;
    }
    channel->overflowed = !GM_ARRAY_RESERVE(&parcel->bytes, head.length);
    if (channel->overflowed || !transfer(channel, POLLIN, parcel->bytes.items, head.length)) {
        return GM_MESSAGE_NONE;
    }
    parcel->bytes.count = head.length;
    parcel->count = head.count;
    return (gm_message)head.message;
}
