// smooth COUNT: averages each value with its left neighbour in a tile.
// The bug: a thread reads its neighbour's value with no __syncthreads() after the stores.
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int TILE = 64;

__global__ void smooth(float *x, int n) {
    __shared__ float tile[TILE];
    int i = blockIdx.x * TILE + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : 0;
    if (i < n && threadIdx.x > 0) {
        x[i] = (tile[threadIdx.x - 1] + tile[threadIdx.x]) / 2;
    }
}

int main(int count, char **words) {
    int n = count > 1 ? std::atoi(words[1]) : 1000;
    std::vector<float> values(n, 1);
    size_t bytes = n * sizeof(float);
    float *x;
    if (cudaMalloc(&x, bytes) != cudaSuccess) {
        std::fputs("smooth: no room on the GPU\n", stderr);
        return 1;
    }
    cudaMemcpy(x, values.data(), bytes, cudaMemcpyHostToDevice);
    smooth<<<(n + TILE - 1) / TILE, TILE>>>(x, n);
    cudaMemcpy(values.data(), x, bytes, cudaMemcpyDeviceToHost);
    cudaFree(x);
    std::printf("smoothed %d values\n", n);
}
