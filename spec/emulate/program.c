/* program CASE: small CUDA programs for exec_spec.lua. A comment names each line that it expects.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"
#include "check.h"

#define OK(call) CHECK((call) == GM_CU_SUCCESS)

enum {
    BYTES = 1 << 14
};

gm_cu_result cudaMallocArray(void);

/* The fault handler allocates. That is safe, since malloc itself never touches a watched page. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void); /* NOLINT */
const char *__tsan_default_suppressions(void) {                                       /* NOLINT */
    return "signal:on_fault\n";
}

static void *allocate(void) {
    void *ptr;
    if (cudaMalloc(&ptr, BYTES) != GM_CU_SUCCESS) { /* line: allocate */
        puts("no room");
        exit(3);
    }
    return ptr;
}

static char *pin(size_t bytes) {
    void *host;
    OK(cudaMallocHost(&host, bytes));
    return memset(host, 1, bytes);
}

static gm_cu_stream new_stream(unsigned flags) {
    gm_cu_stream stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void clean(void) {
    void *first = allocate();
    void *second = allocate();
    char text[4] = "";
    OK(cudaMemcpy(first, "abc", 4, EMU_HOST_TO_DEVICE));
    OK(cudaMemcpyAsync(second, first, 4, EMU_DEVICE_TO_DEVICE, NULL));
    OK(cudaFree(first));
    OK(cudaMemcpy(text, second, 4, EMU_DEVICE_TO_HOST));
    OK(cudaFree(second));
    puts(text);
}

static void race(void) {
    void *ptr = allocate();
    OK(cudaMemsetAsync(ptr, 1, BYTES, new_stream(0))); /* line: first fill */
    OK(cudaMemsetAsync(ptr, 2, BYTES, new_stream(0))); /* line: second fill */
    OK(cudaFree(ptr));
}

static void leak(void) {
    for (int i = 0; i < 3; i++) {
        allocate();
    }
}

static void leak_before_reset(void) {
    leak();
    OK(cudaDeviceReset());
    clean();
}

static void *held;

__attribute__((destructor)) static void free_held(void) {
    if (held) {
        cudaFree(held);
    }
}

static void free_in_destructor(void) {
    held = allocate();
}

static void double_free(void) {
    void *ptr = allocate();
    cudaFree(ptr);
    cudaFree(ptr);
}

static void long_copy(void) {
    char *host = pin(BYTES / 2);
    void *ptr = allocate();
    cudaMemcpy(ptr, host, BYTES, EMU_HOST_TO_DEVICE);
    cudaFree(ptr);
    cudaFreeHost(host);
}

static void swapped_copy(void) {
    void *ptr = allocate();
    cudaMemcpy((char[4]){0}, ptr, 4, EMU_HOST_TO_DEVICE);
    cudaFree(ptr);
}

static void destroyed_stream(void) {
    gm_cu_stream stream = new_stream(0);
    cudaStreamDestroy(stream);
    cudaStreamSynchronize(stream);
}

/* The default stream follows a blocking stream even after that is destroyed. */
static void closed_stream(void) {
    void *ptr = allocate();
    gm_cu_stream stream = new_stream(0);
    char byte = 0;
    OK(cudaMemsetAsync(ptr, 5, BYTES, stream));
    OK(cudaStreamDestroy(stream));
    OK(cudaMemcpy(&byte, ptr, 1, EMU_DEVICE_TO_HOST));
    CHECK(byte == 5);
    OK(cudaFree(ptr));
}

static void *fill_on_own_stream(void *ptr) {
    OK(cudaMemsetAsync(ptr, 1, BYTES, (gm_cu_stream)2));
    return NULL;
}

static void per_thread(void) {
    void *ptr = allocate();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fill_on_own_stream, ptr) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    fill_on_own_stream(ptr);
    OK(cudaFree(ptr));
}

