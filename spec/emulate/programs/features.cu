// features CASE: what needs nvcc's generated code. A case that is right exits with 0.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : (std::puts("not so: " #condition), std::exit(1)))
#define OK(call) CHECK((call) == cudaSuccess)

__constant__ int factor;
__device__ int total;
__managed__ int shared_count = 5;

struct Padded {
    char tag;
    double value;
};

template <class T> __global__ void set(T *x, int n, T value) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        x[i] = value; // line: set
    }
}

__global__ void add_up(const int *x) {
    atomicAdd(&total, factor * x[threadIdx.x]);
}

__global__ void count() {
    atomicAdd(&shared_count, 1);
}

__global__ void set_fields(Padded *x) {
    x[threadIdx.x].tag = 'a';
    x[threadIdx.x].value = 1;
}

__global__ void rotate(int *x, int *y) {
    x[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    y[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
}

__global__ void raise_flag(volatile int *flag) {
    __threadfence_system();
    *flag = 1;
}

__global__ void take(size_t bytes, int *got) {
    void *memory = malloc(bytes);
    *got = memory != nullptr;
    free(memory);
}

template <class T> struct Buffer {
    T *ptr = nullptr;
    explicit Buffer(size_t n) {
        OK(cudaMalloc(&ptr, n * sizeof(T)));
    }
    ~Buffer() {
        cudaFree(ptr);
    }
    T operator[](int i) const {
        T value;
        OK(cudaMemcpy(&value, ptr + i, sizeof value, cudaMemcpyDefault));
        return value;
    }
};

static void symbols() {
    Buffer<int> x(8);
    int three = 3, sum = 0;
    set<<<1, 8>>>(x.ptr, 8, 2);
    OK(cudaMemcpyToSymbol(factor, &three, sizeof three));
    add_up<<<1, 8>>>(x.ptr);
    OK(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
    shared_count += 1;
    count<<<2, 4>>>();
    OK(cudaDeviceSynchronize());
    CHECK(sum == 48 && shared_count == 14);
}

static void memory() {
    int *managed, *mapped, *rows, plain[64] = {}, grid[3][5];
    size_t pitch;
    OK(cudaMallocManaged(&managed, 64 * sizeof(int)));
    OK(cudaHostRegister(plain, sizeof plain, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, plain, 0));
    OK(cudaMallocPitch(&rows, &pitch, sizeof grid[0], 3));
#if CUDART_VERSION >= 13000
    OK(cudaMemPrefetchAsync(managed, 64, {cudaMemLocationTypeDevice, 0}, 0));
#else
    OK(cudaMemPrefetchAsync(managed, 64, 0));
#endif
    set<<<1, 32>>>(managed, 32, 4);
    managed[40] = 1; // which the kernel does not touch
    set<<<1, 64>>>(mapped, 64, 6);
    OK(cudaMemset2D(rows, pitch, 1, sizeof grid[0], 3));
    OK(cudaMemcpy2D(grid, sizeof grid[0], rows, pitch, sizeof grid[0], 3, cudaMemcpyDeviceToHost));
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, managed + 1));
    CHECK(managed[31] == 4 && plain[63] == 6 && grid[2][4] == 0x01010101);
    CHECK(attributes.type == cudaMemoryTypeManaged);
    OK(cudaHostUnregister(plain));
    OK(cudaFree(managed));
    OK(cudaFree(rows));

    Buffer<Padded> padded(16);
    Padded copy[16];
    set_fields<<<1, 16>>>(padded.ptr);
    OK(cudaMemcpy(copy, padded.ptr, sizeof copy, cudaMemcpyDeviceToHost));

    Buffer<int> got(1);
    OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    take<<<1, 1>>>(20 << 20, got.ptr);
    CHECK(got[0] == 1);
}

static void cooperative() {
    cudaDeviceProp card;
    cudaFuncAttributes attributes;
    int residents, least_grid, threads;
    OK(cudaGetDeviceProperties(&card, 0));
    OK(cudaFuncGetAttributes(&attributes, rotate));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&residents, rotate, 1, 0));
    OK(cudaOccupancyMaxPotentialBlockSize(&least_grid, &threads, rotate));
    CHECK(card.major == 9 && card.warpSize == 32 && card.cooperativeLaunch && threads == 1024);
    CHECK(attributes.maxThreadsPerBlock == 1024 && attributes.binaryVersion == 90);
    int blocks = residents * card.multiProcessorCount;
    Buffer<int> x(blocks), y(blocks);
    void *arguments[] = {&x.ptr, &y.ptr};
    OK(cudaLaunchCooperativeKernel((void *)rotate, blocks, 1, arguments));
    CHECK(y[0] == 1 && y[blocks - 1] == 0);
    CHECK(cudaLaunchCooperativeKernel((void *)rotate, blocks + 1, 1, arguments) ==
          cudaErrorCooperativeLaunchTooLarge);
    CHECK(cudaGetLastError() == cudaErrorCooperativeLaunchTooLarge);
}

