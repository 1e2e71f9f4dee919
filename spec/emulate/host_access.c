/* host_access CASE: programs for host_access_spec.lua, whose host touches pinned or managed memory.
 * A comment names each line that the spec expects. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "api.h"
#include "check.h"

#define OK(call) CHECK((call) == GM_CU_SUCCESS)

enum {
    BYTES = 1 << 14
};

/* The fault handler allocates. That is safe, since malloc itself never touches a watched page. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void); /* NOLINT */
const char *__tsan_default_suppressions(void) {                                       /* NOLINT */
    return "signal:on_fault\n";
}

/* Each thread of a kernel writes the first byte of its own eight. */
#define KERNEL(name, find, store)                                                                  \
    ".entry " name "(.param .u64 p) { .reg .b64 a, b; .reg .b32 i; ld.param.u64 a, [p];" find      \
    "mov.u32 i, %tid.x; mul.wide.u32 b, i, 8; add.u64 a, a, b;" store ".u8 [a], 7; ret; }\n"

static const char kernels[] = ".version 8.0\n.target sm_75\n.address_size 64\n" /**/
    KERNEL("scatter", "", "st.global")                                          /**/
    KERNEL("indirect", "ld.global.u64 a, [a];", "st.global")                    /**/
    KERNEL("signal", "", "st.volatile.global")                                  /**/
    ".entry spin(.param .u64 p) { .reg .b64 a; .reg .b32 v; .reg .pred zero; ld.param.u64 a, [p];"
    "ld.global.u64 a, [a];"
    "again: ld.volatile.global.u32 v, [a]; setp.eq.u32 zero, v, 0; @zero bra again; ret; }";

static gm_cu_module module;
static gm_cu_stream one;
static gm_cu_stream two;
static char *device;
static char *pinned;
static char *managed;
static sem_t gate;

static void launch(const char *name, void *ptr, unsigned threads, gm_cu_stream stream) {
    gm_cu_function kernel;
    OK(cuModuleGetFunction(&kernel, module, name));
    OK(cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, (void *[]){&ptr}, NULL));
}

static void download(char *to, size_t bytes) {
    OK(cudaMemcpyAsync(to, device, bytes, EMU_DEVICE_TO_HOST, one));
}

/* Some cases race on purpose. */
__attribute__((no_sanitize("thread"))) static char peek(const volatile char *byte) {
    return *byte; /* line: peek */
}

static void early_fread(void) {
    FILE *zeros = fopen("/dev/zero", "r");
    OK(cudaMemcpyAsync(device, pinned, BYTES, EMU_HOST_TO_DEVICE, one));
    CHECK(zeros && fread(pinned, 4, BYTES / 4, zeros) == BYTES / 4); /* line: fread */
    fclose(zeros);
}

static void early_writev(void) {
    int ends[2];
    struct iovec parts[] = {{ends, 1}, {pinned + 90, 20}};
    download(pinned + 100, 100);
    CHECK(pipe(ends) == 0 && writev(ends[1], parts, 2) == 21); /* line: writev */
}

/* The buffers reach into the work's bytes, but what the calls move does not. */
static void calls_beside(void) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    download(pinned + 100, 100);
    launch("scatter", managed + 100, 1, two);
    CHECK(send(ends[0], pinned, 100, 0) == 100 && read(ends[1], managed, BYTES) == 100);
    struct msghdr message = {.msg_iov = &(struct iovec){pinned, BYTES}, .msg_iovlen = 1};
    CHECK(write(ends[0], managed, 100) == 100 && recvmsg(ends[1], &message, 0) == 100);
}

static void *read_beside(void *end) {
    sem_post(&gate);
    CHECK(read(*(int *)end, pinned + 100, 1) == 1);
    return NULL;
}

/* The page becomes watched while a call is waiting to fill it. */
static void call_in_progress(void) {
    int ends[2];
    pthread_t thread;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, read_beside, ends) == 0);
    sem_wait(&gate);
    usleep(20000);
    download(pinned, 100);
    CHECK(write(ends[1], "x", 1) == 1 && pthread_join(thread, NULL) == 0 && pinned[100] == 'x');
}

static void blocked_signals(void) {
    sigset_t all;
    sigfillset(&all);
    launch("scatter", managed, 1, one);
    CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0 && peek(managed + 1) == 1);
    launch("scatter", managed, 1, one);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0 && peek(managed + 1) == 1);
}

static void scattered(void) {
    launch("scatter", managed, 1000, one);
    peek(managed + 7992);
}

static void many_copies(void) {
    for (size_t i = 0; i < 100; i++) {
        download(pinned + 8 * i, 8);
    }
    peek(pinned);
}

static void after_a_loop(void) {
    download(pinned, 8);
    for (int i = 0; i < 300; i++) {
        launch("scatter", managed, 1, two);
    }
    peek(pinned);
}

static void zero_copy(void) {
    launch("scatter", pinned + 8, 1, one);
    peek(pinned + 8);
}

static void between_rows(void) {
    OK(cudaMemcpy2DAsync(pinned, 5000, device, 10, 10, 3, EMU_DEVICE_TO_HOST, one));
    pinned[10] = peek(pinned + 9999);
}