/* Starts a copy between part of a pinned block and the device, and touches the block there. */
static void touch_in_flight(size_t first, size_t bytes, size_t touched, int direction) {
    char *host = pin(BYTES);
    void *ptr = allocate();
    OK(cudaMemset(ptr, 2, BYTES));
    OK(direction == EMU_HOST_TO_DEVICE
           ? cudaMemcpyAsync(ptr, host + first, bytes, direction, NULL)
           : cudaMemcpyAsync(host + first, ptr, bytes, direction, NULL));
    if (direction == EMU_HOST_TO_DEVICE) {
        host[touched] = 9; /* line: early write */
    } else {
        printf("%d\n", host[touched]); /* line: early read */
    }
    OK(cudaFree(ptr));
    OK(cudaFreeHost(host));
}

static void early_write(void) {
    touch_in_flight(0, BYTES, 5000, EMU_HOST_TO_DEVICE);
}

static void early_small_write(void) {
    touch_in_flight(100, 100, 150, EMU_HOST_TO_DEVICE);
}

static void early_read(void) {
    touch_in_flight(0, BYTES, 5000, EMU_DEVICE_TO_HOST);
}

/* A system call fills one half while the other, which shares a page with it, is on its way. */
static void beside_copy(void) {
    char *host = pin(BYTES);
    void *ptr = allocate();
    FILE *zeros = fopen("/dev/zero", "r");
    OK(cudaMemcpyAsync(ptr, host, 9000, EMU_HOST_TO_DEVICE, NULL));
    CHECK(zeros && host[0] == 1 && read(fileno(zeros), host + 9000, 7000) == 7000);
    fclose(zeros);
    OK(cudaFree(ptr));
    OK(cudaFreeHost(host));
}

static void host_overrun(void) {
    char *host = pin(10);
    host[10] = 0;
    OK(cudaFreeHost(host));
}

static void post(void *semaphore) {
    sem_post(semaphore);
}

static void callback(void) {
    char *host = pin(BYTES);
    void *ptr = allocate();
    sem_t done;
    sem_init(&done, 0, 0);
    OK(cudaMemset(ptr, 4, BYTES));
    OK(cudaMemcpyAsync(host, ptr, BYTES, EMU_DEVICE_TO_HOST, NULL));
    OK(cudaLaunchHostFunc(NULL, post, &done));
    CHECK(sem_wait(&done) == 0 && host[BYTES - 1] == 4);
    OK(cudaFree(ptr));
    OK(cudaFreeHost(host));
}

