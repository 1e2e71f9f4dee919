#include "device/suspects.h"

#include <inttypes.h>
#include <string.h>

void gm_suspects_add(gm_suspects *suspects, const char *name, uint64_t stream_id, uint64_t tick) {
    for (size_t i = 0; i < suspects->count; i++) {
        gm_suspect *known = &suspects->items[i];
        if (known->stream_id == stream_id &&
            strncmp(known->name, name, sizeof known->name - 1) == 0) {
            known->tick = tick;
            return;
        }
    }
    if (suspects->count == GM_MOST_SUSPECTS) {
        gm_suspect *rest = &suspects->unlisted;
        rest->stream_id =
            rest->tick == 0 || rest->stream_id == stream_id ? stream_id : GM_EVERY_STREAM;
        rest->tick = tick;
        return;
    }
    gm_suspect *added = &suspects->items[suspects->count++];
    *added = (gm_suspect){.stream_id = stream_id, .tick = tick};
    memcpy(added->name, name, strnlen(name, sizeof added->name - 1));
}

static bool is_cleared(const gm_suspect *suspect, uint64_t stream_id, uint64_t tick) {
    return suspect->tick <= tick &&
           (stream_id == GM_EVERY_STREAM || suspect->stream_id == stream_id);
}

void gm_suspects_clear(gm_suspects *suspects, uint64_t stream_id, uint64_t tick) {
    size_t kept = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        if (!is_cleared(&suspects->items[i], stream_id, tick)) {
            suspects->items[kept++] = suspects->items[i];
        }
    }
    suspects->count = kept;
    if (is_cleared(&suspects->unlisted, stream_id, tick)) {
        suspects->unlisted.tick = 0;
    }
}

void gm_suspects_blame(const gm_suspects *suspects, gm_error *error) {
    for (size_t i = 0; i < suspects->count; i++) {
        gm_error_append(error, "%s'%s' on stream %" PRIu64,
                        i == 0 ? "; kernels that could be to blame: " : ", ",
                        suspects->items[i].name, suspects->items[i].stream_id);
    }
    if (suspects->unlisted.tick != 0) {
        gm_error_append(error, suspects->count > 0 ? ", and others"
                                                   : "; any of several kernels could be to blame");
    }
}