static void last_row(void) {
    OK(cudaMemcpy2DAsync(pinned, 5000, device, 10, 10, 3, EMU_DEVICE_TO_HOST, one));
    peek(pinned + 10009);
}

static void indirect(void) {
    OK(cudaMemcpy(device, &managed, sizeof managed, EMU_HOST_TO_DEVICE));
    launch("indirect", device, 1, one);
    peek(managed);
}

static void between_fields(void) {
    launch("scatter", managed, 1000, one);
    for (int i = 0; i < 8000; i++) {
        managed[i | 1]++;
    }
    OK(cudaStreamSynchronize(one));
    CHECK(managed[7992] == 7 && managed[1] == 3 && managed[7999] == 3);
}

static void after_neighbour(void) {
    launch("scatter", managed, 1, one);
    managed[100] = 0;
    peek(managed);
}

/* A kernel's flag also says that the work before it is over. */
static void polled_flag(void) {
    download(pinned, 100);
    launch("signal", managed, 1, one);
    while (peek(managed) != 7) {
        usleep(1000);
    }
    CHECK(peek(pinned) == 2);
}

/* A later launch must not start the kernel that waits for the host. */
static void waiting_kernel(void) {
    *(int *)pinned = 0;
    OK(cudaMemcpy(device, &pinned, sizeof pinned, EMU_HOST_TO_DEVICE));
    launch("spin", device, 1, one);
    launch("scatter", device + 8, 1, two);
    *(volatile int *)pinned = 1;
}

static void use_result(void *byte) {
    *(char *)byte = (char)(peek(byte) + 1);
}

static void function_on_other_stream(void) {
    download(pinned, 100);
    OK(cudaLaunchHostFunc(two, use_result, pinned));
}

static void function_between_copies(void) {
    for (int i = 0; i < 3; i++) {
        download(pinned, 100);
        OK(cudaLaunchHostFunc(one, use_result, pinned));
        OK(cudaMemcpyAsync(device, pinned, 100, EMU_HOST_TO_DEVICE, one));
    }
    OK(cudaStreamSynchronize(one));
    CHECK(pinned[0] == 5);
}

static void wait_at_gate(void *byte) {
    sem_wait(&gate);
    *(char *)byte = 9;
}

/* Other work goes on while the function waits, but not the work that follows it. */
static void function_waits_for_host(void) {
    gm_cu_event event;
    OK(cudaEventCreate(&event));
    OK(cudaLaunchHostFunc(one, wait_at_gate, pinned));
    OK(cudaEventRecord(event, one));
    launch("scatter", managed, 1, two);
    OK(cudaStreamSynchronize(two));
    CHECK(cudaEventQuery(event) == GM_CU_NOT_READY && managed[0] == 7);
    OK(cudaStreamWaitEvent(two, event, 0));
    OK(cudaMemcpyAsync(device, pinned, 1, EMU_HOST_TO_DEVICE, two));
    launch("scatter", managed, 1, two);
    sem_post(&gate);
    char byte;
    OK(cudaMemcpy(&byte, device, 1, EMU_DEVICE_TO_HOST));
    CHECK(byte == 9);
}

static void function_never_returns(void) {
    OK(cudaLaunchHostFunc(one, wait_at_gate, pinned)); /* line: stuck */
}

static void run(void (*body)(void)) {
    sem_init(&gate, 0, 0);
    OK(cudaStreamCreateWithFlags(&one, 0));
    OK(cudaStreamCreateWithFlags(&two, 0));
    OK(cuModuleLoadData(&module, kernels));
    OK(cudaMalloc((void **)&device, BYTES));
    OK(cudaMallocHost((void **)&pinned, BYTES));
    OK(cudaMallocManaged((void **)&managed, BYTES, GM_CU_MEM_ATTACH_GLOBAL));
    OK(cudaMemset(device, 2, BYTES));
    memset(pinned, 1, BYTES);
    memset(managed, 1, BYTES);
    body();
    OK(cudaFree(device));
    OK(cudaFree(managed));
    OK(cudaFreeHost(pinned));
}

int main(int count, char **words) {
#define CASE(name)                                                                                 \
    { #name, name }
    static const struct {
        const char *name;
        void (*body)(void);
    } cases[] = {CASE(early_fread),
                 CASE(early_writev),
                 CASE(calls_beside),
                 CASE(call_in_progress),
                 CASE(blocked_signals),
                 CASE(scattered),
                 CASE(many_copies),
                 CASE(after_a_loop),
                 CASE(zero_copy),
                 CASE(between_rows),
                 CASE(last_row),
                 CASE(indirect),
                 CASE(between_fields),
                 CASE(after_neighbour),
                 CASE(polled_flag),
                 CASE(waiting_kernel),
                 CASE(function_on_other_stream),
                 CASE(function_between_copies),
                 CASE(function_waits_for_host),
                 CASE(function_never_returns)};
    for (size_t i = 0; count > 1 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(cases[i].name, words[1]) == 0) {
            run(cases[i].body);
            return 0;
        }
    }
    return 64;
}