static void trap(void) {
    gm_cu_module module;
    gm_cu_function kernel;
    OK(cudaSetDevice(0));
    OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.entry doomed() { trap; }"));
    OK(cuModuleGetFunction(&kernel, module, "doomed"));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void unsupported(void) {
    for (int i = 0; i < 3; i++) {
        CHECK(cudaMallocArray() == GM_CU_NOT_SUPPORTED);
        clean();
    }
}

static void load(const void *image) {
    OK(cudaSetDevice(0));
    CHECK(cuModuleLoadData(&(gm_cu_module){0}, image) != GM_CU_SUCCESS);
}

static void machine_code(void) {
    load("\177ELF");
}

static void damaged(void) {
    static const uint64_t header[] = {0x00100001BA55ED50, UINT64_C(1) << 40};
    load(header);
}

static void static_runtime(void) {
    CHECK(cuGetExportTable(&(const void *){0}, "0123456789abcdef") == GM_CU_NOT_SUPPORTED);
}

static void unchecked(void) {
    void *host = NULL;
    cudaMallocHost(&host, BYTES);
    *(volatile char *)host = 1; /* NOLINT(clang-analyzer-core.NullDereference) line: unchecked */
    cudaFreeHost(host);
}

static void sloppy(void) {
    void *first = allocate();
    void *second;
    if (cudaMalloc(&second, BYTES) == GM_CU_SUCCESS) {
        cudaFree(first);
        cudaFree(second);
    }
}

static void cards(void) {
    int count;
    size_t bytes;
    OK(cudaGetDeviceCount(&count));
    OK(cudaSetDevice(count - 1));
    OK(cudaMemGetInfo(&(size_t){0}, &bytes));
    printf("%d of %zu\n", count, bytes);
}

/* The child leaves its work queued, and runs no exit handler. */
static void child(void) {
    if (fork() == 0) {
        void *ptr = allocate();
        OK(cudaMemsetAsync(ptr, 1, BYTES, new_stream(0)));
        OK(cudaMemsetAsync(ptr, 2, BYTES, new_stream(0)));
        _exit(0);
    }
    wait(NULL);
}

static void killed_child(void) {
    if (fork() == 0) {
        allocate();
        raise(SIGKILL);
    }
    wait(NULL);
}

static void hang(void) {
    allocate();
    if (fork() == 0) {
        setsid();
        printf("%d\n", getpid());
        fflush(stdout);
    }
    pause();
}

static char first_byte(const void *ptr, gm_cu_stream stream) {
    char byte = 0;
    OK(cudaMemcpyAsync(&byte, ptr, 1, EMU_DEVICE_TO_HOST, stream));
    return byte;
}

/* Nothing but the copies orders the streams, not even one that is made later. */
static void peer_copies(void) {
    void *near = allocate();
    OK(cudaMemsetAsync(near, 1, BYTES, new_stream(GM_CU_STREAM_NON_BLOCKING)));
    OK(cudaSetDevice(1));
    void *far = allocate();
    CHECK(cudaMemcpyPeer(far, 7, near, 0, BYTES) == GM_CU_INVALID_DEVICE);
    OK(cudaMemcpyPeer(far, 1, near, 0, BYTES));
    CHECK(first_byte(far, new_stream(GM_CU_STREAM_NON_BLOCKING)) == 1);
    OK(cudaMemset(far, 2, BYTES));
    OK(cudaMemcpy(near, far, BYTES, EMU_ANY_DIRECTION));
    OK(cudaSetDevice(0));
    CHECK(first_byte(near, NULL) == 2);
    OK(cudaFree(near));
    OK(cudaFree(far));
}

static void peer_race(void) {
    void *near = allocate();
    OK(cudaMemset(near, 1, BYTES));
    OK(cudaSetDevice(1));
    OK(cudaMemcpyPeerAsync(allocate(), 1, near, 0, BYTES, NULL));
}

static gm_cu_function compile(const char *entry) {
    char text[1024];
    gm_cu_module module;
    gm_cu_function kernel;
    snprintf(text, sizeof text, ".version 8.0\n.target sm_75\n.address_size 64\n%s", entry);
    OK(cudaSetDevice(0));
    OK(cuModuleLoadData(&module, text));
    OK(cuModuleGetFunction(&kernel, module, "k"));
    return kernel;
}

/* One block of threads writes a byte each, up to `count`, and the host copies the whole buffer. */
static void write_and_copy(unsigned threads, unsigned count) {
    gm_cu_function kernel = compile(
        ".entry k(.param .u64 to, .param .u32 n) { .reg .b32 i, c; .reg .b64 a, b; .reg .pred p;"
        "mov.u32 i, %tid.x; ld.param.u32 c, [n]; ld.param.u64 a, [to]; setp.lt.u32 p, i, c;"
        "cvt.u64.u32 b, i; add.u64 a, a, b; @p st.global.u8 [a], i; ret; }");
    void *ptr;
    char bytes[100];
    OK(cudaMalloc(&ptr, sizeof bytes));
    OK(cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, NULL, (void *[]){(void *)&ptr, &count},
                      NULL));
    OK(cudaMemcpy(bytes, ptr, sizeof bytes, EMU_DEVICE_TO_HOST));
    OK(cudaFree(ptr));
}

static void partly_written(void) {
    write_and_copy(64, 64);
    write_and_copy(64, 10);
    write_and_copy(64, 0);
    char rows[BYTES];
    void *ptr = allocate();
    OK(cudaMemset2D(ptr, 512, 0, 40, 3));
    OK(cudaMemcpy(rows, ptr, BYTES, EMU_DEVICE_TO_HOST));
    OK(cudaMemcpy2D(rows, 40, ptr, 512, 40, 8, EMU_DEVICE_TO_HOST));
    OK(cudaFree(ptr));
}