static void graphs() {
    Buffer<int> x(4);
    cudaStream_t stream;
    cudaGraphExec_t instance = nullptr;
    OK(cudaStreamCreate(&stream));
    for (int value = 1; value <= 2; value++) {
        cudaGraph_t graph;
        cudaGraphExecUpdateResultInfo outcome;
        int *scratch;
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        OK(cudaMallocAsync(&scratch, 16, stream));
        set<<<1, 4, 0, stream>>>(scratch, 4, value);
        OK(cudaMemcpyAsync(x.ptr, scratch, 16, cudaMemcpyDeviceToDevice, stream));
        OK(cudaFreeAsync(scratch, stream));
        OK(cudaStreamEndCapture(stream, &graph));
        OK(instance ? cudaGraphExecUpdate(instance, graph, &outcome)
                    : cudaGraphInstantiate(&instance, graph, 0));
        OK(cudaGraphLaunch(instance, stream));
        OK(cudaGraphLaunch(instance, stream));
        OK(cudaStreamSynchronize(stream));
        CHECK(x[3] == value);
    }
    cudaGraph_t graph;
    cudaGraphNode_t fill, kernel;
    int n = 2, value = 7;
    void *arguments[] = {&x.ptr, &n, &value};
    cudaMemsetParams words = {x.ptr, 0, 0x01020304, 4, 4, 1};
    cudaKernelNodeParams launch = {(void *)set<int>, 1, 4, 0, arguments};
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &words));
    OK(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
    OK(cudaGraphInstantiate(&instance, graph, 0));
    value = 8;
    OK(cudaGraphExecKernelNodeSetParams(instance, kernel, &launch));
    OK(cudaGraphLaunch(instance, 0));
    CHECK(x[1] == 8 && x[2] == 0x01020304);
}

static void peers() {
    Buffer<int> near(4);
    std::thread([&] {
        OK(cudaSetDevice(1));
        OK(cudaDeviceEnablePeerAccess(0, 0));
        set<<<1, 4>>>(near.ptr, 4, 3);
        OK(cudaDeviceSynchronize());
    }).join();
    CHECK(near[3] == 3);
}

static void polling() {
    int *flag;
    OK(cudaMallocHost(&flag, sizeof *flag));
    *flag = 0;
    raise_flag<<<1, 1>>>(flag);
    while (*(volatile int *)flag == 0) {
    }
    OK(cudaFreeHost(flag));
}

__global__ void add_many(int *sum) {
    for (int i = 0; i < 20000; i++) {
        atomicAdd_system(sum, 1);
    }
}

static void host_atomics() {
    int *sum, own = 0;
    volatile bool is_over = false;
    OK(cudaMallocManaged(&sum, sizeof *sum));
    *sum = 0;
    std::thread adder([&] {
        for (; !is_over; own++) {
            __sync_fetch_and_add(sum, 1);
        }
    });
    add_many<<<1, 32>>>(sum);
    OK(cudaDeviceSynchronize());
    is_over = true;
    adder.join();
    CHECK(*sum == own + 32 * 20000);
    OK(cudaFree(sum));
}

// Right on the legacy default stream, and a race on the threads' own.
static void two_threads() {
    Buffer<int> x(4);
    std::thread([&] { set<<<1, 4>>>(x.ptr, 4, 1); }).join();
    set<<<1, 4>>>(x.ptr, 4, 2);
}

static void overrun() {
    Buffer<int> x(4);
    set<<<1, 8>>>(x.ptr, 5, 1); // line: overrun
}

static void early_managed_read() {
    int *x;
    OK(cudaMallocManaged(&x, 4 * sizeof(int)));
    set<<<1, 4>>>(x, 4, 1);
    std::printf("%d\n", x[2]); // line: early read
    OK(cudaFree(x));
}

static void last_unwritten() {
    Buffer<int> x(100);
    std::vector<int> copy(100);
    set<<<100 / 33, 33>>>(x.ptr, 100, 1);
    OK(cudaMemcpy(copy.data(), x.ptr, 400, cudaMemcpyDeviceToHost));
}

static void too_many_threads() {
    Buffer<int> x(4);
    set<<<1, 2048>>>(x.ptr, 4, 1); // line: too many
}

int main(int, char **words) {
#define CASE(name) (words[1] == std::string(#name) ? (name(), true) : false)
    return !(CASE(symbols) || CASE(memory) || CASE(cooperative) || CASE(graphs) || CASE(peers) ||
             CASE(polling) || CASE(host_atomics) || CASE(two_threads) || CASE(overrun) ||
             CASE(early_managed_read) || CASE(last_unwritten) || CASE(too_many_threads));
}
