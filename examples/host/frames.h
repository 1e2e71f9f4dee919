/* The host's own memory. frames_on_gpu.c keeps it with CUDA, and frames_on_host.c with malloc. */
#pragma once

#include <gpumem.h>

extern const gpumem_place frames_place;
extern const char frames_device[]; /* the name of a device that suits that place */

/* Each thread opens a stream of its own. The rest queue their work on it. */
void *frames_open(void);
void frames_close(void *stream);

void *frames_allocate(size_t bytes);
void frames_free(void *frame);
void frames_upload(void *frame, const void *from, size_t bytes, void *stream);

/* Waits for the stream. */
void frames_download(void *to, const void *frame, size_t bytes, void *stream);