static void short_grid(void) {
    write_and_copy(64, 100);
}

static void never_written(void) {
    first_byte(allocate(), NULL);
}

static void variable_range(void) {
    gm_cu_module module;
    gm_cu_ptr ptr;
    gm_cu_ptr base;
    size_t bytes;
    OK(cudaSetDevice(0));
    OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.global .u32 a[4], b[3], c[4];"));
    OK(cuModuleGetGlobal_v2(&ptr, NULL, module, "b"));
    OK(cuMemGetAddressRange_v2(&base, &bytes, ptr + 5));
    CHECK(base == ptr && bytes == 12);
}

/* Ends the stream's capture. */
static emu_graph *instantiate(gm_cu_stream stream, unsigned flags) {
    emu_graph *made;
    emu_graph *instance;
    OK(cudaStreamEndCapture(stream, &made));
    OK(cudaGraphInstantiate(&instance, made, flags));
    OK(cudaGraphDestroy(made));
    return instance;
}

static void set_five(void *byte) {
    *(char *)byte = 5;
}

static void graph_from_pageable(void) {
    char byte = 0;
    void *ptr = allocate();
    gm_cu_stream stream = new_stream(0);
    OK(cudaStreamBeginCapture(stream, 0));
    OK(cudaLaunchHostFunc(stream, set_five, &byte));
    OK(cudaMemcpyAsync(ptr, &byte, 1, EMU_HOST_TO_DEVICE, stream));
    OK(cudaGraphLaunch(instantiate(stream, 0), stream));
    CHECK(first_byte(ptr, stream) == 5);
    OK(cudaFree(ptr));
}

/* Launches a graph twice that allocates most of the card, and gives the address. */
static void *allocate_in_graph(bool frees, unsigned flags) {
    void *ptr;
    gm_cu_stream stream = new_stream(0);
    OK(cudaStreamBeginCapture(stream, 0));
    OK(cudaMallocAsync(&ptr, (size_t)50 << 30, stream)); /* line: captured allocation */
    OK(cudaMemsetAsync(ptr, 3, BYTES, stream));
    OK(frees ? cudaFreeAsync(ptr, stream) : GM_CU_SUCCESS);
    emu_graph *instance = instantiate(stream, flags);
    OK(cudaGraphLaunch(instance, stream));
    cudaGraphLaunch(instance, stream);
    return ptr;
}

static void graph_memory(void) {
    allocate_in_graph(true, 0);
    allocate_in_graph(true, EMU_FREE_ON_LAUNCH);
    void *ptr = allocate_in_graph(false, EMU_FREE_ON_LAUNCH);
    CHECK(first_byte(ptr, NULL) == 3);
    OK(cudaFree(ptr));
    OK(cudaGetLastError());
}

static void graph_freed(void) {
    cudaMemset(allocate_in_graph(true, 0), 0, 1);
}

static void graph_unfreed(void) {
    allocate_in_graph(false, 0);
}

