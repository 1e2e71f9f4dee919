#include "device/staging.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "device/call.h"

#define LARGEST_DIRECT_WRITE (64 * GM_KIB)
#define BUFFER_BYTES (2 * GM_MIB)

enum {
    MOST_BUFFERS = 128
};

typedef struct gm_staging_buffer {
    struct gm_staging_buffer *next;
    void *host;
    gm_event emptied;
    bool is_taken; /* by a thread that is filling it, or for good if its event failed */
} staging_buffer;

static bool is_empty(gm_device *device, const staging_buffer *buffer) {
    gm_error ignored;
    bool done = false;
    gm_observer_hide();
    gm_kind kind = gm_event_query(device, &buffer->emptied, &done, &ignored);
    gm_observer_unhide();
    return kind == GM_OK && done;
}

static staging_buffer *new_buffer(gm_device *device) {
    gm_error ignored; /* the write goes the slow way, and reports any poison itself */
    void *host = NULL;
    staging_buffer *buffer = calloc(1, sizeof *buffer);
    if (buffer) {
        (void)GM_CALL(device, &ignored, cuMemHostAlloc, &host, BUFFER_BYTES, 0);
    }
    if (host == NULL) {
        free(buffer);
        return NULL;
    }
    buffer->host = host;
    return buffer;
}

/* Returns NULL if no buffer is available. The list is in least recently used order. */
static staging_buffer *take_buffer(gm_device *device) {
    pthread_mutex_lock(&device->setup_lock);
    staging_buffer *found = NULL;
    size_t count = 0;
    bool has_asked = false;
    staging_buffer **link = &device->staging;
    while (*link) {
        staging_buffer *buffer = *link;
        count++;
        if (!has_asked && !buffer->is_taken) {
            has_asked = true;
            if (is_empty(device, buffer)) {
                found = buffer;
                *link = buffer->next;
                continue;
            }
        }
        link = &buffer->next;
    }
    found = found == NULL && count < MOST_BUFFERS ? new_buffer(device) : found;
    if (found) {
        found->is_taken = true;
        found->next = NULL;
        *link = found;
    }
    pthread_mutex_unlock(&device->setup_lock);
    return found;
}

static gm_kind send(staging_buffer *buffer, gm_stream *stream, uint64_t ptr, uint64_t bytes,
                    gm_error *error) {
    gm_kind kind = gm_stream_write(stream, ptr, buffer->host, bytes, error);
    if (kind == GM_OK) {
        GM_TRY(gm_event_record(&buffer->emptied, stream, error));
    }
    pthread_mutex_lock(&stream->device->setup_lock);
    buffer->is_taken = false;
    pthread_mutex_unlock(&stream->device->setup_lock);
    return kind;
}

gm_kind gm_stream_write_staged(gm_stream *stream, uint64_t ptr, const void *data, uint64_t bytes,
                               gm_error *error) {
    gm_device *device = stream->device;
    const char *rest = data;
    staging_buffer *buffer;
    while (!device->is_host && bytes > LARGEST_DIRECT_WRITE && (buffer = take_buffer(device))) {
        uint64_t part = gm_min(bytes, BUFFER_BYTES);
        /* The buffer is freed with the context, which a recovery on another thread may release. */
        GM_TRY(gm_device_pin(device, error));
        memcpy(buffer->host, rest, part);
        gm_device_unpin(device);
        GM_TRY(send(buffer, stream, ptr, part, error));
        ptr += part;
        rest += part;
        bytes -= part;
    }
    return gm_stream_write(stream, ptr, rest, bytes, error);
}

void gm_staging_free(gm_device *device) {
    gm_error ignored;
    if (device->staging) {
        gm_device_synchronize(device, &ignored);
    }
    while (device->staging) {
        staging_buffer *buffer = device->staging;
        device->staging = buffer->next;
        gm_event_clear(device, &buffer->emptied);
        (void)GM_CALL(device, &ignored, cuMemFreeHost, buffer->host);
        free(buffer);
    }
}
