#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "frames.h"

#define CHECK(call) check((call), #call)

const gpumem_place frames_place = GPUMEM_ON_GPU;
const char frames_device[] = "cuda:0";

static void check(CUresult result, const char *call) {
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s gave CUDA error %d\n", call, (int)result);
        exit(EXIT_FAILURE);
    }
}

static CUdevice first_gpu(void) {
    CUdevice device;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    return device;
}

/* gpumem works in the primary context, as the CUDA runtime does. */
void *frames_open(void) {
    CUcontext context;
    CUstream stream;
    CHECK(cuDevicePrimaryCtxRetain(&context, first_gpu()));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void frames_close(void *stream) {
    CHECK(cuStreamDestroy(stream));
    CHECK(cuDevicePrimaryCtxRelease(first_gpu()));
}

void *frames_allocate(size_t bytes) {
    CUdeviceptr frame;
    CHECK(cuMemAlloc(&frame, bytes));
    return (void *)frame;
}

void frames_free(void *frame) {
    CHECK(cuMemFree((CUdeviceptr)frame));
}

/* `from` is pageable memory, which CUDA has copied when the call returns. */
void frames_upload(void *frame, const void *from, size_t bytes, void *stream) {
    CHECK(cuMemcpyHtoDAsync((CUdeviceptr)frame, from, bytes, stream));
}

void frames_download(void *to, const void *frame, size_t bytes, void *stream) {
    CHECK(cuMemcpyDtoHAsync(to, (CUdeviceptr)frame, bytes, stream));
    CHECK(cuStreamSynchronize(stream));
}