/* Of each kind, one is given back and one is not. */
static void other_leaks(void) {
    static char own[2][100];
    gm_cu_physical_properties place = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    size_t page = 2 << 20;
    gm_cu_ptr ptr;
    gm_cu_function kernel = compile(
        ".extern .func (.param .b64 r) malloc(.param .b64 n); .extern .func free(.param .b64 p);"
        ".entry k() { .param .b64 n; .param .b64 r; .reg .b64 a; st.param.b64 [n], 24;"
        "call (r), malloc, (n); call (r), malloc, (n); ld.param.b64 a, [r]; st.param.b64 [n], a;"
        "call free, (n); ret; }");
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    OK(cuMemAddressReserve(&ptr, 2 * page, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        gm_cu_physical physical;
        OK(cudaHostRegister(own[i], sizeof own[i], 0)); /* line: register */
        OK(cuMemCreate(&physical, page, &place, 0));    /* line: create */
        OK(cuMemMap(ptr + i * page, page, 0, physical, 0));
        OK(cuMemRelease(physical));
    }
    OK(cudaHostUnregister(own[0]));
    OK(cuMemUnmap(ptr, page));
}

/* The first free waits for the other card, which uses its memory. The second has no reason to. */
static void peer_after_free(void) {
    void *used = allocate();
    void *unused = allocate();
    OK(cudaSetDevice(1));
    void *far = allocate();
    OK(cudaMemcpyPeerAsync(far, 1, used, 0, BYTES, NULL));
    OK(cudaSetDevice(0));
    OK(cudaFree(used));
    OK(cudaSetDevice(1));
    OK(cudaMemset(far, 1, BYTES)); /* line: far fill */
    OK(cudaSetDevice(0));
    OK(cudaFree(unused));
    OK(cudaMemset(far, 2, BYTES));
}

static void ignored_capture(void) {
    gm_cu_stream stream = new_stream(0);
    OK(cudaStreamBeginCapture(stream, 0));
    cudaDeviceSynchronize(); /* line: spoil */
    cudaStreamEndCapture(stream, &(emu_graph *){0});
}

static gm_cu_result launch_too_many(void) {
    emu_dim shape = {2048, 1, 1};
    return cudaLaunchCooperativeKernel(NULL, shape, shape, NULL, 0, NULL);
}

static void ignored_launch(void) {
    launch_too_many();
}

static void noticed_launch(void) {
    CHECK(strcmp(cudaGetErrorName(launch_too_many()), "cudaErrorInvalidConfiguration") == 0);
}

static void prefetches(void) {
    char *ptr;
    gm_cu_location card = {GM_CU_MEM_LOCATION_TYPE_DEVICE, 0};
    OK(cudaMallocManaged((void **)&ptr, 128, GM_CU_MEM_ATTACH_GLOBAL));
    OK(cudaMemPrefetchAsync(ptr + 28, 100, card, 0, NULL));
    CHECK(cudaMemPrefetchAsync(ptr + 28, BYTES, card, 0, NULL) == GM_CU_INVALID_VALUE);
    card.id = 9;
    CHECK(cudaMemPrefetchAsync(ptr, 128, card, 0, NULL) == GM_CU_INVALID_DEVICE);
    OK(cudaFree(ptr));
}

/* What nvcc generates for a file with a __managed__ variable, and for a <<<>>> on a second GPU. */
static void peer_managed(void) {
    static const char ptx[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                              ".global .attribute(.managed) .u32 m; .entry k() { ret; }";
    static struct {
        uint64_t headers[10];
        char text[sizeof ptx];
    } image = {{0x00100001BA55ED50, 64 + sizeof ptx, UINT64_C(64) << 32 | 1, sizeof ptx, 0,
                UINT64_C(75) << 32},
               ""};
    static const emu_wrapper wrapper = {0, 1, &image, NULL};
    static void *variable;
    static char kernel;
    memcpy(image.text, ptx, sizeof ptx);
    void *binary = __cudaRegisterFatBinary(&wrapper);
    __cudaRegisterManagedVar(binary, &variable, NULL, "m");
    __cudaRegisterFunction(binary, &kernel, NULL, "k");
    for (int device = 0; device < 2; device++) {
        emu_dim one = {1, 1, 1};
        OK(cudaSetDevice(device));
        __cudaPushCallConfiguration(one, one, 0, NULL);
        __cudaPopCallConfiguration(&one, &one, &(size_t){0}, &(gm_cu_stream){0});
        __cudaLaunchKernel(&kernel, one, one, NULL, 0, NULL);
    }
}

static void plain_exit(void) {
    OK(cudaFree(allocate()));
    _Exit(0);
}

static void quick(void) {
    held = allocate();
    CHECK(at_quick_exit(free_held) == 0);
    quick_exit(0);
}

static void peer_lookups(void) {
    char id[16];
    int device;
    void *host;
    unsigned flags;
    OK(cudaDeviceGetPCIBusId(id, sizeof id, 1));
    CHECK(cudaDeviceGetByPCIBusId(&device, id) == GM_CU_SUCCESS && device == 1);
    CHECK(cudaDeviceGetByPCIBusId(&device, "1:0.0") == GM_CU_SUCCESS && device == 0);
    CHECK(cudaDeviceGetByPCIBusId(&device, "0:3:0") == GM_CU_INVALID_DEVICE);
    CHECK(cudaDeviceGetByPCIBusId(&device, "first") == GM_CU_INVALID_VALUE);
    OK(cudaHostAlloc(&host, BYTES, GM_CU_MEMHOSTALLOC_DEVICEMAP));
    CHECK(cudaHostGetFlags(&flags, host) == GM_CU_SUCCESS && flags == GM_CU_MEMHOSTALLOC_DEVICEMAP);
    CHECK(cudaHostGetFlags(&flags, id) == GM_CU_INVALID_VALUE);
    OK(cudaFreeHost(host));
}

static void waits_for_kernel(void) {
    gm_cu_function kernel = compile(".entry k() { again: bra again; }");
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, new_stream(0), NULL, NULL));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, new_stream(0), NULL, NULL));
}

