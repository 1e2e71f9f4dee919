#include <stdlib.h>
#include <string.h>

#include "frames.h"

const gpumem_place frames_place = GPUMEM_ON_HOST;
const char frames_device[] = "cpu";

void *frames_open(void) {
    return NULL;
}

void frames_close(void *stream) {
    (void)stream;
}

void *frames_allocate(size_t bytes) {
    void *frame = malloc(bytes);
    if (frame == NULL) {
        abort();
    }
    return frame;
}

void frames_free(void *frame) {
    free(frame);
}

void frames_upload(void *frame, const void *from, size_t bytes, void *stream) {
    (void)stream;
    memcpy(frame, from, bytes);
}

void frames_download(void *to, const void *frame, size_t bytes, void *stream) {
    (void)stream;
    memcpy(to, frame, bytes);
}
