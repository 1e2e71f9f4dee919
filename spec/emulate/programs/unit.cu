// Compiled twice, as two units that are linked on the device. FIRST tells them apart.
#include <cstdio>

template <class T> __noinline__ __device__ T twice(T x) {
    return 2 * x;
}

#ifdef FIRST
extern __device__ int offset;
__device__ int shifted(int x);

__global__ void show(int x) {
    printf("first %d\n", shifted(twice(x)) + offset);
}

int main() {
    show<<<1, 1>>>(1);
    return cudaDeviceSynchronize();
}
#else
__device__ int offset = 100;

__device__ int shifted(int x) {
    printf("second\n");
    return twice(x) + offset;
}
#endif