static void mappings(void) {
    gm_cu_physical_properties place = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    gm_cu_access access = {place.location, GM_CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t page = 2 << 20;
    gm_cu_physical physical;
    gm_cu_ptr ptr;
    char text[4];
    OK(cudaSetDevice(0));
    OK(cuMemAddressReserve(&ptr, 2 * page, 0, 0, 0));
    OK(cuMemCreate(&physical, page, &place, 0));
    OK(cuMemMap(ptr, page, 0, physical, 0));
    OK(cuMemSetAccess(ptr, page, &access, 1));
    OK(cuMemcpyHtoD_v2(ptr, "abc", 4));
    OK(cuMemUnmap(ptr, page));
    OK(cuMemMap(ptr, page, 0, physical, 0));
    OK(cuMemMap(ptr + page, page, 0, physical, 0));
    OK(cuMemSetAccess(ptr, 2 * page, &access, 1));
    OK(cuMemsetD8_v2(ptr, 'A', 1));
    OK(cuMemcpyDtoH_v2(text, ptr + page, 4));
    CHECK(strcmp(text, "Abc") == 0);
    OK(cuMemUnmap(ptr, 2 * page));
    OK(cuMemRelease(physical));
    OK(cuMemAddressFree(ptr, 2 * page));
}

static void unmapped_fill(void) {
    gm_cu_ptr ptr;
    OK(cudaSetDevice(0));
    OK(cuMemAddressReserve(&ptr, 2 << 20, 0, 0, 0));
    CHECK(cuMemsetD8_v2(ptr, 0, 1) != GM_CU_SUCCESS);
}

static void answers(void) {
    gm_cu_pool_properties small = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                   .most_bytes = 4 << 20};
    gm_cu_pool pool;
    void *ptr;
    uint64_t used;
    for (int attribute = 1; attribute <= 147; attribute++) {
        OK(cudaDeviceGetAttribute(&(int){0}, attribute, 0));
    }
    OK(cudaMemPoolCreate(&pool, &small));
    CHECK(cudaMallocFromPoolAsync(&ptr, 40 << 20, pool, NULL) == GM_CU_OUT_OF_MEMORY);
    CHECK(cudaGetLastError() == GM_CU_OUT_OF_MEMORY && cudaPeekAtLastError() == GM_CU_SUCCESS);
    OK(cudaMallocFromPoolAsync(&ptr, 1 << 20, pool, NULL));
    OK(cudaMemPoolGetAttribute(pool, GM_CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used));
    CHECK(used == 1 << 20);
    OK(cudaFreeAsync(ptr, NULL));
    OK(cuEventCreate(&(gm_cu_event){0}, GM_CU_EVENT_INTERPROCESS | GM_CU_EVENT_DISABLE_TIMING));
    CHECK(cuMemAlloc_v2(NULL, 8) == GM_CU_INVALID_VALUE &&
          cuEventCreate(NULL, 0) == GM_CU_INVALID_VALUE);
    CHECK(cuDeviceGet(NULL, 0) == GM_CU_INVALID_VALUE &&
          cuCtxGetCurrent(NULL) == GM_CU_INVALID_VALUE);
}

