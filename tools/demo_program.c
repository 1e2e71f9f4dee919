/* A CUDA program for the tour on a machine without nvcc, and so without CUDA's headers.
 * The bug: it reads its result before the copy has ended. */
#include <stdio.h>

int cudaMalloc(void **ptr, size_t bytes);
int cudaMallocHost(void **host, size_t bytes);
int cudaMemset(void *ptr, int byte, size_t bytes);
int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int direction, void *stream);
int cudaFree(void *ptr);
int cudaFreeHost(void *host);

enum {
    BYTES = 4096,
    DEVICE_TO_HOST = 2
};

int main(void) {
    void *device;
    void *result;
    if (cudaMalloc(&device, BYTES) != 0 || cudaMallocHost(&result, BYTES) != 0) {
        return 1;
    }
    cudaMemset(device, 7, BYTES);
    cudaMemcpyAsync(result, device, BYTES, DEVICE_TO_HOST, NULL);
    printf("the result is %d\n", *(char *)result);
    cudaFree(device);
    cudaFreeHost(result);
    return 0;
}