/* Two fills on two branches of a captured graph, which touch the same bytes unless `apart`. */
static void fork_in_graph(size_t apart) {
    char *ptr = allocate();
    gm_cu_stream streams[] = {new_stream(0), new_stream(0)};
    gm_cu_event event;
    emu_graph *graph;
    emu_graph *instance;
    char bytes[2];
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(streams[0], 0));
    OK(cudaEventRecord(event, streams[0]));
    OK(cudaStreamWaitEvent(streams[1], event, 0));
    OK(cudaMemsetAsync(ptr, 1, 1, streams[0]));
    OK(cudaMemsetAsync(ptr + apart, 2, 1, streams[1])); /* line: captured fill */
    OK(cudaEventRecord(event, streams[1]));
    OK(cudaStreamWaitEvent(streams[0], event, 0));
    OK(cudaStreamEndCapture(streams[0], &graph));
    OK(cudaGraphInstantiate(&instance, graph, 0));
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphLaunch(instance, streams[0]));
    OK(cudaGraphLaunch(instance, streams[1]));
    OK(cudaGraphExecDestroy(instance));
    OK(cudaMemcpy(bytes, ptr, 1 + apart, EMU_DEVICE_TO_HOST));
    CHECK(!apart || memcmp(bytes, "\1\2", 2) == 0);
    OK(cudaFree(ptr));
}

static void graph(void) {
    fork_in_graph(1);
}

static void graph_race(void) {
    fork_in_graph(0);
}

static void spoiled_capture(void) {
    gm_cu_stream stream = new_stream(0);
    emu_graph *made;
    OK(cudaStreamBeginCapture(stream, 0));
    CHECK(cudaStreamSynchronize(stream) == GM_CU_STREAM_CAPTURE_UNSUPPORTED);
    CHECK(cudaStreamEndCapture(stream, &made) == GM_CU_STREAM_CAPTURE_INVALIDATED);
    cudaGetLastError();
    cudaGraphInstantiate(&(emu_graph *){0}, made, 0);
}

int main(int count, char **words) {
#define CASE(name)                                                                                 \
    { #name, name }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(clean),
                 CASE(race),
                 CASE(leak),
                 CASE(leak_before_reset),
                 CASE(free_in_destructor),
                 CASE(double_free),
                 CASE(long_copy),
                 CASE(swapped_copy),
                 CASE(destroyed_stream),
                 CASE(unmapped_fill),
                 CASE(closed_stream),
                 CASE(per_thread),
                 CASE(early_write),
                 CASE(early_small_write),
                 CASE(early_read),
                 CASE(beside_copy),
                 CASE(host_overrun),
                 CASE(callback),
                 CASE(trap),
                 CASE(unsupported),
                 CASE(machine_code),
                 CASE(damaged),
                 CASE(static_runtime),
                 CASE(unchecked),
                 CASE(sloppy),
                 CASE(cards),
                 CASE(child),
                 CASE(killed_child),
                 CASE(hang),
                 CASE(peer_copies),
                 CASE(peer_race),
                 CASE(partly_written),
                 CASE(short_grid),
                 CASE(never_written),
                 CASE(variable_range),
                 CASE(graph_from_pageable),
                 CASE(graph_memory),
                 CASE(graph_freed),
                 CASE(graph_unfreed),
                 CASE(other_leaks),
                 CASE(peer_after_free),
                 CASE(ignored_capture),
                 CASE(ignored_launch),
                 CASE(noticed_launch),
                 CASE(prefetches),
                 CASE(peer_managed),
                 CASE(plain_exit),
                 CASE(quick),
                 CASE(peer_lookups),
                 CASE(waits_for_kernel),
                 CASE(mappings),
                 CASE(answers),
                 CASE(graph),
                 CASE(graph_race),
                 CASE(spoiled_capture)};
    for (size_t i = 0; count > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(cases[i].name, words[1]) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 64;
}
